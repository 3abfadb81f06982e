// Between sounds and a model's inputs and outputs: which axis is time, which holds the channels,
// and what the sample rate is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "revenant/cli/wav.h"
#include "revenant/graph/program.h"
#include "revenant/runtime/streaming.h"

namespace revenant::cli {

// The input that a sound was given to.
struct SoundInput {
  size_t input = 0;
  int64_t time_axis = 0;
  int64_t channels = 1;
  int sample_rate = 0;
  Tensor values;  // In the input's layout and dtype, on the CPU.
};

// Throws unless the sound suits that input, and has the rate that the model's metadata states.
SoundInput sound_as_input(const Sound& sound, const Program& program, size_t input,
                          const std::optional<StreamingInfo>& streaming);

// The one output that is a signal, on its way to a WAV file.
class SoundOutput {
 public:
  // Throws if there is not exactly one, or if its sample rate cannot be told.
  SoundOutput(const Program& program, const std::optional<StreamingInfo>& streaming,
              const std::optional<SoundInput>& source);

  // Takes it from among all outputs, and notes those that are left out.
  Sound take(const NamedTensors& outputs) const;

 private:
  // Throws unless the sizes are those of a sound. A symbolic size passes.
  int64_t count_channels(const Shape& sizes, int64_t time_axis) const;

  std::string name_;
  std::optional<int64_t> time_axis_;  // Nothing unless the model streams.
  int64_t most_channels_ = 0;
  int sample_rate_ = 0;
};

}  // namespace revenant::cli
