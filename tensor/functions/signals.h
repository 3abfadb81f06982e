// Fourier transforms and resampling, with PyTorch's options. A complex tensor is a real one with a
// last axis of size 2, as torch.view_as_real gives it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "revenant/tensor/functions/shaping.h"

namespace revenant {

// Which of a transform and its inverse divides by the length; kOrtho divides both by its root.
enum class FftNorm : uint8_t { kBackward, kForward, kOrtho };

struct FftOptions {
  // The real signal's length. The input is cut or padded with zeros to suit it.
  std::optional<Dim> n = std::nullopt;
  int64_t axis = -1;  // Among the real signal's axes.
  FftNorm norm = FftNorm::kBackward;
};

// The n / 2 + 1 complex bins of a real signal.
Tensor rfft(const Tensor& x, const FftOptions& options = {});
// Its inverse. By default, n is even.
Tensor irfft(const Tensor& spectrum, const FftOptions& options = {});

struct StftOptions {
  std::optional<int64_t> hop_length = std::nullopt;  // n_fft / 4 by default.
  Tensor window = {};  // Ones by default. A shorter one than n_fft is centred in zeros.
  bool center = true;
  PadMode pad_mode = PadMode::kReflect;  // Only for stft.
  bool normalized = false;
  bool onesided = true;
  std::optional<Dim> length = std::nullopt;  // Only for istft.
};

// x [..., samples] -> [..., bins, frames, 2].
Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options = {});
// Its inverse. Windows that leave a gap are refused; in a traced program, the gap is NaN.
Tensor istft(const Tensor& spectrum, int64_t n_fft, const StftOptions& options = {});

Tensor hann_window(int64_t length, bool periodic = true, DType dtype = kFloat32);
Tensor hamming_window(int64_t length, bool periodic = true, DType dtype = kFloat32);
Tensor blackman_window(int64_t length, bool periodic = true, DType dtype = kFloat32);

// kLinear also stands for bilinear and trilinear.
enum class Interpolation : uint8_t { kNearest, kNearestExact, kLinear, kCubic };

// Give `size` or `scale_factor`, with one value for every spatial axis or one for each. With both,
// the factors only place the samples.
struct InterpolateOptions {
  Shape size = {};
  std::vector<double> scale_factor = {};
  Interpolation mode = Interpolation::kNearest;
  bool align_corners = false;
  bool antialias = false;
};

// Resamples x [batch, channels, ...] along its spatial axes.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace revenant
