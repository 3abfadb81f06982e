#include "revenant/tensor/ops/quantized.h"

#include <array>

#include "absl/functional/function_ref.h"
#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

using enum QuantizedProduct::Operand;

bool is_byte(const internal::DTypeInfo& info) {
  return info.size == 1 && info.category == internal::DTypeCategory::kInteger;
}

bool is_float32(const internal::DTypeInfo& info) { return info.dtype == kFloat32; }

bool is_single(Operands in, size_t index) { return !in.has(index) || in[index].numel().same_as(1); }

// If the operand is present, it has `dtype`, and one element or a vector of `count()`.
void check_parameter(Operands in, size_t index, std::string_view name, DType dtype,
                     absl::FunctionRef<Dim()> count) {
  if (!in.has(index)) return;
  const TensorMeta& meta = in[index];
  if (meta.dtype != dtype) refuse(name, " must be ", dtype, ", but is ", meta);
  if (!is_single(in, index) &&
      (meta.rank() != 1 || !symbolic::require_equal(meta.sizes[0], count())))
    refuse(name, " must have 1 or ", count(), " elements, but is ", meta);
}

void check_scale_and_zero(Operands in, int64_t axis, DType zero_dtype) {
  const auto count = [&] { return in[0].sizes[wrap_axis(axis, in[0].rank())]; };
  check_parameter(in, 1, "the scale", kFloat32, count);
  check_parameter(in, 2, "the zero point", zero_dtype, count);
}

AxisRules axes_with_scale(Operands in, const Metas& out, int64_t axis) {
  AxisRules rules = same_axes(out);
  for (const size_t operand : {1, 2}) {
    if (!is_single(in, operand))
      rules[wrap_axis(axis, in[0].rank())].operands.push_back({operand, 0});
  }
  return rules;
}

// An operand with no axes if it has one element, and otherwise along `axis` of x.
Term parameter(Composer& out, const ValueIds& ids, Operands in, size_t index, int64_t axis,
               Term x) {
  const Term value{&out, ids[index]};
  if (!value.is_present()) return value;
  return is_single(in, index) ? value.reshape({}) : value.along(axis, x);
}

Term centred(Term x, Term zero, DType dtype) {
  return zero.is_present() ? x.to(dtype) - zero.to(dtype) : x.to(dtype);
}

// The first two operands as float32, for the rules of the ordinary product.
class AsFloats {
 public:
  explicit AsFloats(Operands in) : metas_{in[kX], in[kWeight]} {
    for (TensorMeta& meta : metas_) meta.dtype = kFloat32;
  }
  AsFloats(const AsFloats&) = delete;
  AsFloats& operator=(const AsFloats&) = delete;

  Operands get() const { return std::span<const TensorMeta* const>(pointers_); }

 private:
  std::array<TensorMeta, 2> metas_;
  std::array<const TensorMeta*, 2> pointers_{metas_.data(), metas_.data() + 1};
};

// Checks all but the product's own sizes, and gives the result's dtype.
DType check_product(Operands in, const Dim& rows, const Dim& channels) {
  const bool is_dynamic = in[kX].dtype == kFloat32;
  if (!is_dynamic) check_dtype(in[kX], is_byte);
  check_dtype(in[kWeight], is_byte);
  if (is_dynamic && in.has(kXZero)) refuse("float32 input takes no zero point");
  if ((is_dynamic || in.has(kBias)) && !in.has(kScale))
    refuse("float32 input and a bias each need a scale");
  const auto each_channel = [&] { return channels; };
  check_parameter(in, kXZero, "the input's zero point", in[kX].dtype, [&] { return rows; });
  check_parameter(in, kWeightZero, "the weight's zero point", in[kWeight].dtype, each_channel);
  check_parameter(in, kScale, "the scale", kFloat32, each_channel);
  check_parameter(in, kBias, "the bias", kFloat32, each_channel);
  return in.has(kScale) ? kFloat32 : kInt32;
}

// Ties the operands that vary by channel to the rule of that axis of the result.
AxisRules with_channel_operands(AxisRules rules, Operands in, size_t channel_axis) {
  if (in[kX].dtype == kFloat32 || !is_single(in, kXZero)) return {};
  for (AxisRule& rule : rules) {
    if (rule.results != std::vector<AxisOf>{{0, channel_axis}}) continue;
    for (const size_t operand : {kWeightZero, kScale, kBias}) {
      if (!is_single(in, operand)) rule.operands.push_back({operand, 0});
    }
  }
  return rules;
}

