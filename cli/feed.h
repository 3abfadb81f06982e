// Pairs a program's inputs and state with the tensors that the user gave, or with made-up ones.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "revenant/cli/commands.h"
#include "revenant/graph/program.h"
#include "revenant/runtime/model.h"

namespace revenant::cli {

// `program` with each OUT=IN as state. A pair that it already declares is fine.
Program with_states(Program program, const Pairs& states,
                    const std::map<std::string, StateGrowth>& growths = {});

class Feed {
 public:
  Feed(Program program, const FeedOptions& options, Device device);

  // The program on the device, with its state declared and its initialisers overridden.
  const Program& program() const { return program_; }
  // Hands the weights over to a model, so that they are held once. program() is then the model's.
  // If this throws, the feed has no program left.
  Model make_model(const ModelOptions& options);
  // The states that the user gave a starting value.
  const NamedTensors& state() const { return state_; }
  bool is_streamed() const { return is_streamed_; }
  int64_t steps() const { return steps_; }
  // The inputs of one step, in the program's order.
  Tensors inputs(int64_t step) const;
  // Such as "x float32[1, 40], sr int64[]".
  std::string describe_inputs() const;
  // Calls `run`. If it fails on made-up inputs, the error says how to give others.
  void explaining(const std::function<void()>& run) const;

 private:
  struct Input {
    Tensor values;
    bool is_streamed = false;
  };

  void take_given(const FeedOptions& options);
  void make_up();
  void count_steps();
  void set_seed(int64_t seed);

  Program program_;
  NamedTensors state_;
  std::vector<Input> inputs_;
  bool is_made_up_ = false;
  bool is_streamed_ = false;
  int64_t steps_ = 1;
};

}  // namespace revenant::cli
