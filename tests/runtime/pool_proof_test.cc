// Which models a pool batches, runs in turn, and refuses; and that no stream ever notices.
#include <random>

#include "revenant/export/control_flow.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

constexpr int64_t kWidth = 6;
constexpr int64_t kMostStreams = 4;

// From two values of [batch, kWidth] to a third.
using Step = std::function<Tensor(const Tensor& a, const Tensor& b)>;
struct NamedStep {
  std::string_view name;  // For one that is not batched: a word of the reason.
  Step step;
};
using T = const Tensor&;

// Weights that are the same in every call, and constants of a trace.
Tensor weights(const Shape& sizes) {
  return sin(reshape(arange(empty(sizes).numel()).to(kFloat32), sizes) * 1.7) * 0.4;
}

// A trace cannot draw the first weights, so tests make these before they trace.
struct Layers {
  nn::GRU time_first{2, 2};
  nn::GRU batch_first{2, 2, {.batch_first = true}};
};
Layers& layers() {
  static Layers made;
  return made;
}

Tensor frames(T x) { return reshape(x, {x.size(0), 3, 2}); }
Tensor rows(T x) { return reshape(x, {-1, kWidth}); }

// Runs a leaky sum along the first axis.
Tensor leaky_scan(T sequence, T initial) {
  const auto body = [](const Tensors& carried, const Tensors& items) {
    const Tensor next = tanh(carried[0] * 0.5 + items[0]);
    return LoopValues{{next}, {next}};
  };
  return scan(body, {initial}, {sequence}).outputs[0];
}

// Applies `step` three times, in a loop.
Tensor thrice(T x, const std::function<Tensor(T)>& step) {
  return while_loop(
             [](const Tensors& carried) { return carried[0] < 3; },
             [&](const Tensors& carried) { return LoopValues{{carried[0] + 1, step(carried[1])}}; },
             {zeros({}, kInt64), x})
      .carried[1];
}

Tensor either(T condition, const std::function<Tensor()>& a, const std::function<Tensor()>& b) {
  return cond(condition, [&] { return Tensors{a()}; }, [&] { return Tensors{b()}; })[0];
}

