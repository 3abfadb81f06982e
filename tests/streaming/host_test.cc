// What an audio host, or a server, asks of a streaming program.
#include <array>
#include <cmath>

#include "revenant/runtime/stream_pool.h"
#include "tests/streaming/streams.h"

namespace revenant::test {
namespace {

OutputBuffer buffer(const Tensor& x) {
  return {x.data_ptr<float>(), static_cast<size_t>(x.numel().value())};
}
InputBuffer source(const Tensor& x) {
  return {x.data_ptr<float>(), static_cast<size_t>(x.numel().value())};
}

class Host : public testing::Test {
 protected:
  static Session prepared(const Program& program, int64_t longest) {
    Session session{Model(program)};
    session.prepare({{1, kChannels, Dim("time", {.max = longest})}});
    return session;
  }

  // The signal after process(), in place, in blocks of these lengths.
  static Tensor processed(Session& session, const Tensor& x,
                          std::initializer_list<int64_t> blocks) {
    Tensors parts;
    int64_t start = 0;
    for (const int64_t length : blocks) {
      parts.push_back(narrow(x, 2, start, length).clone());
      EXPECT_EQ(session.process({source(parts.back())}, {buffer(parts.back())}), Status::kOk);
      start += length;
    }
    return cat(parts, 2);
  }

