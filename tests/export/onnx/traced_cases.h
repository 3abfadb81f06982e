// Traced programs to export, each with eager results at sizes other than the traced ones.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "revenant/graph/program.h"

namespace revenant::onnx_test {

struct Sample {
  NamedTensors inputs;
  NamedTensors expected;  // Empty if the inputs must be refused.
};

struct TracedCase {
  Program program;
  std::vector<Sample> samples;
};

struct NamedCase {
  std::string name;  // Ends in "_checker_only" if ONNX Runtime lacks a kernel for it.
  std::function<TracedCase()> make;
};

std::vector<NamedCase> recurrent_cases();
std::vector<NamedCase> function_cases();

inline std::vector<NamedCase> traced_cases() {
  std::vector<NamedCase> cases = recurrent_cases();
  for (NamedCase& other : function_cases()) cases.push_back(std::move(other));
  return cases;
}

// Names the tensors as the program does.
Sample sample_of(const Program& program, const Tensors& inputs, const Tensors& expected);

}  // namespace revenant::onnx_test