const std::vector<NamedStep> kApart = {
    {"arithmetic", [](T a, T b) { return tanh(a * b + a); }},
    {"where", [](T a, T b) { return where(a > b, a, b * 0.5); }},
    {"linear", [](T a, T) { return linear(a, weights({kWidth, kWidth}), weights({kWidth})); }},
    {"transposed product",
     [](T a, T) { return transpose(matmul(weights({kWidth, kWidth}), transpose(a, 0, 1)), 0, 1); }},
    {"attention",
     [](T a, T b) {
       return rows(matmul(softmax(matmul(frames(a), transpose(frames(b), 1, 2)), -1), frames(b)));
     }},
    {"layer norm", [](T a, T) { return layer_norm(a, {kWidth}, {}, {}, 0.1); }},
    {"reductions", [](T a, T b) { return a - mean(b, {1}, true) + cumsum(b, 1) * 0.1; }},
    {"top", [](T a, T b) { return gather(a, 1, topk(b, kWidth).indices); }},
    {"scatter", [](T a, T b) { return scatter(a, 1, argmax(b, 1, true), slice(b, 1, 0, 1)); }},
    {"embedding", [](T a, T b) { return a + embedding(argmin(b, 1), weights({kWidth, kWidth})); }},
    {"shift", [](T a, T b) { return cat({slice(a, 1, 2), flip(slice(b, 1, 0, 2), {1})}, 1); }},
    {"pad", [](T a, T) { return slice(pad(a, {2, 0}, PadMode::kReflect), 1, 0, kWidth); }},
    {"write",
     [](T a, T b) {
       const Tensor y = a.clone();
       slice(y, 1, 1, 3).copy_(slice(b, 1, 4));
       return y;
     }},
    {"conv", [](T a, T) { return rows(conv(frames(a), weights({3, 3, 3}), {}, {.padding = 1})); }},
    {"pool and spread",
     [](T a, T) { return rows(conv_transpose(max_pool(frames(a), {2}), weights({3, 3, 2}))); }},
    {"unfold", [](T a, T b) { return b + pad(sum(unfold(a, 1, 2, 1), {2}), {1, 0}); }},
    {"batch first gru",
     [](T a, T b) {
       return rows(layers().batch_first(frames(a), unsqueeze(slice(b, 1, 0, 2), 0)).output);
     }},
    {"time first gru",
     [](T a, T) {
       return rows(transpose(layers().time_first(transpose(frames(a), 0, 1)).output, 0, 1));
     }},
    {"bands after the batch",
     [](T a, T) {
       return rows(
           layers().batch_first(reshape(a, {-1, 1, 2}), zeros({1, a.size(0) * 3, 2})).output);
     }},
    {"bands before the batch",
     [](T a, T) {
       return rows(transpose(
           reshape(softmax(reshape(transpose(frames(a), 0, 1), {-1, 2}), 1), {3, -1, 2}), 0, 1));
     }},
    {"two as one batch",
     [](T a, T b) {
       const Tensors halves = split(softmax(cat({a, b}), 1), {a.size(0), a.size(0)});
       return halves[0] - halves[1];
     }},
    {"stack", [](T a, T b) { return amax(stack({a, b}), {0}); }},
    {"flat",
     [](T a, T b) { return rows(flatten(a) * tile(weights({kWidth}), {a.size(0)}) + flatten(b)); }},
    {"expand",
     [](T a, T) { return cat({expand(weights({1, 2}), {a.size(0), 2}), slice(a, 1, 2)}, 1); }},
    {"zeros that split",
     [](T a, T) { return a + transpose(reshape(ones({a.size(0) * kWidth}), {kWidth, -1}), 0, 1); }},
    {"scan",
     [](T a, T b) {
       return rows(transpose(leaky_scan(transpose(frames(a), 0, 1), slice(b, 1, 0, 2)), 0, 1));
     }},
    {"loop", [](T a, T b) { return thrice(zeros_like(a), [&](T x) { return tanh(x + a * b); }); }},
    {"branch on a weight",
     [](T a, T b) {
       return either(sum(weights({300})) > 0, [&] { return a * b; }, [&] { return a - b; });
     }},
};

const std::vector<NamedStep> kUntold = {
    {"gather",
     [](T a, T b) {
       const Tensor order = topk(sum(b, {1}), a.size(0)).indices;
       const Tensor back = scatter(zeros_like(order), 0, order, arange(a.size(0)));
       return index_select(tanh(index_select(a, 0, order)), 0, back);
     }},
    {"size of the batch", [](T a, T) { return a / a.size(0); }},
    {"arange", [](T a, T) { return a + unsqueeze(arange(a.size(0)), 1); }},
    {"moved before", [](T a, T) { return flip(tanh(flip(a, {0})), {0}); }},
    {"moved before", [](T a, T) { return rows(tanh(reshape(a, {kWidth, -1}))); }},
    {"arange", [](T a, T) { return index_select(a, 0, arange(a.size(0))); }},
    {"slice", [](T a, T) { return a + narrow(weights({16}), 0, a.size(0), kWidth); }},
    {"sum", [](T a, T) { return a + sum(ones_like(a), {0}); }},
    {"scan",
     [](T a, T) {
       return scan(
                  [](const Tensors&, const Tensors& row) { return LoopValues{{}, {tanh(row[0])}}; },
                  {}, {a})
           .outputs[0];
     }},
    {"size of the batch",
     [](T a, T b) {
       return either(full({}, a.size(0)) > 1, [&] { return a; }, [&] { return b; });
     }},
    {"whole batch",
     [](T a, T) {
       return while_loop([](const Tensors& x) { return amax(abs(x[0])) > 0.5; },
                         [](const Tensors& x) {
                           return LoopValues{{where(abs(x[0]) > 0.5, x[0] / 2, x[0])}};
                         },
                         {a})
           .carried[0];
     }},
};

