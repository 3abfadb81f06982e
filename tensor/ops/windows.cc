#include "revenant/tensor/ops/windows.h"

#include <algorithm>
#include <array>

#include "absl/functional/function_ref.h"
#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

using symbolic::require_at_least;
using symbolic::require_equal;

// Keeps kernels' index arithmetic far from overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 24;

void check_list(std::string_view name, const Ints& values, size_t count, int64_t least) {
  const auto in_range = [&](int64_t value) { return value >= least && value <= kLargestSetting; };
  if ((!values.empty() && values.size() != count) || !std::ranges::all_of(values, in_range)) {
    refuse(name, " must be ", count, " numbers from ", least, " to ", kLargestSetting, ", but is ",
           values);
  }
}

// The number of spatial axes.
size_t check_window(const Window& window, const TensorMeta& x) {
  if (x.rank() < 3 || x.rank() > 5)
    refuse("expected [batch, channels, 1 to 3 spatial axes], but got ", x);
  const size_t axes = x.sizes.size() - 2;
  check_list("strides", window.strides, axes, 1);
  check_list("dilations", window.dilations, axes, 1);
  check_list("pads", window.pads, 2 * axes, 0);
  return axes;
}

int64_t explicit_pad(const Window& window, size_t axis, bool is_after) {
  return window.pads.empty() ? 0 : window.pads[axis + (is_after ? window.pads.size() / 2 : 0)];
}

// How much longer than the input the windows' span is. It can be negative if they leave gaps.
int64_t overhang(const Window& window, size_t axis, int64_t in, int64_t out, int64_t kernel) {
  return (out - 1) * window.stride(axis) + (kernel - 1) * window.dilation(axis) + 1 - in;
}

// The part of "same" padding that goes first. A negative total rounds as in ONNX Runtime.
int64_t share_before(const Window& window, int64_t total) {
  return (window.padding == Window::Padding::kSameUpper ? total : total + 1) / 2;
}

Dim window_extent(const Window& window, size_t axis, const Dim& kernel) {
  if (!require_at_least(kernel, 1)) refuse("the kernel is empty on spatial axis ", axis);
  return (kernel - 1) * window.dilation(axis) + 1;
}

Dim window_count(const Window& window, const TensorMeta& x, size_t axis, const Dim& kernel,
                 bool ceil_mode) {
  const Dim& size = x.sizes[axis + 2];
  const int64_t stride = window.stride(axis);
  const Dim extent = window_extent(window, axis, kernel);
  if (window.padding != Window::Padding::kExplicit) return (size + (stride - 1)) / stride;
  const int64_t before = explicit_pad(window, axis, false);
  const Dim padded = size + before + explicit_pad(window, axis, true);
  const Dim rounded = ceil_mode ? padded + (stride - 1) : padded;
  if (!require_at_least(rounded, extent)) {
    refuse("axis ", axis + 2, " of ", x, " is ", padded,
           " long with its padding, but the kernel spans ", extent);
  }
  const Dim count = (rounded - extent) / stride + 1;
  // The last window must start before the padding at the end.
  return ceil_mode ? min(count, (size + (before + stride - 1)) / stride) : count;
}

// The batch and channel sizes of a convolution's result.
Shape check_conv(Operands in, int64_t groups, bool transposed) {
  const TensorMeta& x = in[0];
  const TensorMeta& weight = in[1];
  check_float(x);
  check_same_dtype(x, weight);
  if (weight.rank() != x.rank()) refuse("the weight, ", weight, ", must have as many axes as ", x);
  if (groups < 1 || !require_equal(weight.sizes[0] % groups, 0)) {
    refuse("the weight, ", weight, ", does not divide into ", groups, " groups");
  }
  const Dim grouped = weight.sizes[1] * groups;
  const Dim& in_channels = transposed ? weight.sizes[0] : grouped;
  const Dim& out_channels = transposed ? grouped : weight.sizes[0];
  if (!require_equal(x.sizes[1], in_channels)) {
    refuse("input has ", x.sizes[1], " channels, but in_channels is ", in_channels, " (input is ",
           x, ")");
  }
  check_optional(in, 2, "the bias", x, {out_channels});
  return {x.sizes[0], out_channels};
}

