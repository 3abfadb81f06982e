#include "revenant/runtime/evaluator.h"

#include <algorithm>

#include "revenant/graph/facts.h"
#include "revenant/graph/inference.h"
#include "revenant/runtime/calling.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/tensor_access.h"
#include "revenant/tensor/text.h"

namespace revenant::runtime {
namespace {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;

std::vector<const Node*> all_nodes(const graph::Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) nodes.push_back(&node);
  return nodes;
}

template <typename T>
T single(std::string_view what, const Tensor& tensor) {
  if (tensor.dtype() != dtype_of<T>() || tensor.numel() != 1) {
    refuse(what, " must be one ", dtype_of<T>(), ", but is ", TensorAccess::meta(tensor));
  }
  return tensor.item<T>();
}

// Arithmetic on sizes stays on the CPU. Everything else runs on the graph's device.
Device device_for(const Op& op, std::span<const Tensor> operands, const Metas& results,
                  Device device) {
  if (device == kCpu || op.signature().is_meta_only) return kCpu;
  if (results[0].is_view) return operands[0].device();
  const bool is_arithmetic_on_sizes = std::ranges::all_of(results, stays_on_cpu) &&
                                      std::ranges::all_of(operands, [](const Tensor& operand) {
                                        return !operand.defined() || operand.device() == kCpu;
                                      });
  return is_arithmetic_on_sizes ? kCpu : device;
}

}  // namespace

Schedule::Schedule(const graph::Graph& graph, std::vector<const Node*> nodes,
                   const graph::ValueIds& kept)
    : nodes_(std::move(nodes)), dropped_after_(nodes_.size()) {
  std::vector<bool> is_needed_later(graph.values.size());
  for (const ValueId id : kept) is_needed_later[static_cast<size_t>(id)] = true;
  for (size_t i = nodes_.size(); i-- > 0;) {
    for (const graph::ValueIds& ids :
         {nodes_[i]->results, nodes_[i]->operands, graph::captured_values(*nodes_[i])}) {
      for (const ValueId id : ids) {
        if (id == kAbsent || is_needed_later[static_cast<size_t>(id)]) continue;
        is_needed_later[static_cast<size_t>(id)] = true;
        dropped_after_[i].push_back(id);
      }
    }
  }
}

Schedule::Schedule(const graph::Graph& graph)
    : Schedule(graph, all_nodes(graph), graph::live_out(graph)) {}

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

void Evaluator::run(const Schedule& schedule, NamedTensors* labelled) {
  for (size_t i = 0; i < schedule.nodes_.size(); ++i) {
    run_node(*schedule.nodes_[i]);
    for (const ValueId id : schedule.nodes_[i]->results) {
      const std::string& label = graph_.value(id).label;
      if (labelled != nullptr && !label.empty()) labelled->emplace_back(label, get(id).clone());
    }
    for (const ValueId id : schedule.dropped_after_[i]) set(id, {});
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
      results = node.op.as<graph::Loop>() != nullptr ? run_loop(node) : run_scan(node);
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

Tensors Evaluator::run_loop(const Node& node) {
  // Block inputs are the operands' places: the iteration, the condition, then what is carried.
  Tensors inputs = get(node.operands);
  const int64_t trips =
      inputs[0].defined() ? single<int64_t>("the trip count", inputs[0]) : INT64_MAX;
  const bool has_condition = inputs[1].defined();
  if (!has_condition) inputs[1] = tensor({true}, {});
  const size_t carried_end = inputs.size() - 1;  // In the block's outputs.
  std::vector<Tensors> items(node.blocks[0].outputs.size() - carried_end);
  for (int64_t i = 0;; ++i) {
    inputs[0] = tensor({i}, {});
    if (i >= trips || (has_condition && !single<bool>("the condition", inputs[1]))) break;
    if (++iterations_ > budget_.loop_iterations) {
      fail(ErrorKind::kLimit, "a loop has not ended within the budget of ", budget_.loop_iterations,
           " iterations");
    }
    const Tensors outputs = run_block(node.blocks[0], inputs);
    std::copy_n(outputs.begin(), carried_end, inputs.begin() + 1);
    for (size_t item = 0; item < items.size(); ++item) {
      charge(items[item].emplace_back(outputs[carried_end + item]).nbytes() * (i + 1));
    }
  }
  return finish_loop(node, {inputs.begin() + 2, inputs.end()}, items, inputs);
}

Tensors Evaluator::run_scan(const Node& node) {
  const auto carried = static_cast<size_t>(node.op.as<graph::Scan>()->carried);
  const Tensors operands = get(node.operands);
  const Dim length = operands[carried].size(0);
  Tensors inputs = operands;
  for (size_t i = carried; i < operands.size(); ++i) {
    if (operands[i].size(0) != length) {
      refuse("scan: the sequences must have one length, but have ", length, " and ",
             operands[i].size(0));
    }
    const Shape item_sizes(operands[i].sizes().begin() + 1, operands[i].sizes().end());
    inputs[i] = empty(item_sizes, operands[i].dtype(), kMeta);
  }
  // A sequence that takes no memory could otherwise be of any length.
  if (std::ranges::all_of(std::span(operands).subspan(carried), [&](const Tensor& sequence) {
        return sequence.storage().nbytes() < length;
      })) {
    if (length > budget_.loop_iterations - iterations_) {
      fail(ErrorKind::kLimit, "scan: ", length, " steps are past the budget of ",
           budget_.loop_iterations, " iterations");
    }
    iterations_ += length.value();
  }
  std::vector<Tensors> items(node.results.size() - carried);
  for (int64_t step = 0; step < length; ++step) {
    for (size_t i = carried; i < operands.size(); ++i) inputs[i] = select(operands[i], 0, step);
    const Tensors outputs = run_block(node.blocks[0], inputs);
    std::copy_n(outputs.begin(), carried, inputs.begin());
    for (size_t item = 0; item < items.size(); ++item) {
      charge(items[item].emplace_back(outputs[carried + item]).nbytes() * (step + 1));
    }
  }
  return finish_loop(node, {inputs.begin(), inputs.begin() + static_cast<int64_t>(carried)}, items,
                     inputs);
}

Tensors Evaluator::finish_loop(const Node& node, Tensors carried, const std::vector<Tensors>& items,
                               const Tensors& sample_inputs) {
  const graph::Block& block = node.blocks[0];
  for (size_t i = 0; i < items.size(); ++i) {
    Tensors placed;
    for (const Tensor& item : items[i]) placed.push_back(item.to(graph_.device));
    const ValueId output = block.outputs[block.outputs.size() - items.size() + i];
    carried.push_back(placed.empty() ? empty_stack(block, output, sample_inputs) : stack(placed));
  }
  return carried;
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
