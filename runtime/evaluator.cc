#include "revenant/runtime/evaluator.h"

#include <algorithm>
#include <chrono>

#include "revenant/base/text.h"
#include "revenant/graph/facts.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/shape_values.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/registry.h"

namespace revenant::runtime {
namespace {

using graph::LoopLayout;
using graph::Node;

template <typename T>
T single(std::string_view what, const Tensor& tensor) {
  if (tensor.dtype() != dtype_of<T>() || tensor.numel() != 1) {
    refuse(what, " must be one ", dtype_of<T>(), ", but is ", meta_of(tensor));
  }
  return tensor.item<T>();
}

// Arithmetic on sizes stays on the CPU. Everything else runs on the graph's device.
Device device_for(const Op& op, std::span<const Tensor> operands, const Metas& results,
                  Device device) {
  if (device == kCpu || op.signature().is_meta_only) return kCpu;
  if (results[0].is_view) return operands[0].device();
  const bool is_arithmetic_on_sizes = std::ranges::all_of(results, graph::may_be_sizes) &&
                                      std::ranges::all_of(operands, [](const Tensor& operand) {
                                        return !operand.defined() || operand.device() == kCpu;
                                      });
  return is_arithmetic_on_sizes ? kCpu : device;
}

}  // namespace

Evaluator::Evaluator(const graph::Graph& graph, graph::Binder binder, const Budget& budget)
    : graph_(graph),
      binder_(std::move(binder)),
      budget_(budget),
      values_(graph.values.size()),
      charged_(graph.values.size()) {}

void Evaluator::set(ValueId id, Tensor tensor) {
  const auto index = static_cast<size_t>(id);
  live_bytes_ -= std::exchange(charged_[index], 0);
  values_[index] = std::move(tensor);
}

Tensors Evaluator::get(std::span<const ValueId> ids) const {
  Tensors tensors;
  tensors.reserve(ids.size());
  for (const ValueId id : ids) tensors.push_back(id == kAbsent ? Tensor() : get(id));
  return tensors;
}

Tensor Evaluator::copy_out(ValueId id) {
  // A broadcast view can be far larger than what was made so far.
  if (get(id).nbytes() > get(id).storage().nbytes()) charge(get(id).nbytes());
  return copy_to_device(get(id), graph_.device);
}

void Evaluator::run(const graph::Schedule& schedule, NamedTensors* labelled) {
  for (const auto& [node, dropped_after] : schedule.entries()) {
    run_node(*node);
    for (const ValueId id : node->results) {
      const std::string& label = graph_.value(id).label;
      if (labelled != nullptr && !label.empty()) labelled->emplace_back(label, get(id).clone());
    }
    for (const ValueId id : dropped_after) set(id, {});
  }
}

void Evaluator::profile(const graph::Schedule& schedule, std::span<NodeTime> times) {
  using Clock = std::chrono::steady_clock;
  auto time = times.begin();
  for (const auto& [node, dropped_after] : schedule.entries()) {
    const Clock::time_point start = Clock::now();
    run_node(*node);
    wait_for(graph_.device);
    time->seconds += std::chrono::duration<double>(Clock::now() - start).count();
    if (!node->results.empty()) time->result = text(meta_of(get(node->results[0])));
    ++time;
    for (const ValueId id : dropped_after) set(id, {});
  }
}

void Evaluator::charge(const Dim& bytes) {
  if (bytes + live_bytes_ > budget_.memory_bytes) {
    fail(ErrorKind::kLimit, "this needs ", bytes, " bytes more than the ", live_bytes_,
         " in use, but the memory budget is ", budget_.memory_bytes);
  }
}

void Evaluator::run_node(const Node& node) {
  try {
    Tensors results;
    if (node.blocks.empty()) {
      results = run_op(node);
    } else if (node.op.as<graph::If>() != nullptr) {
      results =
          run_block(node.blocks[single<bool>("the condition", get(node.operands[0])) ? 0 : 1], {});
    } else {
      results = run_loop(node);
    }
    graph::check_result_count(node, results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId id = node.results[i];
      if (!node.blocks.empty()) binder_.bind_result(id, results[i].sizes());
      const int64_t bytes = node.op.signature().is_view ? 0 : results[i].storage().nbytes().value();
      set(id, std::move(results[i]));
      live_bytes_ += charged_[static_cast<size_t>(id)] = bytes;
    }
    if (!node.blocks.empty()) binder_.check();
  } catch (const Error& error) {
    graph::rethrow_at(node, error);
  }
}

Tensors Evaluator::run_op(const Node& node) {
  if (const auto* sizes = node.op.as<ops::Sizes>()) {
    return {tensor_of_values(kInt64, {sizes->values.size()}, binder_.resolve(sizes->values))};
  }
  const Tensors operands = get(node.operands);
  InferredCall inferred = infer_call(node.op, operands, graph_.device);
  inferred.device = device_for(node.op, operands, inferred.results, graph_.device);
  Dim bytes = 0;
  for (const TensorMeta& result : inferred.results) bytes += result.is_view ? 0 : result.nbytes();
  charge(bytes);
  return real_results(node.op, operands, std::move(inferred));
}

Tensors Evaluator::run_block(const graph::Block& block, Tensors inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) set(block.inputs[i], std::move(inputs[i]));
  for (const Node& node : block.nodes) run_node(node);
  Tensors outputs = get(block.outputs);
  for (const Node& node : block.nodes) {
    for (const ValueId id : node.results) set(id, {});
  }
  return outputs;
}

