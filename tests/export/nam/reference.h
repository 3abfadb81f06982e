// What a .nam model computes, in plain loops that share no code with the reader or the kernels.
#pragma once

#include <string>
#include <vector>

#include "revenant/tests/export/nam/amps.h"

namespace revenant::nam_test {

// By channel, then by frame.
using Audio = std::vector<std::vector<double>>;

struct Played {
  std::string file;  // The amp as a .nam file, with random weights that are the same every time.
  Audio output;      // What those weights make of the input, with no warm-up.
};

size_t input_channels(const Amp& amp);
Played play(const Amp& amp, const Audio& input);
std::string file_of(const Amp& amp);

}  // namespace revenant::nam_test
