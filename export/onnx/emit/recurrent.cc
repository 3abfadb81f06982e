#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/export/onnx/emit/ops.h"
#include "revenant/export/onnx/format/enums.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/functions/shaping.h"

namespace revenant::onnx {
namespace {

using ops::Recurrent;
using Cell = Recurrent::Cell;
using Slots = std::vector<Recurrent::WeightSlot>;

int64_t hidden_size(const NodeWriter& in) {
  const size_t index = Recurrent::weight_index(0, Recurrent::kWeightHh);
  const Tensor weight = in.out.constant_of(in.id(index));
  const std::optional<Dim> size = weight.defined() ? weight.size(-1) : in.size(index, 1);
  if (!size || size->is_symbolic()) {
    fail(ErrorKind::kUnsupported,
         "ONNX needs a recurrent layer's hidden size to be a fixed number");
  }
  return size->value();
}

// Joins one layer's weights into one of ONNX's inputs: as an initialiser if they are constant, and
// by nodes otherwise.
class WeightPacker {
 public:
  WeightPacker(const Recurrent& op, const NodeWriter& in, int64_t layer)
      : op_(op), in_(in), layer_(layer), hidden_(hidden_size(in)) {}

  // Empty if every part is absent. `letter` is ONNX's name for the input.
  std::string pack(const char* letter, const Slots& slots) const {
    std::vector<size_t> parts;
    for (int64_t direction = 0; direction < op_.directions(); ++direction) {
      for (const Recurrent::WeightSlot slot : slots) {
        parts.push_back(Recurrent::weight_index(layer_ * op_.directions() + direction, slot));
      }
    }
    if (std::ranges::none_of(parts, [&](size_t part) { return in_.has(part); })) return {};
    const auto is_constant = [&](size_t part) {
      return !in_.has(part) || in_.out.constant_of(in_.id(part)).defined();
    };
    const std::vector<size_t> order = gate_order(slots[0]);
    if (!std::ranges::all_of(parts, is_constant)) return by_nodes(parts, slots[0], order);
    return in_.out.constant(folded(parts, slots[0], order), text(prefix(), letter, "_l", layer_));
  }

 private:
  // Which of our blocks of rows each of ONNX's is; one block if no reordering is needed.
  std::vector<size_t> gate_order(Recurrent::WeightSlot slot) const {
    if (op_.gate_order == Recurrent::GateOrder::kOnnx || op_.cell == Cell::kRnn ||
        slot == Recurrent::kPeepholes) {
      return {0};
    }
    return op_.cell == Cell::kGru ? std::vector<size_t>{1, 0, 2} : std::vector<size_t>{0, 3, 1, 2};
  }

  // The module's path, from a weight's name.
  std::string prefix() const {
    const std::string name = in_.operand(Recurrent::weight_index(0, Recurrent::kWeightIh));
    const size_t end = name.rfind("weight_ih");
    return end == std::string::npos ? text(op_.label(), ".") : name.substr(0, end);
  }

  int64_t rows(Recurrent::WeightSlot slot) const {
    return (slot == Recurrent::kPeepholes ? 3 : op_.gates()) * hidden_;
  }

  static bool is_matrix(Recurrent::WeightSlot slot) {
    return slot == Recurrent::kWeightIh || slot == Recurrent::kWeightHh;
  }

  Tensor folded(const std::vector<size_t>& parts, Recurrent::WeightSlot slot,
                const std::vector<size_t>& order) const {
    Tensors blocks;
    for (const size_t part : parts) {
      const Tensor whole =
          in_.has(part) ? in_.out.constant_of(in_.id(part)) : zeros({rows(slot)}, in_.dtype(0));
      const Tensors gates = split(whole, Shape(order.size(), rows(slot) / std::ssize(order)));
      for (const size_t gate : order) blocks.push_back(gates[gate]);
    }
    const Tensor joined = cat(blocks);
    if (!is_matrix(slot)) return reshape(joined, {op_.directions(), -1});
    return reshape(joined, {op_.directions(), rows(slot), joined.size(1)});
  }

  std::string by_nodes(const std::vector<size_t>& parts, Recurrent::WeightSlot slot,
                       const std::vector<size_t>& order) const {
    Exporter& out = in_.out;
    Names blocks;
    for (const size_t part : parts) {
      Names gates{in_.has(part) ? in_.operand(part)
                                : out.constant(zeros({rows(slot)}, in_.dtype(0)))};
      if (order.size() > 1) {
        gates = out.add_many("Split", gates, {{"num_outputs", std::ssize(order)}}, order.size());
      }
      for (const size_t gate : order) blocks.push_back(gates[gate]);
    }
    const std::string joined = out.concat(blocks);
    const Ints sizes =
        is_matrix(slot) ? Ints{op_.directions(), rows(slot), -1} : Ints{op_.directions(), -1};
    return out.add("Reshape", {joined, out.list(sizes)});
  }

