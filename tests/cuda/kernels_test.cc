#include <algorithm>
#include <array>
#include <cmath>

#include "revenant/tensor/ops/list.h"
#include "revenant/tensor/registry.h"
#include "revenant/tests/cuda/on_device.h"
#include "revenant/tests/support/enums.h"

namespace revenant::cuda {
namespace {

using test::all_values;
using ::testing::HasSubstr;
using Kernels = OnDevice;

constexpr DType kFloats[] = {kFloat32, kFloat64};
constexpr DType kNumbers[] = {kFloat32, kFloat64, kInt64, kInt32, kUInt8};

// Small whole numbers for the integer dtypes, so that many are equal.
Tensor values(const Shape& sizes, DType dtype) {
  return is_floating_point(dtype) ? randn(sizes).to(dtype) : randint(-5, 6, sizes).to(dtype);
}

Tensor extremes(DType dtype) {
  if (!is_floating_point(dtype)) {
    return tensor<int64_t>({0, 1, -1, 2, -7, 255, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN,
                            (int64_t{257} << 53) + 1})
        .to(dtype);
  }
  return tensor<double>({0, -0.0, 0.5, -1.5, 2.5, 3, -7, NAN, INFINITY, -INFINITY}).to(dtype);
}

Tensor list(const Ints& numbers) { return tensor(numbers); }

template <typename Kind>
bool is_one_of(Kind kind, std::initializer_list<Kind> kinds) {
  return std::ranges::find(kinds, kind) != kinds.end();
}

TEST_F(Kernels, AreRefusedForDtypesThatTheBackendDoesNotComputeOn) {
  const std::array<View, 1> views{{{.dtype = kFloat16, .present = true}}};
  const KernelRequest request{.operands = {views}, .results = {views}, .device = kCuda};
  EXPECT_THAT(
      error_of([&] { kernels_for(kCuda).prepare(ops::Unary{ops::Unary::Kind::kNeg}, request); }),
      HasSubstr("neg: cuda:0 cannot compute on float16"));
}

TEST_F(Kernels, CastsBetweenAllDtypes) {
  for (const DType from : all_values<DType>()) {
    for (const DType to : all_values<DType>()) {
      expect_as_on_cpu(ops::Cast{to}, {extremes(from)});
      expect_as_on_cpu(ops::Cast{to}, {tensor<double>({1e30, -1e30, 65520}).to(from)});
      expect_as_on_cpu(ops::Cast{to},
                       {flip(transpose((randn({3, 4, 5}) * 200).to(from), 0, 2), {1})});
    }
  }
}

TEST_F(Kernels, MovesElements) {
  const auto shuffle = [](const Tensor& x) {
    const Tensor padded = pad(x, {2, 1}, PadMode::kReflect);
    return Tensors{cat({x, flip(slice(x, 1, 0, 4, 2), {1})}, 1), tile(x, {2, 1, 2}), padded,
                   pad(x, {1, 0}, PadMode::kConstant, 3), unfold(x, 2, 2, 2).contiguous()};
  };
  const Tensor x = randn({2, 4, 5});
  expect_same(shuffle(x.to(kCuda)), shuffle(x));
  expect_same(arange(9, -4, -3, kCuda), arange(9, -4, -3));
  expect_same(zeros({0, 3}, kFloat32, kCuda) + 1, zeros({0, 3}));
}

TEST_F(Kernels, UnaryFunctions) {
  using Kind = ops::Unary::Kind;
  expect_as_on_cpu(ops::Unary{Kind::kNot}, {extremes(kBool)});
  for (const DType dtype : kNumbers) {
    for (const Kind kind : all_values<Kind>()) {
      const bool takes_integers = is_one_of(kind, {Kind::kAbs, Kind::kNeg, Kind::kSign, Kind::kRelu,
                                                   Kind::kFloor, Kind::kCeil, Kind::kRound});
      if (kind == Kind::kNot || (!is_floating_point(dtype) && !takes_integers)) continue;
      expect_as_on_cpu(ops::Unary{kind, 0.3, 0.4}, {extremes(dtype)});
      expect_as_on_cpu(ops::Unary{kind, 0.3, 0.4}, {transpose(values({7, 40}, dtype), 0, 1)});
    }
  }
}

TEST_F(Kernels, BinaryFunctionsAndWhere) {
  using Kind = ops::Binary::Kind;
  for (const Kind kind : all_values<Kind>()) {
    const bool divides = is_one_of(kind, {Kind::kDiv, Kind::kRemainder, Kind::kFmod, Kind::kPow});
    const bool is_bitwise = is_one_of(kind, {Kind::kBitAnd, Kind::kBitOr, Kind::kBitXor});
    if (!divides && !is_bitwise && kind != Kind::kSub && kind != Kind::kPrelu)
      expect_as_on_cpu(ops::Binary{kind}, {unsqueeze(extremes(kBool), 1), extremes(kBool)});
    if (kind == Kind::kAnd || kind == Kind::kOr) continue;
    for (const DType dtype : kNumbers) {
      if (is_bitwise && is_floating_point(dtype)) continue;
      Tensor x = extremes(dtype);
      if (!is_floating_point(dtype) && divides) x = where(eq(x, 0), 3, x);
      expect_as_on_cpu(ops::Binary{kind}, {unsqueeze(x, 1), x});
    }
  }
  for (const DType dtype : all_values<DType>()) {
    expect_as_on_cpu(ops::Where{},
                     {randn({3, 1, 5}) > 0, values({4, 1}, dtype), values({5}, dtype)});
  }
}

TEST_F(Kernels, Reductions) {
  using Kind = ops::Reduce::Kind;
  for (const DType dtype : kNumbers) {
    for (const Kind kind : all_values<Kind>()) {
      const Tensor x = transpose(values({3, 70, 2}, dtype), 0, 1);
      for (const Ints& axes : {Ints{}, Ints{0}, Ints{-1}, Ints{0, 2}})
        expect_as_on_cpu(ops::Reduce{kind, axes.size() == 1}, {x, list(axes)});
      expect_as_on_cpu(ops::Reduce{kind}, {values({2, 0}, dtype), list({1})});
      expect_as_on_cpu(ops::Reduce{kind},
                       {reshape(slice(extremes(dtype), 0, 0, 10), {5, 2}), list({1})});
    }
  }
}

TEST_F(Kernels, OpsAlongAnAxis) {
  for (const DType dtype : kNumbers) {
    const Tensor repeated = reshape(tile(extremes(dtype), {9}), {1, -1, 1});
    for (const int64_t axis : {0, 1, -1}) {
      for (const int flags : {0, 1, 2, 3}) {
        const bool first = flags % 2 == 1;
        const bool second = flags / 2 == 1;
        for (const Tensor& x : {values({3, 70, 4}, dtype), repeated}) {
          expect_as_on_cpu(ops::ArgReduce{first, axis, false, second}, {x});
          expect_as_on_cpu(ops::CumSum{first, second}, {x, list({axis})});
          expect_as_on_cpu(ops::TopK{axis, first}, {x, list({second ? x.size(axis).value() : 1})});
          if (is_floating_point(dtype))
            expect_as_on_cpu(ops::Softmax{axis, first}, {second ? x * 50 : x});
        }
      }
    }
  }
}

TEST_F(Kernels, Normalisations) {
  for (const DType dtype : kFloats) {
    const Tensor x = values({2, 3, 45}, dtype) + 4;
    const auto channel = [&] { return abs(values({3}, dtype)) + 0.5; };
    expect_as_on_cpu(ops::LayerNorm{}, {x});
    expect_as_on_cpu(ops::LayerNorm{1, 0.1, true},
                     {x, values({3, 1}, dtype), values({2, 1, 45}, dtype)});
    expect_as_on_cpu(ops::BatchNorm{}, {x, channel(), channel(), channel(), channel()});
    expect_as_on_cpu(ops::BatchNorm{}, {x, {}, channel()});
  }
}

TEST_F(Kernels, NormalizationLosesNothingToALargeOffset) {
  for (const DType dtype : kFloats) {
    const Tensor constant = full({2, 161}, 1e10 / 3, dtype).to(kCuda);
    expect_same(layer_norm(constant, {161}, {}, {}, 1e-12), zeros({2, 161}, dtype));
    expect_same(constant - mean(constant, {1}, true), zeros({2, 161}, dtype));
    const Tensor noise = randint(-2, 3, {2, 161}).to(dtype);
    const Tensor x = noise + (dtype == kFloat32 ? 16e6 : 9e15);
    expect_same(layer_norm(x.to(kCuda), {161}), layer_norm(noise, {161}));
  }
}

TEST_F(Kernels, GathersAndScatters) {
  for (const DType dtype : kNumbers) {
    const Tensor x = values({4, 5, 6}, dtype);
    for (const int64_t axis : {0, 1, -1}) {
      const Tensor indices = randint(-4, 4, {3, 4, 5}).to(axis == 1 ? kInt32 : kInt64);
      expect_as_on_cpu(ops::Gather{axis}, {x, indices});
      expect_as_on_cpu(ops::GatherElements{axis}, {x, indices});
      for (const auto reduction : all_values<ops::ScatterReduction>()) {
        expect_as_on_cpu(ops::ScatterElements{axis, reduction},
                         {x, indices, values({3, 4, 5}, dtype)});
        expect_as_on_cpu(ops::ScatterND{reduction},
                         {x, randint(-2, 2, {3, 7, 2}), values({3, 7, 6}, dtype)});
      }
    }
    expect_as_on_cpu(ops::GatherND{0}, {x, randint(-4, 4, {2, 7, 3})});
    expect_as_on_cpu(ops::GatherND{1}, {x, randint(-4, 4, {4, 7, 1})});
  }
}

TEST_F(Kernels, BadValuesBecomeErrorsAndLeaveTheDeviceUsable) {
  const Tensor x = randn({4, 3}).to(kCuda);
  const Tensor bad = tensor<int64_t>({1, 4}, {2, 1}).to(kCuda);
  EXPECT_THAT(error_of([&] { embedding(bad, x); }),
              HasSubstr("index 4 is out of range for axis 0 of size 4 (expected 0 to 3)"));
  EXPECT_THAT(error_of([&] { embedding(bad - 2, x); }), HasSubstr("index -1 "));
  EXPECT_THAT(error_of([&] { gather(x, 1, bad); }),
              HasSubstr("index 4 is out of range for axis 1"));
  EXPECT_THAT(error_of([&] { call(ops::GatherND{}, {x, bad}); }), HasSubstr("index 4 "));
  EXPECT_THAT(error_of([&] { call(ops::ScatterND{}, {x, bad, slice(x, 0, 2)}); }),
              HasSubstr("index 4 "));
  EXPECT_THAT(error_of([&] { remainder(bad, bad - 1); }), HasSubstr("integer division by zero"));
  expect_same(embedding(bad - 1, x), embedding((bad - 1).to(kCpu), x.to(kCpu)));
}

TEST_F(Kernels, MatrixProducts) {
  const std::pair<Shape, Shape> shapes[] = {{{5}, {5}},
                                            {{5}, {2, 5, 3}},
                                            {{2, 4, 5}, {5}},
                                            {{4, 1}, {1, 3}},
                                            {{3, 4, 5}, {5, 2}},
                                            {{3, 4, 5}, {3, 5, 2}},
                                            {{2, 1, 4, 5}, {3, 5, 2}},
                                            {{2, 3, 4, 5}, {2, 1, 5, 2}},
                                            {{2, 1, 3, 1, 5}, {4, 1, 5, 2}},
                                            {{4, 0}, {0, 3}}};
  const auto layouts = [](const Tensor& x) {
    return Tensors{x, transpose(transpose(x, 0, -1).contiguous(), 0, -1), flip(x, {0}),
                   slice(cat({x, x}, -1), -1, 0, x.size(-1)),
                   slice(cat({x, x}, -1), -1, 0, kEnd, 2)};
  };
  for (const DType dtype : {kFloat32, kFloat64, kInt64, kInt32}) {
    for (const auto& [left, right] : shapes) {
      for (const Tensor& a : layouts(values(left, dtype))) {
        for (const Tensor& b : layouts(values(right, dtype)))
          expect_as_on_cpu(ops::MatMul{}, {a, b});
      }
    }
    expect_as_on_cpu(ops::MatMul{}, {expand(values({1, 5}, dtype), {4, 5}), values({5, 3}, dtype)});
  }
  for (const DType dtype : kFloats) {
    expect_as_on_cpu(ops::Linear{},
                     {values({2, 3, 70}, dtype), values({9, 70}, dtype), values({9}, dtype)});
    expect_as_on_cpu(ops::Linear{}, {values({7}, dtype), values({1, 7}, dtype)});
    expect_as_on_cpu(ops::Linear{},
                     {values({2, 0}, dtype), values({3, 0}, dtype), values({3}, dtype)});
  }
}

std::vector<ops::Window> windows(size_t axes) {
  Ints uneven(2 * axes, 0);
  uneven.front() = 2;
  uneven.back() = 1;
  return {{},
          {Ints(axes, 2), {}, Ints(2 * axes, 1)},
          {{}, Ints(axes, 2), uneven},
          {Ints(axes, 3), {}, uneven},
          {Ints(axes, 2), {}, {}, ops::Window::Padding::kSameUpper},
          {Ints(axes, 7), {}, {}, ops::Window::Padding::kSameUpper},
          {{}, {}, {}, ops::Window::Padding::kSameLower}};
}

// `leading`, then `axes` sizes that fall from `first`.
Shape with_spatial(Shape leading, size_t axes, int64_t first) {
  for (size_t i = 0; i < axes; ++i) leading.emplace_back(first - static_cast<int64_t>(i % 2));
  return leading;
}

TEST_F(Kernels, Convolutions) {
  for (const DType dtype : kFloats) {
    for (const size_t axes : {1, 2, 3}) {
      const Tensor x = values(with_spatial({2, 4}, axes, 7), dtype);
      for (const ops::Window& window : windows(axes)) {
        for (const int64_t groups : {1, 2, 4}) {
          const Tensor bias = groups == 2 ? Tensor() : values({8}, dtype);
          expect_as_on_cpu(ops::Conv{window, groups},
                           {x, values(with_spatial({8, 4 / groups}, axes, 3), dtype), bias});
          expect_as_on_cpu(ops::ConvTranspose{window, groups, Ints(axes, groups == 4 ? 1 : 0)},
                           {x, values(with_spatial({4, 8 / groups}, axes, 3), dtype), bias});
        }
      }
    }
    expect_as_on_cpu(ops::Conv{{.pads = {5, 5}}},
                     {values({1, 2, 3}, dtype), values({2, 2, 2}, dtype)});
    expect_as_on_cpu(ops::Conv{{.pads = {2, 2}}},
                     {values({1, 2, 0}, dtype), values({2, 2, 2}, dtype), values({2}, dtype)});
  }
}

TEST_F(Kernels, Pooling) {
  using ops::Pool;
  for (const size_t axes : {1, 2, 3}) {
    const Shape sizes = with_spatial({2, 2}, axes, 8);
    expect_as_on_cpu(Pool{Pool::Kind::kAverage}, {randn(sizes)});
    expect_as_on_cpu(Pool{.indices = Pool::Indices::kColumnMajor}, {randn(sizes)});
    for (const ops::Window& window : windows(axes)) {
      for (const bool ceil : {false, true}) {
        for (const bool flag : {false, true}) {
          expect_as_on_cpu(Pool{Pool::Kind::kAverage, Ints(axes, 3), window, ceil, flag},
                           {values(sizes, ceil ? kFloat32 : kFloat64)});
          expect_as_on_cpu(Pool{Pool::Kind::kMax, Ints(axes, 3), window, ceil, false,
                                flag ? Pool::Indices::kRowMajor : Pool::Indices::kColumnMajor},
                           {values(sizes, ceil ? kFloat32 : kUInt8)});
        }
      }
    }
  }
}

}  // namespace
}  // namespace revenant::cuda
