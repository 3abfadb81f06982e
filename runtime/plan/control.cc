#include "revenant/runtime/plan/control.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/graph/loops.h"

namespace revenant::plan {
namespace {

using graph::LoopLayout;
using graph::Node;
using enum Obstacle::Kind;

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

// A block, planned as a routine.
struct Body {
  std::shared_ptr<const Routine> routine;
  Metas outputs;
};

class ControlPlanner {
 public:
  ControlPlanner(Replay& outer, const Node& node)
      : outer_(outer), knowledge_(outer.knowledge), node_(node) {}

  Outcome plan() {
    captured_ = graph::captured_values(node_);
    if (std::ranges::any_of(captured_, [&](ValueId id) { return knowledge_.is_deferred(id); }))
      return Obstacle{kDependsOnData, text(name_of(node_), " reads what the interpreter computes")};
    // A body knows constants and sizes as well as its caller does, so they are not passed.
    std::erase_if(captured_, [&](ValueId id) { return knowledge_.at(id).buffer == Ref::kAbsent; });
    return node_.op.as<graph::If>() != nullptr ? plan_if() : plan_loop();
  }

 private:
  Outcome check_one(std::string_view what, DType dtype, const TensorMeta* given) const {
    if (given == nullptr || is_one(*given, dtype)) return std::nullopt;
    return Obstacle{kIrregularControl, text(what, " of ", name_of(node_), " must be one ", dtype,
                                            ", but is ", *given)};
  }

  // Null if it is absent.
  const TensorMeta* operand(size_t index) const {
    return node_.operands[index] != kAbsent ? &knowledge_.meta(node_.operands[index]) : nullptr;
  }

  // Whether the runner itself reads or writes an operand, or an input of the block, at this place:
  // a condition, a trip count or a step's number. Those are on the host.
  bool steers(size_t index) const {
    if (node_.op.as<graph::If>() != nullptr) return index == 0;
    return index < LoopLayout::of(node_).first_carried_input();
  }

  Outcome plan_block(const graph::Block& block, const Metas& inputs, Body& body) {
    Replay inner(outer_.draft.context, knowledge_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      knowledge_.at(block.inputs[i]) =
          inner.placement.add_input(inputs[i].dtype, inputs[i].sizes, steers(i));
    }
    // A Loop's body runs only while its condition holds.
    const bool has_condition = node_.op.as<graph::Loop>() != nullptr;
    if (has_condition)
      knowledge_.at(block.inputs[LoopLayout::kCondition]) = {graph::Fact::of_true()};
    std::vector<Known> outside;
    for (const ValueId id : captured_) {
      const Known& known = outside.emplace_back(knowledge_.at(id));
      knowledge_.at(id) = inner.placement.add_input(known.fact.meta.dtype, known.fact.meta.sizes);
      knowledge_.at(id).function = known.function;
    }
    Outcome failure = inner.run(block.nodes);
    if (!failure && !inner.why_deferred) {
      failure = attempt([&] {
        for (const ValueId id : block.outputs) {
          const bool on_host = has_condition && body.outputs.size() == LoopLayout::kNextCondition;
          body.outputs.push_back(knowledge_.meta(id));
          inner.placement.add_output(id, "result of a block", on_host);
        }
        body.routine = inner.finish();
      });
    }
    for (size_t i = 0; i < captured_.size(); ++i)
      knowledge_.at(captured_[i]) = std::move(outside[i]);
    if (!failure) return inner.why_deferred;
    // The block may never run, so this is no error yet. If it does, the interpreter raises it.
    return Obstacle{failure->kind, text("a block of ", name_of(node_),
                                        " cannot run at these sizes (", failure->reason, ")")};
  }

  // A call on the node's operands and the captured values, whose results are like `results`.
  Call& add_call(CallKind kind, const Metas& results) {
    Call call{kind, node_.op, {}, {}, &node_};
    for (const ValueId id : node_.operands)
      call.operands.push_back(outer_.placement.locate(id, steers(call.operands.size())));
    for (const ValueId id : captured_) call.operands.push_back(outer_.placement.locate(id));
    for (size_t i = 0; i < results.size(); ++i)
      call.results.push_back(outer_.placement.define_dense(node_.results[i], results[i]));
    return outer_.draft.calls.emplace_back(std::move(call));
  }

  Outcome plan_if() {
    Body then;
    Body otherwise;
    if (Outcome obstacle = check_one("the condition", kBool, operand(0))) return obstacle;
    if (Outcome obstacle = plan_block(node_.blocks[0], {}, then)) return obstacle;
    if (Outcome obstacle = plan_block(node_.blocks[1], {}, otherwise)) return obstacle;
    for (size_t i = 0; i < node_.results.size(); ++i) {
      if (is_alike(then.outputs[i], otherwise.outputs[i])) continue;
      return Obstacle{
          kDependsOnData,
          text("the sizes that ", name_of(node_), " gives depend on data: one branch gives ",
               then.outputs[i], ", and the other ", otherwise.outputs[i])};
    }
    add_call(CallKind::kIf, then.outputs).bodies = {then.routine, otherwise.routine};
    return std::nullopt;
  }

