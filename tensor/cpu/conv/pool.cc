// Max and average pooling, on contiguous tensors.
#include "revenant/tensor/cpu/conv/geometry.h"
#include "revenant/tensor/cpu/elements.h"
#include "revenant/tensor/cpu/kernels.h"
#include "revenant/tensor/cpu/loop.h"
#include "revenant/tensor/cpu/planned_kernel.h"

namespace revenant::cpu {
namespace {

using Index = std::array<int64_t, 3>;

struct PoolGeometry {
  int64_t planes;
  WindowAxes axes = {};
  Index pads_after = {};
};

PoolGeometry pool_geometry(const ops::Pool& op, const View& x, const View& y) {
  PoolGeometry geometry{x.sizes[0] * x.sizes[1]};
  WindowAxes& axes = geometry.axes;
  if (op.kernel.empty()) axes[2].in = axes[2].taps = element_count(x.sizes.subspan(2));
  for (size_t i = 0; i < op.kernel.size(); ++i) {
    const size_t place = i + 3 - op.kernel.size();
    WindowAxis& axis = axes[place];
    axis = {x.sizes[i + 2], y.sizes[i + 2], op.kernel[i], op.window.stride(i),
            op.window.dilation(i)};
    axis.pad = op.window.pad_before(i, axis.in, axis.out, axis.taps);
    geometry.pads_after[place] = op.window.pad_after(i, axis.in, axis.out, axis.taps);
  }
  for (int64_t i = 2, x_step = 1, y_step = 1; i >= 0; --i) {
    axes[i].x_step = std::exchange(x_step, x_step * axes[i].in);
    axes[i].y_step = std::exchange(y_step, y_step * axes[i].out);
  }
  return geometry;
}

// Calls visit(offset in the plane) for the elements in an output's window, in row-major order.
template <typename Visit>
void for_each_in_window(const WindowAxes& axes, const Index& output, const Visit& visit) {
  for_each_index({axes[0].taps_inside(output[0]), axes[1].taps_inside(output[1]),
                  axes[2].taps_inside(output[2])},
                 [&](Index index) {
                   for (size_t i = 0; i < 3; ++i) {
                     index[i] = axes[i].origin(output[i]) + index[i] * axes[i].dilation;
                   }
                   visit(offset_of(axes, &WindowAxis::x_step, index));
                 });
}

// How many taps of an output count towards its average along one axis.
int64_t counted_taps(const ops::Pool& op, const PoolGeometry& geometry, size_t i, int64_t output) {
  const WindowAxis& axis = geometry.axes[i];
  if (!op.count_include_pad) return axis.taps_inside(output).size();
  const int64_t padded = axis.pad + axis.in + geometry.pads_after[i];
  return steps_inside(output * axis.stride, axis.dilation, axis.taps, padded).size();
}

int64_t to_column_major(int64_t index, std::span<const int64_t> sizes) {
  int64_t turned = 0;
  for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis]) {
    turned = turned * sizes[axis] + index % sizes[axis];
  }
  return turned;
}

// Calls visit(the plane's offset in x, the output, its offset in y).
template <typename Visit>
void for_each_output(const PoolGeometry& geometry, const Visit& visit) {
  for (int64_t plane = 0, at = 0; plane < geometry.planes; ++plane) {
    const int64_t first = plane * volume(geometry.axes, &WindowAxis::in);
    for_each_index(all_of(geometry.axes, &WindowAxis::out),
                   [&](const Index& output) { visit(first, output, at++); });
  }
}

template <typename T>
void average_pool(const ops::Pool& op, const KernelCall& call) {
  const PoolGeometry geometry = pool_geometry(op, call.operands[0], call.results[0]);
  const T* x = call.operands[0].as<T>();
  for_each_output(geometry, [&](int64_t first, const Index& output, int64_t at) {
    double sum = 0;
    for_each_in_window(geometry.axes, output, [&](int64_t offset) { sum += x[first + offset]; });
    double count = 1;
    for (size_t i = 0; i < 3; ++i) {
      count *= static_cast<double>(counted_taps(op, geometry, i, output[i]));
    }
    call.results[0].as<T>()[at] = static_cast<T>(sum / count);
  });
}

template <typename T>
void max_pool(const ops::Pool& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const PoolGeometry geometry = pool_geometry(op, x, call.results[0]);
  for_each_output(geometry, [&](int64_t first, const Index& output, int64_t at) {
    T best = lowest_value<T>();
    int64_t place = -1;
    for_each_in_window(geometry.axes, output, [&](int64_t offset) {
      const T value = element_at(x.as<T>(), first + offset);
      if (place >= 0 && (is_nan(best) || value <= best)) return;
      best = value;
      place = offset;
    });
    call.results[0].as<T>()[at] = best;
    if (op.indices == ops::Pool::Indices::kNone) return;
    if (op.indices == ops::Pool::Indices::kColumnMajor && place >= 0) {
      place = to_column_major(place, x.sizes.subspan(2));
    }
    call.results[1].as<int64_t>()[at] = place < 0 ? place : first + place;
  });
}

}  // namespace

KernelPtr prepare(const ops::Pool& op, const KernelRequest& request) {
  const DType dtype = request.operands[0].dtype;
  if (op.kind == ops::Pool::Kind::kAverage) {
    return direct_kernel(op, for_float_type(dtype, []<typename T>(T) { return &average_pool<T>; }));
  }
  return direct_kernel(op, for_arithmetic_type(dtype, []<typename T>(T) { return &max_pool<T>; }));
}

}  // namespace revenant::cpu
