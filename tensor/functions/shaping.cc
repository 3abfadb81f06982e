#include "revenant/tensor/functions/shaping.h"

#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/promotion.h"
#include "revenant/tensor/linked.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant {
namespace {

using symbolic::require_at_least;

Tensor list(Shape values) { return list_operand(std::move(values)); }

const TensorMeta& meta(const Tensor& tensor) { return meta_of(tensor); }

// `length` elements from `start`, which counts from the end if it is negative.
Tensor exact_slice(std::string_view op, const Tensor& x, int64_t axis, const Dim& start,
                   const Dim& length) {
  const Dim size = x.size(axis);
  const Dim first =
      require_at_least(start, 0) || !require_at_least(-1, start) ? start : start + size;
  if (!require_at_least(first, 0) || !require_at_least(length, 0) ||
      !require_at_least(size, first + length)) {
    refuse(op, ": ", length, " from index ", start, " is out of range on axis ", axis, " of ",
           meta(x));
  }
  return slice(x, axis, first, first + length);
}

ops::Pad::Mode op_mode(PadMode mode) {
  switch (mode) {
    case PadMode::kReflect:
      return ops::Pad::Mode::kReflect;
    case PadMode::kReplicate:
      return ops::Pad::Mode::kEdge;
    case PadMode::kCircular:
      return ops::Pad::Mode::kWrap;
    case PadMode::kConstant:
      break;
  }
  return ops::Pad::Mode::kConstant;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& sizes) {
  return call(ops::Reshape{}, {x, list(sizes)});
}

Tensor flatten(const Tensor& x, int64_t first, int64_t last) {
  if (x.dim() == 0) return reshape(x, {1});
  const size_t begin = wrap_axis(first, x.dim());
  const size_t end = wrap_axis(last, x.dim()) + 1;
  if (begin >= end) refuse("flatten: axis ", first, " comes after axis ", last, " of ", meta(x));
  Shape sizes = x.sizes();
  sizes[begin] = product(std::span(sizes).subspan(begin, end - begin));
  sizes.erase(sizes.begin() + static_cast<int64_t>(begin) + 1,
              sizes.begin() + static_cast<int64_t>(end));
  return reshape(x, sizes);
}

Tensor permute(const Tensor& x, const std::vector<int64_t>& order) {
  if (order.empty() && x.dim() > 0)
    refuse("permute: the order [] does not name each axis of ", meta(x));
  return call(ops::Permute{order}, {x});
}

Tensor transpose(const Tensor& x, int64_t a, int64_t b) {
  Ints order(x.sizes().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[wrap_axis(a, x.dim())], order[wrap_axis(b, x.dim())]);
  return permute(x, order);
}

Tensor movedim(const Tensor& x, int64_t from, int64_t to) {
  return permute(x, ops::MoveAxis{from, to}.at_rank(x.dim()).order);
}

Tensor squeeze(const Tensor& x, int64_t axis) { return call(ops::Squeeze{}, {x, list({axis})}); }

Tensor unsqueeze(const Tensor& x, int64_t axis) {
  return call(ops::Unsqueeze{}, {x, list({axis})});
}

Tensor expand(const Tensor& x, const Shape& sizes) {
  if (std::ssize(sizes) < x.dim()) refuse("expand: ", meta(x), " has more axes than ", sizes);
  Shape wanted = sizes;
  for (int64_t axis = -x.dim(); axis < 0; ++axis) {
    Dim& size = wanted[wrap_axis(axis, std::ssize(sizes))];
    if (size.same_as(-1)) size = x.size(axis);
  }
  try {
    broadcast_to(meta(x), wanted);  // The op would also stretch `sizes`.
  } catch (const Error& error) {
    rethrow_in("expand", error);
  }
  return call(ops::Expand{}, {x, list(wanted)});
}

Tensor slice(const Tensor& x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  if (step < 1)
    refuse("slice: step must be positive, but is ", step, ". To reverse an axis, use flip().");
  if (step == 1) return call(ops::Slice{}, {x, list({start}), list({end}), list({axis})});
  return call(ops::Slice{}, {x, list({start}), list({end}), list({axis}), list({step})});
}

Tensor narrow(const Tensor& x, int64_t axis, const Dim& start, const Dim& length) {
  return exact_slice("narrow", x, axis, start, length);
}

Tensor select(const Tensor& x, int64_t axis, const Dim& index) {
  return squeeze(exact_slice("select", x, axis, index, 1), axis);
}

Tensor unfold(const Tensor& x, int64_t axis, int64_t size, int64_t step) {
  return call(ops::Unfold{axis, size, step}, {x});
}

Tensors split(const Tensor& x, const Shape& sizes, int64_t axis) {
  return dispatch(ops::Split{axis, std::ssize(sizes)}, Tensors{x, list(sizes)});
}

Tensors chunk(const Tensor& x, int64_t chunks, int64_t axis) {
  if (chunks < 1) refuse("chunk: expected a positive number of chunks, but got ", chunks);
  const Dim size = x.size(axis);
  const Dim length = (size + (chunks - 1)) / chunks;
  // A short axis gives fewer chunks. For a symbolic one, the count becomes a guard.
  int64_t count = chunks;
  if (!size.same_as(0)) {
    while (count > 1 && !require_at_least(size - 1, length * (count - 1))) {
      if (!require_at_least(length * (count - 1), size)) break;
      --count;
    }
  }
  Shape sizes(static_cast<size_t>(count), length);
  sizes.back() = size - length * (count - 1);
  return split(x, sizes, axis);
}

Tensors unbind(const Tensor& x, int64_t axis) {
  const Dim size = x.size(axis);
  if (size.is_symbolic()) {
    fail(ErrorKind::kSymbolic, "unbind: axis ", axis, " of ", meta(x),
         " is symbolic. Loop over it with scan().");
  }
  Tensors parts;
  for (int64_t i = 0; i < size.value(); ++i) parts.push_back(select(x, axis, i));
  return parts;
}

Tensor cat(const Tensors& parts, int64_t axis) {
  if (parts.empty()) refuse("cat: expected at least one tensor");
  DType dtype = parts[0].dtype();
  for (const Tensor& part : parts) dtype = promote(dtype, part.dtype());
  Tensors converted;
  for (const Tensor& part : parts) converted.push_back(part.to(dtype));
  return dispatch(ops::Concat{axis}, converted)[0];
}

Tensor stack(const Tensors& parts, int64_t axis) {
  if (parts.empty()) refuse("stack: expected at least one tensor");
  Tensors widened;
  for (const Tensor& part : parts) widened.push_back(unsqueeze(part, axis));
  return cat(widened, axis);
}

Tensor flip(const Tensor& x, const std::vector<int64_t>& axes) {
  const Tensor back = list(Shape(axes.size(), -1));
  return call(ops::Slice{},
              {x, back, list(Shape(axes.size(), INT64_MIN)), list(to_shape(axes)), back})
      .clone();
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  Tensor widened = x;
  while (widened.dim() < std::ssize(repeats)) widened = unsqueeze(widened, 0);
  Shape counts = repeats;
  counts.insert(counts.begin(), widened.sizes().size() - repeats.size(), 1);
  return call(ops::Tile{}, {widened, list(counts)});
}

Tensor pad(const Tensor& x, const Shape& pads, PadMode mode, double value) {
  const size_t rank = x.sizes().size();
  if (pads.size() % 2 != 0 || pads.size() > 2 * rank) {
    refuse("pad: expected pairs for the last axes of ", meta(x), ", but got ", pads);
  }
  Shape all(2 * rank);
  for (size_t pair = 0; pair < pads.size() / 2; ++pair) {
    all[rank - 1 - pair] = pads[2 * pair];
    all[2 * rank - 1 - pair] = pads[2 * pair + 1];
  }
  return call(ops::Pad{op_mode(mode)}, {x, list(all), as_tensor(value, x.dtype())});
}

Tensor index_select(const Tensor& x, int64_t axis, const Tensor& index) {
  if (index.dim() != 1) refuse("index_select: the index must be a vector, but is ", meta(index));
  return call(linked(ops::Gather{.axis = axis, .refuse_negative = true}), {x, index});
}

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  if (weight.dim() != 2) refuse("embedding: the weight must be a matrix, but is ", meta(weight));
  return call(linked(ops::Gather{.axis = 0, .refuse_negative = true}), {weight, indices});
}

Tensor gather(const Tensor& x, int64_t axis, const Tensor& index) {
  return call(linked(ops::GatherElements{axis}), {x, index});
}

Tensor scatter(const Tensor& x, int64_t axis, const Tensor& index, const Tensor& source) {
  return call(linked(ops::ScatterElements{.axis = axis}), {x, index, source});
}

}  // namespace revenant
