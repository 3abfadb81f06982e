#include <array>
#include <utility>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/importer.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/graph/loops.h"

namespace revenant::onnx {
namespace {

using graph::LoopLayout;

std::vector<DType> dtypes_of(const NodeReader& node, std::span<const ValueId> values) {
  std::vector<DType> dtypes;
  for (const ValueId value : values) dtypes.push_back(node.dtype(value));
  return dtypes;
}

void require_carried(const std::vector<DType>& given, const std::vector<DType>& returned,
                     size_t count) {
  if (returned.size() < count) {
    bad_format("its body gives ", returned.size(), " values, but must carry ", count);
  }
  for (size_t i = 0; i < count; ++i) {
    if (given[i] == returned[i]) continue;
    bad_format("its body takes ", given[i], " but gives ", returned[i], " for carried value ", i);
  }
}

std::vector<graph::Block> only(graph::Block block) {
  std::vector<graph::Block> blocks;
  blocks.push_back(std::move(block));
  return blocks;
}

ValueIds branch(NodeReader& node) {
  const ValueId condition = node.input(0);
  std::vector<graph::Block> blocks = only(node.block("then_branch", {}));
  blocks.push_back(node.block("else_branch", {}));
  const std::vector<DType> results = dtypes_of(node, blocks[0].outputs);
  const std::vector<DType> others = dtypes_of(node, blocks[1].outputs);
  if (results != others) bad_format("one branch gives ", results, ", but the other ", others);
  return node.add_control(graph::If{}, {condition}, std::move(blocks), results);
}

// Gives each step of a loop its own seed, if the model draws random numbers.
void vary_seed(NodeReader& node, Scope& scope, ValueId step) {
  constexpr int64_t kPrime = 1'000'003;
  if (scope.seed != kAbsent) scope.seed = (Term{&node, scope.seed} * kPrime + Term{&node, step}).id;
}

// ONNX lays a loop out as we do. But what the body appends to a sequence becomes an item to stack.
class LoopImporter {
 public:
  explicit LoopImporter(NodeReader& node) : node_(node) {
    operands_ = {node.optional_input(LoopLayout::kTripCount),
                 node.optional_input(LoopLayout::kCondition)};
    for (size_t i = operands_.size(); i < node.operands().size(); ++i) {
      const ValueId value = node.any_input(i);
      carried_.push_back({value});
      if (node.sequence_of(value) == nullptr) operands_.push_back(node.input(i));
    }
  }

  ValueIds run() {
    std::vector<DType> inputs{kInt64, kBool};
    for (const Carried& each : carried_) inputs.push_back(node_.dtype(each.initial));
    graph::Block body =
        node_.block("body", inputs,
                    {[this](graph::Block& open, Scope& scope) { enter(open, scope); },
                     [this](graph::Block& open) { leave(open); }});
    const LoopLayout layout{false, operands_.size() - LoopLayout().first_carried_input()};
    const std::vector<DType> dtypes =
        dtypes_of(node_, std::span(body.outputs).subspan(layout.first_carried_output()));
    require_carried(dtypes_of(node_, layout.carried_inputs(operands_)), dtypes, layout.carried);
    const ValueIds made =
        node_.add_control(graph::Loop{}, operands_, only(std::move(body)), dtypes);

    ValueIds results;
    auto tensor = made.begin();
    auto stack = made.begin() + static_cast<int64_t>(layout.carried);
    for (const Carried& each : carried_) {
      if (node_.sequence_of(each.initial) == nullptr) {
        results.push_back(*tensor++);
      } else {
        results.push_back(each.appended == 0 ? each.initial : extended(each, *stack++));
      }
    }
    results.insert(results.end(), stack, made.end());
    return results;
  }

 private:
  struct Carried {
    ValueId initial;
    ValueId input = kAbsent;  // Of the block.
    size_t appended = 0;      // The pieces that a step adds to a sequence.
    bool is_one_item = false;
  };

  void enter(graph::Block& body, Scope& scope) {
    vary_seed(node_, scope, body.inputs[LoopLayout::kIteration]);
    const ValueIds all = std::exchange(
        body.inputs, {body.inputs[LoopLayout::kIteration], body.inputs[LoopLayout::kCondition]});
    for (size_t i = 0; i < carried_.size(); ++i) {
      const ValueId input = carried_[i].input = all[LoopLayout().first_carried_input() + i];
      if (node_.sequence_of(carried_[i].initial) == nullptr) {
        body.inputs.push_back(input);
        continue;
      }
      const ValueId sequence = node_.add_sequence({node_.dtype(input), {}, {}, input});
      for (auto& [name, value] : scope.values) value = value == input ? sequence : value;
    }
  }

