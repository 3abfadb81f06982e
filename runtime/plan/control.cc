// Planning nodes that have blocks. A decided branch is inlined; the rest become calls of routines:
//
//   kIf    (condition, captured...) -> results
//   kLoop  (trip count?, condition?, carried..., captured...) -> (carried..., stacked...,
//   spares...) kScan  (carried..., sequences..., captured...) -> (carried..., stacked...,
//   spares...)
//
// A body's slots are its block's inputs, the captured values, then its block's outputs. Carried
// values alternate between their result and their spare.
#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/runtime/plan/replay.h"
#include "revenant/tensor/dispatch.h"

namespace revenant::plan {
namespace {

using graph::Node;

bool is_one(const TensorMeta& meta, DType dtype) {
  return meta.dtype == dtype && meta.numel().same_as(1);
}

// Sizes that are spelled differently may still be equal, which a guard then checks.
bool is_alike(const TensorMeta& a, const TensorMeta& b) {
  return a.dtype == b.dtype && std::ranges::equal(a.sizes, b.sizes, symbolic::require_equal);
}

bool is_known_true(const TensorMeta& meta) {
  return is_one(meta, kBool) && meta.values && meta.values->front().same_as(1);
}

graph::Fact constant_true() { return graph::Fact::of(tensor_of_values(kBool, {}, Shape{1})); }

Obstacle not_one(const Node& node, std::string_view what, DType dtype, const TensorMeta& given) {
  return {text(what, " of ", name_of(node), " must be one ", dtype, ", but is ", given)};
}

}  // namespace

Outcome Replay::plan_control(const Node& node) {
  if (node.op.as<graph::If>() != nullptr) {
    const TensorMeta& condition = state_.at(node.operands[0]).fact.meta;
    if (!is_one(condition, kBool)) return not_one(node, "the condition", kBool, condition);
    if (condition.values) {
      inline_branch(node, node.blocks[condition.values->front() != 0 ? 0 : 1]);
      return std::nullopt;
    }
  }
  // On a device, each decision would wait for it, which the interpreter does just as well.
  if (!draft_.context.is_cpu()) {
    return Obstacle{text(name_of(node), " branches or loops, which on ",
                         draft_.context.graph.device, " is left to the interpreter")};
  }
  if (std::ranges::any_of(graph::captured_values(node),
                          [&](ValueId id) { return state_.at(id).is_deferred; }))
    return Obstacle{text(name_of(node), " reads what the interpreter computes")};
  Outcome obstacle = node.op.as<graph::If>() != nullptr     ? plan_if(node)
                     : node.op.as<graph::Loop>() != nullptr ? plan_loop(node)
                                                            : plan_scan(node);
  if (obstacle) return obstacle;
  for (const ValueId id : node.results)
    state_.binder.bind_result(id, state_.at(id).fact.meta.sizes);
  state_.binder.check();
  return std::nullopt;
}

void Replay::inline_branch(const Node& node, const graph::Block& branch) {
  run(branch.nodes);
  if (std::ranges::any_of(branch.outputs, [&](ValueId id) { return state_.at(id).is_deferred; })) {
    const graph::Block forward{{}, {}, branch.outputs};
    defer({node.op, node.operands, node.results, {forward, forward}, node.origin});
    return;
  }
  for (size_t i = 0; i < node.results.size(); ++i) {
    state_.at(node.results[i]) = state_.at(branch.outputs[i]);
    state_.binder.bind_result(node.results[i], state_.at(node.results[i]).fact.meta.sizes);
  }
  state_.binder.check();
}

ValueIds Replay::captured_in_memory(const Node& node) {
  ValueIds captured = graph::captured_values(node);
  std::erase_if(captured, [&](ValueId id) { return state_.at(id).buffer == Ref::kAbsent; });
  return captured;
}

Replay::Body Replay::plan_block(const Node& node, const graph::Block& block, const Metas& inputs,
                                const ValueIds& captured, bool assumes_condition) {
  Replay inner(draft_.context, state_);
  for (size_t i = 0; i < inputs.size(); ++i)
    state_.at(block.inputs[i]) = inner.add_input(inputs[i].dtype, inputs[i].sizes);
  if (assumes_condition) state_.at(block.inputs[1]) = {constant_true()};
  std::vector<Known> outer;
  for (const ValueId id : captured) {
    outer.push_back(state_.at(id));
    state_.at(id) = inner.add_input(outer.back().fact.meta.dtype, outer.back().fact.meta.sizes);
    state_.at(id).function = outer.back().function;
  }
  Body body;
  try {
    inner.run(block.nodes);
    body.obstacle = inner.first_obstacle();
    if (!body.obstacle) {
      for (const ValueId id : block.outputs) {
        body.outputs.push_back(state_.at(id).fact);
        inner.add_output(id);
      }
      body.routine = inner.finish();
    }
  } catch (const Error& error) {
    // The block may never run, so this is no error yet. If it does, the interpreter raises it.
    body.obstacle = {
        text("a block of ", name_of(node), " cannot run at these sizes (", error.what(), ")"),
        error.kind() == ErrorKind::kArgument || error.kind() == ErrorKind::kGuard};
  }
  for (size_t i = 0; i < captured.size(); ++i) state_.at(captured[i]) = std::move(outer[i]);
  return body;
}

Outcome Replay::plan_if(const Node& node) {
  const ValueIds captured = captured_in_memory(node);
  const Body then = plan_block(node, node.blocks[0], {}, captured);
  if (then.obstacle) return then.obstacle;
  const Body otherwise = plan_block(node, node.blocks[1], {}, captured);
  if (otherwise.obstacle) return otherwise.obstacle;
  for (size_t i = 0; i < node.results.size(); ++i) {
    if (is_alike(then.outputs[i].meta, otherwise.outputs[i].meta)) continue;
    return Obstacle{text("the sizes that ", name_of(node),
                         " gives depend on data: one branch gives ", then.outputs[i].meta,
                         ", and the other ", otherwise.outputs[i].meta)};
  }
  Call call{CallKind::kIf, node.op, {locate(node.operands[0])}, {}, &node};
  for (const ValueId id : captured) call.operands.push_back(locate(id));
  for (size_t i = 0; i < node.results.size(); ++i) {
    define(node.results[i], call.results.emplace_back(draft_.add_buffer(
                                then.outputs[i].meta.dtype, then.outputs[i].meta.sizes)));
  }
  call.bodies = {then.routine, otherwise.routine};
  draft_.calls.push_back(std::move(call));
  return std::nullopt;
}

Outcome Replay::plan_loop(const Node& node) {
  const TensorMeta* trips =
      node.operands[0] != kAbsent ? &state_.at(node.operands[0]).fact.meta : nullptr;
  const TensorMeta* condition =
      node.operands[1] != kAbsent ? &state_.at(node.operands[1]).fact.meta : nullptr;
  if (trips != nullptr && !is_one(*trips, kInt64))
    return not_one(node, "the trip count", kInt64, *trips);
  if (condition != nullptr && !is_one(*condition, kBool))
    return not_one(node, "the condition", kBool, *condition);
  Metas inputs = {TensorMeta::dense(kInt64, {}), TensorMeta::dense(kBool, {})};
  for (const ValueId id : std::span(node.operands).subspan(2))
    inputs.push_back(state_.at(id).fact.meta);
  const ValueIds captured = captured_in_memory(node);
  // The body runs only while its condition holds.
  Body body = plan_block(node, node.blocks[0], inputs, captured, true);
  if (body.obstacle) return body.obstacle;
  if (!is_one(body.outputs[0].meta, kBool))
    return not_one(node, "the next condition", kBool, body.outputs[0].meta);
  const bool goes_on = is_known_true(body.outputs[0].meta);
  if (condition == nullptr && !goes_on)
    return Obstacle{text(name_of(node), " has no condition, yet its body computes one")};
  std::optional<Dim> length;
  if (goes_on && trips != nullptr && trips->values &&
      (condition == nullptr || is_known_true(*condition)))
    length = max(trips->values->front(), 0);
  body.outputs.erase(body.outputs.begin());
  Call call{CallKind::kLoop, node.op, {}, {}, &node};
  call.carried = node.operands.size() - 2;
  return add_loop(node, std::move(call), body, length, captured);
}

Outcome Replay::plan_scan(const Node& node) {
  Call call{CallKind::kScan, node.op, {}, {}, &node};
  call.carried = static_cast<size_t>(node.op.as<graph::Scan>()->carried);
  Metas inputs;
  std::optional<Dim> length;
  for (const ValueId id : node.operands) {
    const bool is_sequence = inputs.size() >= call.carried;
    Shape& sizes = inputs.emplace_back(state_.at(id).fact.meta).sizes;
    if (!is_sequence) continue;
    if (sizes.empty() || (length && !symbolic::require_equal(*length, sizes[0])))
      return Obstacle{text("the sequences of ", name_of(node), " do not have one length")};
    length = sizes[0];
    sizes.erase(sizes.begin());
  }
  const ValueIds captured = captured_in_memory(node);
  const Body body = plan_block(node, node.blocks[0], inputs, captured);
  return body.obstacle ? body.obstacle : add_loop(node, std::move(call), body, length, captured);
}

Outcome Replay::add_loop(const Node& node, Call call, const Body& body,
                         const std::optional<Dim>& length, const ValueIds& captured) {
  const size_t first_carried = call.kind == CallKind::kLoop ? 2 : 0;
  for (size_t i = 0; i < call.carried; ++i) {
    const TensorMeta& before = state_.at(node.operands[first_carried + i]).fact.meta;
    if (is_alike(body.outputs[i].meta, before)) continue;
    return Obstacle{text(name_of(node), " carries a value that goes in as ", before,
                         " and comes out as ", body.outputs[i].meta)};
  }
  if (!length && body.outputs.size() > call.carried) {
    return Obstacle{text("the sizes that ", name_of(node),
                         " gives depend on data: only running tells how many items it stacks")};
  }
  for (const ValueId id : node.operands)
    call.operands.push_back(id == kAbsent ? Ref() : locate(id));
  for (const ValueId id : captured) call.operands.push_back(locate(id));
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    Shape sizes = body.outputs[i].meta.sizes;
    if (length && i >= call.carried) sizes.insert(sizes.begin(), *length);
    define(node.results[i],
           call.results.emplace_back(draft_.add_buffer(body.outputs[i].meta.dtype, sizes)));
  }
  for (size_t i = 0; i < call.carried; ++i)
    call.results.push_back(
        draft_.add_buffer(body.outputs[i].meta.dtype, body.outputs[i].meta.sizes));
  call.bodies = {body.routine};
  draft_.calls.push_back(std::move(call));
  return std::nullopt;
}

}  // namespace revenant::plan
