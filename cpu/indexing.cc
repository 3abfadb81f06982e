// Gathers and scatters, on contiguous tensors.
#include <cstring>
#include <vector>

#include "revenant/cpu/elements.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/loop.h"
#include "revenant/cpu/planned_kernel.h"

namespace revenant::cpu {
namespace {

// Where an index points along an axis of x. Negative if it is out of range, which is reported.
int64_t checked_index(int64_t index, const View& x, size_t axis, Fault* fault,
                      bool refuse_negative = false) {
  const int64_t size = axis < x.rank() ? x.sizes[axis] : 1;
  const int64_t place = index < 0 && !refuse_negative ? index + size : index;
  if (place >= 0 && place < size) return place;
  refuse_index(fault, index, static_cast<int64_t>(axis), refuse_negative ? 0 : -size, size);
  return -1;
}

template <typename T>
void copy_slice(T* to, const T* from, int64_t count) {
  if (count == 1) {
    *to = *from;
  } else if (count > 0) {
    std::memcpy(to, from, count * sizeof(T));
  }
}

template <typename T>
void gather(const ops::Gather& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const View& indices = call.operands[1];
  const size_t axis = axis_of(x, op.axis);
  const AroundAxis shape(x, axis);
  const int64_t count = element_count(indices.sizes);
  // Indices are checked a block at a time, and each block then serves all of the outer axes.
  constexpr int64_t kBlock = 256;
  constexpr int64_t kShortRun = 8;
  int64_t places[kBlock];
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t size = std::min(kBlock, count - first);
    int64_t runs = 0;
    for (int64_t i = 0; i < size; ++i) {
      places[i] =
          checked_index(integer_at(indices, first + i), x, axis, call.fault, op.refuse_negative);
      if (places[i] < 0) return;
      runs += i == 0 || places[i] != places[i - 1] + 1 ? 1 : 0;
    }
    for (int64_t outer = 0; outer < shape.outer; ++outer) {
      T* to = call.results[0].as<T>() + (outer * count + first) * shape.inner;
      const T* from = x.as<T>() + outer * shape.length * shape.inner;
      if (shape.inner == 1 && size < kShortRun * runs) {
        for (int64_t i = 0; i < size; ++i) to[i] = from[places[i]];
        continue;
      }
      // Consecutive indices, as in windows and crops, are copied together.
      for (int64_t i = 0, run = 0; i < size; i += run) {
        for (run = runs == 1 ? size : 1; i + run < size && places[i + run] == places[i] + run;)
          ++run;
        copy_slice(to + i * shape.inner, from + places[i] * shape.inner, run * shape.inner);
      }
    }
  }
}

// Consecutive elements of x, and where they lie in the gathered result or among the updates.
struct Run {
  int64_t x;
  int64_t other;
  int64_t length;
};

// Visits one run for each index, in order. `other` has at least the indices' sizes.
template <typename Visit>
void for_each_indexed(const View& x, const View& indices, const View& other, int64_t signed_axis,
                      Fault* fault, const Visit& visit) {
  const size_t axis = axis_of(x, signed_axis);
  Loop<3> loop;
  for (size_t i = indices.rank(); i-- > 0;) {
    loop.add(indices.sizes[i],
             {indices.strides[i], i == axis ? 0 : x.strides[i], other.strides[i]});
  }
  const int64_t stride = axis < x.rank() ? x.strides[axis] : 0;
  loop.for_each_element([&](const Offsets<3>& at) {
    const int64_t place = checked_index(integer_at(indices, at[0]), x, axis, fault);
    if (place >= 0) visit(Run{at[1] + place * stride, at[2], 1});
  });
}

// Visits one run for each row of coordinates, in order.
template <typename Visit>
void for_each_slice(const View& x, const View& indices, size_t batch_axes, Fault* fault,
                    const Visit& visit) {
  const auto depth = static_cast<size_t>(indices.sizes.back());
  const auto leading = indices.sizes.first(indices.rank() - 1);
  const int64_t batches = element_count(leading.first(batch_axes));
  const int64_t rows = element_count(leading.subspan(batch_axes));
  const int64_t length = element_count(x.sizes.subspan(batch_axes + depth));
  for (int64_t batch = 0, row = 0, next = 0; batch < batches; ++batch) {
    for (; row < (batch + 1) * rows; ++row) {
      int64_t slice = batch;
      for (size_t axis = batch_axes; axis < batch_axes + depth; ++axis) {
        const int64_t place = checked_index(integer_at(indices, next++), x, axis, fault);
        if (place < 0) return;
        slice = slice * x.sizes[axis] + place;
      }
      visit(Run{slice * length, row * length, length});
    }
  }
}

template <typename Struct>
constexpr bool kScatters = requires { &Struct::reduction; };

template <typename Struct, typename Visit>
void for_each_run(const Struct& op, Views operands, Views results, Fault* fault,
                  const Visit& visit) {
  const View& other = kScatters<Struct> ? operands[2] : results[0];
  if constexpr (requires { op.axis; }) {
    for_each_indexed(operands[0], operands[1], other, op.axis, fault, visit);
  } else if constexpr (kScatters<Struct>) {
    for_each_slice(operands[0], operands[1], 0, fault, visit);
  } else {
    for_each_slice(operands[0], operands[1], op.batch_dims, fault, visit);
  }
}

// The runs of constant indices, joined where they adjoin. Exporters spell a slice as one index for
// each element. Empty if the indices are not known, or if one is wrong, which `run` then reports.
template <typename Struct>
[[gnu::cold]] std::vector<Run> constant_runs(const Struct& op, const KernelRequest& request) {
  std::vector<Run> runs;
  if (request.resizable || request.operands[1].data == nullptr) return runs;
  Fault fault;
  for_each_run(op, request.operands, request.results, &fault, [&](const Run& next) {
    if (!runs.empty() && runs.back().x + runs.back().length == next.x &&
        runs.back().other + runs.back().length == next.other) {
      runs.back().length += next.length;
    } else {
      runs.push_back(next);
    }
  });
  if (fault.is_set()) runs.clear();
  return runs;
}

// T is opaque when updates replace.
template <typename T>
void update(ops::ScatterReduction reduction, T* to, const T* from, int64_t count) {
  if constexpr (std::is_class_v<T>) {
    copy_slice(to, from, count);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      const T a = element_at(to, i);
      const T b = element_at(from, i);
      if (reduction == ops::ScatterReduction::kAdd) to[i] = sum_of(a, b);
      if (reduction == ops::ScatterReduction::kMul) to[i] = product_of(a, b);
      if (reduction == ops::ScatterReduction::kMax) to[i] = larger_of(a, b);
      if (reduction == ops::ScatterReduction::kMin) to[i] = smaller_of(a, b);
    }
  }
}

