#include "revenant/cpu/fourier/transform.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

namespace revenant::cpu {
namespace {

// Their product is less than `length` if that has a larger prime factor.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

}  // namespace

template <typename T>
void Table<T>::set_root(int64_t index, int64_t numerator, int64_t denominator) {
  const double angle = 2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
                       static_cast<double>(denominator);
  parts().re[index] = static_cast<T>(std::cos(angle));
  parts().im[index] = static_cast<T>(std::sin(angle));
}

template <typename T>
ComplexTransform<T>::ComplexTransform(int64_t length) : length_(length) {
  int64_t factored = 1;
  for (const int radix : radices_of(length)) factored *= radix;
  factored == length ? plan_matrix() : plan_convolution();
}

template <typename T>
auto ComplexTransform<T>::stages_of(int64_t length) -> std::vector<Stage> {
  std::vector<Stage> stages;
  for (const int radix : radices_of(length)) {
    const int64_t groups = length / radix;
    Table<T> twiddles(radix + length);
    for (int k = 0; k < radix; ++k) {
      twiddles.set_root(k, -k, radix);
      for (int64_t group = 0; group < groups; ++group)
        twiddles.set_root((group + 1) * radix + k, -group * k, length);
    }
    stages.push_back({radix, groups, std::move(twiddles)});
    length = groups;
  }
  return stages;
}

template <typename T>
int64_t ComplexTransform<T>::padded(int64_t count) const {
  return (count + passes_.lanes - 1) / passes_.lanes * passes_.lanes;
}

template <typename T>
void ComplexTransform<T>::plan_matrix() {
  // The shape that wastes the fewest lanes, and of those the squarest.
  room_ = INT64_MAX;
  for (int64_t rows = 1; rows * rows <= length_; ++rows) {
    const int64_t room = padded(rows) * padded(length_ / rows);
    if (length_ % rows != 0 || room > room_) continue;
    rows_ = rows;
    room_ = room;
  }
  columns_ = length_ / rows_;
  first_stages_ = stages_of(rows_);
  second_stages_ = stages_of(columns_);
  twiddles_ = Table<T>(room_);
  for (int64_t row = 0; row < rows_; ++row) {
    for (int64_t column = 0; column < columns_; ++column)
      twiddles_.set_root(row * padded(columns_) + column, -row * column, length_);
  }
}

// With w[k] = exp(-pi i k^2 / length), the transform of x is w * convolution(x * w, conj(w)).
template <typename T>
void ComplexTransform<T>::plan_convolution() {
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length_ - 1)));
  longer_ = std::make_unique<ComplexTransform>(size);
  room_ = longer_->room();
  twiddles_ = Table<T>(length_);
  chirp_spectrum_ = Table<T>(room_);
  for (int64_t k = 0; k < length_; ++k) {
    twiddles_.set_root(k, -k * k, 2 * length_);
    chirp_spectrum_.set_root(k, k * k, 2 * length_);
    chirp_spectrum_.set_root((size - k) % size, k * k, 2 * length_);
  }
  const Parts<T> spectrum = chirp_spectrum_.parts();
  longer_->run(spectrum, Table<T>(room_).parts());
  for (int64_t k = 0; k < size; ++k) {
    spectrum.re[k] /= static_cast<T>(size);
    spectrum.im[k] /= static_cast<T>(size);
  }
}

template <typename T>
void ComplexTransform<T>::run_stages(const std::vector<Stage>& stages, int64_t columns,
                                     Parts<T>& data, Parts<T>& spare) const {
  for (const Stage& stage : stages) {
    passes_.butterflies(stage.radix, stage.groups, columns, stage.twiddles.parts(), data, spare);
    std::swap(data, spare);
    columns *= stage.radix;
  }
}

template <typename T>
void ComplexTransform<T>::run(Parts<T> line, Parts<T> spare) const {
  if (longer_) return convolve(line, spare);
  Parts<T> data = spare;
  Parts<T> other = line;
  passes_.copy_rows(rows_, columns_, line, columns_, data, padded(columns_));
  run_stages(first_stages_, padded(columns_), data, other);
  passes_.turn(padded(rows_), padded(columns_), twiddles_.parts(), data, other);
  std::swap(data, other);
  run_stages(second_stages_, padded(rows_), data, other);
  // Closing the gaps between rows also works in place: a row is written before the next begins.
  passes_.copy_rows(columns_, rows_, data, padded(rows_), line, rows_);
}

template <typename T>
void ComplexTransform<T>::convolve(Parts<T> line, Parts<T> spare) const {
  const int64_t size = longer_->length_;
  passes_.multiply(length_, twiddles_.parts(), line, line);
  std::fill(line.re + length_, line.re + size, 0);
  std::fill(line.im + length_, line.im + size, 0);
  longer_->run(line, spare);
  passes_.multiply(size, chirp_spectrum_.parts(), line, line);
  longer_->run(line.swapped(), spare);
  passes_.multiply(length_, twiddles_.parts(), line, line);
}

template class Table<float>;
template class Table<double>;
template class ComplexTransform<float>;
template class ComplexTransform<double>;

}  // namespace revenant::cpu
