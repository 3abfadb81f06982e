// The forward transform of one complex signal, of any length.
#pragma once

#include <memory>
#include <vector>

#include "revenant/cpu/fourier/passes.h"

namespace revenant::cpu {

// Complex constants, padded for whole vectors.
template <typename T>
class Table {
 public:
  explicit Table(int64_t size = 0) : stride_(size + kFourierSlack), values_(2 * stride_) {}

  // Sets an entry to exp(2 pi i * numerator / denominator).
  void set_root(int64_t index, int64_t numerator, int64_t denominator);
  Parts<T> parts() { return {values_.data(), values_.data() + stride_}; }
  Parts<const T> parts() const { return {values_.data(), values_.data() + stride_}; }

 private:
  int64_t stride_;
  std::vector<T> values_;
};

// The signal is seen as a matrix. Its columns are transformed side by side, on vectors; then it is
// transposed, and they are again. So one signal alone fills the vectors.
template <typename T>
class ComplexTransform {
 public:
  explicit ComplexTransform(int64_t length);

  const FourierPasses<T>& passes() const { return passes_; }
  // The elements that each array given to run() must hold, besides its slack.
  int64_t room() const { return room_; }
  // Transforms `line` in place, and overwrites `spare`.
  void run(Parts<T> line, Parts<T> spare) const;

 private:
  struct Stage {
    int radix;
    int64_t groups;
    Table<T> twiddles;
  };

  static std::vector<Stage> stages_of(int64_t length);
  int64_t padded(int64_t count) const;
  void plan_matrix();
  void plan_convolution();
  void run_stages(const std::vector<Stage>& stages, int64_t columns, Parts<T>& data,
                  Parts<T>& spare) const;
  void convolve(Parts<T> line, Parts<T> spare) const;

  FourierPasses<T> passes_ = fourier_passes<T>();
  int64_t length_;
  int64_t room_ = 0;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  std::vector<Stage> first_stages_;
  std::vector<Stage> second_stages_;
  Table<T> twiddles_;
  // For Bluestein's algorithm: a longer transform, and the spectrum of the chirp in `twiddles_`.
  std::unique_ptr<ComplexTransform> longer_;
  Table<T> chirp_spectrum_;
};

}  // namespace revenant::cpu