// The operands of a product, with x quantised, and those by channel as vectors or single numbers.
struct ProductTerms {
  ProductTerms(Composer& out, const ValueIds& ids, Operands in)
      : x{&out, ids[kX]},
        weight{&out, ids[kWeight]},
        x_zero(parameter(out, ids, in, kXZero, -2, x)),
        weight_zero(parameter(out, ids, in, kWeightZero, -1, x)),
        scale(parameter(out, ids, in, kScale, -1, x)),
        bias(parameter(out, ids, in, kBias, -1, x)) {
    if (x.dtype() != kFloat32) return;
    const ValueIds made = out.add_many(DynamicQuantize{}, {x.id}, 3);
    x.id = made[0];
    scale = Term{&out, made[1]} * scale;
    x_zero.id = made[2];
  }

  // From sums whose last axis is the channel.
  Term finish(Term sums) const {
    if (!scale.is_present()) return sums.to(kInt32);
    const Term scaled = sums.to(kFloat32) * scale;
    return bias.is_present() ? scaled + bias : scaled;
  }

  Term x;
  Term weight;
  Term x_zero;
  Term weight_zero;
  Term scale;
  Term bias;
};

// x [batch, channels, places...] as [batch, places..., channels, taps...].
Term windows_of(Term x, Term zero, const Window& window, const TensorMeta& weight) {
  for (int64_t axis = 2; axis < weight.rank(); ++axis) {
    const auto spatial = static_cast<size_t>(axis - 2);
    const int64_t taps = weight.sizes[spatial + 2].value();
    const int64_t stride = window.stride(spatial);
    const int64_t extent = (taps - 1) * window.dilation(spatial) + 1;
    const Term fill = zero.is_present() ? zero : x.number(0);
    if (window.padding != Window::Padding::kExplicit) {
      const Term size = x.size(axis);
      const Term total = (((size + (stride - 1)) / stride - 1) * stride + extent - size)
                             .apply(BinaryKind::kMaximum, 0);
      const Term before = (total + (window.padding == Window::Padding::kSameUpper ? 0 : 1)) / 2;
      x = x.pad(axis, before, total - before, fill);
    } else if (!window.pads.empty()) {
      const int64_t before = window.pads[spatial];
      const int64_t after = window.pads[window.pads.size() / 2 + spatial];
      if (before != 0 || after != 0) x = x.pad(axis, before, after, fill);
    }
  }
  for (size_t spatial = 0; spatial + 2 < weight.sizes.size(); ++spatial) {
    const int64_t dilation = window.dilation(spatial);
    const int64_t extent = (weight.sizes[spatial + 2].value() - 1) * dilation + 1;
    x = x.then(Unfold{static_cast<int64_t>(spatial + 2), extent, window.stride(spatial)})
            .slice(-1, 0, extent, dilation);
  }
  return x.move_axis(1, weight.rank() - 1);
}

}  // namespace

Term quantized(Term x, Term scale, Term zero, DType dtype) {
  const internal::DTypeInfo& info = internal::info_of(dtype);
  const auto levels = static_cast<double>(int64_t{1} << (8 * info.size));
  const double lowest = info.is_signed ? -levels / 2 : 0;
  Term level = (x / scale).apply(UnaryKind::kRound);
  if (zero.is_present()) level = level + zero.to(x.dtype());
  return level.clamp(lowest, lowest + levels - 1).to(dtype);
}

Term dequantized(Term x, Term scale, Term zero) { return centred(x, zero, scale.dtype()) * scale; }

Metas Quantize::infer(Operands in) const {
  check_dtype(in[0], is_float32);
  check_dtype(TensorMeta::dense(dtype, {}), is_byte);
  check_scale_and_zero(in, axis, dtype);
  return dense_result(dtype, in[0].sizes);
}

AxisRules Quantize::axes(Operands in, const Metas& out) const {
  return axes_with_scale(in, out, axis);
}

ValueIds Quantize::decompose_at(Composer& out, const ValueIds& ids, Operands in) const {
  const Term x{&out, ids[0]};
  const Term scale = parameter(out, ids, in, 1, axis, x);
  return {quantized(x, scale, parameter(out, ids, in, 2, axis, x), dtype).id};
}

Metas Dequantize::infer(Operands in) const {
  check_dtype(
      in[0], [](const internal::DTypeInfo& info) { return is_byte(info) || info.dtype == kInt32; });
  check_scale_and_zero(in, axis, in[0].dtype);
  return dense_result(kFloat32, in[0].sizes);
}

AxisRules Dequantize::axes(Operands in, const Metas& out) const {
  return axes_with_scale(in, out, axis);
}

ValueIds Dequantize::decompose_at(Composer& out, const ValueIds& ids, Operands in) const {
  const Term x{&out, ids[0]};
  const Term scale = parameter(out, ids, in, 1, axis, x);
  return {dequantized(x, scale, parameter(out, ids, in, 2, axis, x)).id};
}

