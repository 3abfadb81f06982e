#include "revenant/nn/recurrent.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <shared_mutex>

#include "revenant/nn/flatten.h"
#include "revenant/nn/init.h"
#include "revenant/nn/module_access.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/shaping.h"
#include "revenant/tensor/linked.h"

namespace revenant::nn {
namespace {

using ops::Recurrent;

Recurrent make_op(Recurrent::Cell cell, const RecurrentOptions& options) {
  Recurrent op{.cell = cell,
               .layers = options.num_layers,
               .direction = options.bidirectional ? Recurrent::Direction::kBidirectional
                                                  : Recurrent::Direction::kForward,
               .batch_first = options.batch_first};
  if (options.nonlinearity == Nonlinearity::kRelu) {
    if (cell != Recurrent::Cell::kRnn)
      refuse(op.label(), ": only an RNN has a nonlinearity to choose");
    op.activations.assign(static_cast<size_t>(op.directions()), Recurrent::Activation::kRelu);
  }
  return op;
}

// A state of `rank` axes, with axes of size 1 added at `axes`.
Tensor widened(std::string_view label, std::string_view name, Tensor state, int64_t rank,
               const Ints& axes) {
  if (!state.defined()) return state;
  if (state.dim() != rank) {
    refuse(label, ": ", name, " is ", meta_of(state), ", but must have ", rank,
           " axes for this input");
  }
  for (const int64_t axis : axes) state = unsqueeze(state, axis);
  return state;
}

}  // namespace

struct RecurrentBase::Stack {
  int64_t input_size;
  int64_t hidden_size;
  RecurrentOptions options;
  Recurrent description;
  Op op = description;
  std::vector<const Tensor*> weights = {};  // In the op's operand order; null where absent.
  // Held shared while the parameters are read, and alone while they are moved.
  mutable std::shared_mutex mutex = {};

  static Recurrent::Cell cell_of(Kind kind) {
    switch (kind) {
      case Kind::kRnn:
        return Recurrent::Cell::kRnn;
      case Kind::kGru:
        return Recurrent::Cell::kGru;
      case Kind::kLstm:
        break;
    }
    return Recurrent::Cell::kLstm;
  }

  Tensors parameters() const {
    Tensors present;
    for (const Tensor* weight : weights) {
      if (weight != nullptr && weight->defined()) present.push_back(*weight);
    }
    return present;
  }

