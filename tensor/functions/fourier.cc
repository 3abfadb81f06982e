#include "revenant/tensor/ops/fourier.h"

#include <cmath>
#include <numbers>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/functions/promotion.h"
#include "revenant/tensor/linked.h"
#include "revenant/tensor/ops/composite/signals.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant {
namespace {

Tensor dft(const ops::Dft& op, const Tensor& x, const Dim& length, int64_t axis, FftNorm norm) {
  const Tensor y = call(linked(op), {widened(x), list_operand({length}), list_operand({axis})});
  if (norm == FftNorm::kBackward) return y.to(x.dtype());
  const Tensor whole = as_tensor(length, y.dtype());
  const Tensor factor = norm == FftNorm::kOrtho ? sqrt(whole) : whole;
  return (op.inverse ? y * factor : y / factor).to(x.dtype());
}

void check_complex(std::string_view name, const Tensor& x, int64_t least_rank) {
  if (x.dim() < least_rank || !x.size(-1).same_as(2))
    refuse(name, ": expected at least ", least_rank, " axes, the last of size 2, but got ",
           meta_of(x));
}

// What stft and istft share.
struct Framing {
  Framing(std::string_view name, const Tensor& like, int64_t n_fft, const StftOptions& options)
      : hop(options.hop_length.value_or(n_fft / 4)),
        margin(options.center ? n_fft / 2 : 0),
        norm(options.normalized ? FftNorm::kOrtho : FftNorm::kBackward) {
    if (n_fft < 1 || hop < 1)
      refuse(name, ": n_fft and hop_length must be positive, but are ", n_fft, " and ", hop);
    if (!options.window.defined()) return;
    const Tensor& given = options.window;
    if (given.dim() != 1 || given.size(0) > n_fft || given.size(0) == 0)
      refuse(name, ": the window must be a vector of 1 to ", n_fft, " elements, but is ",
             meta_of(given));
    const Dim missing = n_fft - given.size(0);
    window = given.to(like.dtype()).to(like.device());
    if (!missing.same_as(0)) window = pad(window, {missing / 2, missing - missing / 2});
  }

  Tensor windowed(const Tensor& frames) const {
    return window.defined() ? frames * window : frames;
  }

  int64_t hop;
  int64_t margin;
  FftNorm norm;
  Tensor window;
};

// a0 - a1 cos(w) + a2 cos(2 w), as w goes round once.
Tensor cosine_window(int64_t length, bool periodic, DType dtype, double a0, double a1, double a2) {
  if (length < 0 || length > ops::Dft::kMaxLength || !is_floating_point(dtype)) {
    refuse("a window needs a floating dtype and a length from 0 to ", ops::Dft::kMaxLength,
           ", but got ", dtype, " and ", length);
  }
  std::vector<double> values(static_cast<size_t>(length), 1);
  for (int64_t i = 0; length > 1 && i < length; ++i) {
    const double w = 2 * std::numbers::pi * static_cast<double>(i) /
                     static_cast<double>(periodic ? length : length - 1);
    values[static_cast<size_t>(i)] = a0 - a1 * std::cos(w) + a2 * std::cos(2 * w);
  }
  // A literal of its own dtype, so that it is a constant in a trace.
  return dtype == kFloat64 ? tensor(values)
                           : tensor(std::vector<float>(values.begin(), values.end())).to(dtype);
}

}  // namespace

Tensor rfft(const Tensor& x, const FftOptions& options) {
  const auto axis = static_cast<int64_t>(wrap_axis(options.axis, x.dim()));
  const Tensor signal = unsqueeze(is_floating_point(x.dtype()) ? x : x.to(kFloat32), -1);
  return dft({.onesided = true}, signal, options.n.value_or(x.size(axis)), axis, options.norm);
}

Tensor irfft(const Tensor& spectrum, const FftOptions& options) {
  check_complex("irfft", spectrum, 2);
  const auto axis = static_cast<int64_t>(wrap_axis(options.axis, spectrum.dim() - 1));
  const Dim length = options.n.value_or((spectrum.size(axis) - 1) * 2);
  return squeeze(dft({true, true}, spectrum, length, axis, options.norm), -1);
}

Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  if (x.dim() < 1 || !is_floating_point(x.dtype()))
    refuse("stft: expected floats [..., samples], but got ", meta_of(x));
  const Tensor signal = widened(x);
  const Framing framing("stft", signal, n_fft, options);
  const Tensor padded =
      framing.margin > 0 ? pad(signal, {framing.margin, framing.margin}, options.pad_mode) : signal;
  const Tensor frames = unsqueeze(framing.windowed(unfold(padded, -1, n_fft, framing.hop)), -1);
  const Tensor spectrum = dft({.onesided = options.onesided}, frames, n_fft, -2, framing.norm);
  return transpose(spectrum, -2, -3).to(x.dtype());
}

Tensor istft(const Tensor& spectrum, int64_t n_fft, const StftOptions& options) {
  check_complex("istft", spectrum, 3);
  const Tensor bins = transpose(widened(spectrum), -2, -3);
  const Framing framing("istft", bins, n_fft, options);
  const int64_t count = options.onesided ? n_fft / 2 + 1 : n_fft;
  if (!symbolic::require_equal(spectrum.size(-3), count))
    refuse("istft: expected [..., ", count, " bins, frames, 2], but got ", meta_of(spectrum));
  // PyTorch too reads only the first half of a two-sided spectrum.
  const Tensor frames = squeeze(dft({true, true}, bins, n_fft, -2, framing.norm), -1);

  const auto overlap_add = [&](const Tensor& pieces) {
    const Tensor sum = call(linked(ops::OverlapAdd{framing.hop}), {pieces});
    return slice(sum, -1, framing.margin,
                 options.length ? *options.length + framing.margin : sum.size(-1) - framing.margin);
  };
  const Tensor power = framing.window.defined() ? framing.window * framing.window
                                                : ones({n_fft}, bins.dtype(), bins.device());
  const Tensor envelope = overlap_add(expand(power, {frames.size(-2), n_fft}));
  constexpr double kLeastEnvelope = 1e-11;  // PyTorch's.
  const Tensor is_gap = envelope < kLeastEnvelope;
  if (!is_gap.is_fake() && any(is_gap).item<bool>())
    refuse("istft: at a hop of ", framing.hop,
           ", the windows leave samples out, so there is no inverse");
  const Tensor signal = overlap_add(framing.windowed(frames)) / where(is_gap, NAN, envelope);
  const Dim missing = options.length ? *options.length - signal.size(-1) : 0;
  return (missing.same_as(0) ? signal : pad(signal, {0, missing})).to(spectrum.dtype());
}

Tensor hann_window(int64_t length, bool periodic, DType dtype) {
  return cosine_window(length, periodic, dtype, 0.5, 0.5, 0);
}

Tensor hamming_window(int64_t length, bool periodic, DType dtype) {
  return cosine_window(length, periodic, dtype, 0.54, 0.46, 0);
}

Tensor blackman_window(int64_t length, bool periodic, DType dtype) {
  return cosine_window(length, periodic, dtype, 0.42, 0.5, 0.08);
}

}  // namespace revenant
