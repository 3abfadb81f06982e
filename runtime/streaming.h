// From a model of whole signals to one that takes them a block at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "revenant/graph/program.h"

namespace revenant {

struct StreamingOptions {
  // Every stream starts as if this many frames of silence had come first, rounded up to a hop.
  int64_t warm_up = 0;
};

// `program`, taking `axis` of `input` in blocks. Inputs that share that axis's symbol stream with
// it. What a Session gives for the blocks and at finish(), joined, is the offline result. Throws,
// with the node and the reason, if the program needs the whole signal.
[[nodiscard]] Program streaming(const Program& program, std::string_view input, int64_t axis,
                                const StreamingOptions& options = {});

struct StreamingInfo {
  // The axis of time in each input. An input without one is given whole with every block.
  std::vector<std::optional<int64_t>> input_axes;
  // The same for each output. One without it, such as a final state, comes from finish(); until
  // then its first axis is empty.
  std::vector<std::optional<int64_t>> output_axes;
  // The input frames after which the pattern of outputs repeats.
  int64_t hop = 1;
  // For each output, the frames that it gains with each hop.
  std::vector<int64_t> frames_per_hop;
  // The most input frames by which an output is ever behind the input.
  int64_t lookahead = 0;
  int64_t warm_up = 0;
};

// Nothing unless the program is a streaming one. It works the conversion out, so keep the answer.
std::optional<StreamingInfo> streaming_info(const Program& program);

}  // namespace revenant
