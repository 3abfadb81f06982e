#include "revenant/tests/fuzz/targets.h"

#include <algorithm>
#include <stdexcept>

#include "revenant/export/load_model.h"
#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/graph/program_access.h"
#include "revenant/tensor/symbolic/expression.h"
#include "revenant/tests/fuzz/exercise.h"
#include "revenant/tests/fuzz/framing.h"
#include "revenant/tests/fuzz/mutations.h"
#include "revenant/tests/fuzz/seeds.h"
#include "revenant/tests/weights/scratch.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::fuzz {
namespace {

using test::bytes_of;

void read_tensors(std::string_view input) {
  constexpr int64_t kMostBytes = 1 << 20;
  const TensorFile file(bytes_of(input));
  for (const auto& [name, fake] : file.tensors()) {
    if (fake.nbytes() > kMostBytes || fake.storage().nbytes() > kMostBytes) return;
  }
  for (const auto& [name, tensor] : file.read(file.tensors())) tensor.to(kFloat64).contiguous();
}

void read_safetensors(std::string_view input) { read_tensors(frame_safetensors(input)); }

void run_rvn(std::string_view input) {
  const std::string file = frame_rvn(input);
  load(bytes_of(file), {.weights = false});
  exercise(load(bytes_of(file)), input.size());
}

void run_onnx(std::string_view input) { exercise(load_onnx(bytes_of(input)), input.size()); }

void run_nam(std::string_view input) {
  graph::Graph graph = graph_of(load_model(bytes_of(input)));
  // One changed number can ask for a million frames of warm-up, which only takes time.
  constexpr int64_t kLongestWarmUp = 64;
  if (graph.streaming)
    graph.streaming->warm_up = std::min(graph.streaming->warm_up, kLongestWarmUp);
  exercise(make_program(std::move(graph)), input.size());
}

// Simplifying must keep an expression's value, and its bounds must hold.
void read_size(std::string_view input) {
  const auto value_of = [&](std::string_view name) {
    return static_cast<int64_t>((std::hash<std::string_view>()(name) + input.size()) % 20);
  };
  const auto symbol = [&](std::string_view name) {
    return Dim(name, {.min = value_of(name) / 2, .max = name.size() == 1 ? INT64_MAX : 30});
  };
  const Dim size = symbolic::parse_dim(input, symbol);
  const int64_t expected = symbolic::parse_dim(input, value_of).value();
  for (const Dim& form : {size, symbolic::parse_dim(to_string(size), symbol)}) {
    const Dim value = symbolic::substitute(
        form, [&](const symbolic::Symbol& found) { return value_of(found.name); });
    if (value != expected || symbolic::lower_bound(form) > expected ||
        symbolic::upper_bound(form) < expected) {
      throw std::logic_error(text(input, " is ", expected, ", but ", form, " is ", value, ", from ",
                                  symbolic::lower_bound(form), " to ",
                                  symbolic::upper_bound(form)));
    }
  }
}

}  // namespace

const std::vector<Target>& targets() {
  static const std::vector<Target> kTargets = {
      {"pickle", read_tensors, checkpoint_seeds, mutate_text},
      {"npy", read_tensors, numpy_seeds, mutate_text},
      {"safetensors", read_safetensors, safetensors_seeds, mutate_text},
      {"rvn", run_rvn, rvn_seeds, mutate_text},
      {"sizes", read_size, size_seeds, mutate_text},
      {"onnx", run_onnx, onnx_seeds, mutate_onnx},
      {"nam", run_nam, nam_seeds, mutate_nam}};
  return kTargets;
}

}  // namespace revenant::fuzz
