// Matching a caller's names and tensors with a graph's inputs, outputs and states. Internal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "revenant/base/text.h"
#include "revenant/graph/graph.h"

namespace revenant::graph {

template <typename Port>
std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

// The place of the port called `name`. Throws, with near matches, if there is none.
template <typename Port>
size_t index_of(const std::vector<Port>& ports, std::string_view role, std::string_view name) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name) return i;
  }
  const std::vector<std::string> names = names_of(ports);
  refuse("the program has no ", role, ' ', quote(name), "; it has ", quote_all(names), ".",
         did_you_mean(name, names));
}

// `given`; or a view of it with no axes, if it has one element and the input is a scalar.
inline Tensor conform(const Graph& graph, ValueId input, const Tensor& given) {
  const std::optional<Shape>& declared = graph.value(input).sizes;
  if (!declared || !declared->empty() || given.dim() == 0 || !given.numel().same_as(1))
    return given;
  return {given.storage(), given.dtype(), {}, {}, given.storage_offset()};
}

// Throws unless a state's next value has the dtype and sizes that the state has, apart from an
// axis that grows.
void check_next_state(const State& state, const TensorMeta& now, const TensorMeta& next);

// Throws if a state that grows would pass its bound at these sizes.
void check_bound(const State& state, const Shape& sizes);

// `sizes` with `length` on the axis along which the state grows, if there is one.
Shape at_length(const State& state, Shape sizes, const Dim& length);

}  // namespace revenant::graph
