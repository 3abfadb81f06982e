#include "revenant/graph/passes/passes.h"

#include <gmock/gmock.h>

#include "revenant/export/control_flow.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/graph/certain_ranks.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/random_module.h"
#include "tests/graph/change.h"

namespace revenant::test {
namespace {

using graph::Builder;
using graph::Graph;
using testing::HasSubstr;
using testing::Not;
using enum ops::Binary::Kind;

TEST(Decompose, SpellsAnOpOut) {
  const auto [before, after] = change([](auto x) { return softsign(x); }, graph::decompose, {3});
  EXPECT_EQ(before, R"(
%0: float32[3] = softsign(%x)
output output = %0
)");
  EXPECT_EQ(after, R"(
%0: float32[...] = abs(%x)
%1: float32[...] = add(%0, 1)
%2: float32[3] = div(%x, %1)
output output = %2
)");
}

TEST(FoldConstants, ComputesWhatFollowsFromConstants) {
  const Tensor weight = randn({2, 3});
  const auto [before, after] = change([&](auto x) { return x * exp(transpose(weight, 0, 1)); },
                                      graph::fold_constants, {3, 2});
  EXPECT_EQ(before, R"(
constant %0: float32[2, 3]
%1: float32[3, 2] = permute(%0, order=[1, 0])
%2: float32[3, 2] = exp(%1)
%3: float32[3, 2] = mul(%x, %2)
output output = %3
)");
  EXPECT_EQ(after, R"(
constant %0: float32[3, 2]
%1: float32[3, 2] = mul(%x, %0)
output output = %1
)");
}

TEST(FoldConstants, CountsBytesSoAQuantisedWeightKeepsItsDtype) {
  const auto folds = [](DType dtype) {
    const Tensor weight = ones({64, 64}, dtype);
    return !is_unchanged([&](auto x) { return x * weight.to(kFloat32); }, graph::fold_constants,
                         {64});
  };
  EXPECT_FALSE(folds(kInt8));
  EXPECT_FALSE(folds(kUInt8));
  EXPECT_TRUE(folds(kFloat16));
}

TEST(FoldConstants, NeverGrowsALargeConstant) {
  const Tensor weight = randn({2048});
  EXPECT_TRUE(is_unchanged([&](auto x) { return x + cat({weight, weight}, 0); },
                           graph::fold_constants, {1}));
}

TEST(FoldConstants, LeavesParametersUntilTheyAreFrozen) {
  Builder builder;
  const ValueId weight = builder.weight(ones({2}), graph::Weight::Kind::kParameter, {"w"});
  builder.output("y", builder.apply_number(kMul, weight, 3));
  Graph graph = builder.finish();
  EXPECT_FALSE(graph::rewrite(graph, graph::fold_constants));
  graph::freeze_weights(graph);
  EXPECT_TRUE(graph::rewrite(graph, graph::fold_constants));
  EXPECT_TRUE(close(Interpreter(make_program(graph)).run({})[0], full({2}, 3.0)));
}

TEST(FoldConstants, LeavesAnInvalidNodeForWhoeverRunsIt) {
  Builder builder;
  builder.output("y",
                 builder.apply(kAdd, builder.constant(ones({2})), builder.constant(ones({3}))));
  Graph graph = builder.finish();
  EXPECT_FALSE(graph::rewrite(graph, graph::fold_constants));
}

TEST(Simplify, DropsWhatChangesNothingAndSquaresByAProduct) {
  Builder builder;
  const ValueId x = builder.input("x", {kFloat32, Shape{3}});
  const ValueId same = builder.add(ops::Cast{kFloat32}, {builder.add(ops::Identity{}, {x})});
  builder.output("square", builder.apply_number(kPow, same, 2));
  builder.output("same", same);
  const auto [before, after] = change(builder.finish(), graph::simplify, randn({3}));
  EXPECT_EQ(before, R"(
%0: float32[...] = identity(%x)
%1: float32[...] = cast(%0)
%2: float32[...] = pow(%1, 2)
output square = %2
output same = %1
)");
  EXPECT_EQ(after, R"(
%0: float32[...] = mul(%x, %x)
output square = %0
output same = %x
)");
}

TEST(Simplify, KeepsAPowerThatAddsAxes) {
  const Tensor two = full({1, 1}, 2.0);
  EXPECT_TRUE(is_unchanged([&](auto x) { return pow(x, two); }, graph::simplify, {3}));
  EXPECT_FALSE(is_unchanged([&](auto x) { return pow(x, two); }, graph::simplify, {3, 2}));
}

TEST(MergeRepeats, MergesWholeChainsAndComparesSmallConstantsByValue) {
  const auto forward = [](const Tensor& x) {
    const Tensor other = sum(x + 2, {0});
    const Tensor first = sum(x + 1, {0});
    return sum(x + 1, {0}) * first + other;
  };
  const auto [before, after] = change(forward, graph::MergeRepeats(), {3});
  EXPECT_EQ(before, R"(
%0: float32[3] = add(%x, 2)
%1: float32[] = sum(%0, [0])
%2: float32[3] = add(%x, 1)
%3: float32[] = sum(%2, [0])
%4: float32[3] = add(%x, 1)
%5: float32[] = sum(%4, [0])
%6: float32[] = mul(%5, %3)
%7: float32[] = add(%6, %1)
output output = %7
)");
  EXPECT_EQ(after, R"(
%0: float32[3] = add(%x, 2)
%1: float32[] = sum(%0, [0])
%2: float32[3] = add(%x, 1)
%3: float32[] = sum(%2, [0])
%4: float32[] = mul(%3, %3)
%5: float32[] = add(%4, %1)
output output = %5
)");
}

TEST(MergeRepeats, LooksBackAnyDistance) {
  const auto forward = [](const Tensor& x) {
    Tensor y = exp(x);
    for (int i = 0; i < 100; ++i) y = sin(y);
    return y + exp(x);
  };
  const std::string after = change(forward, graph::MergeRepeats(), {3}).after;
  EXPECT_EQ(after.find("exp("), after.rfind("exp("));
}

TEST(MergeRepeats, TellsApartFieldsSignsOfZeroAndBlocks) {
  EXPECT_TRUE(is_unchanged([](auto x) { return softmax(x, 0) + softmax(x, 1); },
                           graph::MergeRepeats(), {2, 2}));
  EXPECT_TRUE(is_unchanged([](auto x) { return x * 0.0 + x * -0.0; }, graph::MergeRepeats(), {2}));
  const auto branches = [](const Tensor& x) {
    const auto branch = [&] { return Tensors{exp(x)}; };
    return cond(gt(sum(x), 0), branch, branch)[0] + exp(x);
  };
  EXPECT_TRUE(is_unchanged(branches, graph::MergeRepeats(), {2}));
}

Forward spelled_norm(const std::vector<int64_t>& axes, const std::vector<int64_t>& variance_axes) {
  return [=](const Tensor& x) {
    const Tensor centred = x - mean(x, axes, true);
    return centred / sqrt(mean(centred * centred, variance_axes, true) + 0.25);
  };
}

TEST(RecognizeLayerNorm, FindsItOverTheLastAxes) {
  const auto [before, after] =
      change(spelled_norm({2, 1}, {-1, -2}), graph::recognize_layer_norm, {2, 3, 4});
  EXPECT_EQ(before, R"(
%0: float32[2, 1, 1] = mean(%x, [2, 1], keepdim=true)
%1: float32[2, 3, 4] = sub(%x, %0)
%2: float32[2, 3, 4] = mul(%1, %1)
%3: float32[2, 1, 1] = mean(%2, [-1, -2], keepdim=true)
%4: float32[2, 1, 1] = add(%3, 0.25)
%5: float32[2, 1, 1] = sqrt(%4)
%6: float32[2, 3, 4] = div(%1, %5)
output output = %6
)");
  EXPECT_EQ(after, R"(
%0: float32[2, 3, 4] = layer_norm(%x, axis=-2, eps=0.25)
output output = %0
)");
}

TEST(RecognizeLayerNorm, LeavesOtherAxes) {
  EXPECT_TRUE(is_unchanged(spelled_norm({1}, {1}), graph::recognize_layer_norm, {2, 3, 4}));
  EXPECT_TRUE(is_unchanged(spelled_norm({2}, {1, 2}), graph::recognize_layer_norm, {2, 3, 4}));
}

TEST(RecognizeLayerNorm, DoesNotTrustAStoredRank) {
  Graph graph = traced(spelled_norm({1}, {1}), randn({2, 3}));
  graph.value(graph.inputs[0].value).sizes.reset();
  const Change result = change(graph, graph::recognize_layer_norm, randn({2, 3, 4}));
  EXPECT_EQ(result.before, result.after);
}

TEST(CertainRanks, LeaveOutThoseThatFollowASymbolicSize) {
  Builder builder;
  const ValueId x = builder.input("x", {kFloat32, Shape{Dim("n"), 1, 4}});
  const ValueId fixed = builder.input("fixed", {kFloat32, Shape{2, 1, 4}});
  const ValueId squeezed = builder.add(ops::Squeeze{}, {x});
  const std::vector<std::pair<ValueId, std::optional<int64_t>>> expected = {
      {builder.add(ops::Squeeze{}, {x, builder.list({1})}), 2},
      {builder.add(ops::Squeeze{}, {fixed}), 2},
      {builder.add(ops::Reshape{}, {fixed, builder.add(ops::ShapeOf{}, {x})}), 3},
      {squeezed, std::nullopt},
      {builder.apply_number(kAdd, squeezed, 1), std::nullopt},
      {builder.add(ops::Reshape{}, {x, builder.add(ops::ShapeOf{}, {squeezed})}), std::nullopt},
  };
  const graph::Ranks ranks = graph::certain_ranks(builder.finish());
  for (const auto& [value, rank] : expected) EXPECT_EQ(ranks[value], rank) << "value " << value;
}

TEST(FoldAffine, FoldsABatchNormAndATermThroughViews) {
  const Tensor taps = randn({4, 2, 3});
  const Tensor channel = rand({4}) + 1;
  const auto forward = [&](const Tensor& x) {
    return transpose(batch_norm(conv(x, taps), channel, channel, channel), 1, 2) + channel;
  };
  const auto [before, after] = change(forward, graph::fold_affine, {1, 2, 6});
  EXPECT_EQ(before, R"(
constant %0: float32[4, 2, 3]
constant %1: float32[4]
%2: float32[1, 4, 4] = conv(%x, %0, strides=[1], dilations=[1], pads=[0, 0])
%3: float32[1, 4, 4] = batch_norm(%2, %1, _, %1, %1)
%4: float32[1, 4, 4] = permute(%3, order=[0, 2, 1])
%5: float32[1, 4, 4] = add(%4, %1)
output output = %5
)");
  EXPECT_EQ(after, R"(
constant %0: float32[4, 2, 3]
constant %1: float32[4]
%2: float32[...] = conv(%x, %0, %1, strides=[1], dilations=[1], pads=[0, 0])
%3: float32[1, 4, 4] = permute(%2, order=[0, 2, 1])
output output = %3
)");
}

TEST(FoldAffine, FoldsIntoEveryKindOfLayer) {
  const Tensor four = rand({4}) + 1;
  const Tensor column = rand({4, 1}) + 1;
  const Tensor matrix = randn({4, 4});
  const Tensor taps = randn({4, 2, 3});
  const std::vector<Forward> forwards = {
      [&](auto x) { return four * matmul(x, matrix) + 2; },
      [&](auto x) { return linear(x, matrix, four) * four + four; },
      [&](auto x) { return conv(x, taps, four, {.groups = 2}) * column + column; },
      [&](auto x) { return conv_transpose(x, taps, four, {.groups = 2}) * column + 1; },
      [&](auto x) { return layer_norm(x, {4}, four, four) * four + four; },
  };
  for (const Forward& forward : forwards) {
    const std::string after = change(forward, graph::fold_affine, {2, 4, 4}).after;
    EXPECT_THAT(after, Not(testing::AnyOf(HasSubstr("= mul("), HasSubstr("= add("))));
  }
}

TEST(FoldAffine, LeavesWhatIsNotPerChannelOrIsReadElsewhere) {
  const Tensor four = rand({4}) + 1;
  const Tensor matrix = randn({4, 4});
  const Tensor taps = randn({4, 4, 1});
  const Tensor deep = ones({1, 1, 1, 4});
  const Tensor row = randn({1, 4});
  const std::vector<Forward> forwards = {
      [&](auto x) { return conv(x, taps) * four; },
      [&](auto x) { return batch_norm(linear(x, matrix), four, four, four); },
      [&](auto x) { return linear(x, matrix) + deep; },
      [&](auto x) { return linear(x, row) + four; },
      [&](auto x) {
        const Tensor y = linear(x, matrix);
        return (y + four) * y;
      },
  };
  for (const Forward& forward : forwards)
    EXPECT_TRUE(is_unchanged(forward, graph::fold_affine, {2, 4, 4}));
}

TEST(Optimize, GivesAProgramThatSavesAndComputesTheSame) {
  const std::string path = scratch_path("optimized.rvn");
  int shortened = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    RandomModule module(seed);
    const Tensor x = randn({2, 6, RandomModule::kFeatures});
    const Program program = trace(module, {Input("x", x, {{0, Dim("batch")}, {1, Dim("time")}})});
    const Program optimized = make_program(graph::optimize(graph_of(program)));
    save(optimized, path);
    shortened += optimized.node_count() < program.node_count() ? 1 : 0;
    ASSERT_TRUE(close(Interpreter(load(path)).run({x}), Interpreter(program).run({x})))
        << "seed " << seed << '\n'
        << program << optimized;
  }
  EXPECT_GT(shortened, 50);
}

}  // namespace
}  // namespace revenant::test