  Tensors run(const Tensor& input, const Tensor& h0, const Tensor& c0,
              const Tensor& lengths) const {
    Tensors operands;
    operands.reserve(Recurrent::kFirstWeight + weights.size());
    operands.insert(operands.end(), {input, h0, c0, lengths});
    const std::shared_lock lock(mutex);
    for (const Tensor* weight : weights) operands.push_back(weight != nullptr ? *weight : Tensor());
    return dispatch(linked(*op.as<ops::Recurrent>()), operands);
  }
};

RecurrentBase::RecurrentBase(Kind kind, int64_t input_size, int64_t hidden_size,
                             const RecurrentOptions& options)
    : stack_(new Stack{input_size, hidden_size, options, make_op(Stack::cell_of(kind), options)}) {
  add_weights(false);
}

RecurrentBase::RecurrentBase(Kind kind, int64_t input_size, int64_t hidden_size,
                             const CellOptions& options) {
  const RecurrentOptions layer{.nonlinearity = options.nonlinearity, .bias = options.bias};
  stack_.reset(new Stack{input_size, hidden_size, layer, make_op(Stack::cell_of(kind), layer)});
  add_weights(true);
}

RecurrentBase::~RecurrentBase() = default;
RecurrentBase::RecurrentBase(RecurrentBase&&) noexcept = default;

void RecurrentBase::add_weights(bool is_cell) {
  const Recurrent& op = stack_->description;
  const RecurrentOptions& settings = options();
  const int64_t hidden = positive(op.label(), "hidden_size", hidden_size());
  positive(op.label(), "input_size", input_size());
  positive(op.label(), "num_layers", settings.num_layers);
  if (!(settings.dropout >= 0 && settings.dropout <= 1))
    refuse(op.label(), ": dropout must be from 0 to 1, but is ", settings.dropout);
  if (settings.proj_size != 0 && op.cell != Recurrent::Cell::kLstm)
    refuse(op.label(), ": only an LSTM has a proj_size");
  if (settings.proj_size < 0 || settings.proj_size >= hidden) {
    refuse(op.label(), ": proj_size must be from 0 to below hidden_size, ", hidden, ", but is ",
           settings.proj_size);
  }
  const Dim rows = Dim(hidden) * op.gates();
  const int64_t out = settings.proj_size > 0 ? settings.proj_size : hidden;
  for (int64_t pass = 0; pass < op.layers * op.directions(); ++pass) {
    const int64_t layer = pass / op.directions();
    const std::string suffix =
        is_cell ? "" : text("_l", layer, pass % op.directions() == 1 ? "_reverse" : "");
    const auto add_weight = [&](const char* name, const Shape& sizes, bool is_present) {
      stack_->weights.push_back(
          is_present ? &add_parameter(name + suffix, uniform_for_fan(sizes, hidden)) : nullptr);
    };
    add_weight("weight_ih", {rows, layer == 0 ? input_size() : out * op.directions()}, true);
    add_weight("weight_hh", {rows, out}, true);
    add_weight("bias_ih", {rows}, settings.bias);
    add_weight("bias_hh", {rows}, settings.bias);
    add_weight("weight_hr", {out, hidden}, settings.proj_size > 0);
    stack_->weights.push_back(nullptr);  // PyTorch has no peepholes.
  }
}

int64_t RecurrentBase::input_size() const { return stack_->input_size; }
int64_t RecurrentBase::hidden_size() const { return stack_->hidden_size; }
const RecurrentOptions& RecurrentBase::options() const { return stack_->options; }

void RecurrentBase::flatten_parameters() {
  const Tensors parameters = stack_->parameters();
  {
    const std::shared_lock lock(stack_->mutex);
    if (!needs_flattening(*this, stack_->description, parameters)) return;
  }
  const std::unique_lock lock(stack_->mutex);
  if (needs_flattening(*this, stack_->description, parameters))
    flatten(stack_->description, parameters);
}

void RecurrentBase::on_storage_changed() {
  // Only cuDNN gains from flat weights. A module that is partly loaded is flattened later.
  const Tensors parameters = stack_->parameters();
  if (std::ranges::all_of(parameters, [&](const Tensor& parameter) {
        return parameter.device().type == DeviceType::kCuda &&
               parameter.is_fake() == parameters[0].is_fake() &&
               element_size(parameter.dtype()) >= sizeof(float);
      })) {
    flatten_parameters();
  }
}

Tensors RecurrentBase::run_sequence(const Tensor& input, const Tensor& h0, const Tensor& c0,
                                    const Tensor& lengths) const {
  const ModuleCall call(*this);
  Tensors results;
  if (input.dim() == 2) {
    const std::string_view label = stack_->op.label();
    if (lengths.defined()) refuse(label, ": lengths need a batch, but input is ", meta_of(input));
    const int64_t batch_axis = options().batch_first ? 0 : 1;
    results = stack_->run(unsqueeze(input, batch_axis), widened(label, "h0", h0, 2, {1}),
                          widened(label, "c0", c0, 2, {1}), {});
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = squeeze(results[i], i == 0 ? batch_axis : 1);
  } else {
    results = stack_->run(input, h0, c0, lengths);
  }
  call.report(results);
  return results;
}

Tensors RecurrentBase::run_step(const Tensor& input, const Tensor& h, const Tensor& c) const {
  const ModuleCall call(*this);
  const std::string_view label = stack_->op.label();
  const int64_t rank = input.dim();
  if (rank != 1 && rank != 2) {
    refuse(label, ": a cell's input must be [batch, features] or [features], but is ",
           meta_of(input));
  }
  const Ints added(static_cast<size_t>(3 - rank), 0);
  Tensors states =
      stack_->run(widened(label, "input", input, rank, added), widened(label, "h", h, rank, added),
                  widened(label, "c", c, rank, added), {});
  states.erase(states.begin());
  for (Tensor& state : states) {
    for (const int64_t axis : added) state = squeeze(state, axis);
  }
  call.report(states);
  return states;
}

RNNOutput RNN::forward(const Tensor& input, const Tensor& h0, const Tensor& lengths) const {
  Tensors results = run_sequence(input, h0, {}, lengths);
  return {std::move(results[0]), std::move(results[1])};
}

RNNOutput GRU::forward(const Tensor& input, const Tensor& h0, const Tensor& lengths) const {
  Tensors results = run_sequence(input, h0, {}, lengths);
  return {std::move(results[0]), std::move(results[1])};
}

LSTMOutput LSTM::forward(const Tensor& input, const Tensor& h0, const Tensor& c0,
                         const Tensor& lengths) const {
  Tensors results = run_sequence(input, h0, c0, lengths);
  return {std::move(results[0]), std::move(results[1]), std::move(results[2])};
}

LSTMState LSTMCell::forward(const Tensor& input, const Tensor& h, const Tensor& c) const {
  Tensors states = run_step(input, h, c);
  return {std::move(states[0]), std::move(states[1])};
}

}  // namespace revenant::nn
