#include "revenant/export/control_flow.h"

#include "revenant/graph/graph.h"
#include "revenant/graph/program_access.h"
#include "tests/export/trace/exporting.h"

namespace revenant::test {
namespace {

TEST(Cond, ExportsBothBranchesEvenOfDifferentSizes) {
  const auto forward = [](const Tensor& x) {
    const Tensor picked =
        cond(sum(x) > 0, [&] { return Tensors{cat({x, x})}; }, [&] { return Tensors{-x}; })[0];
    return picked + arange(picked.size(0));
  };
  const Program program = trace(forward, {Input("x", {Dim("n")})});
  for (const Tensor& x : {ones({3}), -ones({2})}) EXPECT_TRUE(gives(program, {x}, {forward(x)}));
}

TEST(Scan, AHandWrittenCellIsOneNodeAtAnyLength) {
  nn::Linear mix(5, 3);
  const auto cell = [&](const Tensors& carried, const Tensors& items) {
    const Tensor h = tanh(mix(cat({carried[0], items[0]}, 1)));
    return LoopValues{{h}, {h * 2}};
  };
  const auto forward = [&](const Tensor& x, const Tensor& h0) {
    const auto [carried, outputs] = scan(cell, {h0}, {x});
    return Tensors{outputs[0], carried[0]};
  };
  const Program program = trace(
      mix, forward, {Input("x", {Dim("time"), Dim("batch"), 2}), Input("h0", {Dim("batch"), 3})});
  EXPECT_EQ(graph_of(program).nodes.size(), 1);
  for (const int64_t length : {0, 1, 2, 11}) {
    const Tensors inputs = {randn({length, 4, 2}), randn({4, 3})};
    EXPECT_EQ(forward(inputs[0], inputs[1])[0].sizes(), (Shape{length, 4, 3}));
    EXPECT_TRUE(gives(program, inputs, forward(inputs[0], inputs[1])));
  }
}

TEST(WhileLoop, AGreedyDecoderStopsOnItsOwn) {
  // Each token is followed by the one below it, and 0 ends the sequence.
  const Tensor scores = eq(unsqueeze(arange(9), 1) - 1, arange(9)).to(kFloat32);
  const auto forward = [&](const Tensor& first) {
    const auto step = [&](const Tensors& carried) {
      const Tensor next = argmax(embedding(carried[0], scores), -1);
      return LoopValues{{next}, {next}};
    };
    const Tensor tokens =
        while_loop([](const Tensors& carried) { return carried[0] > 0; }, step, {first}).outputs[0];
    return reshape(tokens, {tokens.size(0)});
  };
  const Program program = trace(forward, {Input("first", {1}, kInt64)});
  for (const int64_t first : {0, 1, 7})
    EXPECT_TRUE(gives(program, {tensor({first})}, {arange(first - 1, -1, -1)}));
  EXPECT_TRUE(close(forward(tensor<int64_t>({3})), tensor<int64_t>({2, 1, 0})));
}

TEST(WhileLoop, OneThatNeverEndsMeetsTheBudget) {
  const auto forward = [](const Tensor& x) {
    return while_loop([](const Tensors& carried) { return carried[0] > 0; },
                      [](const Tensors& carried) { return LoopValues{{carried[0] - 1}}; }, {x})
        .carried;
  };
  const Program program = trace(forward, {Input("x", Shape{})});
  EXPECT_TRUE(gives(program, {full({}, 4.5)}, {full({}, -0.5)}));
  const Budget budget{.loop_iterations = 100};
  EXPECT_TRUE(
      refuses([&] { Interpreter(program, budget).run({full({}, 1e30)}); }, {"100 iterations"}));
  EXPECT_TRUE(refuses([&] { Session(Model(program, {.budget = budget})).run({full({}, 1e30)}); },
                      {"100 iterations"}));
}

TEST(ControlFlow, ABodyCannotWriteOutsideOrChangeWhatItCarries) {
  const std::vector<Input> inputs = {Input("x", {Dim("time"), 2})};
  const auto writes = [](const Tensor& x) {
    return cond(sum(x) > 0, [&] { return Tensors{x.zero_()}; }, [&] { return Tensors{x}; });
  };
  EXPECT_TRUE(refuses([&] { trace(writes, inputs); }, {"did not make"}));
  const auto grows = [](const Tensor& x) {
    return scan([](const Tensors& carried,
                   const Tensors& items) { return LoopValues{{cat({carried[0], items[0]})}}; },
                {zeros({1})}, {x})
        .carried;
  };
  EXPECT_TRUE(refuses([&] { trace(grows, inputs); }, {"float32[1]", "float32[3]"}));
  EXPECT_TRUE(refuses([&] { grows(ones({2, 2})); }, {"float32[1]", "float32[3]"}));
}

}  // namespace
}  // namespace revenant::test
