#include <algorithm>

#include "absl/functional/function_ref.h"
#include "revenant/graph/passes/affine_form.h"
#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::graph {
namespace {

using enum ops::Binary::Kind;
using enum ops::Unary::Kind;
using ops::Recurrent;

// What a gate's activation is given: input * x + recurrence * h + both biases.
struct Gate {
  Tensor input;
  Tensor recurrence;
  Tensor input_bias;
  Tensor recurrence_bias;
};

class CellMatcher {
 public:
  explicit CellMatcher(const LoopBody& body)
      : body_(body),
        states_(body.layout.carried_inputs(body.block.inputs)),
        next_(body.layout.carried_outputs(body.block.outputs)) {}

  std::optional<Patch> run() {
    if (states_.size() == 1) return match_rnn() || match_gru() ? build() : std::nullopt;
    for (hidden_ = 0; states_.size() == 2 && hidden_ < 2; ++hidden_) {
      if (match_lstm()) return build();
    }
    return std::nullopt;
  }

 private:
  using Pair = absl::FunctionRef<bool(ValueId, ValueId)>;

  ValueId h() const { return states_[hidden_]; }

  // Whether the value is that op, of operands that `fits` accepts in one order or the other.
  bool is_either_way(ValueId value, ops::Binary::Kind kind, Pair fits) const {
    const Node* node = body_.maker(value);
    return is(node, kind) && (fits(node->operands[0], node->operands[1]) ||
                              fits(node->operands[1], node->operands[0]));
  }

  // The operand of that function, or kAbsent if the value is something else.
  ValueId argument(ValueId value, ops::Unary::Kind kind) const {
    const Node* node = body_.maker(value);
    return is(node, kind) ? node->operands[0] : kAbsent;
  }

  // The other factor of a product with `factor`, or kAbsent.
  ValueId cofactor(ValueId product, ValueId factor) const {
    ValueId other = kAbsent;
    const bool is_found = is_either_way(product, kMul, [&](ValueId a, ValueId b) {
      other = b;
      return a == factor;
    });
    return is_found ? other : kAbsent;
  }

  bool is_complement(ValueId value, ValueId of) const {
    const Node* node = body_.maker(value);
    if (!is(node, kSub) || node->operands[1] != of) return false;
    const Tensor one = body_.constant(node->operands[0]);
    return one.defined() && one.numel() == 1 && one.dim() <= 2 && one.item<double>() == 1;
  }

  bool is_item(ValueId id) const {
    return std::ranges::count(body_.layout.sequences(body_.block.inputs), id) > 0;
  }

  // The sources of a form, with those that join two matrices taken apart. A state is as wide as
  // the form.
  std::map<ValueId, Tensor> plain_sources(const AffineForm& form) const {
    std::map<ValueId, Tensor> sources;
    for (const auto& [source, weight] : form.weights) {
      const Node* join = body_.maker(source);
      const auto* concat = join != nullptr ? join->op.as<ops::Concat>() : nullptr;
      bool is_new = true;
      if (concat == nullptr || join->operands.size() != 2 || std::abs(concat->axis) != 1) {
        is_new = sources.emplace(source, weight).second;
      } else {
        const int64_t border = is_item(join->operands[0]) ? -form.width() : form.width();
        is_new = sources.emplace(join->operands[0], slice(weight, 1, 0, border)).second &&
                 sources.emplace(join->operands[1], slice(weight, 1, border)).second;
      }
      if (!is_new) return {};
    }
    return sources;
  }

  // The value as a function of one item of a sequence, and of a source that `is_state` accepts.
  // A weight whose source is not there stays undefined.
  std::optional<Gate> partial_gate(ValueId value, absl::FunctionRef<bool(ValueId)> is_state) {
    const std::optional<AffineForm> form = affine_form(body_, value);
    if (!form || form->width() == 0) return std::nullopt;
    Gate gate{{}, {}, form->bias, zeros_like(form->bias)};
    for (const auto& [source, weight] : plain_sources(*form)) {
      if (is_item(source) && (x_ == kAbsent || x_ == source)) {
        x_ = source;
        gate.input = weight;
      } else if (!gate.recurrence.defined() && is_state(source) &&
                 weight.size(1) == form->width()) {
        gate.recurrence = weight;
      } else {
        return std::nullopt;
      }
    }
    return gate;
  }

  bool set_gate(size_t index, ValueId value, absl::FunctionRef<bool(ValueId)> is_state) {
    const std::optional<Gate> gate = partial_gate(value, is_state);
    if (!gate || !gate->input.defined() || !gate->recurrence.defined()) return false;
    gates_[index] = *gate;
    return true;
  }

  bool set_gate(size_t index, ValueId activated, ops::Unary::Kind activation) {
    return set_gate(index, argument(activated, activation), [&](ValueId id) { return id == h(); });
  }

  bool match_rnn() {
    op_ = {.cell = Recurrent::Cell::kRnn};
    if (set_gate(0, next_[0], kTanh)) return true;
    op_.activations = {Recurrent::Activation::kRelu};
    return set_gate(0, next_[0], kRelu);
  }

  bool match_lstm() {
    enum Place : uint8_t { kInput, kForget, kCell, kOutput };
    op_ = {.cell = Recurrent::Cell::kLstm};
    const ValueId c = states_[1 - hidden_];
    const ValueId next_c = next_[1 - hidden_];
    const auto is_output = [&](ValueId gate, ValueId squashed) {
      return argument(squashed, kTanh) == next_c && set_gate(kOutput, gate, kSigmoid);
    };
    const auto is_update = [&](ValueId kept, ValueId added) {
      return set_gate(kForget, cofactor(kept, c), kSigmoid) &&
             is_either_way(added, kMul, [&](ValueId gate, ValueId candidate) {
               return set_gate(kInput, gate, kSigmoid) && set_gate(kCell, candidate, kTanh);
             });
    };
    return is_either_way(next_[hidden_], kMul, is_output) && is_either_way(next_c, kAdd, is_update);
  }

