#include "revenant/runtime/plan/regular_indices.h"

#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::plan {
namespace {

// values[i, j, ...] = first + i * steps[0] + j * steps[1] + ...
struct Progression {
  int64_t first = 0;
  Ints steps;
};

// Fits every `width`th value from `column` on, laid out at `sizes`, as indices into an axis of
// `length`.
std::optional<Progression> fit(const Ints& values, size_t column, size_t width, const Ints& sizes,
                               const Dim& length, bool may_be_negative) {
  Ints wrapped;
  wrapped.reserve(values.size() / width);
  int64_t largest = 0;
  for (size_t i = column; i < values.size(); i += width) {
    const bool wraps = values[i] < 0 && may_be_negative && !length.is_symbolic();
    wrapped.push_back(wraps ? values[i] + length.value() : values[i]);
    if (wrapped.back() < 0 || wrapped.back() > INT32_MAX) return std::nullopt;
    largest = std::max(largest, wrapped.back());
  }
  if (!symbolic::known_at_least(length, largest + 1)) return std::nullopt;
  Progression found{wrapped[0], Ints(sizes.size())};
  // Each block repeats the one before it, one step on.
  size_t block = 1;
  for (size_t axis = sizes.size(); axis-- > 0; block *= static_cast<size_t>(sizes[axis])) {
    if (sizes[axis] == 1) continue;
    found.steps[axis] = wrapped[block] - wrapped[0];
    for (size_t i = block; i < block * static_cast<size_t>(sizes[axis]); ++i) {
      if (wrapped[i] - wrapped[i - block] != found.steps[axis]) return std::nullopt;
    }
  }
  return found;
}

// Replaces `depth` axes of x, from `axis`, by those of the indices, which hold a coordinate for
// each.
std::optional<TensorMeta> by_coordinates(const TensorMeta& x, size_t axis, size_t depth,
                                         const Ints& values, const Ints& sizes,
                                         bool may_be_negative) {
  TensorMeta part = x;
  Shape strides(sizes.size());
  for (size_t column = 0; column < depth; ++column) {
    const std::optional<Progression> found =
        fit(values, column, depth, sizes, x.sizes[axis + column], may_be_negative);
    if (!found) return std::nullopt;
    const Dim& stride = x.strides[axis + column];
    part.offset += stride * found->first;
    for (size_t i = 0; i < sizes.size(); ++i) strides[i] += stride * found->steps[i];
  }
  const auto replace = [&](Shape& dims, const Shape& replacement) {
    const auto first = dims.begin() + static_cast<int64_t>(axis);
    dims.insert(dims.erase(first, first + static_cast<int64_t>(depth)), replacement.begin(),
                replacement.end());
  };
  replace(part.sizes, to_shape(sizes));
  replace(part.strides, strides);
  return part;
}

std::optional<TensorMeta> by_elements(const TensorMeta& x, int64_t axis, const Ints& values,
                                      const Ints& sizes) {
  const size_t index = wrap_axis(axis, x.rank());
  const std::optional<Progression> found = fit(values, 0, 1, sizes, x.sizes[index], true);
  if (!found) return std::nullopt;
  TensorMeta part = x;
  part.sizes = to_shape(sizes);
  part.offset += x.strides[index] * found->first;
  for (size_t i = 0; i < sizes.size(); ++i)
    part.strides[i] = (i == index ? 0 : x.strides[i]) + x.strides[index] * found->steps[i];
  return part;
}

}  // namespace

bool is_plain_scatter(const Op& op) {
  if (const auto* scatter = op.as<ops::ScatterND>())
    return scatter->reduction == ops::ScatterReduction::kReplace;
  const auto* scatter = op.as<ops::ScatterElements>();
  return scatter != nullptr && scatter->reduction == ops::ScatterReduction::kReplace;
}

std::optional<TensorMeta> indexed_part(const Op& op, const TensorMeta& x, const Tensor& indices) {
  constexpr int64_t kMostIndices = int64_t{1} << 22;
  const auto* gather = op.as<ops::Gather>();
  const auto* elements = op.as<ops::GatherElements>();
  const auto* slices = op.as<ops::GatherND>();
  const bool is_indexing = gather != nullptr || elements != nullptr ||
                           (slices != nullptr && slices->batch_dims == 0) || is_plain_scatter(op);
  if (!is_indexing || indices.numel() == 0 || indices.numel() > kMostIndices) return std::nullopt;
  const Ints values = indices.to_vector<int64_t>();
  Ints sizes = to_ints(indices.sizes());
  if (gather != nullptr)
    return by_coordinates(x, wrap_axis(gather->axis, x.rank()), 1, values, sizes,
                          !gather->refuse_negative);
  if (elements != nullptr) return by_elements(x, elements->axis, values, sizes);
  if (const auto* scatter = op.as<ops::ScatterElements>())
    return by_elements(x, scatter->axis, values, sizes);
  const auto depth = static_cast<size_t>(sizes.back());
  sizes.pop_back();
  return by_coordinates(x, 0, depth, values, sizes, true);
}

}  // namespace revenant::plan