  Layer down_ = convolution(8, 3, 1, 1, 4);
  Tensor up_ = randn({kChannels, kChannels, 4});
  nn::GRU gru_{kChannels, kChannels};
  Layer forward_ = [this](const Tensor& x) {
    const Tensor low = movedim(gru_.forward(movedim(down_(x), 2, 0)).output, 0, 2);
    return conv_transpose(low, up_, {}, {.stride = 4});
  };
  Tensor x_ = randn({1, kChannels, 64});
};

TEST_F(Host, ProcessTakesAnyBlockInPlaceAtAFixedLatency) {
  Session session = prepared(live(forward_), 6);
  ASSERT_EQ(session.latency(), 4);
  const Tensor late = processed(session, x_, {1, 0, 2, 6, 31, 5, 19});
  EXPECT_TRUE(close(cat({late, session.finish()[0]}, 2), pad(forward_(x_), {4, 0})));
}

TEST_F(Host, StepGivesWhatIsReadyAndKeepsItsMaximum) {
  Session session = prepared(live(forward_), 8);
  const Tensor out = zeros({1, kChannels, session.output_sizes(0)[2]});
  const Tensor block = slice(x_, 2, 0, 8).clone();
  EXPECT_EQ(session.step({source(x_)}, {buffer(out)}), Status::kBadSize);
  EXPECT_EQ(session.step({source(block)}, {{out.data_ptr<float>(), 2}}), Status::kBadBuffers);
  const auto written = [&] {
    const int64_t frames = session.output_sizes(0)[2];
    return reshape(slice(flatten(out), 0, 0, kChannels * frames), {1, kChannels, frames}).clone();
  };
  ASSERT_EQ(session.step({source(block)}, {buffer(out)}), Status::kOk);
  const Tensor first = written();
  ASSERT_EQ(session.finish({buffer(out)}), Status::kOk);
  EXPECT_TRUE(close(cat({first, written()}, 2), forward_(block)));
  ASSERT_EQ(session.step({source(slice(x_, 2, 0, 5).clone())}, {buffer(out)}), Status::kOk);
  EXPECT_EQ(session.process({source(block)}, {buffer(out)}), Status::kBadStream);
}

TEST_F(Host, ResetReturnsToTheStateAfterSilence) {
  Session session = prepared(live(forward_, {.warm_up = 30}), 16);
  const Tensor expected = pad(slice(forward_(pad(x_, {32, 0})), 2, 32, -4), {4, 0});
  EXPECT_TRUE(close(processed(session, x_, {64}), expected));
  session.reset();
  EXPECT_TRUE(close(processed(session, x_, {9, 55}), expected));
}

TEST_F(Host, NanIsNoticedAndASnapshotRecovers) {
  Session session = prepared(live(forward_), 16);
  Snapshot good = session.snapshot();
  processed(session, x_, {21});
  ASSERT_EQ(session.save(good), Status::kOk);
  const Tensor expected = processed(session, x_, {40});
  EXPECT_TRUE(session.is_finite());
  processed(session, x_ * NAN, {8});
  processed(session, x_, {64});
  EXPECT_FALSE(session.is_finite());
  ASSERT_EQ(session.restore(good), Status::kOk);
  EXPECT_TRUE(session.is_finite());
  EXPECT_TRUE(close(processed(session, x_, {40}), expected, 0));
  EXPECT_EQ(prepared(live(forward_), 16).restore(good), Status::kBadBuffers);
}

TEST_F(Host, SnapshotsServeHandWrittenStatesToo) {
  const auto forward = [](const Tensor& x, const Tensor& past) {
    return Tensors{sum(past) + x, cat({past, x})};
  };
  const Program program = trace(forward, {Input("x", {1}), Input("past", {Dim("n")})});
  Session session{Model(program.with_growing_state(program.outputs()[1].name, "past", {0, 8}))};
  EXPECT_TRUE(refuses([&] { session.snapshot(); }, {"prepare()"}));
  session.prepare();
  const auto step = [&](float value) {
    std::array<float, 1> data{value};
    EXPECT_EQ(session.step({data}, {data}), Status::kOk);
    return data[0];
  };
  step(2);
  const Snapshot saved = session.snapshot();
  step(NAN);
  EXPECT_FALSE(session.is_finite());
  ASSERT_EQ(session.restore(saved), Status::kOk);
  EXPECT_TRUE(session.is_finite());
  EXPECT_EQ(step(3), 5);
}

TEST_F(Host, AStreamMovesToAnotherSession) {
  const Program program = live(forward_);
  Session first = prepared(program, 4);
  const Tensor start = first.run({slice(x_, 2, 0, 23)})[0];
  Session second{Model(program)};
  second.set_state(first.state());
  const Tensor rest = second.run({slice(x_, 2, 23)})[0];
  EXPECT_TRUE(close(cat({start, rest, second.finish()[0]}, 2), forward_(x_)));
  NamedTensors damaged = first.state();
  damaged[0].second = tensor<int64_t>({23, 500});
  EXPECT_TRUE(refuses([&] { second.set_state(damaged); }, {"position", "no stream"}));
  EXPECT_TRUE(refuses([&] { first.run({randn({2, kChannels, 1})}); }, {"keep their sizes"}));
}

TEST_F(Host, AFailedStepLeavesTheStream) {
  const Tensor table = randn({4, 2});
  const auto forward = [&](const Tensor& ids) { return embedding(cumsum(ids, 0), table); };
  Session session{
      Model(streaming(trace(forward, {Input("ids", {Dim("time")}, kInt64)}), "ids", 0))};
  session.prepare({{1}});
  session.run({tensor<int64_t>({1})});
  EXPECT_TRUE(refuses([&] { session.run({tensor<int64_t>({1, 9})}); }, {"11"}));
  EXPECT_TRUE(close(session.run({tensor<int64_t>({2})})[0], slice(table, 0, 3)));
}

TEST_F(Host, HistoryIsNotCopiedAtEachStep) {
  Session session = prepared(live(convolution(3, 4000, 0, 2000)), 1);
  for (const CallInfo& call : session.plan_info().calls)
    EXPECT_EQ(call.result.find("400"), std::string::npos) << call.result;
  EXPECT_LT(session.plan_info().arena_bytes, 4000);
}

TEST_F(Host, PooledStreamsStartWhenTheyLike) {
  StreamPool pool(Model(live(forward_)), {{Dim("batch", {.max = 4}), kChannels, 16}});
  const std::array<StreamId, 2> ids = {pool.open(), pool.open()};
  const Tensor other = randn({1, kChannels, 48});
  Tensors outputs{slice(x_, 2, 0, 16).clone()};
  Tensors other_outputs;
  ASSERT_EQ(pool.step({ids.data(), 1}, {source(outputs[0])}, {buffer(outputs[0])}), Status::kOk);
  for (int64_t start = 0; start < 48; start += 16) {
    const Tensor both = cat({narrow(x_, 2, start + 16, 16), narrow(other, 2, start, 16)});
    ASSERT_EQ(pool.step(ids, {source(both)}, {buffer(both)}), Status::kOk);
    outputs.push_back(slice(both, 0, 0, 1));
    other_outputs.push_back(slice(both, 0, 1));
  }
  outputs.push_back(pool.finish(ids[0])[0]);
  other_outputs.push_back(pool.finish(ids[1])[0]);
  EXPECT_TRUE(close(cat(outputs, 2), pad(forward_(x_), {4, 0})));
  EXPECT_TRUE(close(cat(other_outputs, 2), pad(forward_(other), {4, 0})));
  EXPECT_FALSE(pool.is_batched());
}

}  // namespace
}  // namespace revenant::test
