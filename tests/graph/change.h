// A graph as it prints before and after a pass.
#pragma once

#include <sstream>

#include "revenant/export/trace.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {

using Forward = std::function<Tensor(const Tensor&)>;

// The printed graph without its first line, inputs and indentation.
inline std::string printed(const graph::Graph& graph) {
  std::istringstream lines(to_string(make_program(graph)));
  std::string out = "\n";
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  ") && !line.starts_with("  input")) out += line.substr(2) + '\n';
  }
  return out;
}

struct Change {
  std::string before;
  std::string after;
};

// Also checks that the pass leaves the results on `x` as they were.
inline Change change(graph::Graph graph, graph::Pass pass, const Tensor& x) {
  const Tensors expected = Interpreter(make_program(graph)).run({x});
  const std::string before = printed(graph);
  graph::rewrite(graph, pass);
  EXPECT_TRUE(close(Interpreter(make_program(graph)).run({x}), expected)) << printed(graph);
  return {before, printed(graph)};
}

inline graph::Graph traced(const Forward& forward, const Tensor& x) {
  return graph_of(trace(forward, {Input("x", x)}));
}

inline Change change(const Forward& forward, graph::Pass pass, const Shape& sizes) {
  const Tensor x = randn(sizes);
  return change(traced(forward, x), pass, x);
}

inline bool is_unchanged(const Forward& forward, graph::Pass pass, const Shape& sizes) {
  const Change result = change(forward, pass, sizes);
  return result.before == result.after;
}

}  // namespace revenant::test
