// Gathers and scatters, on contiguous tensors.
#include <cstring>

#include "revenant/tensor/cpu/elements.h"
#include "revenant/tensor/cpu/kernels.h"
#include "revenant/tensor/cpu/loop.h"
#include "revenant/tensor/cpu/planned_kernel.h"

namespace revenant::cpu {
namespace {

[[noreturn]] void refuse_index(int64_t index, size_t axis, int64_t size, bool refuse_negative) {
  if (size == 0) refuse("index ", index, " is out of range: axis ", axis, " has size 0");
  refuse("index ", index, " is out of range for axis ", axis, " of size ", size, " (expected ",
         refuse_negative ? 0 : -size, " to ", size - 1, ")");
}

// Where an index points along an axis of x.
int64_t checked_index(int64_t index, const View& x, size_t axis, bool refuse_negative = false) {
  const int64_t size = axis < x.rank() ? x.sizes[axis] : 1;
  const int64_t place = index < 0 && !refuse_negative ? index + size : index;
  if (place < 0 || place >= size) refuse_index(index, axis, size, refuse_negative);
  return place;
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
  const auto index_at = [&](int64_t i) {
    return checked_index(integer_at(indices, i), x, axis, op.refuse_negative);
  };
  // Consecutive indices, as in windows and crops, are copied together.
  for (int64_t i = 0, run = 0; i < count; i += run) {
    const int64_t first = index_at(i);
    for (run = 1; i + run < count && index_at(i + run) == first + run;) ++run;
    for (int64_t outer = 0; outer < shape.outer; ++outer) {
      copy_slice(call.results[0].as<T>() + (outer * count + i) * shape.inner,
                 x.as<T>() + (outer * shape.length + first) * shape.inner, run * shape.inner);
    }
  }
}

// Calls visit(offset in x, offset in `other`) for each index, in order. `other` has at least the
// indices' sizes.
template <typename Visit>
void for_each_indexed(const View& x, const View& indices, const View& other, int64_t signed_axis,
                      const Visit& visit) {
  const size_t axis = axis_of(x, signed_axis);
  Loop<3> loop;
  for (size_t i = indices.rank(); i-- > 0;) {
    loop.add(indices.sizes[i],
             {indices.strides[i], i == axis ? 0 : x.strides[i], other.strides[i]});
  }
  const int64_t stride = axis < x.rank() ? x.strides[axis] : 0;
  loop.for_each_element([&](const Offsets<3>& at) {
    visit(at[1] + checked_index(integer_at(indices, at[0]), x, axis) * stride, at[2]);
  });
}

template <typename T>
void gather_elements(const ops::GatherElements& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const View& out = call.results[0];
  for_each_indexed(x, call.operands[1], out, op.axis,
                   [&](int64_t from, int64_t to) { out.as<T>()[to] = x.as<T>()[from]; });
}

// Calls visit(offset in x, offset among the slices, slice length) for each row of coordinates.
template <typename Visit>
void for_each_slice(const View& x, const View& indices, size_t batch_axes, const Visit& visit) {
  const auto depth = static_cast<size_t>(indices.sizes.back());
  const auto leading = indices.sizes.first(indices.rank() - 1);
  const int64_t batches = element_count(leading.first(batch_axes));
  const int64_t rows = element_count(leading.subspan(batch_axes));
  const int64_t length = element_count(x.sizes.subspan(batch_axes + depth));
  for (int64_t batch = 0, row = 0, next = 0; batch < batches; ++batch) {
    for (; row < (batch + 1) * rows; ++row) {
      int64_t slice = batch;
      for (size_t axis = batch_axes; axis < batch_axes + depth; ++axis) {
        slice = slice * x.sizes[axis] + checked_index(integer_at(indices, next++), x, axis);
      }
      visit(slice * length, row * length, length);
    }
  }
}

template <typename T>
void gather_nd(const ops::GatherND& op, const KernelCall& call) {
  const View& x = call.operands[0];
  for_each_slice(x, call.operands[1], op.batch_dims, [&](int64_t from, int64_t to, int64_t length) {
    copy_slice(call.results[0].as<T>() + to, x.as<T>() + from, length);
  });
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

template <typename T, typename Scatter>
void scatter(const Scatter& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const View& updates = call.operands[2];
  T* out = call.results[0].as<T>();
  copy_slice(out, x.as<T>(), element_count(x.sizes));
  const auto apply = [&](int64_t to, int64_t from, int64_t length = 1) {
    update(op.reduction, out + to, updates.as<T>() + from, length);
  };
  if constexpr (std::is_same_v<Scatter, ops::ScatterND>) {
    for_each_slice(x, call.operands[1], 0, apply);
  } else {
    for_each_indexed(x, call.operands[1], updates, op.axis, apply);
  }
}

template <typename Scatter>
KernelPtr prepare_scatter(const Scatter& op, DType dtype) {
  const auto choose = []<typename T>(T) { return &scatter<T, Scatter>; };
  return direct_kernel(op, op.reduction == ops::ScatterReduction::kReplace
                               ? for_element_size(dtype, choose)
                               : for_arithmetic_type(dtype, choose));
}

}  // namespace

KernelPtr prepare(const ops::Gather& op, const KernelRequest& request) {
  return direct_kernel(
      op, for_element_size(request.operands[0].dtype, []<typename T>(T) { return &gather<T>; }));
}

KernelPtr prepare(const ops::GatherElements& op, const KernelRequest& request) {
  return direct_kernel(op, for_element_size(request.operands[0].dtype,
                                            []<typename T>(T) { return &gather_elements<T>; }));
}

KernelPtr prepare(const ops::GatherND& op, const KernelRequest& request) {
  return direct_kernel(
      op, for_element_size(request.operands[0].dtype, []<typename T>(T) { return &gather_nd<T>; }));
}

KernelPtr prepare(const ops::ScatterElements& op, const KernelRequest& request) {
  return prepare_scatter(op, request.operands[0].dtype);
}

KernelPtr prepare(const ops::ScatterND& op, const KernelRequest& request) {
  return prepare_scatter(op, request.operands[0].dtype);
}

}  // namespace revenant::cpu
