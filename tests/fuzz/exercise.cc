#include "revenant/tests/fuzz/exercise.h"

#include <algorithm>
#include <stdexcept>

#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/tensor/symbolic/expression.h"
#include "revenant/tests/weights/scratch.h"

namespace revenant::fuzz {
namespace {

constexpr Budget kBudget = {.memory_bytes = 1 << 19, .loop_iterations = 50};

Tensors inputs_for(const Program& program, uint64_t seed) {
  Generator generator(seed);
  const auto some_size = [&](const symbolic::Symbol& symbol) {
    const auto size = static_cast<int64_t>((std::hash<std::string>()(symbol.name) + seed) % 5);
    return Dim(std::max(symbol.range.min, std::min(size + 1, symbol.range.max)));
  };
  Tensors inputs;
  for (const TensorInfo& input : program.inputs()) {
    Shape sizes;
    for (const Dim& size : input.sizes.value_or(Shape{2, 3}))
      sizes.push_back(symbolic::substitute(size, some_size));
    if (empty(sizes, kFloat64, kMeta).nbytes() > kBudget.memory_bytes)
      refuse("the input is too large to try");
    inputs.push_back(is_floating_point(input.dtype)
                         ? generator.normal(sizes).to(input.dtype)
                         : generator.integers(sizes, 0, 2).to(input.dtype));
  }
  return inputs;
}

// Whatever has been loaded and then saved must load again.
void check_saving(const Program& program) {
  static const test::Scratch kScratch;
  const auto check = [&](const auto& write, const auto& read) {
    try {
      write(kScratch / "model");
    } catch (const Error&) {
      return;
    }
    try {
      read(kScratch / "model");
    } catch (const Error& error) {
      throw std::logic_error(text("what was saved does not load: ", error.what()));
    }
  };
  check([&](const std::string& path) { save(program, path); },
        [](const std::string& path) { load(path); });
  check([&](const std::string& path) { save_onnx(program, path); }, [](const std::string&) {});
}

// Values are left to the tests: an arbitrary graph can magnify a rounding difference without bound.
void check_alike(const Tensors& planned, const Tensors& interpreted) {
  const auto kind_of = [](const Tensor& tensor) { return text(tensor.dtype(), tensor.sizes()); };
  if (!std::ranges::equal(planned, interpreted, {}, kind_of, kind_of))
    throw std::logic_error("the plan's results and the interpreter's differ in dtype or sizes");
}

}  // namespace

void exercise(const Program& program, uint64_t seed) {
  to_string(program);
  to_dot(program);
  check_saving(program);
  const Program on_cpu = program.to(kCpu);
  std::optional<Tensors> interpreted;
  try {
    interpreted = Interpreter(on_cpu, kBudget).run(inputs_for(on_cpu, seed));
  } catch (const Error&) {
    interpreted.reset();  // The planner must cope with it too.
  }
  const Tensors planned = Session(Model(on_cpu, {.budget = kBudget})).run(inputs_for(on_cpu, seed));
  if (interpreted) check_alike(planned, *interpreted);
}

}  // namespace revenant::fuzz