// The rules of the batch and the channels of a convolution. Groups tie some channels and not
// others, which no rule describes.
AxisRules conv_channel_axes(Operands in, int64_t groups, bool transposed) {
  AxisRules rules = {independent_axis(0, 0)};
  if (groups != 1) return rules;
  const size_t weight_in = transposed ? 0 : 1;
  rules.push_back({AxisRule::Kind::kMixed, {{0, 1}, {1, weight_in}}});
  rules.push_back({AxisRule::Kind::kIndependent, {{1, 1 - weight_in}}, {{0, 1}}});
  if (in.has(2)) rules.back().operands.push_back({2, 0});
  return rules;
}

// Adds the rule of one spatial axis of a convolution or a pool, if its padding is known.
// `pad_before` gives that from the sizes of the input and the output.
void add_sliding_axis(AxisRules& rules, const Window& window, size_t axis, int64_t kernel,
                      absl::FunctionRef<int64_t(int64_t, int64_t)> pad_before, Operands in,
                      const Metas& out) {
  const Dim& size = in[0].sizes[axis + 2];
  const bool follows_size = window.padding != Window::Padding::kExplicit && window.stride(axis) > 1;
  if (follows_size && size.is_symbolic()) return;
  const int64_t before =
      follows_size ? pad_before(size.value(), out[0].sizes[axis + 2].value()) : pad_before(1, 1);
  rules.push_back(independent_axis(axis + 2, axis + 2));
  set_window(rules.back(), {-before, window.stride(axis), kernel, window.dilation(axis)}, in, out);
}

double weights_per_row(const TensorMeta& weight) {
  return element_count(weight) / static_cast<double>(max(weight.sizes[0], 1).value());
}

}  // namespace

EnumNames enum_names(Window::Padding /*padding*/) {
  using enum Window::Padding;
  static constexpr auto kNames = std::to_array<EnumName>(
      {{kExplicit, "explicit"}, {kSameUpper, "same_upper"}, {kSameLower, "same_lower"}});
  return kNames;
}

int64_t Window::pad_before(size_t axis, int64_t in, int64_t out, int64_t kernel) const {
  if (padding == Padding::kExplicit) return explicit_pad(*this, axis, false);
  return share_before(*this, std::max<int64_t>(0, overhang(*this, axis, in, out, kernel)));
}

int64_t Window::pad_after(size_t axis, int64_t in, int64_t out, int64_t kernel) const {
  if (padding == Padding::kExplicit) return explicit_pad(*this, axis, true);
  const int64_t total = std::max<int64_t>(0, overhang(*this, axis, in, out, kernel));
  return total - share_before(*this, total);
}

Metas Conv::infer(Operands in) const {
  const size_t axes = check_window(window, in[0]);
  Shape sizes = check_conv(in, groups, false);
  for (size_t axis = 0; axis < axes; ++axis) {
    sizes.push_back(window_count(window, in[0], axis, in[1].sizes[axis + 2], false));
  }
  return dense_result(in[0].dtype, std::move(sizes));
}

double Conv::flops(Operands in, const Metas& out) const {
  return 2 * element_count(out[0]) * weights_per_row(in[1]);
}

AxisRules Conv::axes(Operands in, const Metas& out) const {
  AxisRules rules = conv_channel_axes(in, groups, false);
  for (size_t axis = 0; axis + 2 < in[0].sizes.size(); ++axis) {
    if (in[1].sizes[axis + 2].is_symbolic()) continue;
    const int64_t kernel = in[1].sizes[axis + 2].value();
    const auto before = [&](int64_t from, int64_t to) {
      return window.pad_before(axis, from, to, kernel);
    };
    add_sliding_axis(rules, window, axis, kernel, before, in, out);
  }
  return rules;
}

int64_t ConvTranspose::crop_before(size_t axis, int64_t in, int64_t out, int64_t kernel) const {
  if (output_sizes.empty() && window.padding == Window::Padding::kExplicit) {
    return explicit_pad(window, axis, false);
  }
  const int64_t extra = output_padding.empty() ? 0 : output_padding[axis];
  const int64_t total = std::max<int64_t>(
      0, (in - 1) * window.stride(axis) + (kernel - 1) * window.dilation(axis) + 1 + extra - out);
  return window.padding == Window::Padding::kSameUpper ? total / 2 : total - total / 2;
}