// The steps that a Loop may take, or that a Scan takes.
int64_t Evaluator::trip_count(const LoopLayout& layout, const Tensors& operands) {
  if (!layout.is_scan) {
    const Tensor& count = operands[LoopLayout::kTripCount];
    return count.defined() ? single<int64_t>("the trip count", count) : INT64_MAX;
  }
  const std::span<const Tensor> sequences = layout.sequences(operands);
  const int64_t length = sequences[0].size(0).value();
  for (const Tensor& sequence : sequences) {
    if (sequence.size(0) == length) continue;
    refuse("scan: the sequences must have one length, but have ", length, " and ",
           sequence.size(0));
  }
  // A sequence that takes no memory could otherwise be of any length.
  const auto is_weightless = [&](const Tensor& sequence) {
    return sequence.storage().nbytes() < length;
  };
  if (std::ranges::all_of(sequences, is_weightless)) {
    if (length > budget_.loop_iterations - iterations_) {
      fail(ErrorKind::kLimit, "scan: ", length, " steps are past the budget of ",
           budget_.loop_iterations, " iterations");
    }
    iterations_ += length;
  }
  return length;
}

Tensors Evaluator::run_loop(const Node& node) {
  const LoopLayout layout = LoopLayout::of(node);
  const graph::Block& block = node.blocks[0];
  const Tensors operands = get(node.operands);
  const int64_t trips = trip_count(layout, operands);
  const bool has_condition = !layout.is_scan && operands[LoopLayout::kCondition].defined();
  Tensors inputs = operands;
  if (!layout.is_scan && !has_condition) inputs[LoopLayout::kCondition] = tensor({true}, {});
  std::vector<Tensors> items(layout.items(block.outputs).size());
  for (int64_t step = 0;; ++step) {
    if (!layout.is_scan) inputs[LoopLayout::kIteration] = tensor({step}, {});
    if (step >= trips) break;
    if (has_condition && !single<bool>("the condition", inputs[LoopLayout::kCondition])) break;
    if (!layout.is_scan && ++iterations_ > budget_.loop_iterations) {
      fail(ErrorKind::kLimit, "a loop has not ended within the budget of ", budget_.loop_iterations,
           " iterations");
    }
    std::ranges::transform(layout.sequences(operands), layout.sequences(inputs).begin(),
                           [&](const Tensor& sequence) { return select(sequence, 0, step); });
    const Tensors outputs = run_block(block, inputs);
    if (!layout.is_scan) inputs[LoopLayout::kCondition] = outputs[LoopLayout::kNextCondition];
    std::ranges::copy(layout.carried_outputs(outputs), layout.carried_inputs(inputs).begin());
    for (size_t i = 0; i < items.size(); ++i) {
      const Tensor& item = items[i].emplace_back(layout.items(outputs)[i].to(graph_.device));
      charge(item.nbytes() * (step + 1));
    }
  }

  const std::span<const Tensor> carried = layout.carried_inputs(inputs);
  Tensors results(carried.begin(), carried.end());
  // A loop that never ran has had no item of its sequences, so stand-ins show their sizes.
  std::ranges::transform(layout.sequences(operands), layout.sequences(inputs).begin(),
                         [](const Tensor& sequence) {
                           return allocate_tensor(graph::item_of(meta_of(sequence)), kMeta);
                         });
  for (size_t i = 0; i < items.size(); ++i) {
    results.push_back(items[i].empty() ? empty_stack(block, layout.items(block.outputs)[i], inputs)
                                       : stack(items[i]));
  }
  return results;
}

// With no iteration to show an item's sizes, they are inferred from those of the block's inputs.
Tensor Evaluator::empty_stack(const graph::Block& block, ValueId item,
                              const Tensors& sample_inputs) {
  graph::Graph body;
  body.values = graph_.values;
  body.nodes = block.nodes;
  body.outputs = {{"item", item}};
  for (size_t i = 0; i < sample_inputs.size(); ++i) {
    body.inputs.push_back({text(i), block.inputs[i]});
    body.value(block.inputs[i]) = {sample_inputs[i].dtype(), sample_inputs[i].sizes()};
  }
  for (const ValueId id : graph::captured_values({graph::If{}, {}, {}, {block}})) {
    body.value(id).dtype = get(id).dtype();
    body.weights.push_back({id, graph::Weight::Kind::kConstant, {}, get(id)});
  }
  graph::substitute(body, binder_);
  graph::infer_sizes(body);
  Shape sizes = {0};
  for (const Dim& size : body.value(item).sizes.value_or(Shape{}))
    sizes.push_back(size.is_symbolic() ? 0 : size);
  return empty(sizes, body.value(item).dtype, graph_.device);
}

}  // namespace revenant::runtime