  // Turns a Scan's sequences into one item of each, and gives their length.
  Outcome take_items(std::span<TensorMeta> sequences, std::optional<Dim>& length) const {
    for (TensorMeta& sequence : sequences) {
      if (sequence.sizes.empty() ||
          (length && !symbolic::require_equal(*length, sequence.sizes[0]))) {
        return Obstacle{kIrregularControl,
                        text("the sequences of ", name_of(node_), " do not have one length")};
      }
      length = sequence.sizes[0];
      sequence = graph::item_of(sequence);
    }
    return std::nullopt;
  }

  // Checks how a Loop ends, and gives its length if only its trip count can end it.
  Outcome find_trip_count(const TensorMeta& next_condition, std::optional<Dim>& length) const {
    const TensorMeta* trips = operand(LoopLayout::kTripCount);
    const TensorMeta* condition = operand(LoopLayout::kCondition);
    if (Outcome obstacle = check_one("the trip count", kInt64, trips)) return obstacle;
    if (Outcome obstacle = check_one("the condition", kBool, condition)) return obstacle;
    if (Outcome obstacle = check_one("the next condition", kBool, &next_condition)) return obstacle;
    const bool goes_on = is_known_true(next_condition);
    if (condition == nullptr && !goes_on) {
      return Obstacle{kIrregularControl,
                      text(name_of(node_), " has no condition, yet its body computes one")};
    }
    if (goes_on && trips != nullptr && trips->values &&
        (condition == nullptr || is_known_true(*condition)))
      length = max(trips->values->front(), 0);
    return std::nullopt;
  }

  Outcome plan_loop() {
    const LoopLayout layout = LoopLayout::of(node_);
    Metas inputs(node_.operands.size());
    if (!layout.is_scan) {
      inputs[LoopLayout::kIteration] = TensorMeta::dense(kInt64, {});
      inputs[LoopLayout::kCondition] = TensorMeta::dense(kBool, {});
    }
    for (size_t i = layout.first_carried_input(); i < inputs.size(); ++i) inputs[i] = *operand(i);
    std::optional<Dim> length;
    Body body;
    Outcome obstacle = take_items(layout.sequences(inputs), length);
    if (!obstacle) obstacle = plan_block(node_.blocks[0], inputs, body);
    if (!obstacle && !layout.is_scan)
      obstacle = find_trip_count(body.outputs[LoopLayout::kNextCondition], length);
    if (obstacle) return obstacle;

    Metas results;
    for (const TensorMeta& before : layout.carried_inputs(inputs)) {
      const TensorMeta& after = layout.carried_outputs(body.outputs)[results.size()];
      if (!is_alike(after, before)) {
        return Obstacle{kIrregularControl, text(name_of(node_), " carries a value that goes in as ",
                                                before, " and comes out as ", after)};
      }
      results.push_back(after);
    }
    for (const TensorMeta& item : layout.items(body.outputs)) {
      if (!length) {
        return Obstacle{kDependsOnData,
                        text("the sizes that ", name_of(node_),
                             " gives depend on data: only running tells how many items it stacks")};
      }
      results.push_back(graph::stacked(item, *length));
    }
    Call& call = add_call(CallKind::kLoop, results);
    call.bodies = {body.routine};
    for (const TensorMeta& carried : layout.carried_results(results))
      call.results.push_back(outer_.draft.add_buffer(carried.dtype, carried.sizes));
    return std::nullopt;
  }

  Replay& outer_;
  Knowledge& knowledge_;
  const Node& node_;
  ValueIds captured_;
};

// Later nodes may read the sizes that only this one could tell.
void bind_results(Knowledge& knowledge, const Node& node) {
  for (const ValueId id : node.results) knowledge.binder.bind_result(id, knowledge.meta(id).sizes);
  knowledge.binder.check();
}

}  // namespace

const graph::Block* decided_branch(Knowledge& knowledge, const Node& node) {
  if (node.op.as<graph::If>() == nullptr) return nullptr;
  const TensorMeta& condition = knowledge.meta(node.operands[0]);
  if (!is_one(condition, kBool) || !condition.values) return nullptr;
  return &node.blocks[condition.values->front() != 0 ? 0 : 1];
}

Outcome inline_branch(Replay& replay, const Node& node, const graph::Block& branch) {
  Knowledge& knowledge = replay.knowledge;
  if (Outcome failure = replay.run(branch.nodes)) return failure;
  if (std::ranges::any_of(branch.outputs, [&](ValueId id) { return knowledge.is_deferred(id); })) {
    // The interpreter gets the branch's deferred nodes, and then an If that only hands them on.
    const graph::Block hand_on{{}, {}, branch.outputs};
    replay.defer({node.op, node.operands, node.results, {hand_on, hand_on}, node.origin});
    return std::nullopt;
  }
  for (size_t i = 0; i < node.results.size(); ++i)
    knowledge.at(node.results[i]) = knowledge.at(branch.outputs[i]);
  bind_results(knowledge, node);
  return std::nullopt;
}

Outcome plan_control(Replay& replay, const Node& node) {
  if (!replay.draft.context.abilities.runs_control) {
    const Device device = replay.draft.context.graph.device;
    return Obstacle{
        kControlOnDevice,
        text(name_of(node), " branches or loops, which on ", device, " is left to the interpreter",
             device.type == DeviceType::kCuda ? " unless the path control_flow is on" : "")};
  }
  Outcome obstacle = ControlPlanner(replay, node).plan();
  if (!obstacle) bind_results(replay.knowledge, node);
  return obstacle;
}

}  // namespace revenant::plan
