// The depthwise method: with channels last, every tap multiplies a row of inputs by one of weights.
#include <vector>

#include "revenant/cpu/conv/channels_last.h"
#include "revenant/cpu/conv/method.h"
#include "revenant/cpu/conv/row_tiles.h"

namespace revenant::cpu {
namespace {

// The same tensors as one group.
ConvGeometry ungrouped(ConvGeometry geometry) {
  geometry.in_channels = geometry.out_channels = std::exchange(geometry.groups, 1);
  return geometry;
}

// One row of all channels for each tap.
std::vector<float> turned_weights(const ConvGeometry& geometry, const float* w) {
  std::vector<float> rows;
  for_each_index(all_of(geometry.axes, &WindowAxis::taps), [&](const std::array<int64_t, 3>& tap) {
    const int64_t at = geometry.w_first + offset_of(geometry.axes, &WindowAxis::w_step, tap);
    for (int64_t c = 0; c < geometry.groups; ++c) rows.push_back(w[at + c * geometry.w_group]);
  });
  return rows;
}

class DepthwiseMethod final : public ConvMethod {
 public:
  DepthwiseMethod(const ConvGeometry& geometry, const KernelRequest& request)
      : geometry_(geometry),
        activation_(activation_function(request.activation)),
        weights_(request.packed_value<std::vector<float>>(
            weight_format("depthwise", geometry), {&request.operands[1], 1},
            [&] { return turned_weights(geometry, request.operands[1].as<float>()); })),
        input_at_(term_floats(geometry)),
        output_at_(input_at_ + ChannelsLast::input_floats(ungrouped(geometry))),
        layout_(layout_of(geometry)) {}

  void run(const ConvGeometry* geometry, const ConvTensors<float>& tensors,
           float* scratch) const override {
    if (geometry == nullptr) return execute(geometry_, layout_, tensors, scratch);
    execute(*geometry, layout_of(*geometry), tensors, scratch);
  }

  int64_t scratch_floats() const override {
    return output_at_ + ChannelsLast::output_floats(ungrouped(geometry_));
  }
  bool reads_weights() const override { return false; }

 private:
  static ChannelsLast layout_of(const ConvGeometry& geometry) {
    return {ungrouped(geometry), geometry.x_channel != 1};
  }

  void execute(const ConvGeometry& geometry, const ChannelsLast& layout,
               const ConvTensors<float>& tensors, float* scratch) const {
    const int64_t channels = geometry.groups;
    auto* terms = reinterpret_cast<ConvTerm*>(scratch);
    size_t count = 0;
    layout.taps().for_each_element([&](const Offsets<1>& at) {
      terms[count] = {at[0], static_cast<int64_t>(count) * channels};
      ++count;
    });
    layout.clear(scratch + input_at_);
    const float* x = layout.read(tensors.x + geometry.x_first, scratch + input_at_);
    float* y = tensors.y + geometry.y_first;
    float* sums = layout.sums(y, scratch + output_at_);
    layout.positions().for_each_element([&](const Offsets<1>& at) {
      kernels_.convolve_channels(sums, x + at[0], weights_->data(), tensors.bias, {terms, count},
                                 channels);
      if (activation_ != nullptr) activation_(sums, sums, nullptr, 1, channels, {});
      sums += layout.row_stride();
    });
    layout.write(y, scratch + output_at_);
  }

  const RowKernels& kernels_ = row_kernels();
  ConvGeometry geometry_;
  BlockFunction activation_;
  std::shared_ptr<const std::vector<float>> weights_;
  int64_t input_at_;
  int64_t output_at_;
  ChannelsLast layout_;
};

}  // namespace

std::unique_ptr<ConvMethod> depthwise_method(const ConvGeometry& geometry,
                                             const KernelRequest& request) {
  return std::make_unique<DepthwiseMethod>(geometry, request);
}

}  // namespace revenant::cpu
