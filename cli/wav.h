// WAV files. The errors of these functions name the file.
#pragma once

#include <string>

#include "revenant/tensor/tensor.h"

namespace revenant::cli {

struct Sound {
  Tensor samples;  // float32[frames, channels]. Full scale is 1.
  int sample_rate = 0;
};

// Whether the file's content is that of a WAV file.
bool is_wav(const std::string& path);

// Whether the extension is .wav.
bool names_wav(const std::string& path);

Sound read_wav(const std::string& path);

// Writes 32-bit floats, so nothing is clipped. Samples that a player would clip get a note.
void write_wav(const Sound& sound, const std::string& path);

}  // namespace revenant::cli
