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

#include "revenant/runtime/plan/replay.h"
#include "revenant/tensor/dispatch.h"

namespace revenant::plan {
namespace {

using graph::kAbsent;
using graph::Node;
using graph::ValueId;
using graph::ValueIds;

bool is_one(const TensorMeta& meta, DType dtype) {
  return meta.dtype == dtype && meta.numel().same_as(1);
}

bool is_alike(const TensorMeta& a, const TensorMeta& b) {
  return a.dtype == b.dtype && same_shape(a.sizes, b.sizes);
}

bool is_known_true(const TensorMeta& meta) {
  return is_one(meta, kBool) && meta.values && meta.values->front().same_as(1);
}

graph::Fact constant_true() { return graph::Fact::of(tensor_of_values(kBool, {}, Shape{1})); }

}  // namespace

bool Replay::try_control(const Node& node) {
  if (node.op.as<graph::If>() != nullptr) {
    const TensorMeta& condition = state_.at(node.operands[0]).fact.meta;
    if (!is_one(condition, kBool)) return false;
    if (condition.values) {
      inline_branch(node, node.blocks[condition.values->front() != 0 ? 0 : 1]);
      return true;
    }
  }
  // On a device, each decision would wait for it, which the interpreter does just as well.
  if (!draft_.context.is_cpu() ||
      std::ranges::any_of(graph::captured_values(node),
                          [&](ValueId id) { return state_.at(id).is_deferred; }))
    return false;
  const bool is_planned = node.op.as<graph::If>() != nullptr     ? try_if(node)
                          : node.op.as<graph::Loop>() != nullptr ? try_loop(node)
                                                                 : try_scan(node);
  for (size_t i = 0; is_planned && i < node.results.size(); ++i)
    state_.binder.bind_result(node.results[i], state_.at(node.results[i]).fact.meta.sizes);
  if (is_planned) state_.binder.check();
  return is_planned;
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

std::optional<Replay::Body> Replay::plan_block(const graph::Block& block, const Metas& inputs,
                                               const ValueIds& captured, bool assumes_condition) {
  Replay inner(draft_.context, state_);
  for (size_t i = 0; i < inputs.size(); ++i)
    state_.at(block.inputs[i]) = inner.add_input(inputs[i].dtype, inputs[i].sizes);
  if (assumes_condition) state_.at(block.inputs[1]) = {constant_true()};
  std::vector<Known> outer;
  for (const ValueId id : captured) {
    outer.push_back(state_.at(id));
    state_.at(id) = inner.add_input(outer.back().fact.meta.dtype, outer.back().fact.meta.sizes);
  }
  std::optional<Body> body;
  try {
    inner.run(block.nodes);
    if (inner.deferred().empty()) {
      std::vector<graph::Fact> outputs;
      for (const ValueId id : block.outputs) {
        outputs.push_back(state_.at(id).fact);
        inner.add_output(id);
      }
      body = Body{inner.finish(), std::move(outputs)};
    }
  } catch (const Error&) {
    // The block may never run. If it does, the interpreter reports what is wrong with it.
    body.reset();
  }
  for (size_t i = 0; i < captured.size(); ++i) state_.at(captured[i]) = std::move(outer[i]);
  return body;
}

bool Replay::try_if(const Node& node) {
  const ValueIds captured = captured_in_memory(node);
  const std::optional<Body> then = plan_block(node.blocks[0], {}, captured);
  const std::optional<Body> otherwise =
      then ? plan_block(node.blocks[1], {}, captured) : std::nullopt;
  if (!then || !otherwise ||
      !std::ranges::equal(then->outputs, otherwise->outputs, is_alike, &graph::Fact::meta,
                          &graph::Fact::meta))
    return false;
  Call call{CallKind::kIf, node.op, {locate(node.operands[0])}, {}, &node};
  for (const ValueId id : captured) call.operands.push_back(locate(id));
  for (size_t i = 0; i < node.results.size(); ++i) {
    define(node.results[i], call.results.emplace_back(draft_.add_buffer(
                                then->outputs[i].meta.dtype, then->outputs[i].meta.sizes)));
  }
  call.bodies = {then->routine, otherwise->routine};
  draft_.calls.push_back(std::move(call));
  return true;
}

bool Replay::try_loop(const Node& node) {
  const TensorMeta* trips =
      node.operands[0] != kAbsent ? &state_.at(node.operands[0]).fact.meta : nullptr;
  const TensorMeta* condition =
      node.operands[1] != kAbsent ? &state_.at(node.operands[1]).fact.meta : nullptr;
  if ((trips != nullptr && !is_one(*trips, kInt64)) ||
      (condition != nullptr && !is_one(*condition, kBool)))
    return false;
  Metas inputs = {TensorMeta::dense(kInt64, {}), TensorMeta::dense(kBool, {})};
  for (const ValueId id : std::span(node.operands).subspan(2))
    inputs.push_back(state_.at(id).fact.meta);
  const ValueIds captured = captured_in_memory(node);
  // The body runs only while its condition holds.
  std::optional<Body> body = plan_block(node.blocks[0], inputs, captured, true);
  if (!body || !is_one(body->outputs[0].meta, kBool)) return false;
  const bool goes_on = is_known_true(body->outputs[0].meta);
  if (condition == nullptr && !goes_on) return false;
  std::optional<Dim> length;
  if (goes_on && trips != nullptr && trips->values &&
      (condition == nullptr || is_known_true(*condition)))
    length = max(trips->values->front(), 0);
  body->outputs.erase(body->outputs.begin());
  Call call{CallKind::kLoop, node.op, {}, {}, &node};
  call.carried = node.operands.size() - 2;
  return add_loop(node, std::move(call), *body, length, captured);
}

bool Replay::try_scan(const Node& node) {
  Call call{CallKind::kScan, node.op, {}, {}, &node};
  call.carried = static_cast<size_t>(node.op.as<graph::Scan>()->carried);
  Metas inputs;
  std::optional<Dim> length;
  for (const ValueId id : node.operands) {
    const bool is_sequence = inputs.size() >= call.carried;
    Shape& sizes = inputs.emplace_back(state_.at(id).fact.meta).sizes;
    if (!is_sequence) continue;
    if (sizes.empty() || (length && !symbolic::require_equal(*length, sizes[0]))) return false;
    length = sizes[0];
    sizes.erase(sizes.begin());
  }
  const ValueIds captured = captured_in_memory(node);
  const std::optional<Body> body = plan_block(node.blocks[0], inputs, captured);
  return body && add_loop(node, std::move(call), *body, length, captured);
}

bool Replay::add_loop(const Node& node, Call call, const Body& body,
                      const std::optional<Dim>& length, const ValueIds& captured) {
  const size_t first_carried = call.kind == CallKind::kLoop ? 2 : 0;
  for (size_t i = 0; i < call.carried; ++i) {
    if (!is_alike(body.outputs[i].meta, state_.at(node.operands[first_carried + i]).fact.meta))
      return false;
  }
  if (!length && body.outputs.size() > call.carried) return false;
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
  return true;
}

}  // namespace revenant::plan