const std::vector<NamedStep> kMixing = {
    {"mean", [](T a, T b) { return a + mean(b, {0}, true); }},
    {"max", [](T a, T) { return where(amax(a) > 1, a / 2, a); }},
    {"argmax", [](T a, T b) { return a + argmax(b, 0, true); }},
    {"cumsum", [](T a, T) { return cumsum(a, 0); }},
    {"cumsum", [](T a, T) { return flip(cumsum(flip(a, {0}), 0), {0}); }},
    {"cumsum", [](T a, T) { return rows(cumsum(flatten(a), 0)); }},
    {"softmax", [](T a, T) { return softmax(a, 0); }},
    {"slice", [](T a, T) { return flip(a, {0}); }},
    {"slice", [](T a, T b) { return a + select(b, 0, 0); }},
    {"gather", [](T a, T b) { return a + index_select(b, 0, tensor<int64_t>({0})); }},
    {"matmul", [](T a, T b) { return matmul(softmax(matmul(a, transpose(b, 0, 1)), 1), b); }},
    {"matmul", [](T a, T b) { return a + mean(matmul(transpose(a, 0, 1), b), {0}); }},
    {"reshape", [](T a, T) { return transpose(reshape(a, {kWidth, -1}), 0, 1); }},
    {"add", [](T a, T b) { return rows(flatten(a) + flatten(transpose(b, 0, 1))); }},
    {"conv",
     [](T a, T) {
       return transpose(conv(transpose(a, 0, 1), weights({kWidth, kWidth, 3}), {}, {.padding = 1}),
                        0, 1);
     }},
    {"gru", [](T a, T) { return rows(layers().time_first(frames(a)).output); }},
    {"scan", [](T a, T) { return leaky_scan(a, zeros({kWidth})); }},
    {"mean", [](T a, T) { return thrice(a, [](T x) { return x - mean(x, {0}); }); }},
    {"max", [](T a, T b) { return either(amax(a) > 1, [&] { return a; }, [&] { return b; }); }},
    {"sum",
     [](T a, T b) {
       return either(
           sum(weights({300})) > 0, [&] { return a + sum(b); }, [&] { return a - sum(b); });
     }},
};

// `forward` maps the input and the state to the output and the next state.
Model stateful_model(const std::function<Tensors(T x, T h)>& forward) {
  layers();
  const Dim batch("n", {.min = 1});
  return Model(trace(forward, {Input("x", {batch, kWidth}), Input("h", {batch, kWidth})})
                   .with_state("output1", "h"));
}

StreamPool pool_of(const Model& model) {
  return {model, {{Dim("batch", {.max = kMostStreams}), kWidth}}};
}

// Steps random subsets of the streams together, and each of them in a session of its own.
void expect_streams_are_alone(const Model& model, StreamPool& pool, uint32_t seed) {
  std::vector<StreamId> ids;
  std::vector<Session> alone;
  for (int64_t i = 0; i < kMostStreams; ++i) {
    ids.push_back(pool.open());
    alone.emplace_back(model);
  }
  Generator generator(seed);
  for (const int64_t count : {3, 4, 1, 2, 4}) {
    const auto members =
        topk(generator.uniform({kMostStreams}), count).indices.to_vector<int64_t>();
    std::vector<StreamId> listed;
    for (const int64_t member : members) listed.push_back(ids[member]);
    const Tensor x = generator.normal({count, kWidth});
    std::vector<float> y(count * kWidth);
    ASSERT_EQ(pool.step(listed, {x.to_vector<float>()}, {y}), Status::kOk);
    for (int64_t row = 0; row < count; ++row) {
      Session& session = alone[members[row]];
      ASSERT_TRUE(
          close(narrow(rows(tensor(y)), 0, row, 1), session.run({narrow(x, 0, row, 1)})[0]));
      ASSERT_TRUE(close(at(pool.state(listed[row]), "h"), at(session.state(), "h")));
    }
  }
}

TEST(PoolProof, RowsThatStayApartAreBatched) {
  for (const auto& [name, step] : kApart) {
    SCOPED_TRACE(name);
    const Model model = stateful_model([&](T x, T h) { return Tensors{step(x, h), step(h, x)}; });
    StreamPool pool = pool_of(model);
    EXPECT_TRUE(pool.is_batched()) << pool.why_in_turn();
    expect_streams_are_alone(model, pool, 0);
  }
}

