// Small .nam models that between them use every architecture and option.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace revenant::nam_test {

struct Amp {
  std::string name;
  std::string architecture;
  std::string config;  // The members of a JSON object. The weights are made up to suit it.
  int64_t warm_up = 0;
  // A WaveNet's condition, or a container's submodels.
  std::vector<Amp> inner = {};
};

// Every model's sample rate. It is low, to keep an LSTM's warm-up short.
inline constexpr int kSampleRate = 100;

const std::vector<Amp>& amps();
const Amp& amp(const std::string& name);

}  // namespace revenant::nam_test