  void leave(graph::Block& body) {
    const ValueIds all = body.outputs;
    if (all.empty() || node_.dtype(all[LoopLayout::kNextCondition]) != kBool)
      bad_format("the first output of its body must be a bool condition");
    if (all.size() <= carried_.size())
      bad_format("its body gives ", all.size() - 1, " values, but must carry ", carried_.size());
    body.outputs = {all[LoopLayout::kNextCondition]};
    ValueIds items;
    auto next = all.begin() + 1;
    for (Carried& each : carried_) {
      const ValueId value = *next++;
      if (node_.sequence_of(each.initial) == nullptr) {
        body.outputs.push_back(value);
        continue;
      }
      const Sequence* sequence = node_.sequence_of(value);
      if (sequence == nullptr || sequence->carried_in != each.input)
        fail(ErrorKind::kUnsupported, "a Loop that does more to a sequence than append to it");
      const std::vector<Sequence::Piece>& pieces = sequence->pieces;
      each.appended = pieces.size();
      each.is_one_item = pieces.size() == 1 && !pieces[0].is_stack;
      if (!pieces.empty())
        items.push_back(each.is_one_item ? pieces[0].value : join(node_, pieces, 0, true).id);
    }
    body.outputs.insert(body.outputs.end(), items.begin(), items.end());
    body.outputs.insert(body.outputs.end(), next, all.end());
  }

  ValueId extended(const Carried& carried, ValueId stack) {
    Sequence sequence = *node_.sequence_of(carried.initial);
    if (sequence.chunks) fail(ErrorKind::kUnsupported, "a Loop that appends to a split tensor");
    sequence.dtype = node_.dtype(stack);
    sequence.pieces.push_back(
        {carried.is_one_item ? stack : join(node_, {{stack, true}}, 0, false).id, true});
    return node_.add_sequence(std::move(sequence));
  }

  NodeReader& node_;
  ValueIds operands_;
  std::vector<Carried> carried_;
};

ValueIds loop(NodeReader& node) { return LoopImporter(node).run(); }

// One value for each sequence; zeros if the attribute is absent.
Ints per_sequence(NodeReader& node, std::string_view name, size_t count) {
  Ints values = node.ints(name);
  if (values.empty()) values.resize(count);
  if (values.size() != count) bad_format(name, " needs ", count, " values, but is ", values);
  return values;
}

ValueIds scan(NodeReader& node) {
  if (node.opset() < 9) fail(ErrorKind::kUnsupported, "operator Scan before opset 9");
  ValueIds operands = node.inputs();
  const int64_t declared = node.required<int64_t>("num_scan_inputs");
  if (declared < 1 || declared > std::ssize(operands)) {
    bad_format("num_scan_inputs is ", declared, ", but it has ", operands.size(), " inputs");
  }
  const auto sequences = static_cast<size_t>(declared);
  const size_t carried = operands.size() - sequences;
  const Ints input_axes = per_sequence(node, "scan_input_axes", sequences);
  const Ints input_directions = per_sequence(node, "scan_input_directions", sequences);
  for (size_t i = 0; i < sequences; ++i) {
    ValueId& x = operands[carried + i];
    x = Term{&node, x}.move_axis(input_axes[i], 0).id;
    if (input_directions[i] != 0) x = Term{&node, x}.reversed(0).id;
  }

  const std::vector<DType> given = dtypes_of(node, operands);
  BlockHooks hooks;
  if (node.scope().seed != kAbsent) {
    operands.push_back(Term{&node, operands.back()}.size(0).range().id);
    hooks.enter = [&](graph::Block& open, Scope& scope) {
      vary_seed(node, scope, open.inputs.emplace_back(node.declare(kInt64)));
    };
  }
  graph::Block body = node.block("body", given, hooks);
  const std::vector<DType> returned = dtypes_of(node, body.outputs);
  require_carried(given, returned, carried);
  ValueIds results = node.add_control(graph::Scan{static_cast<int64_t>(carried)}, operands,
                                      only(std::move(body)), returned);

  const size_t stacked = results.size() - carried;
  const Ints output_axes = per_sequence(node, "scan_output_axes", stacked);
  const Ints output_directions = per_sequence(node, "scan_output_directions", stacked);
  for (size_t i = 0; i < stacked; ++i) {
    ValueId& y = results[carried + i];
    if (output_directions[i] != 0) y = Term{&node, y}.reversed(0).id;
    y = Term{&node, y}.move_axis(0, output_axes[i]).id;
  }
  return results;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"If", branch, "Branches may differ in shape and rank"},
    {"Loop", loop, "May append to a sequence that it carries, but not read it"},
    {"Scan", scan, "From opset 9; any axes and directions"},
});

}  // namespace

Operators control_operators() { return kOperators; }

}  // namespace revenant::onnx
