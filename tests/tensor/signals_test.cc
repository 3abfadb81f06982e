#include <cmath>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/decomposition.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/fourier.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

Tensor floats(const std::vector<float>& values, const Shape& sizes) {
  return tensor(values, sizes);
}

TEST(Rfft, HasPyTorchsLayoutAndNorms) {
  const Tensor x = floats({0, 1, 2, 3}, {4});
  const Tensor bins = floats({6, 0, -2, 2, -2, 0}, {3, 2});
  EXPECT_TRUE(close(rfft(x), bins));
  EXPECT_TRUE(close(rfft(x, {.norm = FftNorm::kForward}), bins / 4));
  EXPECT_TRUE(close(rfft(x, {.norm = FftNorm::kOrtho}), bins / 2));
  EXPECT_TRUE(close(rfft(x, {.n = 2}), floats({1, 0, -1, 0}, {2, 2})));
  EXPECT_TRUE(close(rfft(x.to(kFloat16)), bins.to(kFloat16)));
}

TEST(Irfft, UndoesRfftAlongAnyAxis) {
  const Tensor x = randn({7, 6, 37});
  for (const FftNorm norm : {FftNorm::kBackward, FftNorm::kForward, FftNorm::kOrtho}) {
    for (const int64_t axis : {0, 1, -1}) {
      const FftOptions options{x.size(axis), axis, norm};
      EXPECT_TRUE(close(irfft(rfft(x, options), options), x));
    }
  }
  EXPECT_TRUE(refuses([&] { irfft(x); }, {"irfft", "size 2", "float32[7, 6, 37]"}));
}

// The decomposition is what a GPU runs.
TEST(Dft, DecompositionAgreesWithTheKernel) {
  for (const ops::Dft op : {ops::Dft{}, {true, false}, {false, true}, {true, true}}) {
    for (const int64_t length : {5, 6, 12}) {
      const Tensors operands{randn({2, 7, 3, op.onesided && !op.inverse ? 1 : 2}), tensor({length}),
                             tensor<int64_t>({1})};
      Metas metas{meta_of(operands[0]), meta_of(list_operand({length})),
                  meta_of(list_operand({1}))};
      const std::vector<const TensorMeta*> pointers{metas.data(), &metas[1], &metas[2]};
      EXPECT_TRUE(
          close(run_decomposition(op, operands, pointers, 1, kCpu), dispatch(op, operands)));
    }
  }
}

TEST(Stft, IsTheTransformOfEachWindowedFrame) {
  const Tensor x = randn({2, 50});
  const Tensor window = hann_window(6);
  const Tensor spectrum = stft(x, 8, {.hop_length = 3, .window = window});
  ASSERT_EQ(spectrum.sizes(), (Shape{2, 5, 17, 2}));
  const Tensor padded = pad(x, {4, 4}, PadMode::kReflect);
  for (const int64_t frame : {0, 5, 16})
    EXPECT_TRUE(close(select(spectrum, 2, frame),
                      rfft(narrow(padded, 1, 3 * frame, 8) * pad(window, {1, 1}))));
  EXPECT_TRUE(close(stft(x, 8, {.hop_length = 3, .window = window, .normalized = true}),
                    spectrum / std::sqrt(8)));
  EXPECT_EQ(stft(x, 8, {.center = false, .onesided = false}).sizes(), (Shape{2, 8, 22, 2}));
}

TEST(Istft, UndoesStft) {
  const Tensor x = randn({2, 1000});
  for (const int64_t size : {400, 63}) {
    for (const bool flag : {false, true}) {
      const StftOptions options{.hop_length = flag ? 25 : size / 2,
                                .window = hann_window(size),
                                .normalized = flag,
                                .onesided = flag,
                                .length = 1000};
      EXPECT_TRUE(close(istft(stft(x, size, options), size, options), x));
    }
  }
  EXPECT_EQ(istft(stft(x, 64), 64).sizes(), (Shape{2, 992}));
  EXPECT_TRUE(close(slice(istft(stft(x, 64), 64, {.length = 1100}), 1, 1024), zeros({2, 76})));
}

TEST(Istft, RefusesWindowsThatLeaveGaps) {
  const StftOptions options{.hop_length = 8, .window = hann_window(8)};
  EXPECT_TRUE(
      refuses([&] { istft(stft(randn({64}), 8, options), 8, options); }, {"istft", "hop of 8"}));
}

TEST(Windows, HavePyTorchsCoefficients) {
  EXPECT_TRUE(close(hann_window(4), floats({0, 0.5, 1, 0.5}, {4})));
  EXPECT_TRUE(close(hamming_window(3, false), floats({0.08F, 1, 0.08F}, {3})));
  EXPECT_TRUE(close(blackman_window(4), floats({0, 0.34F, 1, 0.34F}, {4})));
  EXPECT_TRUE(close(hann_window(1), ones({1})));
}

TEST(Interpolate, PlacesSamplesAsPyTorchDoes) {
  using enum Interpolation;
  const Tensor x = floats({0, 4, 8, 20}, {1, 1, 4});
  const auto gives = [&](const InterpolateOptions& options, const std::vector<float>& expected) {
    return close(interpolate(x, options), floats(expected, {1, 1, expected.size()}));
  };
  EXPECT_TRUE(gives({.size = {6}}, {0, 0, 4, 8, 8, 20}));
  EXPECT_TRUE(gives({.size = {3}, .mode = kNearestExact}, {0, 8, 20}));
  EXPECT_TRUE(gives({.scale_factor = {2}, .mode = kLinear}, {0, 1, 3, 5, 7, 11, 17, 20}));
  EXPECT_TRUE(
      gives({.size = {7}, .mode = kLinear, .align_corners = true}, {0, 2, 4, 6, 8, 14, 20}));
  EXPECT_TRUE(gives({.size = {2}, .mode = kCubic}, {1.625, 14.375}));
  EXPECT_TRUE(gives({.size = {2}, .mode = kLinear, .antialias = true}, {20.0F / 7, 88.0F / 7}));
  EXPECT_TRUE(gives({.size = {6}, .scale_factor = {1.7}}, {0, 0, 4, 4, 8, 8}));
  EXPECT_TRUE(refuses([&] { interpolate(x, {}); }, {"interpolate", "either"}));
}

TEST(Atan2, KnowsEveryQuadrantAndBothZeros) {
  const std::vector<float> values{-INFINITY, -2, -0.0F, 0, 1e-30F, 0.5, 2, INFINITY};
  for (const float y : values) {
    for (const float x : values)
      EXPECT_NEAR(atan2(tensor({y}), tensor({x})).item<float>(), std::atan2(y, x), 1e-6)
          << y << ", " << x;
  }
  EXPECT_TRUE(std::isnan(atan2(tensor({NAN}), tensor({1.0F})).item<float>()));
}

}  // namespace
}  // namespace revenant::test
