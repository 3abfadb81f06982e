#include "revenant/runtime/stream_pool.h"

#include <array>
#include <cmath>

#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

const Dim kBatch("batch", {.max = 8});

// Random subsets of five streams step together, and each must match a session of its own.
void check_gru_pool(const Dim& batch) {
  nn::GRU gru(3, 4, {.num_layers = 2, .batch_first = true});
  const Model model(trace(gru, {Input("x", {batch, Dim("time"), 3}), Input("h", {2, batch, 4})})
                        .with_state("h_n", "h"));
  StreamPool pool(model, {{batch, 1, 3}});
  EXPECT_EQ(pool.is_batched(), batch.is_symbolic());
  std::vector<StreamId> ids;
  std::vector<Session> alone;
  for (int i = 0; i < 5; ++i) {
    ids.push_back(pool.open());
    alone.emplace_back(model);
  }
  Generator generator(1);
  for (int round = 0; round < 30; ++round) {
    const std::vector<int64_t> members =
        topk(generator.uniform({5}), 1 + round % 5).indices.to_vector<int64_t>();
    const Tensor x = generator.normal({members.size(), 1, 3});
    if (round == 14) select(x, 0, 0).fill_(NAN);
    std::vector<StreamId> listed;
    listed.reserve(members.size());
    for (const int64_t member : members) listed.push_back(ids[static_cast<size_t>(member)]);
    std::vector<float> out(members.size() * 4);
    ASSERT_EQ(pool.step(listed, {x.to_vector<float>()}, {out}), Status::kOk);
    EXPECT_EQ(pool.output_sizes(0), (std::vector<int64_t>{std::ssize(members), 1, 4}));
    for (size_t row = 0; row < members.size(); ++row) {
      Session& session = alone[static_cast<size_t>(members[row])];
      EXPECT_TRUE(close(narrow(tensor(out, Shape{members.size(), 1, 4}), 0, row, 1),
                        session.run({narrow(x, 0, row, 1)})[0]));
      EXPECT_TRUE(close(at(pool.state(listed[row]), "h"), at(session.state(), "h")));
      EXPECT_EQ(pool.is_finite(listed[row]), round != 14 || row != 0);
      if (pool.is_finite(listed[row])) continue;
      EXPECT_EQ(pool.reset(listed[row]), Status::kOk);
      session.reset();
    }
  }
  std::array<float, 8> room{};
  EXPECT_EQ(pool.step(std::array{ids[0], ids[0]}, {{room.data(), 6}}, {room}), Status::kBadStream);
  pool.close(ids[1]);
  EXPECT_NE(pool.open(), ids[1]);
  EXPECT_EQ(pool.step(std::array{ids[1]}, {{room.data(), 3}}, {room}), Status::kBadStream);
  EXPECT_EQ(pool.size(), 5);
  EXPECT_LT(pool.bytes_per_stream(), 2 * 4 * 4 + 64);
}

TEST(StreamPool, AnySubsetStepsAsOneBatch) { check_gru_pool(kBatch); }

TEST(StreamPool, AFixedBatchRunsInTurn) { check_gru_pool(1); }

// Gives the sum of all its inputs so far, which it keeps as `dtype`.
Model running_sum(const Dim& batch, DType dtype = kFloat32) {
  const auto forward = [&](const Tensor& x, const Tensor& h) {
    return Tensors{x + h.to(kFloat32), (x + h.to(kFloat32)).to(dtype)};
  };
  return Model(
      trace(forward, {Input("x", {batch}), Input("h", {batch}, dtype)}).with_state("output1", "h"));
}

TEST(StreamPool, AnotherPoolsStreamIsRefused) {
  StreamPool one(running_sum(kBatch), {});
  StreamPool other(running_sum(kBatch), {});
  const StreamId foreign = one.open();
  const StreamId own = other.open();
  std::array<float, 1> x = {5};
  EXPECT_EQ(other.step(std::array{foreign}, {x}, {x}), Status::kBadStream);
  EXPECT_EQ(other.reset(foreign), Status::kBadStream);
  EXPECT_TRUE(refuses([&] { other.close(foreign); }, {"not open in this pool"}));
  EXPECT_TRUE(refuses([&] { other.state(foreign); }, {"not open in this pool"}));
  EXPECT_TRUE(close(at(other.state(own), "h"), zeros({1})));
}

TEST(StreamPool, TooManyStreamsAreRefusedAndCanStepLater) {
  StreamPool pool(running_sum(Dim("batch", {.max = 2})), {});
  const std::array ids = {pool.open(), pool.open(), pool.open()};
  std::array<float, 3> x = {1, 2, 3};
  EXPECT_EQ(pool.step(ids, {x}, {x}), Status::kBadSize);
  EXPECT_EQ(pool.step(std::span(ids).last(2), {{x.data(), 2}}, {x}), Status::kOk);
}

TEST(StreamPool, IsFiniteReadsEveryFloatingDtype) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    StreamPool pool(running_sum(kBatch, dtype), {});
    const std::array ids = {pool.open(), pool.open(), pool.open(), pool.open()};
    std::array<float, 4> x = {-65504, INFINITY, -INFINITY, NAN};
    ASSERT_EQ(pool.step(ids, {x}, {x}), Status::kOk);
    for (size_t i = 0; i < ids.size(); ++i)
      EXPECT_EQ(pool.is_finite(ids[i]), i == 0) << to_string(dtype);
  }
}

