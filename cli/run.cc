#include <algorithm>

#include "revenant/cli/commands.h"
#include "revenant/cli/device.h"
#include "revenant/cli/difference.h"
#include "revenant/cli/engine.h"
#include "revenant/cli/feed.h"
#include "revenant/cli/terminal.h"
#include "revenant/export/load_model.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/meta.h"
#include "revenant/weights/any_format.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::cli {
namespace {

// Gathers each step's tensors along a new leading axis; or, with no stream, keeps them as they are.
class Collector {
 public:
  explicit Collector(const Feed& feed) : feed_(feed) {}

  void add(int64_t step, const NamedTensors& tensors) {
    if (!feed_.is_streamed()) {
      collected = tensors;
      return;
    }
    if (step == 0) allocate(tensors);
    if (!std::ranges::equal(tensors, collected, {}, &Named::first, &Named::first)) {
      refuse("other modules ran than at step 0, so their outputs cannot be stacked");
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto& [name, tensor] = tensors[i];
      const Tensor slot = select(collected[i].second, 0, step);
      if (!same_shape(slot.sizes(), tensor.sizes())) {
        refuse(quote(name), " is ", tensor.sizes(), ", but was ", slot.sizes(),
               " at step 0, so it cannot be stacked");
      }
      slot.copy_(tensor.to(kCpu));
    }
  }

  NamedTensors collected;

 private:
  using Named = NamedTensors::value_type;

  void allocate(const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
      Shape sizes = tensor.sizes();
      sizes.insert(sizes.begin(), feed_.steps());
      collected.emplace_back(name, empty(sizes, tensor.dtype()));
    }
  }

  const Feed& feed_;
};

using Step = std::function<Tensors(int64_t step)>;

NamedTensors run_steps(const Feed& feed, const Step& run_step) {
  const std::vector<graph::Output>& ports = graph_of(feed.program()).outputs;
  Collector outputs(feed);
  Progress progress("running");
  for (int64_t step = 0; step < feed.steps(); ++step) {
    progress.update(step, feed.steps());
    try {
      const Tensors results = run_step(step);
      NamedTensors named;
      for (size_t i = 0; i < ports.size(); ++i) named.emplace_back(ports[i].name, results[i]);
      outputs.add(step, named);
    } catch (const Error& error) {
      if (!feed.is_streamed()) throw;
      rethrow_in(text("step ", step), error);
    }
  }
  return outputs.collected;
}

// Each state goes under the name of the output that it was. The seed never was one.
NamedTensors with_final_state(NamedTensors outputs, const Feed& feed, const NamedTensors& state) {
  for (const graph::State& port : graph_of(feed.program()).states) {
    if (port.name != graph::kSeedState) outputs.emplace_back(port.next_name, at(state, port.name));
  }
  return outputs;
}

NamedTensors run_planned(Feed& feed, const EngineOptions& options) {
  Engine engine(feed, options);
  NamedTensors outputs =
      run_steps(feed, [&](int64_t step) { return engine.session.run(feed.inputs(step)); });
  return with_final_state(std::move(outputs), feed, engine.session.state());
}

NamedTensors run_interpreted(const Feed& feed, const Budget& budget, Collector& dump) {
  Interpreter interpreter(feed.program(), budget);
  interpreter.set_state(feed.state());
  NamedTensors outputs = run_steps(feed, [&](int64_t step) {
    NamedTensors intermediates;
    Tensors results = interpreter.run(feed.inputs(step), &intermediates);
    dump.add(step, intermediates);
    return results;
  });
  return with_final_state(std::move(outputs), feed, interpreter.state());
}

void print_errors(const NamedTensors& outputs, const NamedTensors& exact) {
  Table table({"output", ">largest error", ">rms error", ">largest float32 value"});
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, tensor] = outputs[i];
    if (!same_shape(tensor.sizes(), exact[i].second.sizes())) {
      table.add({name, text("shape ", tensor.sizes(), ", not ", exact[i].second.sizes())});
      continue;
    }
    const Difference error = measure_difference(tensor, exact[i].second);
    table.add({name, rounded(error.largest), rounded(error.root_mean_square),
               rounded(error.largest_expected)});
  }
  table.print();
}

// Finds a bad destination before the work is done, and before either file is replaced.
void check_destination(const std::string& path) {
  in_file(path, [&] {
    check_tensor_extension(path);
    const AtomicFile trial(path);
  });
}

}  // namespace

void execute(const RunCommand& command) {
  Feed feed(load_model(command.model), command.feed, open_device(command.engine.device));
  check_destination(command.outputs);
  if (!command.dump.empty()) check_destination(command.dump);
  Collector dump(feed);
  const NamedTensors outputs = in_file(command.model, [&] {
    return command.dump.empty() ? run_planned(feed, command.engine)
                                : run_interpreted(feed, command.engine.budget, dump);
  });
  if (command.show_error) {
    EngineOptions exact = command.engine;
    exact.precision = WeightPrecision::kFloat32;
    print_errors(outputs, run_planned(feed, exact));
  }
  if (!command.dump.empty()) save_tensors(dump.collected, command.dump, {{kOrderKey, "execution"}});
  save_tensors(outputs, command.outputs);
}

}  // namespace revenant::cli
