// Common-subexpression elimination.
#include <algorithm>
#include <string_view>

#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::graph {
namespace {

// Exporters write a scalar or a list of axes anew for each node, so small constants are compared by
// their contents.
constexpr int64_t kMostComparedBytes = 256;

// Undefined unless the value is a small constant. Row-major.
Tensor small_constant(const GraphView& graph, ValueId id) {
  const Tensor constant = graph.constant(id);
  return constant.defined() && constant.nbytes() <= kMostComparedBytes ? constant.contiguous()
                                                                       : Tensor();
}

std::string_view bytes_of(const Tensor& dense) {
  return {reinterpret_cast<const char*>(data_of(dense)),
          static_cast<size_t>(dense.nbytes().value())};
}

bool same_value(const GraphView& graph, ValueId a, ValueId b) {
  if (a == b) return true;
  const Tensor first = small_constant(graph, a);
  const Tensor second = small_constant(graph, b);
  return first.defined() && second.defined() && first.dtype() == second.dtype() &&
         same_shape(first.sizes(), second.sizes()) && bytes_of(first) == bytes_of(second);
}

size_t hash_of(const GraphView& graph, const Node& node) {
  constexpr auto kLargeOddFactor = static_cast<size_t>(0x9E3779B97F4A7C15);
  size_t hash = node.op.hash() + graph.block_number();
  for (const ValueId id : node.operands) {
    const Tensor constant = small_constant(graph, id);
    const size_t own = constant.defined() ? std::hash<std::string_view>()(bytes_of(constant))
                                          : static_cast<size_t>(id);
    hash = hash * kLargeOddFactor + own;
  }
  return hash;
}

bool is_constant_list(const Node& node) {
  const auto* sizes = node.op.as<ops::Sizes>();
  return sizes != nullptr && std::ranges::none_of(sizes->values, &Dim::is_symbolic);
}

bool repeats(const GraphView& graph, const Node& node, const Node& earlier) {
  return node.op.same_as(earlier.op) && node.results.size() == earlier.results.size() &&
         std::ranges::equal(node.operands, earlier.operands,
                            [&](ValueId a, ValueId b) { return same_value(graph, a, b); });
}

}  // namespace

std::optional<Patch> MergeRepeats::operator()(const GraphView& graph, const Node& node) {
  // A constant list costs nothing to repeat, and is compared by its contents where it is read.
  if (!node.blocks.empty() || is_constant_list(node)) return std::nullopt;
  const auto [entry, is_new] =
      first_result_by_hash_.try_emplace(hash_of(graph, node), node.results[0]);
  const Node* earlier = is_new ? nullptr : graph.producer(entry->second);
  if (earlier != nullptr && repeats(graph, node, *earlier))
    return Patch::reusing(graph, earlier->results);
  entry->second = node.results[0];
  return std::nullopt;
}

}  // namespace revenant::graph
