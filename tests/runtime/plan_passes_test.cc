#include <map>
#include <utility>

#include "revenant/export/control_flow.h"
#include "revenant/export/trace.h"
#include "revenant/graph/builder.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/plan/passes/passes.h"
#include "revenant/runtime/plan/plan.h"
#include "revenant/runtime/session.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tensor/registry.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/drafts.h"

namespace revenant::test {
namespace {

using Forward = std::function<Tensor(const Tensor&)>;
using plan::Buffer;
using plan::Draft;
using plan::Obstacle;

struct Change {
  std::string before;
  std::string after;
};

// The draft around the first run of `pass`. Also checks the plan's result.
Change change(const Forward& forward, const std::string& pass, const Shape& sizes) {
  static std::map<std::string, Change> changes;
  static std::string latest;
  static const auto kVerify = plan::after_each_pass;
  changes.clear();
  plan::after_each_pass = [](std::string_view name, const Draft& draft) {
    kVerify(name, draft);
    const std::string before = std::exchange(latest, '\n' + print_draft(draft));
    changes.try_emplace(std::string(name), before, latest);
  };
  const Tensor x = randn(sizes);
  EXPECT_TRUE(close(Session(Model(trace(forward, {Input("x", x)}))).run({x})[0], forward(x)));
  plan::after_each_pass = kVerify;
  return changes.at(pass);
}

TEST(PlanPasses, RemoveDeadCallsDropsAPartThatNothingReads) {
  const auto [before, after] = change(
      [](auto x) { return narrow(cat({exp(x), sin(x)}, 0), 0, 0, 3); }, "remove_dead_calls", {3});
  EXPECT_EQ(before, R"(
t0[3] = exp(in0[3])
t1[3] = sin(in0[3])
t2[3] = copy(t0[3])
t2[3] + 3 = copy(t1[3])
out1[3] = copy(t2[3])
)");
  EXPECT_EQ(after, R"(
t0[3] = exp(in0[3])
t1[3] = copy(t0[3])
out1[3] = copy(t1[3])
)");
}

TEST(PlanPasses, ForwardCopiesReadsTheSource) {
  const auto [before, after] =
      change([](auto x) { return exp(narrow(x, 1, 1, 2).clone()); }, "forward_copies", {2, 4});
  EXPECT_EQ(before, R"(
t0[2, 2] = copy(in0[2, 2] by [4, 1] + 1)
t1[2, 2] = exp(t0[2, 2])
out1[2, 2] = copy(t1[2, 2])
)");
  EXPECT_EQ(after, R"(
t0[2, 2] = exp(in0[2, 2] by [4, 1] + 1)
out1[2, 2] = copy(t0[2, 2])
)");
}

TEST(PlanPasses, FuseEpiloguesTakesABiasAndAnActivationThroughAReshape) {
  const Tensor weight = randn({4, 6});
  const Tensor bias = randn({2, 3});
  const auto [before, after] =
      change([&](auto x) { return relu(reshape(matmul(x, weight), {5, 2, 3}) + bias); },
             "fuse_epilogues", {5, 4});
  EXPECT_EQ(before, R"(
t0[5, 6] = matmul(in0[5, 4], c0[4, 6])
t1[5, 2, 3] = add(t0[5, 2, 3], c1[2, 3])
t2[5, 2, 3] = relu(t1[5, 2, 3])
out1[5, 2, 3] = copy(t2[5, 2, 3])
)");
  EXPECT_EQ(after, R"(
t0[5, 6] = linear+add+relu(in0[5, 4], c0[6, 4] by [1, 6], c1[6])
out1[5, 2, 3] = copy(t0[5, 2, 3])
)");
}

TEST(PlanPasses, FuseElementwiseKeepsAResultThatOthersRead) {
  const auto forward = [](const Tensor& x) {
    const Tensor gate = sigmoid(x);
    const Tensor gated = tanh(gate * x);
    return softmax(gate, 0) + gated;
  };
  const auto [before, after] = change(forward, "fuse_elementwise", {4});
  EXPECT_EQ(before, R"(
t0[4] = sigmoid(in0[4])
t1[4] = mul(t0[4], in0[4])
t2[4] = tanh(t1[4])
t3[4] = softmax(t0[4])
t4[4] = add(t3[4], t2[4])
out1[4] = copy(t4[4])
)");
  EXPECT_EQ(after, R"(
t0[4], t1[4] = fused sigmoid+mul+tanh(in0[4])
t2[4] = softmax(t0[4])
t3[4] = add(t2[4], t1[4])
out1[4] = copy(t3[4])
)");
}

TEST(PlanPasses, LegalizeStridesCopiesForAKernelThatNeedsDenseRows) {
  const auto [before, after] =
      change([](auto x) { return softmax(transpose(x, 0, 1), 1); }, "legalize_strides", {2, 3});
  EXPECT_EQ(before, R"(
t0[3, 2] = softmax(in0[3, 2] by [1, 3])
out1[3, 2] = copy(t0[3, 2])
)");
  EXPECT_EQ(after, R"(
t0[3, 2] = copy(in0[3, 2] by [1, 3])
t1[3, 2] = softmax(t0[3, 2])
out1[3, 2] = copy(t1[3, 2])
)");
}

TEST(PlanPasses, PlaceProducersWritesStraightToTheOutput) {
  const auto [before, after] =
      change([](auto x) { return cat({exp(x), sin(x)}, 0); }, "place_producers", {3});
  EXPECT_EQ(before, R"(
t0[3] = exp(in0[3])
t1[3] = sin(in0[3])
t2[3] = copy(t0[3])
t2[3] + 3 = copy(t1[3])
out1[6] = copy(t2[6])
)");
  EXPECT_EQ(after, R"(
out1[3] = exp(in0[3])
out1[3] + 3 = sin(in0[3])
)");
}

TEST(DraftVerifier, FindsEachKindOfFault) {
  const graph::Graph graph;
  plan::WeightStore weights;
  plan::Context context{graph, {}, kernels_for(kCpu), abilities_of(kCpu, {}), weights};
  Draft draft(context);
  const plan::Ref input = draft.add_buffer(kFloat32, {4}, Buffer::Kind::kInput);
  const plan::Ref temporary = draft.add_buffer(kFloat32, {4});
  const plan::Ref output = draft.add_buffer(kFloat32, {4}, Buffer::Kind::kOutput);
  plan::Ref shifted = input;
  shifted.meta.offset = 1;
  const auto fault = [&](const plan::Ref& from, const plan::Ref& to) {
    draft.calls = {Draft::copy(from, to, nullptr, "a test")};
    return draft_fault(draft, true);
  };
  EXPECT_EQ(fault(input, output), "");
  EXPECT_TRUE(says(fault(shifted, output), {"outside"}));
  EXPECT_TRUE(says(fault(temporary, output), {"nothing has written"}));
  EXPECT_TRUE(says(fault(input, temporary), {"nothing writes output"}));
}

TEST(Planner, TellsWhyThereIsNoPlanWithoutThrowing) {
  graph::Builder builder;
  const ValueId x = builder.input("x", {kFloat32, Shape{Dim("n")}});
  builder.set_origin("layer");
  builder.output("y",
                 builder.apply(ops::Binary::Kind::kAdd, x, builder.constant(ones({4096, 1, 3}))));
  const graph::Graph graph = builder.finish();
  plan::Planner planner(graph, {.memory_bytes = 1000});
  const auto obstacle = [&](int64_t length) {
    return std::get<Obstacle>(planner.try_plan({TensorMeta::dense(kFloat32, {length})}));
  };
  EXPECT_EQ(obstacle(2).kind, Obstacle::Kind::kWrongSizes);
  EXPECT_TRUE(says(obstacle(2).reason, {"layer", "add"}));
  EXPECT_EQ(obstacle(3).kind, Obstacle::Kind::kRefused);
  EXPECT_EQ(obstacle(3).error, ErrorKind::kLimit);
}

TEST(Planner, TellsWhyANodeIsLeftToTheInterpreter) {
  const auto forward = [](const Tensor& x) {
    return cond(
        gt(sum(x), 0), [&] { return Tensors{x + 1}; }, [&] { return Tensors{cat({x, x}, 0)}; });
  };
  const graph::Graph graph = graph::optimize(graph_of(trace(forward, {Input("x", {3})})));
  plan::Planner planner(graph, {});
  EXPECT_EQ(planner.plan({TensorMeta::dense(kFloat32, {3})})->tail.value().obstacle.kind,
            Obstacle::Kind::kDependsOnData);
}

TEST(ShapeValues, AreWhatSizesAreComputedFromAndNoOtherIntegers) {
  graph::Builder builder;
  const ValueId table = builder.input("table", {kFloat32});
  const ValueId tokens = builder.input("tokens", {kInt64});
  const ValueId length = builder.input("length", {kInt32});
  const ValueId rows = builder.add(ops::Gather{}, {table, tokens});
  const ValueId end = builder.cast(length, kInt64);
  const ValueId start = builder.add(ops::ShapeOf{}, {tokens});
  builder.output("y", builder.add(ops::Slice{}, {rows, start, end}));
  const graph::ShapeValues values(builder.graph());
  for (const ValueId id : {length, start, end}) EXPECT_TRUE(values.decides_shapes(id)) << id;
  for (const ValueId id : {table, tokens, rows}) EXPECT_FALSE(values.is_read_on_host(id)) << id;
}

}  // namespace
}  // namespace revenant::test
