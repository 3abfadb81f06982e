// ONNX's LSTM has no projection, so each direction of such a layer becomes a Scan.
#include "revenant/base/text.h"
#include "revenant/export/onnx/emit/ops.h"

namespace revenant::onnx {
namespace {

using ops::Recurrent;

// bool[time, batch, 1]: whether a step lies within its sequence. A bad length fails to index.
std::string step_mask(const NodeWriter& in, const std::string& x) {
  Exporter& out = in.out;
  const std::string time = out.add("Squeeze", {out.shape(x, 0, 1)});
  const auto up_to = [&](const std::string& limit) {
    return out.add("Range", {out.integer(0), limit, out.integer(1)});
  };
  const std::string lengths = out.add(
      "Gather",
      {up_to(out.add("Add", {time, out.integer(1)})),
       refuse_negative(out, in.operand(Recurrent::kLengths), in.dtype(Recurrent::kLengths))});
  return out.add("Less", {out.add("Unsqueeze", {up_to(time), out.list({1, 2})}),
                          out.add("Unsqueeze", {lengths, out.list({1})})});
}

// One direction of one layer.
class Pass {
 public:
  Pass(const Recurrent& op, const NodeWriter& in, int64_t layer, int64_t direction)
      : op_(op),
        in_(in),
        out_(in.out),
        direction_(direction),
        pass_(layer * op.directions() + direction) {}

  // Gives h_n, c_n and the output.
  Names emit(const std::string& x, const Names& states, const std::string& mask) const {
    if (in_.has(index(Recurrent::kPeepholes)) || op_.clip > 0 || op_.input_forget ||
        !op_.activations.empty()) {
      fail(ErrorKind::kUnsupported, "an LSTM with a projection can be written as ONNX only with ",
           "the usual activations, and no peepholes, clip or coupled gates");
    }
    std::string driven = out_.add("MatMul", {x, transposed(Recurrent::kWeightIh)});
    for (const Recurrent::WeightSlot bias : {Recurrent::kBiasIh, Recurrent::kBiasHh}) {
      if (in_.has(index(bias))) driven = out_.add("Add", {driven, in_.operand(index(bias))});
    }
    Names inputs{initial(states[0], x, 0), initial(states[1], x, 1), driven};
    if (!mask.empty()) inputs.push_back(mask);

    const int64_t backwards = op_.direction == Recurrent::Direction::kReverse ? 1 : direction_;
    const AttributeDefs attributes{{"body", body(!mask.empty())},
                                   {"num_scan_inputs", std::ssize(inputs) - 2},
                                   {"scan_input_directions", Ints(inputs.size() - 2, backwards)},
                                   {"scan_output_directions", Ints{backwards}}};
    return out_.add_many("Scan", inputs, attributes, 3);
  }

 private:
  size_t index(Recurrent::WeightSlot slot) const { return Recurrent::weight_index(pass_, slot); }

  std::string transposed(Recurrent::WeightSlot slot) const {
    return out_.transpose(in_.operand(index(slot)), {1, 0});
  }

  // This direction's [batch, size] of `state`, or zeros as wide as that axis of the projection.
  std::string initial(const std::string& state, const std::string& x, int64_t axis) const {
    if (!state.empty()) return out_.add("Gather", {state, out_.integer(direction_)});
    const std::string width = out_.shape(in_.operand(index(Recurrent::kWeightHr)), axis, axis + 1);
    const std::string sizes = out_.concat({out_.shape(x, 1, 2), width});
    return out_.add("Expand", {out_.scalar(0, in_.dtype(0)), sizes});
  }

  std::shared_ptr<GraphDef> body(bool is_masked) const {
    const DType dtype = in_.dtype(0);
    const std::string h = out_.unique_name("h");
    const std::string c = out_.unique_name("c");
    const std::string driven = out_.unique_name("gates");
    const std::string active = out_.unique_name("active");
    std::vector<ValueDef> inputs{{h, dtype}, {c, dtype}, {driven, dtype}};
    if (is_masked) inputs.push_back({active, kBool});
    const std::string recurrence = transposed(Recurrent::kWeightHh);
    const std::string projection = transposed(Recurrent::kWeightHr);
    const auto if_active = [&](const std::string& value, const std::string& otherwise) {
      return ValueDef{is_masked ? out_.add("Where", {active, value, otherwise}) : value, dtype};
    };
    return out_.subgraph("step", inputs, [&] {
      const auto [hidden, cell] =
          step(out_.add("Add", {driven, out_.add("MatMul", {h, recurrence})}), c);
      const std::string projected = out_.add("MatMul", {hidden, projection});
      return std::vector{if_active(projected, h), if_active(cell, c),
                         if_active(projected, out_.scalar(0, dtype))};
    });
  }

  // The hidden state before its projection, and the next cell state.
  std::pair<std::string, std::string> step(const std::string& sums, const std::string& c) const {
    Names gates =
        out_.add_many("Split", {sums}, {{"axis", int64_t{1}}, {"num_outputs", int64_t{4}}}, 4);
    if (op_.gate_order == Recurrent::GateOrder::kOnnx)
      gates = {gates[0], gates[2], gates[3], gates[1]};
    const auto gated = [&](size_t gate, const std::string& value) {
      return out_.add("Mul", {out_.add("Sigmoid", {gates[gate]}), value});
    };
    const std::string cell = out_.add("Add", {gated(1, c), gated(0, out_.add("Tanh", {gates[2]}))});
    return {gated(3, out_.add("Tanh", {cell})), cell};
  }

  const Recurrent& op_;
  const NodeWriter& in_;
  Exporter& out_;
  int64_t direction_;
  int64_t pass_;
};

}  // namespace

Names emit_projected_layer(const Recurrent& op, const NodeWriter& in, int64_t layer,
                           const std::string& x, const Names& states) {
  Exporter& out = in.out;
  const std::string mask = in.has(Recurrent::kLengths) ? step_mask(in, x) : "";
  Names outputs;
  Names hidden;
  Names cells;
  for (int64_t direction = 0; direction < op.directions(); ++direction) {
    const Names results = Pass(op, in, layer, direction).emit(x, states, mask);
    hidden.push_back(out.add("Unsqueeze", {results[0], out.list({0})}));
    cells.push_back(out.add("Unsqueeze", {results[1], out.list({0})}));
    outputs.push_back(results[2]);
  }
  return {out.concat(outputs, 2), out.concat(hidden), out.concat(cells)};
}

}  // namespace revenant::onnx
