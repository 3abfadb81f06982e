#include <array>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/graph/loops.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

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

// ONNX lays a loop out as we do.
ValueIds loop(NodeReader& node) {
  using graph::LoopLayout;
  ValueIds operands{node.optional_input(LoopLayout::kTripCount),
                    node.optional_input(LoopLayout::kCondition)};
  const ValueIds carried = node.inputs(operands.size());
  operands.insert(operands.end(), carried.begin(), carried.end());
  const std::vector<DType> given = dtypes_of(node, carried);
  std::vector<DType> inputs{kInt64, kBool};
  inputs.insert(inputs.end(), given.begin(), given.end());

  graph::Block body = node.block("body", inputs);
  if (body.outputs.empty() || node.dtype(body.outputs[LoopLayout::kNextCondition]) != kBool) {
    bad_format("the first output of its body must be a bool condition");
  }
  const std::vector<DType> results =
      dtypes_of(node, std::span(body.outputs).subspan(LoopLayout().first_carried_output()));
  require_carried(given, results, carried.size());
  return node.add_control(graph::Loop{}, operands, only(std::move(body)), results);
}

ValueId reversed(NodeReader& node, ValueId x) {
  return node.add(ops::Slice{},
                  {x, node.list({-1}), node.list({INT64_MIN}), node.list({0}), node.list({-1})});
}

// Swaps the axes before `middle` with those from there up to `last`, at any rank.
ValueId rotate_axes(NodeReader& node, ValueId x, int64_t middle, int64_t last) {
  // This slice takes everything; it is there to refuse an axis that is out of range.
  x = node.add(ops::Slice{}, {x, node.list({0}), node.list({INT64_MAX}), node.list({last})});
  const int64_t end = last == -1 || last == INT64_MAX ? INT64_MAX : last + 1;
  const ValueIds groups{node.add(ops::ShapeOf{0, middle}, {x}),
                        node.add(ops::ShapeOf{middle, end}, {x}),
                        node.add(ops::ShapeOf{end, INT64_MAX}, {x})};
  ValueIds counts;
  for (const ValueId group : groups) {
    counts.push_back(node.add(ops::Reduce{ops::Reduce::Kind::kProd, true}, {group}));
  }
  const ValueId merged = node.add(ops::Reshape{}, {x, node.add(ops::Concat{}, counts)});
  const ValueId sizes = node.add(ops::Concat{}, {groups[1], groups[0], groups[2]});
  return node.add(ops::Reshape{}, {node.add(ops::Permute{{1, 0, 2}}, {merged}), sizes});
}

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
    if (input_axes[i] != 0) x = rotate_axes(node, x, input_axes[i], input_axes[i]);
    if (input_directions[i] != 0) x = reversed(node, x);
  }

  const std::vector<DType> given = dtypes_of(node, operands);
  graph::Block body = node.block("body", given);
  const std::vector<DType> returned = dtypes_of(node, body.outputs);
  require_carried(given, returned, carried);
  ValueIds results = node.add_control(graph::Scan{static_cast<int64_t>(carried)}, operands,
                                      only(std::move(body)), returned);

  const size_t stacked = results.size() - carried;
  const Ints output_axes = per_sequence(node, "scan_output_axes", stacked);
  const Ints output_directions = per_sequence(node, "scan_output_directions", stacked);
  for (size_t i = 0; i < stacked; ++i) {
    ValueId& y = results[carried + i];
    if (output_directions[i] != 0) y = reversed(node, y);
    if (output_axes[i] != 0) y = rotate_axes(node, y, 1, output_axes[i]);
  }
  return results;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"If", branch, "Branches may differ in shape and rank"},
    {"Loop", loop, "Carries tensors, not sequences"},
    {"Scan", scan, "From opset 9; any axes and directions"},
});

}  // namespace

Operators control_operators() { return kOperators; }

}  // namespace revenant::onnx
