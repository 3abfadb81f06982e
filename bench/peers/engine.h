// What each engine of the recurrent comparison provides. Each is linked into a program of its own.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "revenant/bench/rnn_problem.h"

namespace revenant::bench {

class Engine {
 public:
  virtual ~Engine() = default;

  // Computes the output and the final states, from the problem's input and initial states.
  virtual void run() = 0;
  // The last run's output, [length, batch, directions * hidden].
  virtual std::vector<float> output() const = 0;
};

// Does all that can be done ahead of a run. The meaning of `variant` is up to the engine.
std::unique_ptr<Engine> make_engine(const RnnProblem& problem, int threads,
                                    const std::string& variant);

// One line about the engine, such as its version.
std::string describe_engine(const std::string& variant);

// The blocks of a weight or bias, one for each gate, in another order.
std::vector<float> reorder_gates(const std::vector<float>& values, const std::vector<int>& order);

}  // namespace revenant::bench
