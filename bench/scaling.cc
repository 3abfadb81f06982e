// Times each stage on a model and on one ten times its size. Exits 1 if time grows much faster.
#include <algorithm>
#include <ctime>
#include <filesystem>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <optional>

#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/nn/load.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/weights/tensor_file.h"

namespace revenant {
namespace {

constexpr int64_t kUsualLayers = 500;
constexpr int64_t kUsualReaders = 4000;
constexpr int64_t kUsualSteps = 10'000;
// Linear growth gives 10 and quadratic growth 100. Leaving a cache costs some of the gap.
constexpr double kHighestRatio = 30;

// Each layer has weights, a state, views and a part in one wide concatenation.
class Tower : public nn::Module {
 public:
  explicit Tower(int64_t layers) {
    for (int64_t i = 0; i < layers; ++i) {
      linears_.append(nn::Linear(4, 4));
      states_.push_back(&add_buffer("state" + std::to_string(i), zeros({1, 4})));
    }
  }

  Tensor forward(const Tensor& input) {
    Tensors levels = {input};
    for (size_t i = 0; i < states_.size(); ++i) {
      levels.push_back(tanh(linears_[i](flip(levels.back(), {1})) + *states_[i]) * input);
      *states_[i] = narrow(levels.back(), 0, 0, 1);
    }
    return cat(levels, 1);
  }

 private:
  nn::ModuleList<>& linears_ = add("linears", nn::ModuleList<>());
  std::vector<Tensor*> states_;
};

using Times = std::vector<std::pair<std::string, double>>;

// Otherwise only the smaller model would start from the cache.
void evict_caches() {
  static const Tensor kLarge = zeros({64 << 20}, kInt32);
  kLarge.fill_(1);
}

// Adds the least processor time of a few runs.
void time_stage(Times& times, const std::string& name, const std::function<void()>& stage) {
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < 3; ++run) {
    evict_caches();
    const std::clock_t start = std::clock();
    stage();
    best = std::min(best, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  times.emplace_back(name, best);
}

// Graphs that are wide where the tower is deep.
Tensors readers_of_one_value(const Tensor& x, int64_t count) {
  const Tensor shared = exp(x);
  Tensors readers;
  for (int64_t i = 0; i < count; ++i) readers.push_back(shared * static_cast<double>(i + 2));
  return readers;
}

Tensors wide_sum(const Tensor& x, int64_t count) {
  const Tensors terms = readers_of_one_value(x, count);
  Tensor total = x;
  for (const Tensor& term : terms) total = total + term;
  return {total};
}

Tensors wide_concatenation(const Tensor& x, int64_t count) {
  return {cat(readers_of_one_value(x, count), 1)};
}

// Every other buffer is freed early, which leaves the arena full of gaps too small for the rest.
Tensors scattered_lifetimes(const Tensor& x, int64_t count) {
  Tensors parts = readers_of_one_value(x, count);
  for (size_t i = 0; i < parts.size(); i += 2) parts[i] = softmax(cat(Tensors(4, parts[i]), 1), 1);
  for (Tensor& part : parts) part = sum(part, {1});
  return {stack(parts)};
}

void time_wide_plans(Times& times, int64_t count) {
  using Shaped = Tensors (*)(const Tensor&, int64_t);
  for (const auto& [name, shaped] :
       {std::pair<std::string, Shaped>{"outputs", readers_of_one_value},
        {"a sum", wide_sum},
        {"a join", wide_concatenation},
        {"lifetimes", scattered_lifetimes}}) {
    const Program program =
        trace([&](const Tensor& x) { return shaped(x, count); }, {Input("x", {2, 4})});
    time_stage(times, "plan wide: " + name, [&] { Session(Model(program)).prepare(); });
  }
}

Times measure(int64_t scale, const std::filesystem::path& folder) {
  Times times;
  const auto time = std::bind_front(time_stage, std::ref(times));
  std::optional<Tower> tower;
  std::optional<Program> program;
  std::optional<Session> session;
  const Tensor x = randn({2, 4});
  time("build a module", [&] { tower.emplace(scale * kUsualLayers); });
  time("save tensors", [&] { save_tensors(tower->state_dict(), folder / "a.safetensors"); });
  time("load a module", [&] { nn::load(*tower, folder / "a.safetensors"); });
  time("trace", [&] { program = trace(*tower, {Input("x", x)}); });
  time("save .rvn", [&] { save(*program, folder / "a.rvn"); });
  time("load .rvn", [&] { load(folder / "a.rvn"); });
  time("save .onnx", [&] { save_onnx(*program, folder / "a.onnx"); });
  time("load .onnx", [&] { load_onnx(folder / "a.onnx"); });
  time("interpret", [&] { Interpreter(*program).run({x}); });
  time("plan", [&] { session.emplace(Model(*program)).prepare(); });
  time("run a plan", [&] { session->run({x}); });
  time_wide_plans(times, scale * kUsualReaders);

  nn::LSTM lstm(8, 32, {.num_layers = 2, .bidirectional = true});
  const Tensor sequence = randn({scale * kUsualSteps, 1, 8});
  const Model model(trace(lstm, {Input("x", sequence)}));
  time("run a long sequence", [&] { Session(model).run({sequence}); });
  return times;
}

}  // namespace
}  // namespace revenant

int main() {
  std::string folder = std::filesystem::temp_directory_path() / "revenant-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    std::cerr << "cannot make " << folder << '\n';
    return 1;
  }
  const revenant::Times usual = revenant::measure(1, folder);
  const revenant::Times tenfold = revenant::measure(10, folder);
  std::filesystem::remove_all(folder);

  bool is_linear = true;
  std::cout << std::setw(32) << "Usual, ms" << std::setw(12) << "Tenfold" << std::setw(12)
            << "Ratio" << '\n'
            << std::fixed << std::setprecision(1);
  for (size_t i = 0; i < usual.size(); ++i) {
    const double ratio = tenfold[i].second / usual[i].second;
    is_linear = is_linear && ratio <= revenant::kHighestRatio;
    std::cout << std::left << std::setw(20) << usual[i].first << std::right << std::setw(12)
              << usual[i].second * 1e3 << std::setw(12) << tenfold[i].second * 1e3 << std::setw(12)
              << ratio << '\n';
  }
  return is_linear ? 0 : 1;
}
