#include "revenant/cpu/conv/overlap_add.h"

#include <vector>

#include "revenant/base/addressable.h"
#include "revenant/cpu/conv/method.h"
#include "revenant/cpu/elementwise/block.h"
#include "revenant/cpu/gemm/gemm.h"
#include "revenant/cpu/gemm/kernels.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::cpu {
namespace {

using Index = std::array<int64_t, 3>;

int64_t window_floats(const ConvGeometry& geometry) {
  return geometry.out_channels * volume(geometry.axes, &WindowAxis::taps);
}

MatrixView<float> group_weights(const ConvGeometry& geometry, const float* w, int64_t group) {
  return {w + group * geometry.w_group, geometry.in_channels, window_floats(geometry),
          geometry.w_in_channel};
}

void fill_with_bias(const ConvGeometry& geometry, const ConvTensors<float>& tensors) {
  static constexpr float kZero = 0;
  Loop<3> loop;
  for (const size_t i : {2, 1, 0}) loop.add(geometry.axes[i].out, {geometry.axes[i].y_step, 0, 0});
  loop.add(geometry.groups * geometry.out_channels,
           {geometry.y_channel, tensors.bias != nullptr ? 1 : 0, 0});
  loop.add(geometry.batch, {geometry.y_item, 0, 0});
  plan_copy(loop, kFloat32).run(tensors.y, tensors.bias != nullptr ? tensors.bias : &kZero);
}

class OverlapAddKernel final : public WeightKernel {
 public:
  OverlapAddKernel(const ops::ConvTranspose& op, const KernelRequest& request)
      : source_(op, request) {
    constexpr int64_t kBufferFloats = int64_t{64} * 1024;
    constexpr int64_t kLeastRows = 24;
    const ConvGeometry geometry = source_.of(request.operands, request.results);
    const int64_t window = std::max<int64_t>(window_floats(geometry), 1);
    rows_ =
        std::clamp<int64_t>(geometry.axes[2].in, 1, std::max(kLeastRows, kBufferFloats / window));
    scratch_bytes_ = addressable_bytes(rows_ * window * int64_t{sizeof(float)});
    const View& weights = request.operands[1];
    if (weights.data == nullptr) return;
    if (geometry.groups == 1)
      structured_ = structure_of(group_weights(geometry, weights.as<float>(), 0), request);
    if (structured_) return;
    format_ = format_for(request, rows_, geometry.in_channels, window);
    packed_ = request.packed_value<std::vector<PackedMatrix>>(
        {"overlap-add", {op.groups, gemm_kernels().lanes, static_cast<int64_t>(format_)}},
        {&weights, 1}, [&] {
          std::vector<PackedMatrix> groups;
          for (int64_t group = 0; group < geometry.groups; ++group) {
            groups.emplace_back(group_weights(geometry, weights.as<float>(), group), format_);
          }
          return groups;
        });
  }

  void run(const KernelCall& call) const override {
    const ConvGeometry geometry = source_.of(call.operands, call.results);
    const ConvTensors<float> tensors = tensors_of<float>(call);
    fill_with_bias(geometry, tensors);
    const WindowAxes& axes = geometry.axes;
    for (int64_t item = 0; item < geometry.batch; ++item) {
      for (int64_t group = 0; group < geometry.groups; ++group) {
        for_each_index({{{0, axes[0].in}, {0, axes[1].in}, {0, divide_up(axes[2].in, rows_)}}},
                       [&](Index input) {
                         input[2] *= rows_;
                         spread(geometry, tensors, {item, group}, input,
                                reinterpret_cast<float*>(call.scratch));
                       });
      }
    }
  }

  WeightPrecision precision() const override { return precision_of(format_); }
  size_t scratch_bytes() const override { return scratch_bytes_; }
  bool reads_operand(size_t index) const override {
    return index != 1 || (!packed_ && !structured_);
  }

 private:
  struct Place {
    int64_t item;
    int64_t group;
  };

  // Adds the windows of up to rows_ inputs along the last axis.
  void spread(const ConvGeometry& geometry, const ConvTensors<float>& tensors, Place place,
              Index input, float* buffer) const {
    const WindowAxes& axes = geometry.axes;
    const MatrixView<float> x{tensors.x + place.item * geometry.x_item +
                                  place.group * geometry.in_channels * geometry.x_channel +
                                  offset_of(axes, &WindowAxis::x_step, input),
                              std::min(rows_, axes[2].in - input[2]), geometry.in_channels,
                              axes[2].x_step, geometry.x_channel};
    const GemmOutput<float> windows{buffer, window_floats(geometry)};
    if (structured_) {
      structured_->multiply(x, windows);
    } else if (packed_) {
      gemm(x, (*packed_)[place.group].view(), windows);
    } else {
      gemm(x, group_weights(geometry, tensors.w, place.group), windows);
    }
    float* y = tensors.y + place.item * geometry.y_item +
               place.group * geometry.out_channels * geometry.y_channel;
    for (int64_t row = 0; row < x.rows; ++row, ++input[2]) {
      add_window(geometry, input, buffer + row * windows.row_stride, y);
    }
  }

  void add_window(const ConvGeometry& geometry, const Index& input, const float* window,
                  float* y) const {
    const WindowAxes& axes = geometry.axes;
    std::array<IndexRange, 3> taps;
    for (size_t i = 0; i < 3; ++i) {
      taps[i] = steps_inside(axes[i].origin(input[i]), axes[i].dilation, axes[i].taps, axes[i].out);
    }
    const int64_t columns = taps[2].size();
    taps[2].end = std::min(taps[2].end, taps[2].first + 1);
    const int64_t step = axes[2].dilation * axes[2].y_step;
    const BlockLayout layout{{step, step, 1},
                             {geometry.y_channel, geometry.y_channel, geometry.w_out_channel}};
    for_each_index(taps, [&](const Index& tap) {
      Index output;
      for (size_t i = 0; i < 3; ++i)
        output[i] = axes[i].origin(input[i]) + tap[i] * axes[i].dilation;
      float* sums = y + offset_of(axes, &WindowAxis::y_step, output);
      (step == 1 ? add_rows_ : add_elements_)(sums, sums,
                                              window + offset_of(axes, &WindowAxis::w_step, tap),
                                              geometry.out_channels, columns, layout);
    });
  }

  GeometrySource<ops::ConvTranspose> source_;
  int64_t rows_;
  size_t scratch_bytes_;
  PackedFormat format_ = PackedFormat::kFloat32;
  std::shared_ptr<const std::vector<PackedMatrix>> packed_;
  std::shared_ptr<const StructuredMatrix> structured_;
  BlockFunction add_rows_ = vector_binary(ops::Binary::Kind::kAdd, {.column = {1, 1, 1}});
  BlockFunction add_elements_ = plain_binary(ops::Binary::Kind::kAdd, kFloat32);
};

}  // namespace

std::unique_ptr<Kernel> overlap_add_kernel(const ops::ConvTranspose& op,
                                           const KernelRequest& request) {
  return std::make_unique<OverlapAddKernel>(op, request);
}

}  // namespace revenant::cpu