TEST(StreamPool, AnOutputMayOverwriteTheInputs) {
  const auto forward = [](const Tensor& x) { return cat({x, x * 10}, 1); };
  for (const Dim& batch : {kBatch, Dim(1)}) {
    StreamPool pool(Model(trace(forward, {Input("x", {batch, 1})})), {});
    const std::array ids = {pool.open(), pool.open(), pool.open()};
    std::array<float, 6> buffer = {1, 2, 3};
    ASSERT_EQ(pool.step(ids, {{buffer.data(), 3}}, {buffer}), Status::kOk);
    EXPECT_EQ(buffer, (std::array<float, 6>{1, 10, 2, 20, 3, 30}));
  }
}

TEST(StreamPool, OutputsThatOverlapAcrossStreamsAreRefused) {
  const auto forward = [](const Tensor& x) { return Tensors{x + 1, x + 2}; };
  StreamPool pool(Model(trace(forward, {Input("x", {1})})), {});
  const std::array<float, 2> x{};
  std::array<float, 3> room{};
  EXPECT_EQ(pool.step(std::array{pool.open(), pool.open()}, {x}, {{room.data(), 2}, {&room[1], 2}}),
            Status::kBadBuffers);
}

TEST(StreamPool, InTurnOneBadStreamLeavesEveryStateAlone) {
  const auto forward = [](const Tensor& n, const Tensor& h) {
    return Tensors{remainder(7, n), h + 1};
  };
  StreamPool pool(
      Model(trace(forward, {Input("n", {1}, kInt64), Input("h", {1})}).with_state("output1", "h")),
      {});
  const std::array ids = {pool.open(), pool.open()};
  std::array<int64_t, 2> n = {2, 0};
  EXPECT_EQ(pool.step(ids, {n}, {n}), Status::kBadValue);
  EXPECT_TRUE(close(at(pool.state(ids[0]), "h"), zeros({1})));
}

TEST(StreamPool, InTurnTheBuffersAreThoseOfABatch) {
  // Time comes first, the gain is common, and the last output holds the batch twice.
  const auto forward = [](const Tensor& x, const Tensor& gain) {
    const Tensor y = x * gain / x.size(1);
    return Tensors{y, gain + 1, flatten(y)};
  };
  StreamPool pool(Model(trace(forward, {Input("x", {2, kBatch}), Input("gain", {1})})), {});
  ASSERT_FALSE(pool.is_batched());
  EXPECT_EQ(pool.output_sizes(0), (std::vector<int64_t>{2, 8}));
  const std::array<float, 6> x = {1, 2, 3, 4, 5, 6};
  std::array<float, 6> y{};
  std::array<float, 1> common{};
  std::array<float, 6> flat{};
  ASSERT_EQ(pool.step(std::array{pool.open(), pool.open(), pool.open()}, {x, std::array{10.0F}},
                      {y, common, flat}),
            Status::kOk);
  EXPECT_EQ(y, (std::array<float, 6>{10, 20, 30, 40, 50, 60}));
  EXPECT_EQ(common[0], 11);
  EXPECT_EQ(flat, y);
  EXPECT_EQ(pool.output_sizes(0), (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(pool.output_sizes(1), (std::vector<int64_t>{1}));
  EXPECT_EQ(pool.output_sizes(2), (std::vector<int64_t>{6}));
}

TEST(StreamPool, AStateWithNoBatchAxisIsEachStreamsOwn) {
  const auto forward = [](const Tensor& x, const Tensor& count) {
    return Tensors{x + count, count + 1};
  };
  StreamPool pool(Model(trace(forward, {Input("x", {kBatch}), Input("count", {1})})
                            .with_state("output1", "count")),
                  {});
  EXPECT_TRUE(says(pool.why_in_turn(), {"state 'count'", "no batch axis"}));
  const std::array ids = {pool.open(), pool.open()};
  std::array<float, 2> x{};
  ASSERT_EQ(pool.step(std::span(ids).first(1), {{x.data(), 1}}, {x}), Status::kOk);
  ASSERT_EQ(pool.step(ids, {x}, {x}), Status::kOk);
  EXPECT_EQ(x, (std::array<float, 2>{1, 0}));
}

TEST(StreamPool, DeclaredSizesBatchAStateThatHasAnInitialValue) {
  const auto forward = [](const Tensor& x, const Tensor& h) { return Tensors{x + h, x}; };
  StreamPool pool(Model(trace(forward, {Input("x", {kBatch}), Input("h", {kBatch})})
                            .with_state("output1", "h", ones({1}))),
                  {});
  EXPECT_TRUE(pool.is_batched());
  std::array<float, 2> x = {1, 2};
  ASSERT_EQ(pool.step(std::array{pool.open(), pool.open()}, {x}, {x}), Status::kOk);
  EXPECT_EQ(x, (std::array<float, 2>{2, 3}));
}

TEST(StreamPool, AStateMayHoldSeveralRowsOfEachStream) {
  const auto forward = [](const Tensor& x, const Tensor& h) {
    const Tensor bands = flatten(x) + h;
    return Tensors{reshape(bands, {-1, 2}), bands};
  };
  const Program program = trace(forward, {Input("x", {kBatch, 2}), Input("h", {kBatch * 2})});
  StreamPool pool(Model(program.with_state("output1", "h", tensor({10.0F, 20.0F}))), {});
  EXPECT_TRUE(pool.is_batched());
  const std::array ids = {pool.open(), pool.open()};
  std::array<float, 4> x = {1, 2, 3, 4};
  const std::array<InputBuffer, 1> inputs = {x};
  ASSERT_EQ(pool.step(ids, std::span<const InputBuffer>(inputs), {x}), Status::kOk);
  EXPECT_EQ(x, (std::array<float, 4>{11, 22, 13, 24}));
  EXPECT_TRUE(close(at(pool.state(ids[1]), "h"), tensor({13.0F, 24.0F})));
}

}  // namespace
}  // namespace revenant::test
