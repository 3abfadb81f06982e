#include "revenant/cpu/conv/channels_last.h"

#include <cstring>
#include <utility>

#include "revenant/cpu/conv/method.h"

namespace revenant::cpu {

ChannelsLast::ChannelsLast(const ConvGeometry& geometry, bool turn) {
  ConvGeometry source = geometry;
  if (geometry.is_padded()) zeros_ = input_floats(geometry);
  if (turn || zeros_ > 0) {
    plan_input(source);
  } else {
    for (const WindowAxis& axis : geometry.axes) x_origin_ -= axis.pad * axis.x_step;
  }
  channel_stride_ = source.x_channel;
  for (const size_t i : {2, 1, 0}) {
    const WindowAxis& axis = source.axes[i];
    positions_.add(axis.out, {axis.stride * axis.x_step});
    taps_.add(axis.taps, {axis.dilation * axis.x_step});
  }
  positions_.add(source.batch, {source.x_item});
  plan_output(geometry);
}

int64_t ChannelsLast::input_floats(const ConvGeometry& geometry) {
  const WindowAxes& axes = geometry.axes;
  return whole_lines(geometry.batch * geometry.in_channels * axes[0].extent() * axes[1].extent() *
                     axes[2].extent());
}

int64_t ChannelsLast::output_floats(const ConvGeometry& geometry) {
  return whole_lines(geometry.positions() * geometry.out_channels);
}

void ChannelsLast::clear(float* buffer) const {
  if (zeros_ > 0) std::memset(buffer, 0, zeros_ * sizeof(float));
}

const float* ChannelsLast::read(const float* x, float* buffer) const {
  if (!input_) return x + x_origin_;
  input_->run(buffer, x);
  return buffer;
}

// Also points the geometry's input strides at the copy.
void ChannelsLast::plan_input(ConvGeometry& geometry) {
  PlacedCopy::Builder copy;
  copy.add(geometry.in_channels, 1, std::exchange(geometry.x_channel, 1));
  int64_t step = geometry.in_channels;
  for (const size_t i : {2, 1, 0}) {
    WindowAxis& axis = geometry.axes[i];
    copy.add_padded(axis.extent(), step, -axis.pad, 1, axis);
    axis.x_step = std::exchange(step, step * axis.extent());
  }
  copy.add(geometry.batch, step, std::exchange(geometry.x_item, step));
  input_.emplace(copy);
}

void ChannelsLast::plan_output(const ConvGeometry& geometry) {
  PlacedCopy::Builder copy;
  Loop<1> rows;
  copy.add(geometry.out_channels, geometry.y_channel, 1);
  const auto add = [&](int64_t size, int64_t stride) {
    copy.add(size, stride, rows.count() * geometry.out_channels);
    rows.add(size, {stride});
  };
  for (const size_t i : {2, 1, 0}) add(geometry.axes[i].out, geometry.axes[i].y_step);
  add(geometry.batch, geometry.y_item);
  const bool in_place = rows.rank() <= 1 && (geometry.y_channel == 1 || geometry.out_channels == 1);
  row_stride_ = in_place ? rows.axis(0).strides[0] : geometry.out_channels;
  if (!in_place) output_.emplace(copy);
}

}  // namespace revenant::cpu
