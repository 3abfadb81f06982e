// Seeded random tensors. A seed gives the same values on every machine, but not PyTorch's.
#pragma once

#include <cstdint>

#include "revenant/tensor/tensor.h"

namespace revenant {

// A source of random tensors. Under FakeMode they are fake; while tracing, drawing is an error.
class Generator {
 public:
  explicit Generator(uint64_t seed = 0) : state_(seed) {}

  // Uniform on [low, high).
  Tensor uniform(const Shape& sizes, double low = 0, double high = 1, DType dtype = kFloat32,
                 Device device = kCpu);
  // Normal, with mean 0 and variance 1.
  Tensor normal(const Shape& sizes, DType dtype = kFloat32, Device device = kCpu);
  // int64, uniform on [low, high).
  Tensor integers(const Shape& sizes, int64_t low, int64_t high, Device device = kCpu);

 private:
  uint64_t next();
  double next_fraction();

  uint64_t state_;
};

// This thread's generator, which initialises modules and serves the functions below.
Generator& default_generator();
// Seeds it.
void manual_seed(uint64_t seed);

// Generator::uniform, normal and integers, under PyTorch's names.
Tensor rand(const Shape& sizes, DType dtype = kFloat32, Device device = kCpu);
Tensor randn(const Shape& sizes, DType dtype = kFloat32, Device device = kCpu);
Tensor randint(int64_t low, int64_t high, const Shape& sizes, Device device = kCpu);

// float32 numbers that follow from `seed`, which is one int64, and so can be traced. To draw others
// at each step, keep the seed in a buffer and add 1 to it.
Tensor seeded_rand(const Tensor& seed, const Shape& sizes);
Tensor seeded_randn(const Tensor& seed, const Shape& sizes);

}  // namespace revenant
