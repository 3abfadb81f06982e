#pragma once

#include <functional>
#include <random>
#include <vector>

#include "revenant/nn/nn.h"

namespace revenant::test {

// A seeded mix of ops, views, ties, in-place updates, control flow, state and recurrent layers over
// [batch, time, kFeatures]. Two with one seed are equal.
class RandomModule : public nn::Module {
 public:
  static constexpr int64_t kFeatures = 6;

  explicit RandomModule(uint32_t seed);
  Tensors forward(const Tensor& input);

 private:
  // Gives a new value from two earlier ones.
  using Step = std::function<Tensor(const Tensor&, const Tensor&)>;
  struct Wired {
    Step step;
    size_t a;
    size_t b;
  };

  int64_t pick(int64_t count) {
    return static_cast<int64_t>(random_() % static_cast<uint32_t>(count));
  }
  std::string next_name() { return "m" + std::to_string(name_count_++); }
  Step arithmetic();
  Step movement();
  Step write();
  Step layer();
  Step recurrence();
  Step stateful();

  std::mt19937 random_;
  std::vector<Wired> steps_;
  nn::Linear* last_linear_ = nullptr;
  int name_count_ = 0;
};

}  // namespace revenant::test