  const Recurrent& op_;
  const NodeWriter& in_;
  int64_t layer_;
  int64_t hidden_;
};

// ONNX lists a value only for the activations that take one. ONNX Runtime reads an RNN's by
// direction, so those are all listed.
void append_parameters(const Recurrent& op, const char* name, const std::vector<double>& values,
                       std::optional<double> ActivationDefaults::* parameter,
                       AttributeDefs& attributes) {
  std::vector<double> listed;
  bool is_needed = false;
  for (size_t i = 0; i < op.activations.size(); ++i) {
    const bool takes = (defaults_of(op.activations[i]).*parameter).has_value();
    is_needed = is_needed || takes;
    if (takes || op.cell == Cell::kRnn) listed.push_back(values.empty() ? 0 : values.at(i));
  }
  if (is_needed) attributes.push_back({name, listed});
}

AttributeDefs attributes_of(const Recurrent& op, int64_t hidden) {
  AttributeDefs attributes{{"hidden_size", hidden},
                           {"direction", std::string(name_in(kDirections, op.direction))}};
  if (op.cell == Cell::kGru)
    attributes.push_back(flag("linear_before_reset", op.linear_before_reset));
  if (op.cell == Cell::kLstm && op.input_forget) attributes.push_back(flag("input_forget", true));
  if (op.clip > 0) attributes.push_back({"clip", op.clip});
  if (op.activations.empty()) return attributes;
  Names names;
  for (const Recurrent::Activation activation : op.activations) {
    names.emplace_back(name_in(kActivations, activation));
  }
  attributes.push_back({"activations", names});
  append_parameters(op, "activation_alpha", op.alphas, &ActivationDefaults::alpha, attributes);
  append_parameters(op, "activation_beta", op.betas, &ActivationDefaults::beta, attributes);
  return attributes;
}

// ONNX takes int32 lengths. Wider ones are clipped first, so that a bad one cannot wrap into range.
std::string sequence_lens(const NodeWriter& in) {
  if (!in.has(Recurrent::kLengths) || in.dtype(Recurrent::kLengths) == kInt32) {
    return in.operand(Recurrent::kLengths);
  }
  Exporter& out = in.out;
  const std::string bounded =
      out.add("Clip", {in.operand(Recurrent::kLengths), out.integer(-1), out.integer(INT32_MAX)});
  return out.cast(bounded, kInt64, kInt32);
}

const char* operator_of(Cell cell) {
  switch (cell) {
    case Cell::kRnn:
      return "RNN";
    case Cell::kGru:
      return "GRU";
    case Cell::kLstm:
      break;
  }
  return "LSTM";
}

Names emit_layer(const Recurrent& op, const NodeWriter& in, int64_t layer, const std::string& x,
                 const Names& states) {
  Exporter& out = in.out;
  const WeightPacker weights(op, in, layer);
  const int64_t hidden = hidden_size(in);
  Names inputs{x, weights.pack("W", {Recurrent::kWeightIh}),
               weights.pack("R", {Recurrent::kWeightHh}),
               weights.pack("B", {Recurrent::kBiasIh, Recurrent::kBiasHh}), sequence_lens(in)};
  inputs.insert(inputs.end(), states.begin(), states.end());
  if (op.cell == Cell::kLstm) inputs.push_back(weights.pack("P", {Recurrent::kPeepholes}));
  Names results =
      out.add_many(operator_of(op.cell), inputs, attributes_of(op, hidden), 1 + states.size());
  if (op.directions() == 1) {
    results[0] = out.add("Squeeze", {results[0], out.list({1})});
  } else {
    const std::string y = out.transpose(results[0], {0, 2, 1, 3});
    results[0] = out.add("Reshape", {y, out.list({0, 0, 2 * hidden})});
  }
  return results;
}

// Which sequences are empty, to broadcast over a state; no name if none can be.
std::string empty_sequences(const Recurrent& op, const NodeWriter& in, const std::string& x) {
  Exporter& out = in.out;
  if (in.has(Recurrent::kLengths)) {
    const std::string column =
        out.add("Unsqueeze", {in.operand(Recurrent::kLengths), out.list({1})});
    return out.add("Equal", {column, out.scalar(0, in.dtype(Recurrent::kLengths))});
  }
  const std::optional<Dim> time = in.size(Recurrent::kInput, op.batch_first ? 1 : 0);
  if (time && symbolic::lower_bound(*time) > 0) return {};
  return out.add("Equal", {out.shape(x, 0, 1), out.integer(0)});
}

// The rows of h0 and c0 that belong to one layer.
Names initial_states(const Recurrent& op, const NodeWriter& in, int64_t layer) {
  Names states{in.operand(Recurrent::kH0)};
  if (op.cell == Cell::kLstm) states.push_back(in.operand(Recurrent::kC0));
  for (std::string& state : states) {
    if (state.empty() || op.layers == 1) continue;
    state = in.out.add("Slice", {state, in.out.list({layer * op.directions()}),
                                 in.out.list({(layer + 1) * op.directions()})});
  }
  return states;
}

}  // namespace

Names emit(const Recurrent& op, const NodeWriter& in) {
  // A node from a file may never have met its rule.
  op.check_structure(in.node.operands.size(), [&](size_t index) { return in.has(index); });
  Exporter& out = in.out;
  const auto in_other_layout = [&](const std::string& x) {
    return op.batch_first ? out.transpose(x, {1, 0, 2}) : x;
  };
  const bool is_projected = in.has(Recurrent::weight_index(0, Recurrent::kWeightHr));
  std::string x = in_other_layout(in.operand(Recurrent::kInput));
  const std::string is_empty = is_projected ? "" : empty_sequences(op, in, x);

  std::vector<Names> final_states(op.cell == Cell::kLstm ? 2 : 1);
  for (int64_t layer = 0; layer < op.layers; ++layer) {
    const Names results = (is_projected ? emit_projected_layer : emit_layer)(
        op, in, layer, x, initial_states(op, in, layer));
    x = results[0];
    for (size_t i = 0; i < final_states.size(); ++i) final_states[i].push_back(results[i + 1]);
  }

  Names results{""};
  for (const Names& layers : final_states) {
    const std::string initial = in.operand(results.size());
    std::string state = out.concat(layers);
    // An empty sequence keeps its state here, where ONNX Runtime gives zeros.
    if (!initial.empty() && !is_empty.empty()) state = out.add("Where", {is_empty, initial, state});
    results.push_back(state);
  }
  results[0] = in_other_layout(x);
  return results;
}

}  // namespace revenant::onnx
