#include <tuple>

#include "revenant/cuda/gemm.h"
#include "revenant/cuda/recurrent/passes.h"
#include "revenant/cuda/recurrent/weight_space.h"

namespace revenant::cuda {
namespace {

using kernels::Gates;
using ops::Recurrent;

Gates::Function function_of(const Recurrent& op, int64_t pass, int64_t index) {
  if (op.activations.empty()) {
    const bool is_gate = index == 0 && op.cell != Recurrent::Cell::kRnn;
    return {is_gate ? Gates::Activation::kSigmoid : Gates::Activation::kTanh, 0, 0};
  }
  const int64_t at = pass % op.directions() * op.activations_per_direction() + index;
  return {op.activations[at], op.alphas.empty() ? 0 : op.alphas[at],
          op.betas.empty() ? 0 : op.betas[at]};
}

Gates::Stage stage_of(Recurrent::Cell cell) {
  switch (cell) {
    case Recurrent::Cell::kRnn:
      return Gates::Stage::kRnn;
    case Recurrent::Cell::kGru:
      return Gates::Stage::kGru;
    case Recurrent::Cell::kLstm:
      break;
  }
  return Gates::Stage::kLstm;
}

// The arguments that the op's options decide.
Gates gates_of(const Recurrent& op, int64_t pass, int64_t hidden, Views weights) {
  Gates gates{};
  gates.stage = stage_of(op.cell);
  gates.hidden = hidden;
  gates.rows = op.gates() * hidden;
  for (int64_t gate = 0; gate < op.gates(); ++gate)
    gates.starts[gate] = block_of_gate(op, gate) * hidden;
  for (int64_t i = 0; i < op.activations_per_direction(); ++i)
    gates.functions[i] = function_of(op, pass, i);
  gates.clip = op.clip;
  gates.input_forget = op.input_forget;
  gates.input_bias = array_of(weights[Recurrent::kBiasIh]);
  gates.state_bias = array_of(weights[Recurrent::kBiasHh]);
  gates.peepholes = array_of(weights[Recurrent::kPeepholes]);
  return gates;
}

// The products of the whole input, then for one step: those of the state, the units, and their
// projection.
std::array<size_t, 4> buffer_bytes(const Recurrent& op, const RnnConfig& config,
                                   const Batch& batch) {
  const auto bytes = [&](int64_t each) { return bytes_of(batch.size() * each, batch.dtype); };
  const int64_t rows = op.gates() * config.hidden;
  return {bytes(batch.steps * rows), bytes(rows), bytes(config.hidden), bytes(config.out)};
}

class Stepper {
 public:
  Stepper(const Call& call, const Recurrent& op, int64_t pass, const RnnConfig& config,
          Views weights, const Batch& batch)
      : context_(call.context),
        config_(config),
        weights_(weights),
        batch_(batch),
        resets_first_(op.cell == Recurrent::Cell::kGru && !op.linear_before_reset),
        gates_(gates_of(op, pass, config.hidden, weights)) {
    std::tie(from_input_, from_state_, units_, projected_) =
        std::tuple_cat(call.scratch.take_each(buffer_bytes(op, config, batch)));
    gates_.out = array(units_);
    gates_.from_state = array(from_state_);
    gates_.h = array(batch.h);
    gates_.c = array(batch.c);
    gates_.lengths = batch.lengths_on_device();
  }

  void run() {
    start_state(context_, batch_.h, batch_.h0, bytes(config_.out));
    if (batch_.c != nullptr) start_state(context_, batch_.c, batch_.c0, bytes(config_.hidden));
    apply(weights_[Recurrent::kWeightIh], batch_.x, from_input_, batch_.steps * batch_.size());
    const int64_t longest = batch_.longest();
    for (gates_.step = 0; gates_.step < longest; ++gates_.step) step();
  }

 private:
  kernels::Array array(void* data) const { return array_of(data, batch_.dtype); }
  size_t bytes(int64_t per_sequence) const {
    return bytes_of(batch_.size() * per_sequence, batch_.dtype);
  }
  void* at_step(void* data, int64_t size) const {
    return advance(data, gates_.step * batch_.size() * size, batch_.dtype);
  }

  // Multiplies `rows` vectors by the weight's rows from `first` on, into those columns of `out`.
  void apply(const View& weight, void* x, void* out, int64_t rows, int64_t first = 0) const {
    const int64_t depth = weight.sizes[1];
    multiply(context_, {batch_.dtype,
                        config_.tf32,
                        rows,
                        weight.sizes[0] - first,
                        depth,
                        {x, depth},
                        {advance(weight.data, first * depth, batch_.dtype), depth, true},
                        advance(out, first, batch_.dtype),
                        weight.sizes[0]});
  }

  void step() {
    const View& recurrent = weights_[Recurrent::kWeightHh];
    const View& projection = weights_[Recurrent::kWeightHr];
    const int64_t units = batch_.size() * config_.hidden;
    gates_.from_input = array(at_step(from_input_, gates_.rows));
    apply(recurrent, batch_.h, from_state_, batch_.size());
    if (resets_first_) {
      gates_.stage = Gates::Stage::kGruReset;
      launch(context_, units, gates_);
      apply(recurrent, units_, from_state_, batch_.size(), gates_.starts[2]);
      gates_.stage = Gates::Stage::kGruAfterReset;
    }
    launch(context_, units, gates_);
    if (projection.present) apply(projection, units_, projected_, batch_.size());
    launch(context_, batch_.size() * config_.out,
           kernels::CommitStep{gates_.h, array(at_step(batch_.y, config_.out)),
                               array(projection.present ? projected_ : units_), gates_.lengths,
                               config_.out, gates_.step});
  }

  Context& context_;
  RnnConfig config_;
  Views weights_;
  const Batch& batch_;
  bool resets_first_;
  Gates gates_;
  void* from_input_ = nullptr;
  void* from_state_ = nullptr;
  void* units_ = nullptr;
  void* projected_ = nullptr;
};

}  // namespace

size_t scratch_step_by_step(const Recurrent& op, const RnnConfig& config, const Batch& batch) {
  return Scratch::room_for_each(buffer_bytes(op, config, batch));
}

void run_step_by_step(const Call& call, const Recurrent& op, int64_t pass, const RnnConfig& config,
                      Views weights, const Batch& batch) {
  Stepper(call, op, pass, config, weights, batch).run();
}

}  // namespace revenant::cuda
