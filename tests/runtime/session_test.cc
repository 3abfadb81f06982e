#include "revenant/runtime/session.h"

#include <array>
#include <cmath>
#include <limits>
#include <thread>

#include "revenant/export/control_flow.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tensor/thread_pool.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

// A GRU whose hidden state, with the batch on axis 1, is declared as state.
Program gru_program(nn::GRU& gru, const Dim& batch) {
  return trace(gru, {Input("x", {batch, Dim("time"), 3}), Input("h", {2, batch, 4})})
      .with_state("h_n", "h");
}

nn::GRU make_gru() { return {3, 4, {.num_layers = 2, .batch_first = true}}; }

TEST(Session, OwnsItsWeights) {
  nn::GRU gru = make_gru();
  const Tensor x = randn({1, 5, 3});
  const Tensor expected = gru(x).output;
  Session session{Model(gru_program(gru, Dim("batch")))};
  gru.get_parameter("weight_ih_l0").zero_();
  EXPECT_TRUE(close(session.run({x})[0], expected));
}

TEST(Session, StateCanBeReadRestoredAndMoved) {
  nn::GRU gru = make_gru();
  const Model model(gru_program(gru, Dim("batch")));
  Session first(model);
  Session second(model);
  const Tensor x = randn({2, 3, 3});
  first.run({x});
  second.set_state(first.state());
  EXPECT_TRUE(close(second.run({x}), first.run({x}), 0));
  EXPECT_TRUE(refuses([&] { second.set_state({{"h", zeros({2, 2, 5})}}); }, {"state 'h'", "5"}));
  EXPECT_TRUE(refuses([&] { second.run({zeros({3, 1, 3})}); }, {"state 'h'", "batch"}));
}

TEST(Session, ARefusedStepLeavesTheStateAlone) {
  nn::Embedding table(4, 2);
  Tensor& total = table.add_buffer("total", zeros({2}));
  const auto forward = [&](const Tensor& token) { return total.add_(1) + table(token); };
  Session session{Model(trace(table, forward, {Input("token", {1}, kInt64)}))};
  std::array<int64_t, 1> token = {3};
  std::array<float, 2> out{};
  EXPECT_EQ(session.step({token}, {out}), Status::kNotPrepared);
  session.prepare();
  EXPECT_EQ(session.step({token}, {out}), Status::kOk);
  EXPECT_EQ(session.step({out}, {out}), Status::kBadBuffers);
  EXPECT_EQ(session.step({token}, {{out.data(), 1}}), Status::kBadBuffers);
  EXPECT_EQ(session.step({{token.data(), 0}}, {out}), Status::kBadSize);
  token[0] = 4;
  EXPECT_EQ(session.step({token}, {out}), Status::kBadValue);
  EXPECT_TRUE(refuses([&] { session.run({tensor<int64_t>({4})}); }, {"4"}));
  EXPECT_TRUE(close(at(session.state(), "total"), ones({2})));
}

TEST(Session, StepsInPlace) {
  Session session{Model(trace([](const Tensor& x) { return flip(x, {0}); },
                              {Input("x", {Dim("time", {.max = 4})})}))};
  session.prepare();
  std::array<float, 3> block = {1, 2, 3};
  ASSERT_EQ(session.step({block}, {block}), Status::kOk);
  EXPECT_EQ(block, (std::array<float, 3>{3, 2, 1}));
}

TEST(Session, FlushesDenormalsAndRestoresTheCallersMode) {
  Session session{Model(trace([](const Tensor& x) { return x * 0.25; }, {Input("x", {1})}))};
  session.prepare();
  const std::array<float, 1> tiny = {std::numeric_limits<float>::min()};
  std::array<float, 1> out = {1};
  ASSERT_EQ(session.step({tiny}, {out}), Status::kOk);
  EXPECT_EQ(out[0], 0);
  const volatile float own = tiny[0];
  EXPECT_EQ(std::fpclassify(own / 4), FP_SUBNORMAL);
}

