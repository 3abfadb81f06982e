// The vector loops that a Fourier transform is made of.
#pragma once

#include <cstdint>

namespace revenant::cpu {

// Complex numbers, with their real and imaginary parts apart.
template <typename T>
struct Parts {
  T* re = nullptr;
  T* im = nullptr;

  Parts operator+(int64_t offset) const { return {re + offset, im + offset}; }
  operator Parts<const T>() const { return {re, im}; }
  // A forward transform of these is an inverse transform of the others.
  Parts swapped() const { return {im, re}; }
};

// Loops run over whole vectors, so each array needs this many spare elements on both sides.
inline constexpr int64_t kFourierSlack = 16;
// A length with a larger prime factor is turned into a convolution.
inline constexpr int kLargestRadix = 31;

template <typename T>
struct FourierPasses {
  using In = Parts<const T>;
  using Out = Parts<T>;

  int64_t lanes;
  // One step of Stockham's algorithm down the columns of a matrix, whose rows are whole vectors.
  // It has `radix` * `groups` rows. `twiddles` holds the radix's roots, then `radix` for each
  // group.
  void (*butterflies)(int radix, int64_t groups, int64_t columns, In twiddles, In in, Out out);
  // The transpose of in * twiddles. All three are padded to whole vectors both ways.
  void (*turn)(int64_t rows, int64_t columns, In twiddles, In in, Out out);
  // Copies rows from one stride to another, first row first.
  void (*copy_rows)(int64_t rows, int64_t columns, In in, int64_t in_stride, Out out,
                    int64_t out_stride);
  void (*multiply)(int64_t count, In factors, In in, Out out);
  // Converts between the spectrum of a real signal and that of its samples taken in pairs. With
  // a = in[k] and b = conj(in[half - k]), out[k] = scale * (a + b + twiddles[k] * (a - b)).
  void (*untangle)(int64_t half, T scale, In twiddles, In in, Out out);
  // Between parts and pairs. These touch nothing outside the pairs.
  void (*separate)(int64_t count, const T* pairs, Out out);
  void (*interleave)(int64_t count, In in, T scale, T* pairs);
};

// For float, on the best vectors of this CPU; for double, one element at a time.
template <typename T>
FourierPasses<T> fourier_passes();

}  // namespace revenant::cpu