TEST(PoolProof, WhatCannotBeToldRunsInTurnAndSaysWhy) {
  for (const auto& [name, step] : kUntold) {
    SCOPED_TRACE(name);
    const Model model = stateful_model([&](T x, T h) { return Tensors{step(x, h), x + h}; });
    StreamPool pool = pool_of(model);
    EXPECT_FALSE(pool.is_batched());
    EXPECT_TRUE(says(pool.why_in_turn(), {name}));
    expect_streams_are_alone(model, pool, 0);
  }
}

TEST(PoolProof, MixingIsRefusedByItsNodeInOutputsAndInState) {
  for (const auto& [name, step] : kMixing) {
    for (const bool is_in_state : {false, true}) {
      const Model model = stateful_model(
          [&](T x, T h) { return is_in_state ? Tensors{h, step(x, h)} : Tensors{step(x, h), x}; });
      EXPECT_TRUE(refuses([&] { pool_of(model); }, {"mixes", name}));
    }
  }
}

TEST(PoolProof, TheSymbolOnARecurrentLayersTimeAxisIsRefusedByModulePath) {
  struct Tagger : nn::Module {
    nn::GRU& encoder = add("encoder", nn::GRU(8, 16));
    Tensor forward(T x) { return encoder(x).output; }
  } tagger;
  const Model model(trace(tagger, {Input("x", {Dim("t"), Dim("b"), 8})}));
  const Dim batch("batch", {.max = 4});
  EXPECT_TRUE(refuses([&] { StreamPool(model, {{batch, 1, 8}}); },
                      {"encoder", "from each row to the next"}));
  EXPECT_TRUE(StreamPool(model, {{1, batch, 8}}).is_batched());
}

TEST(PoolProof, ABranchThatACommonInputChoosesIsFollowedBothWaysUnlessItIsFixed) {
  const auto forward = [](T x, T mode) {
    return either(eq(mode, 0), [&] { return x * 2; }, [&] { return x - mean(x); });
  };
  const Dim batch("batch", {.max = 4});
  const Model model(trace(forward, {Input("x", {batch}), Input("mode", Shape{}, kInt64)}));
  EXPECT_TRUE(StreamPool(model, {{batch}, tensor<int64_t>({0})}).is_batched());
  EXPECT_TRUE(refuses([&] { StreamPool(model, {{batch}, tensor<int64_t>({1})}); }, {"mean"}));
  EXPECT_TRUE(refuses([&] { StreamPool(model, {}); }, {"mean"}));
}

TEST(PoolProof, InRandomGraphsEachStreamGetsWhatItGetsAloneOrTheModelIsRefused) {
  int apart = 0;
  int batched = 0;
  int refused = 0;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    bool may_mix = false;
    const Model model = stateful_model([&](T x, T h) {
      Tensors values = {x, h};
      for (size_t count = 2 + random() % 5; count > 0; --count) {
        const size_t kind = random() % 24;
        may_mix = may_mix || kind < 2;
        const auto& steps = kind < 2 ? kMixing : kind == 2 ? kUntold : kApart;
        const Step& step = steps[random() % steps.size()].step;
        const Tensor other = values[random() % values.size()];
        values.push_back(step(values.back(), other));
      }
      return Tensors{values[1 + random() % (values.size() - 1)], tanh(values.back())};
    });
    apart += may_mix ? 0 : 1;
    std::optional<StreamPool> pool;
    try {
      pool.emplace(pool_of(model));
    } catch (const Error& error) {
      ASSERT_TRUE(may_mix) << error.what();
      ASSERT_TRUE(says(error.what(), {"mixes"}));
      ++refused;
      continue;
    }
    batched += !may_mix && pool->is_batched() ? 1 : 0;
    ASSERT_NO_FATAL_FAILURE(expect_streams_are_alone(model, *pool, seed)) << model.program();
  }
  EXPECT_GT(batched, apart * 3 / 4);
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace revenant::test