template <typename T, typename Struct>
void move_runs(const Struct& op, std::span<const Run> constant, const KernelCall& call) {
  const View& x = call.operands[0];
  T* out = call.results[0].as<T>();
  const T* from = call.operands[kScatters<Struct> ? 2 : 0].template as<T>();
  const auto move = [&](const Run& run) {
    if constexpr (kScatters<Struct>) {
      update(op.reduction, out + run.x, from + run.other, run.length);
    } else {
      copy_slice(out + run.other, from + run.x, run.length);
    }
  };
  if constexpr (kScatters<Struct>) copy_slice(out, x.as<T>(), element_count(x.sizes));
  if (constant.empty()) for_each_run(op, call.operands, call.results, call.fault, move);
  for (const Run& run : constant) move(run);
}

// Any gather or scatter but Gather.
template <typename Struct>
class RunKernel final : public Kernel {
 public:
  RunKernel(const Struct& op, const KernelRequest& request)
      : op_(op), runs_(constant_runs(op, request)) {
    const auto choose = []<typename T>(T) { return &move_runs<T, Struct>; };
    const DType dtype = request.operands[0].dtype;
    move_ = for_element_size(dtype, choose);
    if constexpr (kScatters<Struct>) {
      if (op.reduction != ops::ScatterReduction::kReplace)
        move_ = for_arithmetic_type(dtype, choose);
    }
  }

  void run(const KernelCall& call) const override { move_(op_, runs_, call); }
  bool reads_operand(size_t index) const override { return index != 1 || runs_.empty(); }

 private:
  Struct op_;
  std::vector<Run> runs_;
  void (*move_)(const Struct&, std::span<const Run>, const KernelCall&);
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::Gather& op, const KernelRequest& request) {
  return direct_kernel(
      op, for_element_size(request.operands[0].dtype, []<typename T>(T) { return &gather<T>; }));
}

[[gnu::cold]] KernelPtr prepare(const ops::GatherElements& op, const KernelRequest& request) {
  return std::make_unique<RunKernel<ops::GatherElements>>(op, request);
}

[[gnu::cold]] KernelPtr prepare(const ops::GatherND& op, const KernelRequest& request) {
  return std::make_unique<RunKernel<ops::GatherND>>(op, request);
}

[[gnu::cold]] KernelPtr prepare(const ops::ScatterElements& op, const KernelRequest& request) {
  return std::make_unique<RunKernel<ops::ScatterElements>>(op, request);
}

[[gnu::cold]] KernelPtr prepare(const ops::ScatterND& op, const KernelRequest& request) {
  return std::make_unique<RunKernel<ops::ScatterND>>(op, request);
}

}  // namespace revenant::cpu
