#include "revenant/export/control_flow.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/export/trace/tracer.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/graph/loops.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"

namespace revenant {
namespace {

using Body = std::function<Tensors(const Tensors&)>;

const TensorMeta& meta(const Tensor& tensor) { return meta_of(tensor); }

bool is_eager(const Tensors& tensors) {
  return DispatchMode::current() == nullptr && std::ranges::none_of(tensors, &Tensor::is_fake);
}

Tensors joined(Tensors a, const Tensors& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Tensors cloned(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = tensor.clone();
  return tensors;
}

// A fake tensor that no op made.
Tensor placeholder(const Tensor& like, Shape sizes) {
  TensorMeta result = TensorMeta::dense(like.dtype(), std::move(sizes));
  if (DispatchMode::current() != nullptr) return allocate_tensor(std::move(result), like.device());
  Storage storage = Storage::fake(result.nbytes(), like.device());
  return tensor_on(std::move(storage), std::move(result));
}

Tensor stacked_placeholder(const Tensor& item, const Dim& length) {
  Shape sizes = item.sizes();
  sizes.insert(sizes.begin(), length);
  return placeholder(item, std::move(sizes));
}

Tensor checked_predicate(std::string_view op, const Tensor& predicate) {
  if (predicate.dtype() != kBool || !symbolic::require_equal(predicate.numel(), 1)) {
    refuse(op, ": the condition must be one bool, but is ", meta(predicate));
  }
  return predicate;
}

LoopValues checked_step(std::string_view op, const Tensors& before, LoopValues step) {
  if (step.carried.size() != before.size())
    refuse(op, ": ", before.size(), " values are carried in, but ", step.carried.size(), " out");
  for (size_t i = 0; i < before.size(); ++i) {
    if (step.carried[i].dtype() != before[i].dtype() ||
        !std::ranges::equal(step.carried[i].sizes(), before[i].sizes(), symbolic::require_equal)) {
      refuse(op, ": carried value ", i, " goes in as ", meta(before[i]), ", but comes out as ",
             meta(step.carried[i]));
    }
  }
  return step;
}

// Runs bodies once on fake tensors, and records them if a trace is under way.
class FakeRun {
 public:
  Tensors body(const Tensors& inputs, const Body& function) {
    Tensors outputs;
    if (tracer_ != nullptr) {
      blocks_.push_back(tracer_->trace_block(
          inputs, [&](const Tensors& arguments) { return outputs = function(arguments); }));
      return outputs;
    }
    std::optional<FakeMode> fake;
    if (DispatchMode::current() == nullptr) fake.emplace();
    Tensors arguments;
    for (const Tensor& input : inputs) arguments.push_back(placeholder(input, input.sizes()));
    return function(arguments);
  }

  void finish(const Op& op, const Tensors& operands, const Tensors& results) {
    if (tracer_ != nullptr) tracer_->add_control_node(op, operands, std::move(blocks_), results);
  }

  LoopValues finish_loop(const Op& op, const Tensors& operands, const Tensors& initial,
                         std::span<const Tensor> items, const Dim& length) {
    LoopValues results;
    for (const Tensor& value : initial)
      results.carried.push_back(placeholder(value, value.sizes()));
    for (const Tensor& item : items) results.outputs.push_back(stacked_placeholder(item, length));
    finish(op, operands, joined(results.carried, results.outputs));
    return results;
  }

 private:
  Tracer* tracer_ = Tracer::current();
  std::vector<graph::Block> blocks_;
};

// Gathers an eager loop's outputs.
class Stacker {
 public:
  void add(std::string_view op, const Tensors& outputs) {
    if (steps_++ == 0) columns_.resize(outputs.size());
    if (outputs.size() != columns_.size())
      refuse(op, ": the body gave ", columns_.size(), " outputs, and then ", outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) columns_[i].push_back(outputs[i]);
  }

  // With no step, `sample` runs the body on fake tensors to show the outputs' sizes.
  Tensors finish(const std::function<Tensors()>& sample) const {
    Tensors stacked;
    for (const Tensors& column : columns_) stacked.push_back(stack(column));
    for (const Tensor& item : steps_ == 0 ? sample() : Tensors()) {
      Shape sizes = {0};
      for (const Dim& size : item.sizes()) sizes.push_back(size.is_symbolic() ? 0 : size);
      stacked.push_back(empty(sizes, item.dtype(), item.device()));
    }
    return stacked;
  }

 private:
  std::vector<Tensors> columns_;
  int64_t steps_ = 0;
};

}  // namespace

Tensors cond(const Tensor& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false) {
  checked_predicate("cond", predicate);
  if (is_eager({predicate})) return cloned(predicate.item<bool>() ? if_true() : if_false());
  FakeRun run;
  const Tensors then = run.body({}, [&](const Tensors& /*none*/) { return if_true(); });
  const Tensors otherwise = run.body({}, [&](const Tensors& /*none*/) { return if_false(); });
  if (then.size() != otherwise.size())
    refuse("cond: the branches give ", then.size(), " and ", otherwise.size(), " tensors");
  Tensors results;
  for (size_t i = 0; i < then.size(); ++i) {
    if (then[i].dtype() != otherwise[i].dtype() || then[i].dim() != otherwise[i].dim()) {
      refuse("cond: result ", i, " is ", meta(then[i]), " in one branch and ", meta(otherwise[i]),
             " in the other");
    }
    Shape sizes = then[i].sizes();
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (!sizes[axis].same_as(otherwise[i].sizes()[axis])) sizes[axis] = symbolic::fresh_symbol();
    }
    results.push_back(placeholder(then[i], sizes));
  }
  run.finish(graph::If{}, {predicate}, results);
  return results;
}

LoopValues scan(const std::function<LoopValues(const Tensors&, const Tensors&)>& body,
                const Tensors& initial, const Tensors& sequences) {
  if (sequences.empty()) refuse("scan: expected at least one sequence");
  for (const Tensor& sequence : sequences) {
    if (sequence.dim() == 0 || !symbolic::require_equal(sequence.size(0), sequences[0].size(0))) {
      refuse("scan: the sequences must have one length, but got ", meta(sequences[0]), " and ",
             meta(sequence));
    }
  }
  const Dim length = sequences[0].size(0);
  const auto run_fake = [&](FakeRun& run) {
    Tensors inputs = initial;
    for (const Tensor& sequence : sequences)
      inputs.push_back(
          placeholder(sequence, {sequence.sizes().begin() + 1, sequence.sizes().end()}));
    const Tensors outputs = run.body(inputs, [&](const Tensors& arguments) {
      const auto items = arguments.begin() + std::ssize(initial);
      const LoopValues step =
          checked_step("scan", initial, body({arguments.begin(), items}, {items, arguments.end()}));
      return joined(step.carried, step.outputs);
    });
    return Tensors(outputs.begin() + std::ssize(initial), outputs.end());
  };
  FakeRun run;
  if (!is_eager(joined(initial, sequences))) {
    return run.finish_loop(graph::Scan{std::ssize(initial)}, joined(initial, sequences), initial,
                           run_fake(run), length);
  }
  Tensors carried = initial;
  Stacker outputs;
  for (int64_t i = 0; i < length; ++i) {
    Tensors items;
    for (const Tensor& sequence : sequences) items.push_back(select(sequence, 0, i));
    LoopValues step = checked_step("scan", carried, body(carried, items));
    outputs.add("scan", step.outputs);
    carried = std::move(step.carried);
  }
  return {cloned(carried), outputs.finish([&] { return run_fake(run); })};
}

LoopValues while_loop(const std::function<Tensor(const Tensors&)>& condition,
                      const std::function<LoopValues(const Tensors&)>& body,
                      const Tensors& initial) {
  const auto goes_on = [&](const Tensors& carried) {
    return reshape(checked_predicate("while_loop", condition(carried)), {});
  };
  const auto run_fake = [&](FakeRun& run) {
    const graph::LoopLayout layout{.carried = initial.size()};
    const Tensors counters = {tensor({int64_t{0}}, {}), tensor({true}, {})};
    const Tensors outputs = run.body(joined(counters, initial), [&](const Tensors& arguments) {
      const auto carried = layout.carried_inputs(arguments);
      const LoopValues step =
          checked_step("while_loop", initial, body({carried.begin(), carried.end()}));
      return joined(joined({goes_on(step.carried)}, step.carried), step.outputs);
    });
    const auto items = layout.items(outputs);
    return Tensors(items.begin(), items.end());
  };
  FakeRun run;
  Tensor going = goes_on(initial);
  if (!is_eager(joined({going}, initial))) {
    const Tensors items = run_fake(run);
    return run.finish_loop(graph::Loop{}, joined({Tensor(), going}, initial), initial, items,
                           symbolic::fresh_symbol());
  }
  Tensors carried = initial;
  Stacker outputs;
  for (; going.item<bool>(); going = goes_on(carried)) {
    LoopValues step = checked_step("while_loop", carried, body(carried));
    outputs.add("while_loop", step.outputs);
    carried = std::move(step.carried);
  }
  return {cloned(carried), outputs.finish([&] { return run_fake(run); })};
}

}  // namespace revenant
