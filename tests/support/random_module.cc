#include "revenant/tests/support/random_module.h"

#include <array>

#include "revenant/export/control_flow.h"
#include "revenant/tests/support/enums.h"

namespace revenant::test {
namespace {

constexpr int64_t kF = RandomModule::kFeatures;

Tensor spelled_layer_norm(const Tensor& x) {
  const Tensor centred = x - mean(x, {-1}, true);
  return centred / sqrt(mean(pow(centred, 2), {-1}, true) + 0.01);
}

}  // namespace

RandomModule::RandomModule(uint32_t seed) : random_(seed) {
  manual_seed(seed);
  const std::array kinds = {&RandomModule::arithmetic, &RandomModule::arithmetic,
                            &RandomModule::movement,   &RandomModule::movement,
                            &RandomModule::write,      &RandomModule::layer,
                            &RandomModule::recurrence, &RandomModule::stateful};
  for (int64_t count = 3 + pick(10), i = 0; i < count; ++i) {
    const Step step = (this->*kinds[static_cast<size_t>(pick(kinds.size()))])();
    steps_.push_back({step, static_cast<size_t>(pick(4) == 0 ? pick(i + 1) : i),
                      static_cast<size_t>(pick(i + 1))});
  }
}

Tensors RandomModule::forward(const Tensor& input) {
  Tensors values = {input.clone()};
  for (const auto& [step, a, b] : steps_) values.push_back(step(values[a], values[b]));
  return {values.back(), transpose(values[values.size() / 2], 0, 1), values[0]};
}

RandomModule::Step RandomModule::arithmetic() {
  const Tensor gain = add_parameter(next_name(), randn({kF}));
  const std::vector<Step> choices = {
      [](auto a, auto b) { return tanh(a) * sigmoid(b) + a; },
      [=](auto a, auto) { return relu(a * gain + 0.5); },
      [](auto a, auto b) { return softmax(a, -1) - sum(b, {1}, true) / (b.size(1) + 1); },
      [=](auto a, auto) { return spelled_layer_norm(a) * gain + gain; },
      [](auto a, auto b) { return where(a > 0, a, a * sigmoid(b)); },
      [](auto a, auto b) { return tanh(matmul(matmul(a, transpose(b, 1, 2)) * 0.1, a)); },
      [](auto a, auto) { return a + unsqueeze(arange(a.size(1)), 1) * 0.1; },
      [](auto a, auto b) { return a.size(1) > 2 ? a + b : a - b; },
  };
  return choices[static_cast<size_t>(pick(std::ssize(choices)))];
}

RandomModule::Step RandomModule::movement() {
  const int64_t cut = 1 + pick(kF - 1);
  const std::vector<PadMode> modes = all_values<PadMode>();
  const PadMode mode = modes[static_cast<size_t>(pick(std::ssize(modes)))];
  const std::vector<Step> choices = {
      [=](auto a, auto b) { return cat({slice(a, 2, cut), slice(b, 2, 0, cut)}, 2); },
      [](auto a, auto) {
        return flatten(transpose(reshape(a, {a.size(0), a.size(1), 2, 3}), 2, 3), 2).clone();
      },
      [](auto a, auto b) {
        return slice(cat({a, b}, 1), 1, a.size(1) / 2, a.size(1) / 2 + a.size(1));
      },
      [](auto a, auto) { return flip(a, {1, 2}); },
      [=](auto a, auto) { return slice(pad(a, {cut, 2}, mode, 0.5), 2, 1, 1 + kF); },
      [](auto a, auto b) {
        return flatten(stack({slice(a, 2, 0, kEnd, 2), slice(b, 2, 1, kEnd, 2)}, 3), 2).clone();
      },
      [](auto a, auto) { return index_select(a, 2, tensor<int64_t>({5, 4, 3, 2, 1, 0})); },
      [](auto a, auto) { return index_select(a, 2, tensor<int64_t>({0, 3, 3, 1, 5, 2})); },
      [](auto a, auto b) { return a + expand(narrow(b, 1, -1, 1), a.sizes()); },
      [](auto a, auto) { return permute(permute(a, {2, 0, 1}).clone(), {1, 2, 0}); },
      [](auto a, auto) { return tile(chunk(a, 3, 2)[1], {3}); },
      [](auto a, auto) { return sum(unfold(pad(a, {1, 1}), 2, 3, 1), {-1}); },
  };
  return choices[static_cast<size_t>(pick(std::ssize(choices)))];
}

RandomModule::Step RandomModule::write() {
  const int64_t column = pick(kF);
  const std::vector<Step> choices = {
      [](auto a, auto b) { return a.add_(b); },
      [=](auto a, auto b) { return select(a, 2, column).copy_(select(b, 2, 0) * 2), a; },
      [](auto a, auto) { return slice(transpose(a, 0, 2), 0, 1, kEnd, 2).mul_(0.5), a; },
      [](auto a, auto b) { return slice(a, 1, 1).copy_(slice(b, 1, 0, -1)), a; },
      [](auto a, auto) { return split(a, {2, 4}, 2)[1].fill_(0.25), a; },
      [](auto a, auto b) {
        return scatter(a, 2, expand(tensor<int64_t>({1, 3}), {a.size(0), a.size(1), 2}),
                       slice(b, 2, 0, 2));
      },
  };
  return choices[static_cast<size_t>(pick(std::ssize(choices)))];
}

RandomModule::Step RandomModule::layer() {
  if (pick(2) == 0) {
    nn::Linear& linear = add(next_name(), nn::Linear(kF, kF));
    if (last_linear_ != nullptr && pick(2) == 0)
      linear.weight = pick(2) == 0 ? last_linear_->weight : transpose(last_linear_->weight, 0, 1);
    last_linear_ = &linear;
    return [&linear, squash = pick(2) == 0](auto a, auto) {
      return squash ? sigmoid(linear(a) * 2 + 1) : linear(a);
    };
  }
  nn::Sequential& block = add(next_name(), nn::Sequential());
  const nn::ConvLayerOptions options{.padding = 1, .groups = 1 + pick(3)};
  if (pick(2) == 0) {
    block.append(nn::Conv1d(kF, kF, 3, options));
  } else {
    block.append(nn::ConvTranspose1d(kF, kF, 3, options));
  }
  nn::BatchNorm& norm = block.append(nn::BatchNorm(kF));
  for (const Tensor& statistic : {norm.weight, norm.bias, norm.running_mean, norm.running_var})
    statistic.add_(rand({kF}));
  if (pick(2) == 0) block.append(nn::ReLU());
  return [&block](auto a, auto) { return transpose(block(transpose(a, 1, 2)), 1, 2); };
}

RandomModule::Step RandomModule::recurrence() {
  const int64_t kind = pick(4);
  if (kind == 0) {
    nn::LSTM& lstm =
        add(next_name(),
            nn::LSTM(kF, kF / 2,
                     {.num_layers = 1 + pick(2), .batch_first = true, .bidirectional = true}));
    return [&lstm](auto a, auto) { return lstm.flatten_parameters(), lstm(a).output; };
  }
  if (kind == 1) {
    nn::GRU& gru = add(next_name(), nn::GRU(kF, kF));
    return [&gru](auto a, auto b) {
      return transpose(gru(transpose(a, 0, 1), unsqueeze(tanh(sum(b, {1})), 0)).output, 0, 1);
    };
  }
  if (kind == 2) {
    return [](auto a, auto b) {
      return cond(
          sum(a) > 0.123, [&] { return Tensors{a * b}; }, [&] { return Tensors{flip(b, {2})}; })[0];
    };
  }
  nn::RNNCell& cell = add(next_name(), nn::RNNCell(kF, kF));
  return [&cell](auto a, auto) {
    const auto body = [&](const Tensors& carried, const Tensors& items) {
      const Tensor h = cell(items[0], carried[0]);
      return LoopValues{{h}, {h + items[0]}};
    };
    return transpose(scan(body, {zeros({a.size(0), kF})}, {transpose(a, 0, 1)}).outputs[0], 0, 1);
  };
}

RandomModule::Step RandomModule::stateful() {
  Tensor& memory = add_buffer(next_name(), randn({3, kF}));
  const auto summary = [](const Tensor& a) { return tanh(sum(a, {0, 1}) * 0.1); };
  const std::vector<Step> choices = {
      [&memory, summary](auto a, auto) {
        return memory = cat({slice(memory, 0, 1), unsqueeze(summary(a), 0)}),
               a + select(memory, 0, 0);
      },
      [&memory, summary](auto a, auto) {
        const Tensor before = a * select(memory, 0, 1);
        select(memory, 0, 1).copy_(summary(a));
        slice(memory, 1, 0, 2).mul_(0.9);
        return before + sum(memory, {0});
      },
  };
  return choices[static_cast<size_t>(pick(2))];
}

}  // namespace revenant::test
