// Max and average pooling, on contiguous tensors.
#include "revenant/cpu/conv/geometry.h"
#include "revenant/cpu/elements.h"
#include "revenant/cpu/elementwise/block.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/loop.h"
#include "revenant/cpu/planned_kernel.h"
#include "revenant/cpu/reduce/vector_reduce.h"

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
    axis.pad = op.pad_before(i, axis.in, axis.out);
    geometry.pads_after[place] = op.pad_after(i, axis.in, axis.out);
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

// How many taps of an output count towards its average.
double counted_taps(const ops::Pool& op, const PoolGeometry& geometry, const Index& output) {
  double count = 1;
  for (size_t i = 0; i < 3; ++i) {
    WindowAxis axis = geometry.axes[i];
    if (op.count_include_pad) axis.in += std::exchange(axis.pad, 0) + geometry.pads_after[i];
    count *= static_cast<double>(axis.taps_inside(output[i]).size());
  }
  return count;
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
    call.results[0].as<T>()[at] = static_cast<T>(sum / counted_taps(op, geometry, output));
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

bool is_max(const ops::Pool& op) { return op.kind == ops::Pool::Kind::kMax; }

void pool_whole_planes(const ops::Pool& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const int64_t length = element_count(x.sizes.subspan(2));
  if (length == 0) return is_max(op) ? max_pool<float>(op, call) : average_pool<float>(op, call);
  reduce_kernels().reducer(is_max(op) ? ops::Reduce::Kind::kMax : ops::Reduce::Kind::kMean, false)(
      call.results[0].as<float>(), 1, x.as<float>(), {x.sizes[0] * x.sizes[1], length, length});
}

// Takes one tap into all the outputs for which it meets the input.
void combine_tap(const ops::Pool& op, const PoolGeometry& geometry, const Index& tap, float* y,
                 const float* x, float* buffer) {
  Loop<3> gather;
  Loop<3> combine;
  const auto add = [&](int64_t size, int64_t y_step, int64_t x_step) {
    combine.add(size, {y_step, y_step, gather.count()});
    gather.add(size, {gather.count(), x_step, 0});
  };
  const WindowAxes& axes = geometry.axes;
  for (const size_t i : {2, 1, 0}) {
    const WindowAxis& axis = axes[i];
    const int64_t origin = tap[i] * axis.dilation - axis.pad;
    const IndexRange outputs = steps_inside(origin, axis.stride, axis.out, axis.in);
    if (outputs.size() == 0) return;
    add(outputs.size(), axis.y_step, axis.stride * axis.x_step);
    y += outputs.first * axis.y_step;
    x += (origin + outputs.first * axis.stride) * axis.x_step;
  }
  add(geometry.planes, volume(axes, &WindowAxis::out), volume(axes, &WindowAxis::in));
  plan_copy(gather, kFloat32).run(buffer, x);
  plan_binary(is_max(op) ? ops::Binary::Kind::kMaximum : ops::Binary::Kind::kAdd, combine)
      .run(y, y, buffer);
}

// Divides sums by their numbers of taps, which `buffer` gets for one plane.
void divide_by_counts(const ops::Pool& op, const PoolGeometry& geometry, float* y, float* buffer) {
  float* next = buffer;
  for_each_index(all_of(geometry.axes, &WindowAxis::out), [&](const Index& output) {
    *next++ = static_cast<float>(counted_taps(op, geometry, output));
  });
  Loop<3> loop;
  loop.add(next - buffer, {1, 1, 1});
  loop.add(geometry.planes, {next - buffer, next - buffer, 0});
  plan_binary(ops::Binary::Kind::kDiv, loop).run(y, y, buffer);
}

// So many outputs are pooled at a time, or one plane if that is larger.
constexpr int64_t kPooledTogether = 4096;

void pool_by_taps(const ops::Pool& op, const KernelCall& call) {
  const PoolGeometry geometry = pool_geometry(op, call.operands[0], call.results[0]);
  const int64_t outputs = volume(geometry.axes, &WindowAxis::out);
  auto* buffer = reinterpret_cast<float*>(call.scratch);
  PoolGeometry part = geometry;
  for (int64_t plane = 0; plane < geometry.planes; plane += part.planes) {
    part.planes = std::clamp<int64_t>(kPooledTogether / outputs, 1, geometry.planes - plane);
    float* y = call.results[0].as<float>() + plane * outputs;
    const float* x = call.operands[0].as<float>() + plane * volume(part.axes, &WindowAxis::in);
    std::fill_n(y, part.planes * outputs, is_max(op) ? lowest_value<float>() : 0);
    for_each_index(all_of(part.axes, &WindowAxis::taps),
                   [&](const Index& tap) { combine_tap(op, part, tap, y, x, buffer); });
  }
  if (!is_max(op)) divide_by_counts(op, geometry, call.results[0].as<float>(), buffer);
}

// Null if vectors would not help.
KernelPtr prepare_vector_pool(const ops::Pool& op, const View& y) {
  // Longer sums need more precision, and each tap has a cost of its own.
  constexpr int64_t kMostTaps = 64;
  constexpr int64_t kLeastOutputs = 16;
  if (op.kernel.empty()) return direct_kernel(op, pool_whole_planes);
  const int64_t outputs = element_count(y.sizes);
  if (outputs < kLeastOutputs || std::ranges::max(op.kernel) > kMostTaps ||
      element_count(op.kernel) > kMostTaps) {
    return nullptr;
  }
  const int64_t buffered = std::max(kPooledTogether, element_count(y.sizes.subspan(2)));
  return direct_kernel(op, pool_by_taps, std::min(outputs, buffered) * sizeof(float));
}

}  // namespace

KernelPtr prepare(const ops::Pool& op, const KernelRequest& request) {
  const DType dtype = request.operands[0].dtype;
  if (dtype == kFloat32 && op.indices == ops::Pool::Indices::kNone) {
    if (KernelPtr kernel = prepare_vector_pool(op, request.results[0])) return kernel;
  }
  if (!is_max(op)) {
    return direct_kernel(op, for_float_type(dtype, []<typename T>(T) { return &average_pool<T>; }));
  }
  return direct_kernel(op, for_arithmetic_type(dtype, []<typename T>(T) { return &max_pool<T>; }));
}

}  // namespace revenant::cpu
