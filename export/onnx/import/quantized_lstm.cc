// com.microsoft's DynamicQuantizeLSTM. As ONNX Runtime does, it quantises the input once for the
// whole sequence, and the hidden state anew at each step.
#include "revenant/base/text.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/quantized.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using enum ops::UnaryKind;
using Terms = NodeReader::Terms;

// The positions of the inputs, under ONNX Runtime's names.
enum Input : uint8_t {
  kX = 0,
  kW,
  kR,
  kB,
  kSequenceLens,
  kInitialH,
  kInitialC,
  kP,
  kWScale,
  kWZeroPoint,
  kRScale,
  kRZeroPoint
};

Terms split(Term x, size_t count) {
  Terms parts;
  for (const ValueId id :
       x.out->add_many(ops::Split{-1, static_cast<int64_t>(count)}, {x.id}, count))
    parts.push_back({x.out, id});
  return parts;
}

// One direction.
class Pass {
 public:
  Pass(NodeReader& node, const ops::Recurrent& options, int64_t index)
      : node_(node),
        options_(options),
        index_(index),
        is_reversed_(index == 1 || options.direction == ops::Recurrent::Direction::kReverse),
        lengths_(node.optional_term(kSequenceLens)),
        recurrence_(required(kR)),
        scale_(required(kRScale)),
        zero_(required(kRZeroPoint)) {
    if (const Term peepholes = own(kP); peepholes.is_present()) peepholes_ = split(peepholes, 3);
  }

  // The output, the last hidden state and the last cell state.
  Terms run() {
    Term x = node_.term(kX);
    Term is_running;
    if (lengths_.is_present()) {
      lengths_ = lengths_.to(kInt64);
      const Term times = x.size(0).range().unsqueeze({1, 2});
      is_running = times < lengths_.unsqueeze({1});
      // The steps that no row takes do not count towards the scale.
      x = (times < lengths_.reduce(ops::ReduceKind::kMax, {})).choose(x, 0);
    }
    Term bias = own(kB);
    if (bias.is_present()) {
      const Terms halves = split(bias, 2);
      bias = halves[0] + halves[1];
    }
    const Term sums =
        in_order(x).then(ops::QuantizedMatMul{},
                         {required(kW), Term(), required(kWZeroPoint), required(kWScale), bias});
    const Term h = initial(kInitialH, x);
    const Term c = initial(kInitialC, x);
    if (!lengths_.is_present()) {
      const Terms results = node_.scan({h, c}, {sums}, [&](const Terms& in) -> Terms {
        const Terms next = step(in[2], in[0], in[1]);
        return {next[0], next[1], next[0]};
      });
      return {in_order(results[2]), results[0], results[1]};
    }
    // A row that has ended gives zeros, to the output and to the next step's quantisation.
    const Terms results = node_.scan({h, h, c}, {sums, is_running}, [&](const Terms& in) -> Terms {
      const Terms next = step(in[3], in[0], in[2]);
      const Term output = in[4].choose(next[0], 0);
      return {output, in[4].choose(next[0], in[1]), in[4].choose(next[1], in[2]), output};
    });
    const Term has_run = lengths_.unsqueeze({1}) > 0;
    return {in_order(results[3]), has_run.choose(results[1], 0), has_run.choose(results[2], 0)};
  }

 private:
  // This direction's part of an input, as a view.
  Term own(Input input) const {
    const Term all = node_.optional_term(input);
    return all.is_present() ? all.slice(0, index_, index_ + 1).squeeze(0) : all;
  }

  Term required(Input input) const {
    node_.input(input);
    return own(input);
  }

  Term initial(Input input, Term x) const {
    const Term given = own(input);
    return given.is_present() ? given : x.number(0).expand({x.size(1), recurrence_.size(0)});
  }

  Term in_order(Term sequence) const {
    if (!is_reversed_) return sequence;
    if (!lengths_.is_present()) return sequence.reversed(0);
    return reverse_rows(sequence.move_axis(1, 0), lengths_).move_axis(0, 1);
  }

  // The next hidden state and cell state.
  Terms step(Term of_input, Term h, Term c) const {
    enum Gate : uint8_t { kInput, kOutput, kForget, kCell };
    const Terms sums =
        split(of_input + h.then(ops::QuantizedMatMul{}, {recurrence_, Term(), zero_, scale_}), 4);
    const auto gate = [&](Gate which, Term cell) {
      Term sum = sums[which];
      if (which != kCell && !peepholes_.empty()) sum = sum + peepholes_[which] * cell;
      if (options_.clip > 0) sum = sum.clamp(-options_.clip, options_.clip);
      return sum.apply(which == kCell ? kTanh : kSigmoid);
    };
    const Term input = gate(kInput, c);
    const Term kept = (options_.input_forget ? 1 - input : gate(kForget, c)) * c;
    const Term next_c = kept + input * gate(kCell, c);
    return {gate(kOutput, next_c) * next_c.apply(kTanh), next_c};
  }

  NodeReader& node_;
  const ops::Recurrent& options_;
  int64_t index_;
  bool is_reversed_;
  Term lengths_;
  Term recurrence_;
  Term scale_;
  Term zero_;
  Terms peepholes_;
};

}  // namespace

ValueIds quantized_lstm(NodeReader& node, const ops::Recurrent& options) {
  if (!options.activations.empty() || options.batch_first)
    fail(ErrorKind::kUnsupported, "DynamicQuantizeLSTM with unusual activations or layout");
  node.integer("hidden_size", 0);  // The weights tell it.
  std::vector<Terms> passes;
  for (int64_t index = 0; index < options.directions(); ++index)
    passes.push_back(Pass(node, options, index).run());
  ValueIds results;
  for (size_t i = 0; i < passes[0].size(); ++i) {
    const int64_t axis = i == 0 ? 1 : 0;
    const Term first = passes[0][i].unsqueeze({axis});
    results.push_back(
        (passes.size() == 1 ? first : first.concat(axis, {passes[1][i].unsqueeze({axis})})).id);
  }
  return results;
}

}  // namespace revenant::onnx
