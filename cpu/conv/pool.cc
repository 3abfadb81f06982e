// Max and average pooling.
#include "revenant/cpu/conv/geometry.h"
#include "revenant/cpu/conv/pool_runs.h"
#include "revenant/cpu/elements.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/loop.h"
#include "revenant/cpu/planned_kernel.h"
#include "revenant/cpu/reduce/vector_reduce.h"

namespace revenant::cpu {
namespace {

using Index = std::array<int64_t, 3>;

// Each channel is a group.
struct PoolGeometry : ConvGeometry {
  Index pads_after = {};
};

// Pooling over whole planes needs contiguous ones.
PoolGeometry pool_geometry(const ops::Pool& op, const View& x, const View& y) {
  PoolGeometry geometry{{.batch = x.sizes[0],
                         .groups = x.sizes[1],
                         .axes = {},
                         .x_item = x.strides[0],
                         .x_channel = x.strides[1],
                         .y_item = y.strides[0],
                         .y_channel = y.strides[1]}};
  WindowAxes& axes = geometry.axes;
  if (op.kernel.empty()) {
    axes[2].in = axes[2].taps = element_count(x.sizes.subspan(2));
    axes[2].x_step = 1;
  }
  for (size_t i = 0; i < op.kernel.size(); ++i) {
    const size_t place = i + 3 - op.kernel.size();
    WindowAxis& axis = axes[place];
    axis = {x.sizes[i + 2], y.sizes[i + 2], op.kernel[i], op.window.stride(i),
            op.window.dilation(i)};
    axis.pad = op.pad_before(i, axis.in, axis.out);
    axis.x_step = x.strides[i + 2];
    axis.y_step = y.strides[i + 2];
    geometry.pads_after[place] = op.pad_after(i, axis.in, axis.out);
  }
  return geometry;
}

// Calls visit(the index in the plane) for the elements in an output's window, in row-major order.
template <typename Visit>
void for_each_in_window(const WindowAxes& axes, const Index& output, const Visit& visit) {
  for_each_index({axes[0].taps_inside(output[0]), axes[1].taps_inside(output[1]),
                  axes[2].taps_inside(output[2])},
                 [&](Index index) {
                   for (size_t i = 0; i < 3; ++i) {
                     index[i] = axes[i].origin(output[i]) + index[i] * axes[i].dilation;
                   }
                   visit(index);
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

struct Output {
  int64_t plane;
  Index index;
  // The offsets of the plane in x, and of the output in y.
  int64_t x;
  int64_t y;
};

// In row-major order.
void for_each_output(const PoolGeometry& geometry, absl::FunctionRef<void(const Output&)> visit) {
  for (int64_t plane = 0; plane < geometry.batch * geometry.groups; ++plane) {
    const int64_t item = plane / geometry.groups;
    const int64_t channel = plane % geometry.groups;
    for_each_index(all_of(geometry.axes, &WindowAxis::out), [&](const Index& index) {
      visit({plane, index, item * geometry.x_item + channel * geometry.x_channel,
             item * geometry.y_item + channel * geometry.y_channel +
                 offset_of(geometry.axes, &WindowAxis::y_step, index)});
    });
  }
}

template <typename T>
void average_pool(const ops::Pool& op, const KernelCall& call) {
  const PoolGeometry geometry = pool_geometry(op, call.operands[0], call.results[0]);
  const T* x = call.operands[0].as<T>();
  for_each_output(geometry, [&](const Output& output) {
    double sum = 0;
    for_each_in_window(geometry.axes, output.index, [&](const Index& input) {
      sum += x[output.x + offset_of(geometry.axes, &WindowAxis::x_step, input)];
    });
    call.results[0].as<T>()[output.y] =
        static_cast<T>(sum / counted_taps(op, geometry, output.index));
  });
}

template <typename T>
void max_pool(const ops::Pool& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const PoolGeometry geometry = pool_geometry(op, x, call.results[0]);
  const WindowAxes& axes = geometry.axes;
  auto* next_index = call.results[1].as<int64_t>();
  for_each_output(geometry, [&](const Output& output) {
    T best = lowest_value<T>();
    int64_t place = -1;
    for_each_in_window(axes, output.index, [&](const Index& input) {
      const T value = element_at(x.as<T>(), output.x + offset_of(axes, &WindowAxis::x_step, input));
      if (place >= 0 && (is_nan(best) || value <= best)) return;
      best = value;
      place = (input[0] * axes[1].in + input[1]) * axes[2].in + input[2];
    });
    call.results[0].as<T>()[output.y] = best;
    if (op.indices == ops::Pool::Indices::kNone) return;
    if (op.indices == ops::Pool::Indices::kColumnMajor && place >= 0) {
      place = to_column_major(place, x.sizes.subspan(2));
    }
    *next_index++ = place < 0 ? place : output.plane * volume(axes, &WindowAxis::in) + place;
  });
}

bool is_max(const ops::Pool& op) { return op.kind == ops::Pool::Kind::kMax; }

void pool_whole_planes(const ops::Pool& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const int64_t length = element_count(x.sizes.subspan(2));
  if (length == 0) return is_max(op) ? max_pool<float>(op, call) : average_pool<float>(op, call);
  vector_reducer(is_max(op) ? ops::Reduce::Kind::kMax : ops::Reduce::Kind::kMean, false)(
      call.results[0].as<float>(), 1, x.as<float>(), {x.sizes[0] * x.sizes[1], length, length});
}

void pool_by_runs(const ops::Pool& op, const KernelCall& call) {
  const PoolGeometry geometry = pool_geometry(op, call.operands[0], call.results[0]);
  const PoolKernels& kernels = pool_kernels();
  for_each_window_box(
      geometry, call.operands[0].as<float>(), call.results[0].as<float>(),
      reinterpret_cast<ConvTerm*>(call.scratch), [&](const WindowRuns& runs, const Index& first) {
        if (is_max(op)) return kernels.largest(runs);
        kernels.divided_sum(runs, static_cast<float>(counted_taps(op, geometry, first)));
      });
}

// Null if vectors would not help.
[[gnu::cold]] KernelPtr prepare_vector_pool(const ops::Pool& op) {
  // Longer sums need more precision.
  constexpr int64_t kMostTaps = 2048;
  if (op.kernel.empty()) return direct_kernel(op, pool_whole_planes);
  if (std::ranges::max(op.kernel) > kMostTaps || element_count(op.kernel) > kMostTaps)
    return nullptr;
  return direct_kernel(op, pool_by_runs, element_count(op.kernel) * sizeof(ConvTerm));
}

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::Pool& op, const KernelRequest& request) {
  const DType dtype = request.operands[0].dtype;
  if (dtype == kFloat32 && op.indices == ops::Pool::Indices::kNone) {
    if (KernelPtr kernel = prepare_vector_pool(op)) return kernel;
  }
  if (!is_max(op)) {
    return direct_kernel(op, for_float_type(dtype, []<typename T>(T) { return &average_pool<T>; }));
  }
  return direct_kernel(op, for_arithmetic_type(dtype, []<typename T>(T) { return &max_pool<T>; }));
}

}  // namespace revenant::cpu
