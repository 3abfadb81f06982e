// Pairs a program's inputs and state with the tensors that the user gave, or with made-up ones.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "revenant/cli/commands.h"
#include "revenant/cli/sound_ports.h"
#include "revenant/graph/program.h"
#include "revenant/runtime/model.h"
#include "revenant/runtime/streaming.h"

namespace revenant::cli {

// `program` with each OUT=IN as state. A pair that it already declares is fine.
Program with_states(Program program, const Pairs& states,
                    const std::map<std::string, StateGrowth>& growths = {});

// `program` with the sizes of --shape. A streaming program must leave time open, so the result is
// then the offline one.
Program with_shapes(const Program& program, const Sizes& sizes);

// What the steps of a streaming model are for.
enum class Blocks : uint8_t {
  kWholeSignal,  // Together they are the signal. They are long by default, which is fastest.
  kTypical,      // Each is full, with the signal cut short or repeated. One hop by default.
};

class Feed {
 public:
  Feed(Program program, const FeedOptions& options, Device device, Blocks blocks);

  // The program on the device, with its state declared and its initialisers overridden.
  const Program& program() const { return program_; }
  // Hands the weights over to a model, so that they are held once. program() is then the model's.
  // If this throws, the feed has no program left.
  Model make_model(const ModelOptions& options);
  // The states that the user gave a starting value.
  const NamedTensors& state() const { return state_; }
  // Whether --stream gave some input an axis of steps.
  bool is_streamed() const { return is_streamed_; }
  // Nothing unless the program is a streaming one. A step then takes a block of frames.
  const std::optional<StreamingInfo>& streaming() const { return streaming_; }
  int64_t block() const { return block_; }
  // The input that a WAV file was given to, if any.
  const std::optional<SoundInput>& sound() const { return sound_; }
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
    std::optional<int64_t> time_axis;  // If it is fed in blocks.
  };

  void take_given(const FeedOptions& options);
  void choose_block(const FeedOptions& options, Blocks blocks);
  // `missing` describes the inputs that have no values yet.
  void check_room_for_sound(const std::string& missing) const;
  void take_sound(const std::string& path);
  void make_up(const Sizes& given_sizes);
  void count_blocks(Blocks blocks);
  void count_steps();
  void set_seed(int64_t seed);

  Program program_;
  std::optional<StreamingInfo> streaming_;
  int64_t block_ = 0;
  std::optional<SoundInput> sound_;
  NamedTensors state_;
  std::vector<Input> inputs_;
  bool is_made_up_ = false;
  bool is_streamed_ = false;
  int64_t steps_ = 1;
};

}  // namespace revenant::cli
