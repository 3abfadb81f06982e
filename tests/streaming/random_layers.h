#pragma once

#include <random>
#include <string>

#include "tests/streaming/streams.h"

namespace revenant::test {

// Draws offline models from all the kinds of parts that the conversion takes.
class RandomLayers {
 public:
  explicit RandomLayers(uint32_t seed) : engine_(seed) { manual_seed(seed); }

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }
  // `count` layers in a row.
  Layer chain(int64_t count, int depth = 0);
  // What has been drawn.
  const std::string& description() const { return description_; }

 private:
  template <typename... Numbers>
  void note(const std::string& name, Numbers... numbers) {
    description_ += name + "(";
    ((description_ += std::to_string(static_cast<int64_t>(numbers)) + " "), ...);
    description_ += ") ";
  }

  Layer any(int depth);
  Layer sliding();
  Layer transposed();
  Layer pooling();
  Layer resampling();
  Layer padding();
  Layer slicing();
  Layer recurrent();
  Layer running();
  Layer spectral();
  Layer folded();
  Layer branches(int depth);
  Layer hourglass(int depth);
  Layer same_length();

  std::mt19937 engine_;
  std::string description_;
};

}  // namespace revenant::test
