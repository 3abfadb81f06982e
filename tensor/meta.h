// All that is known about a tensor without its bytes. Internal.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "revenant/tensor/dim.h"
#include "revenant/tensor/dtype.h"

namespace revenant {

inline constexpr size_t kMaxRank = 16;
// Integer tensors up to this size carry their values in their metadata, where those are known.
inline constexpr int64_t kMaxKnownValues = 64;

using Ints = std::vector<int64_t>;

struct TensorMeta {
  DType dtype = kFloat32;
  Shape sizes;
  Shape strides;  // In elements. Zero and negative strides occur.
  Dim offset;     // In elements.
  // In a rule's result: it shares the storage of operand 0.
  bool is_view = false;
  // The elements in row-major order.
  std::optional<Shape> values;

  // A fresh row-major tensor. Checks the rank, that no size is negative, and for overflow.
  static TensorMeta dense(DType dtype, Shape sizes);

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  Dim numel() const;
  Dim nbytes() const { return numel() * element_size(dtype); }
  // Row-major with no gaps, whatever values the symbols take.
  bool is_contiguous() const;
  bool is_symbolic() const;
  // Same dtype, sizes, strides and offset.
  bool same_layout(const TensorMeta& other) const;
};

using Metas = std::vector<TensorMeta>;

// "float32[batch, 40]".
std::string to_string(const TensorMeta& meta);

// numel() as a float, in which costs cannot overflow. The sizes must be numbers.
inline double element_count(const TensorMeta& meta) {
  return static_cast<double>(meta.numel().value());
}

Dim product(std::span<const Dim> sizes);
bool same_shape(std::span<const Dim> a, std::span<const Dim> b);
Ints to_ints(std::span<const Dim> dims);
inline Shape to_shape(std::span<const int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

// `axis` in [0, rank), where negative ones count from the end. Throws when out of range.
size_t wrap_axis(int64_t axis, int64_t rank);

// The shape that both broadcast to, by NumPy's rules.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// `meta` seen at `sizes`, with zero strides where it repeats. Throws if it does not broadcast.
TensorMeta broadcast_to(const TensorMeta& meta, const Shape& sizes);

// The part of `meta` from `start`, `length` long, along `axis`. Checks nothing.
TensorMeta narrowed(TensorMeta meta, size_t axis, const Dim& start, const Dim& length);

// Strides with which `meta`'s elements, in order, have `sizes`; nothing if that needs a copy.
std::optional<Shape> view_strides(const TensorMeta& meta, const Shape& sizes);

// The bytes from the lowest element to the end of the highest. Empty for an empty tensor.
struct ByteRange {
  Dim begin;
  Dim end;
};
ByteRange byte_range(const TensorMeta& meta);

// Whether two elements may have one address, as after expand.
bool overlaps_itself(const TensorMeta& meta);

}  // namespace revenant