Metas ConvTranspose::infer(Operands in) const {
  const size_t axes = check_window(window, in[0]);
  check_list("output_padding", output_padding, axes, 0);
  check_list("output_sizes", output_sizes, axes, 0);
  Shape sizes = check_conv(in, groups, true);
  for (size_t axis = 0; axis < axes; ++axis) {
    const Dim& size = in[0].sizes[axis + 2];
    const Dim extent = window_extent(window, axis, in[1].sizes[axis + 2]);
    if (!output_sizes.empty()) {
      sizes.emplace_back(output_sizes[axis]);
    } else if (window.padding != Window::Padding::kExplicit) {
      sizes.push_back(size * window.stride(axis));
    } else {
      sizes.push_back((size - 1) * window.stride(axis) + extent +
                      (output_padding.empty() ? 0 : output_padding[axis]) -
                      explicit_pad(window, axis, false) - explicit_pad(window, axis, true));
    }
  }
  return dense_result(in[0].dtype, std::move(sizes));
}

double ConvTranspose::flops(Operands in, const Metas& /*out*/) const {
  return 2 * element_count(in[0]) * weights_per_row(in[1]);
}

AxisRules ConvTranspose::axes(Operands in, const Metas& out) const {
  AxisRules rules = conv_channel_axes(in, groups, true);
  for (size_t axis = 0; axis + 2 < in[0].sizes.size(); ++axis) {
    const Dim& size = in[0].sizes[axis + 2];
    const Dim& kernel = in[1].sizes[axis + 2];
    if (kernel.is_symbolic() || (size.is_symbolic() && !output_sizes.empty())) continue;
    // Without output_sizes, every length is cropped alike.
    const int64_t crop =
        size.is_symbolic()
            ? crop_before(axis, 1, window.stride(axis), kernel.value())
            : crop_before(axis, size.value(), out[0].sizes[axis + 2].value(), kernel.value());
    rules.push_back({AxisRule::Kind::kSpread,
                     {{0, axis + 2}},
                     {{0, axis + 2}},
                     {-crop, window.stride(axis), kernel.value(), window.dilation(axis)}});
  }
  return rules;
}

EnumNames enum_names(Pool::Kind /*kind*/) {
  using enum Pool::Kind;
  static constexpr auto kNames = std::to_array<EnumName>({{kMax, "max"}, {kAverage, "average"}});
  return kNames;
}

EnumNames enum_names(Pool::Indices /*indices*/) {
  using enum Pool::Indices;
  static constexpr auto kNames = std::to_array<EnumName>(
      {{kNone, "none"}, {kRowMajor, "row_major"}, {kColumnMajor, "column_major"}});
  return kNames;
}

int64_t Pool::pad_before(size_t axis, int64_t in, int64_t out) const {
  if (window.padding == Window::Padding::kExplicit) return explicit_pad(window, axis, false);
  return share_before(window, overhang(window, axis, in, out, kernel[axis]));
}

int64_t Pool::pad_after(size_t axis, int64_t in, int64_t out) const {
  if (window.padding == Window::Padding::kExplicit) return explicit_pad(window, axis, true);
  return overhang(window, axis, in, out, kernel[axis]) - pad_before(axis, in, out);
}

Metas Pool::infer(Operands in) const {
  const TensorMeta& x = in[0];
  if (kind == Kind::kMax) {
    check_number(x);
  } else {
    check_float(x);
    if (indices != Indices::kNone) refuse("only max pooling has indices");
  }
  const size_t axes = check_window(window, x);
  check_list("the kernel", kernel, axes, 1);
  Shape sizes = {x.sizes[0], x.sizes[1]};
  for (size_t axis = 0; axis < axes; ++axis) {
    sizes.push_back(kernel.empty() ? 1 : window_count(window, x, axis, kernel[axis], ceil_mode));
  }
  Metas results = dense_result(x.dtype, sizes);
  if (indices != Indices::kNone) results.push_back(TensorMeta::dense(kInt64, sizes));
  return results;
}

AxisRules Pool::axes(Operands in, const Metas& out) const {
  // Indices count over all of x, so they differ from place to place. No rule holds for them.
  AxisRules rules = {independent_axis(0, 0), independent_axis(1, 1)};
  for (size_t axis = 0; axis + 2 < in[0].sizes.size(); ++axis) {
    if (kernel.empty()) {
      rules.push_back({AxisRule::Kind::kMixed, {{0, axis + 2}}, {{0, axis + 2}}});
    } else {
      const auto before = [&](int64_t from, int64_t to) { return pad_before(axis, from, to); };
      add_sliding_axis(rules, window, axis, kernel[axis], before, in, out);
    }
  }
  return rules;
}

}  // namespace revenant::ops
