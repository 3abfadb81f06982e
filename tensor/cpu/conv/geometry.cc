#include "revenant/tensor/cpu/conv/geometry.h"

namespace revenant::cpu {
namespace {

// All but the padding and the weights' channel strides.
ConvGeometry common_geometry(const ops::Window& window, int64_t groups, Views operands,
                             const View& y) {
  const View& x = operands[0];
  const View& w = operands[1];
  ConvGeometry geometry{.batch = x.sizes[0],
                        .groups = groups,
                        .in_channels = x.sizes[1] / groups,
                        .out_channels = y.sizes[1] / groups,
                        .axes = {},
                        .x_item = x.strides[0],
                        .x_channel = x.strides[1],
                        .y_item = y.strides[0],
                        .y_channel = y.strides[1]};
  for (size_t i = 2; i < x.rank(); ++i) {
    geometry.axes[i + 3 - x.rank()] = {.in = x.sizes[i],
                                       .out = y.sizes[i],
                                       .taps = w.sizes[i],
                                       .stride = window.stride(i - 2),
                                       .dilation = window.dilation(i - 2),
                                       .x_step = x.strides[i],
                                       .y_step = y.strides[i],
                                       .w_step = w.strides[i]};
  }
  return geometry;
}

}  // namespace

ConvGeometry geometry_of(const ops::Conv& op, Views operands, const View& y) {
  ConvGeometry geometry = common_geometry(op.window, op.groups, operands, y);
  geometry.w_out_channel = operands[1].strides[0];
  geometry.w_in_channel = operands[1].strides[1];
  geometry.w_group = geometry.out_channels * geometry.w_out_channel;
  for (size_t i = 0; i + 2 < y.rank(); ++i) {
    WindowAxis& axis = geometry.axes[i + 5 - y.rank()];
    axis.pad = op.window.pad_before(i, axis.in, axis.out, axis.taps);
  }
  return geometry;
}

ConvGeometry geometry_of(const ops::ConvTranspose& op, Views operands, const View& y) {
  ConvGeometry geometry = common_geometry(op.window, op.groups, operands, y);
  geometry.w_in_channel = operands[1].strides[0];
  geometry.w_out_channel = operands[1].strides[1];
  geometry.w_group = geometry.in_channels * geometry.w_in_channel;
  for (size_t i = 0; i + 2 < y.rank(); ++i) {
    WindowAxis& axis = geometry.axes[i + 5 - y.rank()];
    axis.pad = op.crop_before(i, axis.in, axis.out, axis.taps);
  }
  return geometry;
}

}  // namespace revenant::cpu