Metas DynamicQuantize::infer(Operands in) const {
  check_dtype(in[0], is_float32);
  return {TensorMeta::dense(kUInt8, in[0].sizes), TensorMeta::dense(kFloat32, {}),
          TensorMeta::dense(kUInt8, {})};
}

ValueIds DynamicQuantize::decompose_at(Composer& out, const ValueIds& ids, Operands /*in*/) const {
  const Term x{&out, ids[0]};
  const Term low = x.reduce(ReduceKind::kMin, {}).apply(BinaryKind::kMinimum, 0);
  const Term high = x.reduce(ReduceKind::kMax, {}).apply(BinaryKind::kMaximum, 0);
  const Term scale = equal(low, high).choose(1, (high - low) / UINT8_MAX);
  const Term zero = quantized(0 - low, scale, {}, kUInt8);
  return {quantized(x, scale, zero, kUInt8).id, scale.id, zero.id};
}

Metas QuantizedMatMul::infer(Operands in) const {
  Metas results = MatMul().infer(AsFloats(in).get());
  const Shape& x = in[kX].sizes;
  results[0].dtype = check_product(in, x.size() > 1 ? x[x.size() - 2] : 1,
                                   in[kWeight].rank() > 1 ? in[kWeight].sizes.back() : 1);
  return results;
}

AxisRules QuantizedMatMul::axes(Operands in, const Metas& out) const {
  return with_channel_operands(MatMul().axes(in, out), in, out[0].sizes.size() - 1);
}

double QuantizedMatMul::flops(Operands in, const Metas& out) const {
  return MatMul().flops(in, out);
}

ValueIds QuantizedMatMul::decompose_at(Composer& out, const ValueIds& ids, Operands in) const {
  const ProductTerms terms(out, ids, in);
  const Term x = centred(terms.x, terms.x_zero, kInt32);
  return {terms.finish(x.matmul(centred(terms.weight, terms.weight_zero, kInt32))).id};
}

Metas QuantizedConv::infer(Operands in) const {
  Metas results = conv.infer(AsFloats(in).get());
  results[0].dtype = check_product(in, 1, in[kWeight].sizes[0]);
  return results;
}

AxisRules QuantizedConv::axes(Operands in, const Metas& out) const {
  return with_channel_operands(conv.axes(AsFloats(in).get(), out), in, 1);
}

ValueIds QuantizedConv::decompose_at(Composer& out, const ValueIds& ids, Operands in) const {
  const ProductTerms terms(out, ids, in);
  const TensorMeta& weight = in[kWeight];
  const int64_t depth = product(std::span(weight.sizes).subspan(1)).value();
  // float32 holds a sum of this many products exactly. Groups that small, as in a depthwise
  // convolution, would leave most of an integer vector empty.
  constexpr int64_t kExactDepth = (int64_t{1} << 24) / (int64_t{UINT8_MAX} * UINT8_MAX);
  if (conv.groups > 1 && depth <= kExactDepth) {
    const Term zero =
        is_single(in, kWeightZero) ? terms.weight_zero : terms.weight_zero.along(0, terms.weight);
    const Term sums = centred(terms.x, terms.x_zero, kFloat32)
                          .then(conv, {centred(terms.weight, zero, kFloat32)});
    return {terms.finish(sums.move_axis(1, -1)).move_axis(-1, 1).id};
  }

  const int64_t channel_axis = weight.rank() - 1;
  const Term windows = windows_of(terms.x, terms.x_zero, conv.window, weight);
  const int64_t inputs = weight.sizes[1].value();
  const int64_t outputs = weight.sizes[0].value() / conv.groups;
  ValueIds groups;
  for (int64_t group = 0; group < conv.groups; ++group) {
    const auto part = [&](Term all, Operand index) {
      return is_single(in, index) ? all : all.slice(0, group * outputs, (group + 1) * outputs);
    };
    const Term rows = windows.slice(channel_axis, group * inputs, (group + 1) * inputs)
                          .reshape({windows.sizes(0, channel_axis), depth});
    const Term columns = part(terms.weight, kWeight).reshape({outputs, depth}).permute({1, 0});
    groups.push_back(
        rows.then(QuantizedMatMul{}, {columns, terms.x_zero, part(terms.weight_zero, kWeightZero),
                                      part(terms.scale, kScale), part(terms.bias, kBias)})
            .id);
  }
  const Term y{&out, groups.size() == 1 ? groups[0] : out.add(Concat{-1}, groups)};
  return {y.move_axis(-1, 1).id};
}

}  // namespace revenant::ops