TEST(Session, AnInputThatDecidesABranchIsPartOfTheSignature) {
  const auto forward = [](const Tensor& x, const Tensor& rate) {
    return cond(
        eq(rate, 8), [&] { return Tensors{slice(x, 0, 2)}; }, [&] { return Tensors{x * 2}; });
  };
  Session session{
      Model(trace(forward, {Input("x", {4}), Input("rate", Shape{}, kInt64)}), {.max_plans = 1})};
  for (const int64_t rate : {8, 16, 8})
    EXPECT_TRUE(
        close(session.run({ones({4}), tensor({rate})}), forward(ones({4}), tensor({rate}))));
  EXPECT_TRUE(refuses([&] { session.prepare(); }, {"depend on data"}));
  session.prepare({{4}, tensor<int64_t>({16})});
  std::array<float, 4> block{};
  EXPECT_EQ(session.step({block, std::array<int64_t, 1>{16}}, {block}), Status::kOk);
  EXPECT_EQ(session.step({block, std::array<int64_t, 1>{8}}, {block}), Status::kBadValue);
}

TEST(Session, ManyShareOnePlanAcrossThreads) {
  nn::GRU gru = make_gru();
  const Model model(gru_program(gru, Dim("batch")));
  std::vector<std::jthread> threads;
  for (int64_t i = 0; i < 8; ++i) {
    const Tensor x = randn({1, 40, 3});
    threads.emplace_back([&model, x, expected = gru(x).output] {
      Session session(model);
      session.prepare({{1, 1, 3}});
      const Tensor out = zeros({1, 40, 4});
      for (int64_t t = 0; t < 40; ++t)
        EXPECT_EQ(
            session.step({{x.data_ptr<float>() + t * 3, 3}}, {{out.data_ptr<float>() + t * 4, 4}}),
            Status::kOk);
      EXPECT_TRUE(close(out, expected));
    });
  }
}

TEST(Session, LentThreadsGiveTheSameResultsOnEveryRun) {
  nn::LSTM lstm(40, 96, {.num_layers = 2, .bidirectional = true});
  const Tensor x = randn({20, 24, 40});
  const Program program = trace(lstm, {Input("x", x)});
  ThreadPool pool(3);
  Session threaded{Model(program, {.pool = &pool})};
  const Tensors first = threaded.run({x});
  EXPECT_TRUE(close(first, Session(Model(program)).run({x})));
  for (int run = 0; run < 5; ++run) EXPECT_TRUE(close(threaded.run({x}), first, 0));
}

// Random subsets of five streams step together, and each must match a session of its own.
void check_pool(const Model& model, const Dim& batch) {
  StreamPool pool(model, {{batch, 1, 3}});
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

TEST(StreamPool, AnySubsetStepsAsOneBatch) {
  nn::GRU gru = make_gru();
  check_pool(Model(gru_program(gru, Dim("batch"))), Dim("batch", {.max = 8}));
}

TEST(StreamPool, AFixedBatchRunsInTurn) {
  nn::GRU gru = make_gru();
  check_pool(Model(gru_program(gru, 1)), 1);
}

TEST(StreamPool, AModelThatMixesStreamsIsRefused) {
  const Model model(
      trace([](const Tensor& x) { return x - mean(x, {0}); }, {Input("x", {Dim("batch"), 3})}));
  EXPECT_TRUE(refuses([&] { StreamPool(model, {{Dim("batch", {.max = 4}), 3}}); }, {"mixes"}));
}

TEST(StreamPool, MixingIsFoundWhereZerosCannotRun) {
  const Dim batch("batch", {.max = 4});
  const auto pool_of = [&](const auto& forward) {
    return StreamPool(Model(trace(forward, {Input("n", {batch}, kInt64)})), {});
  };
  EXPECT_EQ(pool_of([](const Tensor& n) { return remainder(7, n); }).max_batch(), 4);
  EXPECT_TRUE(refuses([&] { pool_of([](const Tensor& n) { return remainder(7, n) + sum(n); }); },
                      {"this model mixes"}));
  EXPECT_TRUE(refuses([&] { pool_of([](const Tensor& n) { return remainder(7, n * 0); }); },
                      {"not known whether"}));
}

}  // namespace
}  // namespace revenant::test
