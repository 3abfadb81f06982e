// The product method: each output position's window is a row of a matrix, ordered by tap and then
// by channel. Every copy on the way there and back is left out if strides can stand in for it.
#include <cstring>
#include <optional>
#include <vector>

#include "revenant/tensor/cpu/conv/method.h"
#include "revenant/tensor/cpu/conv/placed_copy.h"
#include "revenant/tensor/cpu/gemm/gemm.h"
#include "revenant/tensor/cpu/gemm/kernels.h"
#include "revenant/tensor/cpu/gemm/request.h"

namespace revenant::cpu {
namespace {

int64_t row_count(const ConvGeometry& geometry) {
  return geometry.batch * volume(geometry.axes, &WindowAxis::out);
}

int64_t padded_floats(const ConvGeometry& geometry) {
  const WindowAxes& axes = geometry.axes;
  return geometry.batch * geometry.in_channels * axes[0].extent() * axes[1].extent() *
         axes[2].extent();
}

// A matrix whose rows and columns are each a nest of loops. It is read where it lies if each nest
// is one loop, and otherwise from a contiguous copy.
class NestedMatrix {
 public:
  NestedMatrix(const Loop<1>& rows, const Loop<1>& columns, bool in_place)
      : view_{nullptr, rows.count(), columns.count(), rows.axis(0).strides[0],
              columns.rank() == 0 ? 1 : columns.axis(0).strides[0]} {
    if (in_place && rows.rank() <= 1 && columns.rank() <= 1) return;
    PlacedCopy::Builder copy;
    int64_t step = 1;
    for (const Loop<1>* loop : {&columns, &rows}) {
      for (size_t i = 0; i < loop->rank(); ++i) {
        copy.add(loop->axis(i).size, step, loop->axis(i).strides[0]);
        step *= loop->axis(i).size;
      }
    }
    copy_.emplace(copy);
    view_.row_stride = view_.columns;
    view_.column_stride = 1;
  }

  MatrixView<float> view(const float* data, float* buffer) const {
    if (copy_) copy_->run(buffer, data);
    MatrixView<float> view = view_;
    view.data = copy_ ? buffer : data;
    return view;
  }

 private:
  MatrixView<float> view_;
  std::optional<PlacedCopy> copy_;
};

// One group's weights, with a row per output channel.
NestedMatrix weight_matrix(const ConvGeometry& geometry) {
  Loop<1> rows;
  Loop<1> columns;
  rows.add(geometry.out_channels, {geometry.w_out_channel});
  columns.add(geometry.in_channels, {geometry.w_in_channel});
  for (const size_t i : {2, 1, 0}) columns.add(geometry.axes[i].taps, {geometry.axes[i].w_step});
  return {rows, columns, true};
}

struct ProductPlan {
  ProductPlan(const ConvGeometry& given, bool packed) : geometry(given) {
    ConvGeometry source = geometry;
    // With channels last, a window is a few long runs.
    const bool turn = geometry.in_channels >= 4 && geometry.x_channel != 1 &&
                      padded_floats(geometry) < row_count(geometry) * geometry.depth();
    if (turn || geometry.is_padded()) {
      plan_padding(source);
    } else {
      for (const WindowAxis& axis : geometry.axes) x_origin -= axis.pad * axis.x_step;
    }
    plan_windows(source);
    plan_output();
    if (!packed) weights.emplace(weight_matrix(geometry));
  }

  void plan_padding(ConvGeometry& source) {
    PlacedCopy::Builder copy;
    copy.add(geometry.in_channels, 1, geometry.x_channel);
    int64_t step = geometry.in_channels;
    for (const size_t i : {2, 1, 0}) {
      const WindowAxis& axis = geometry.axes[i];
      copy.add_padded(axis.extent(), step, -axis.pad, 1, axis);
      source.axes[i].x_step = std::exchange(step, step * axis.extent());
    }
    copy.add(geometry.batch, step, geometry.x_item);
    source.x_channel = 1;
    source.x_item = step;
    input.emplace(copy);
    if (geometry.is_padded()) zeros = padded_floats(geometry);
  }

  void plan_windows(const ConvGeometry& source) {
    // More rows than this, read across far-apart lines, crowd each other out of the cache.
    constexpr int64_t kMostStridedRows = 64;
    Loop<1> rows;
    Loop<1> columns;
    columns.add(source.in_channels, {source.x_channel});
    for (const size_t i : {2, 1, 0}) {
      const WindowAxis& axis = source.axes[i];
      rows.add(axis.out, {axis.stride * axis.x_step});
      columns.add(axis.taps, {axis.dilation * axis.x_step});
    }
    rows.add(source.batch, {source.x_item});
    windows.emplace(rows, columns,
                    columns.axis(0).strides[0] == 1 || rows.count() <= kMostStridedRows);
  }