  enum GruGate : uint8_t { kReset, kUpdate, kCandidate };

  bool match_gru() {
    op_ = {.cell = Recurrent::Cell::kGru};
    // Each finds gate * a + (1 - gate) * b.
    const auto is_blend = [&](ValueId first, ValueId second) {
      return is_either_way(first, kMul, [&](ValueId gate, ValueId a) {
        return is_either_way(second, kMul, [&](ValueId rest, ValueId b) {
          return is_complement(rest, gate) && match_gru_gates(gate, a, b);
        });
      });
    };
    const auto is_step_towards = [&](ValueId b, ValueId step) {
      return is_either_way(step, kMul, [&](ValueId gate, ValueId distance) {
        const Node* node = body_.maker(distance);
        return is(node, kSub) && node->operands[1] == b &&
               match_gru_gates(gate, node->operands[0], b);
      });
    };
    return is_either_way(next_[0], kAdd, is_blend) ||
           is_either_way(next_[0], kAdd, is_step_towards);
  }

  bool match_gru_gates(ValueId gate, ValueId a, ValueId b) {
    if ((a != h() && b != h()) || !set_gate(kUpdate, gate, kSigmoid)) return false;
    if (a != h()) {  // 1 - sigmoid(v) is sigmoid(-v).
      Gate& update = gates_[kUpdate];
      update = {-update.input, -update.recurrence, -update.input_bias, update.recurrence_bias};
    }
    const ValueId sum = argument(a == h() ? b : a, kTanh);
    op_.linear_before_reset = false;
    if (set_gate(kCandidate, sum,
                 [&](ValueId id) { return set_gate(kReset, cofactor(id, h()), kSigmoid); }))
      return true;
    op_.linear_before_reset = true;
    return is_either_way(sum, kAdd, [&](ValueId of_input, ValueId reset) {
      return is_either_way(reset, kMul, [&](ValueId reset_gate, ValueId of_state) {
        const std::optional<Gate> x = partial_gate(of_input, [](ValueId /*id*/) { return false; });
        const std::optional<Gate> state =
            partial_gate(of_state, [&](ValueId id) { return id == h(); });
        if (!x || !state || !x->input.defined() || state->input.defined() ||
            !state->recurrence.defined())
          return false;
        gates_[kCandidate] = {x->input, state->recurrence, x->input_bias, state->input_bias};
        return set_gate(kReset, reset_gate, kSigmoid);
      });
    });
  }

  // Whether the gates agree, and every value has the rank that the forms took it to have.
  bool is_regular() const {
    const auto is_matrix = [&](ValueId id) { return body_.graph.rank(id) == 2; };
    const auto fits = [&](const Gate& gate) {
      return same_shape(gate.input.sizes(), gates_[0].input.sizes()) &&
             same_shape(gate.recurrence.sizes(), gates_[0].recurrence.sizes()) &&
             gate.input.size(0) == gate.recurrence.size(0) && gate.input.size(1) > 0;
    };
    return std::all_of(gates_.begin(), gates_.begin() + op_.gates(), fits) && is_matrix(x_) &&
           std::ranges::all_of(states_, is_matrix) &&
           std::ranges::all_of(body_.layout.items(body_.block.outputs),
                               [&](ValueId item) { return item == next_[hidden_]; });
  }

  std::optional<Patch> build() const {
    if (!is_regular()) return std::nullopt;
    Patch patch;
    Copier copier(body_.graph, patch);
    const ValueIds& inputs = body_.block.inputs;
    Term x = copier.term(body_.node.operands[std::ranges::find(inputs, x_) - inputs.begin()]);
    // The cell may have broadcast a batch of one.
    for (size_t i = 0; i < states_.size(); ++i)
      x = x.expand({1, copier.term(body_.node.operands[i]).size(0), 1});
    const auto initial = [&](size_t index) {
      return copier.term(body_.node.operands[index])
          .expand({1, x.size(1), gates_[0].input.size(0).value()})
          .id;
    };
    ValueIds operands{x.id, initial(hidden_), states_.size() == 2 ? initial(1 - hidden_) : kAbsent,
                      kAbsent};
    for (const auto weight :
         {&Gate::input, &Gate::recurrence, &Gate::input_bias, &Gate::recurrence_bias}) {
      Tensors parts;
      for (int64_t i = 0; i < op_.gates(); ++i) parts.push_back(gates_[i].*weight);
      operands.push_back(patch.builder.constant(cat(parts)));
    }
    const ValueIds results = patch.builder.add_many(op_, operands, 1 + states_.size());
    for (size_t i = 0; i < states_.size(); ++i)
      patch.results.push_back(Term{&patch.builder, results[i == hidden_ ? 1 : 2]}.squeeze(0).id);
    patch.results.resize(body_.node.results.size(), results[0]);
    return patch;
  }

  const LoopBody& body_;
  std::span<const ValueId> states_;
  std::span<const ValueId> next_;
  size_t hidden_ = 0;  // Which of the states is h.
  ValueId x_ = kAbsent;
  Recurrent op_;
  std::array<Gate, 4> gates_;  // In PyTorch's order.
};

}  // namespace

std::optional<Patch> recognize_cell(const GraphView& graph, const Node& node) {
  if (node.op.as<Scan>() == nullptr) return std::nullopt;
  const LoopBody body(graph, node);
  return CellMatcher(body).run();
}

}  // namespace revenant::graph
