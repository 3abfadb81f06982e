#include "revenant/export/onnx/emit/ops.h"

#include "revenant/base/text.h"
#include "revenant/graph/loops.h"
#include "revenant/tensor/functions/shaping.h"

namespace revenant::onnx {
namespace {

// A runtime needs the shapes of what is stacked for when there are no iterations.
void declare_outputs(const NodeWriter& in, GraphDef& body, size_t first) {
  for (size_t i = first; i < body.outputs.size(); ++i) {
    ValueDef& output = body.outputs[i];
    output = declaration(output.name, in.out.value(in.node.blocks[0].outputs[i]));
    if (!output.dims) continue;
    for (DimDef& dim : *output.dims) dim.name.clear();
  }
}

Names emit(const graph::If& /*op*/, const NodeWriter& in) {
  const AttributeDefs branches{{"then_branch", in.out.block(in.node.blocks[0], "then")},
                               {"else_branch", in.out.block(in.node.blocks[1], "else")}};
  return in.out.add_many("If", in.operands(), branches, in.node.results.size());
}

Names emit(const graph::Loop& /*op*/, const NodeWriter& in) {
  using graph::LoopLayout;
  const LoopLayout layout = LoopLayout::of(in.node);
  Names inputs{in.scalar(LoopLayout::kTripCount), in.scalar(LoopLayout::kCondition)};
  for (const ValueId id : layout.carried_inputs(in.node.operands))
    inputs.push_back(in.out.name(id));
  const std::shared_ptr<GraphDef> body = in.out.block(in.node.blocks[0], "body");
  body->inputs[LoopLayout::kIteration].dims.emplace();
  body->inputs[LoopLayout::kCondition].dims.emplace();
  declare_outputs(in, *body, layout.first_item());
  return in.out.add_many("Loop", inputs, {{"body", body}}, in.node.results.size());
}

Names emit(const graph::Scan& op, const NodeWriter& in) {
  const std::shared_ptr<GraphDef> body = in.out.block(in.node.blocks[0], "body");
  declare_outputs(in, *body, 0);  // ONNX Runtime also wants the rank of what is carried.
  const AttributeDefs attributes{{"body", body},
                                 {"num_scan_inputs", std::ssize(in.node.operands) - op.carried}};
  return in.out.add_many("Scan", in.operands(), attributes, in.node.results.size());
}

template <typename Struct>
concept NeverInGraphs = std::same_as<Struct, ops::Assign> || std::same_as<Struct, ops::Fused>;

// An op in the list that lacks an emit() does not compile.
template <typename... Structs>
std::optional<Names> emit_one_of(const NodeWriter& in, ops::List<Structs...> /*list*/) {
  std::optional<Names> results;
  const auto try_struct = [&]<typename Struct>(const Struct* op) {
    if constexpr (!NeverInGraphs<Struct>) {
      if (op != nullptr) results = emit(*op, in);
    }
  };
  (try_struct(in.node.op.as<Structs>()), ...);
  return results;
}

}  // namespace

Names emit_node(const NodeWriter& in) {
  std::optional<Names> results = emit_one_of(in, ops::All{});
  if (!results) results = emit_one_of(in, ops::List<graph::If, graph::Loop, graph::Scan>{});
  if (!results) fail(ErrorKind::kUnsupported, in.node.op.label(), " has no form in ONNX");
  return *results;
}

ValueId NodeWriter::id(size_t index) const {
  return index < node.operands.size() ? node.operands[index] : kAbsent;
}

std::optional<size_t> NodeWriter::rank(size_t index) const {
  const std::optional<Shape>& sizes = out.value(id(index)).sizes;
  return sizes ? std::optional(sizes->size()) : std::nullopt;
}

std::optional<Dim> NodeWriter::size(size_t index, size_t axis) const {
  const std::optional<Shape>& sizes = out.value(id(index)).sizes;
  return sizes && axis < sizes->size() ? std::optional((*sizes)[axis]) : std::nullopt;
}

std::string NodeWriter::operand_as(size_t index, DType dtype) const {
  return has(index) ? out.cast(operand(index), this->dtype(index), dtype) : "";
}

std::string NodeWriter::list(size_t index) const {
  if (!has(index)) return {};
  const std::string values = operand_as(index, kInt64);
  return rank(index).value_or(1) == 1 ? values : out.flat(values);
}

std::string NodeWriter::scalar(size_t index) const {
  if (!has(index) || rank(index) == 0) return operand(index);
  const Tensor known = out.constant_of(id(index));
  if (known.defined() && known.numel() == 1) return out.constant(reshape(known, {}));
  return out.add("Reshape", {operand(index), out.list({})});
}

Names NodeWriter::operands() const {
  Names names;
  for (const ValueId operand : node.operands) names.push_back(out.name(operand));
  return names;
}

}  // namespace revenant::onnx
