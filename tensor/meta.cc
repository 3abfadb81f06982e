#include "revenant/tensor/meta.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant {
namespace {

using symbolic::known_at_least;
using symbolic::require_equal;

bool is_known_empty(const TensorMeta& meta) {
  return std::ranges::any_of(meta.sizes, [](const Dim& size) { return size.same_as(0); });
}

std::optional<Dim> broadcast_sizes(const Dim& a, const Dim& b) {
  if (a.same_as(b) || b.same_as(1)) return a;
  if (a.same_as(1)) return b;
  // Sizes that may be equal are taken to be. A symbol stretches only if its example says so.
  if (require_equal(a, b)) return a.is_symbolic() ? b : a;
  for (const auto& [size, other] : {std::pair{&a, &b}, std::pair{&b, &a}}) {
    // Either 1 or equal to the other, so that an example of 1 does not fix the size.
    if (symbolic::example_of(*size) == 1 && require_equal((*size - 1) * (*size - *other), 0))
      return *other;
  }
  if (require_equal(a, 1)) return b;
  if (require_equal(b, 1)) return a;
  return std::nullopt;
}

}  // namespace

TensorMeta TensorMeta::dense(DType dtype, Shape sizes) {
  if (sizes.size() > kMaxRank) {
    fail(ErrorKind::kLimit, "a tensor may have ", kMaxRank, " axes, but this one has ",
         sizes.size());
  }
  TensorMeta meta;
  meta.dtype = dtype;
  meta.strides.resize(sizes.size());
  Dim stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (!symbolic::require_at_least(sizes[axis], 0)) refuse("a size is negative in ", sizes);
    meta.strides[axis] = stride;
    if (!sizes[axis].same_as(0)) stride *= sizes[axis];
  }
  if (!stride.is_symbolic()) stride *= element_size(dtype);  // Throws if the bytes overflow.
  meta.sizes = std::move(sizes);
  return meta;
}

Dim TensorMeta::numel() const { return product(sizes); }

bool TensorMeta::is_contiguous() const {
  Dim expected = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis].same_as(1)) continue;
    if (!strides[axis].same_as(expected)) return is_known_empty(*this);
    expected *= sizes[axis];
  }
  return true;
}

bool TensorMeta::is_symbolic() const {
  return offset.is_symbolic() || std::ranges::any_of(sizes, &Dim::is_symbolic) ||
         std::ranges::any_of(strides, &Dim::is_symbolic);
}

bool TensorMeta::same_layout(const TensorMeta& other) const {
  return dtype == other.dtype && offset.same_as(other.offset) && same_shape(sizes, other.sizes) &&
         same_shape(strides, other.strides);
}

std::string to_string(const TensorMeta& meta) { return printable(text(meta.dtype, meta.sizes)); }

Dim product(std::span<const Dim> sizes) {
  Dim result = 1;
  for (const Dim& size : sizes) result *= size;
  return result;
}

bool same_shape(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::equal(a, b, &Dim::same_as);
}

Ints to_ints(std::span<const Dim> dims) {
  Ints numbers;
  numbers.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (dim.is_symbolic()) {
      fail(ErrorKind::kSymbolic, "expected numbers, but got ", printable(text(dims)));
    }
    numbers.push_back(dim.value());
  }
  return numbers;
}

size_t wrap_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) refuse("axis ", axis, " is out of range for ", rank, " axes");
  return static_cast<size_t>(axis < 0 ? axis + rank : axis);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const std::optional<Dim> size = broadcast_sizes(a[a.size() - back], b[b.size() - back]);
    if (!size) refuse("the shapes ", a, " and ", b, " do not broadcast");
    result[result.size() - back] = *size;
  }
  return result;
}

TensorMeta broadcast_to(const TensorMeta& meta, const Shape& sizes) {
  if (meta.sizes.size() > sizes.size()) refuse(meta, " does not broadcast to ", sizes);
  TensorMeta result = TensorMeta::dense(meta.dtype, sizes);
  result.offset = meta.offset;
  std::ranges::fill(result.strides, 0);
  const size_t added = sizes.size() - meta.sizes.size();
  for (size_t axis = 0; axis < meta.sizes.size(); ++axis) {
    const Dim& size = meta.sizes[axis];
    const Dim& target = sizes[added + axis];
    if (size.same_as(target) || (!size.same_as(1) && require_equal(size, target))) {
      result.strides[added + axis] = meta.strides[axis];
    } else if (!require_equal(size, 1)) {
      refuse(meta, " does not broadcast to ", sizes);
    }
  }
  return result;
}

TensorMeta narrowed(TensorMeta meta, size_t axis, const Dim& start, const Dim& length) {
  if (!length.same_as(0)) meta.offset += start * meta.strides[axis];
  meta.sizes[axis] = length;
  meta.values.reset();
  return meta;
}

std::optional<Shape> view_strides(const TensorMeta& meta, const Shape& sizes) {
  if (meta.is_contiguous()) return TensorMeta::dense(meta.dtype, sizes).strides;
  // Each run of old axes that is dense in itself must be covered by whole new axes.
  Shape strides(sizes.size(), 1);
  size_t next = sizes.size();
  for (size_t axis = meta.sizes.size(); axis > 0;) {
    if (meta.sizes[--axis].same_as(1)) continue;
    const Dim& base = meta.strides[axis];
    Dim run = meta.sizes[axis];
    while (axis > 0 &&
           (meta.sizes[axis - 1].same_as(1) || meta.strides[axis - 1].same_as(base * run))) {
      run *= meta.sizes[--axis];
    }
    Dim covered = 1;
    while (next > 0 && (!covered.same_as(run) || sizes[next - 1].same_as(1))) {
      strides[--next] = base * covered;
      covered *= sizes[next];
    }
    if (!covered.same_as(run)) return std::nullopt;
  }
  return next == 0 ? std::optional(strides) : std::nullopt;
}

ByteRange byte_range(const TensorMeta& meta) {
  const size_t width = element_size(meta.dtype);
  if (is_known_empty(meta)) return {meta.offset * width, meta.offset * width};
  Dim lowest = meta.offset;
  Dim highest = meta.offset;
  for (size_t axis = 0; axis < meta.sizes.size(); ++axis) {
    (known_at_least(meta.strides[axis], 0) ? highest : lowest) +=
        (meta.sizes[axis] - 1) * meta.strides[axis];
  }
  return {lowest * width, (highest + 1) * width};
}

bool overlaps_itself(const TensorMeta& meta) {
  if (is_known_empty(meta)) return false;
  std::vector<std::pair<int64_t, int64_t>> strides_and_sizes;
  for (size_t axis = 0; axis < meta.sizes.size(); ++axis) {
    if (meta.sizes[axis].same_as(1)) continue;
    if (meta.strides[axis].same_as(0)) return true;
    if (meta.sizes[axis].is_symbolic() || meta.strides[axis].is_symbolic()) continue;
    strides_and_sizes.emplace_back(std::abs(meta.strides[axis].value()), meta.sizes[axis].value());
  }
  std::ranges::sort(strides_and_sizes);
  int64_t reach = 0;
  for (const auto& [stride, size] : strides_and_sizes) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

}  // namespace revenant