  void plan_output() {
    PlacedCopy::Builder copy;
    Loop<1> rows;
    copy.add(geometry.out_channels, geometry.y_channel, 1);
    const auto add = [&](int64_t size, int64_t stride) {
      copy.add(size, stride, rows.count() * geometry.out_channels);
      rows.add(size, {stride});
    };
    for (const size_t i : {2, 1, 0}) add(geometry.axes[i].out, geometry.axes[i].y_step);
    add(geometry.batch, geometry.y_item);
    const bool in_place =
        rows.rank() <= 1 && (geometry.y_channel == 1 || geometry.out_channels == 1);
    row_stride = in_place ? rows.axis(0).strides[0] : geometry.out_channels;
    if (!in_place) output.emplace(copy);
  }

  ConvGeometry geometry;
  int64_t x_origin = 0;
  int64_t zeros = 0;
  int64_t row_stride = 0;
  std::optional<PlacedCopy> input;
  std::optional<NestedMatrix> windows;
  std::optional<NestedMatrix> weights;
  std::optional<PlacedCopy> output;
};

using PackedGroups = std::vector<PackedMatrix>;

// Null unless the weights are constants.
std::shared_ptr<const PackedGroups> pack_groups(const ConvGeometry& geometry,
                                                const KernelRequest& request) {
  const View& weights = request.operands[1];
  if (weights.data == nullptr) return nullptr;
  Ints layout{gemm_kernels().lanes,  geometry.groups,       geometry.w_first,
              geometry.in_channels,  geometry.w_in_channel, geometry.out_channels,
              geometry.w_out_channel};
  for (const WindowAxis& axis : geometry.axes)
    layout.insert(layout.end(), {axis.taps, axis.w_step});
  return request.packed<PackedGroups>(text("conv ", layout), {&weights, 1}, [&] {
    const NestedMatrix matrix = weight_matrix(geometry);
    const auto buffer =
        std::make_unique_for_overwrite<float[]>(geometry.out_channels * geometry.depth());
    PackedGroups groups;
    for (int64_t group = 0; group < geometry.groups; ++group) {
      const float* first = weights.as<float>() + geometry.w_first + group * geometry.w_group;
      groups.emplace_back(matrix.view(first, buffer.get()).transposed());
    }
    return groups;
  });
}

class ProductMethod final : public ConvMethod {
 public:
  ProductMethod(const ConvGeometry& geometry, const KernelRequest& request)
      : activation_(gemm_activation(request.activation)),
        packed_(pack_groups(geometry, request)),
        windows_at_(whole_lines(padded_floats(geometry))),
        output_at_(windows_at_ + whole_lines(row_count(geometry) * geometry.depth())),
        weights_at_(output_at_ + whole_lines(row_count(geometry) * geometry.out_channels)),
        plan_(geometry, packed_ != nullptr) {}

  void run(const ConvGeometry* geometry, const ConvTensors<float>& tensors,
           float* scratch) const override {
    if (geometry == nullptr) return execute(plan_, tensors, scratch);
    execute(ProductPlan(*geometry, packed_ != nullptr), tensors, scratch);
  }

  int64_t scratch_floats() const override {
    const ConvGeometry& geometry = plan_.geometry;
    return weights_at_ + (packed_ ? 0 : whole_lines(geometry.out_channels * geometry.depth()));
  }

  bool reads_weights() const override { return !packed_; }

 private:
  void execute(const ProductPlan& plan, const ConvTensors<float>& tensors, float* scratch) const {
    const ConvGeometry& geometry = plan.geometry;
    if (plan.zeros > 0) std::memset(scratch, 0, plan.zeros * sizeof(float));
    for (int64_t group = 0; group < geometry.groups; ++group) {
      const int64_t first = group * geometry.out_channels;
      const float* x =
          tensors.x + geometry.x_first + group * geometry.in_channels * geometry.x_channel;
      float* y = tensors.y + geometry.y_first + first * geometry.y_channel;
      if (plan.input) plan.input->run(scratch, x);
      const MatrixView<float> windows =
          plan.windows->view(plan.input ? scratch : x + plan.x_origin, scratch + windows_at_);
      const GemmOutput<float> sums{.data = plan.output ? scratch + output_at_ : y,
                                   .row_stride = plan.row_stride,
                                   .bias = tensors.bias != nullptr ? tensors.bias + first : nullptr,
                                   .activation = activation_};
      if (plan.weights) {
        const float* w = tensors.w + geometry.w_first + group * geometry.w_group;
        gemm(windows, plan.weights->view(w, scratch + weights_at_).transposed(), sums);
      } else {
        gemm(windows, (*packed_)[group].view(), sums);
      }
      if (plan.output) plan.output->run(y, sums.data);
    }
  }

  GemmActivation activation_;
  std::shared_ptr<const PackedGroups> packed_;
  int64_t windows_at_;
  int64_t output_at_;
  int64_t weights_at_;
  ProductPlan plan_;
};

}  // namespace

std::unique_ptr<ConvMethod> product_method(const ConvGeometry& geometry,
                                           const KernelRequest& request) {
  return std::make_unique<ProductMethod>(geometry, request);
}

}  // namespace revenant::cpu
