#include "revenant/bench/rnn_model.h"

#include <string>

#include "revenant/base/error.h"
#include "revenant/export/trace.h"
#include "revenant/nn/recurrent.h"
#include "revenant/tensor/functions.h"

namespace revenant::bench {
namespace {

NamedTensors state_dict_of(const RnnProblem& problem) {
  NamedTensors state;
  const int64_t rows = problem.gates() * problem.hidden;
  for (int64_t pass = 0; pass < std::ssize(problem.passes); ++pass) {
    const int64_t layer = pass / problem.directions;
    const std::string suffix =
        std::to_string(layer) + (pass % problem.directions ? "_reverse" : "");
    const PassValues& values = problem.passes[pass];
    state.emplace_back("weight_ih_l" + suffix,
                       tensor(values.weight_ih, Shape{rows, problem.features(layer)}));
    state.emplace_back("weight_hh_l" + suffix,
                       tensor(values.weight_hh, Shape{rows, problem.hidden}));
    state.emplace_back("bias_ih_l" + suffix, tensor(values.bias_ih, Shape{rows}));
    state.emplace_back("bias_hh_l" + suffix, tensor(values.bias_hh, Shape{rows}));
  }
  return state;
}

Tensors call(const nn::LSTM& layer, const Tensors& inputs) {
  nn::LSTMOutput out = layer(inputs[0], inputs[1], inputs[2]);
  return {out.output, out.h_n, out.c_n};
}

template <typename Layer>
Tensors call(const Layer& layer, const Tensors& inputs) {
  nn::RNNOutput out = layer(inputs[0], inputs[1]);
  return {out.output, out.h_n};
}

}  // namespace

template <typename Layer>
void RnnModel::build(const RnnShape& shape) {
  auto layer = std::make_unique<Layer>(
      shape.input, shape.hidden,
      nn::RecurrentOptions{.num_layers = shape.layers, .bidirectional = shape.directions == 2});
  forward_ = [&layer = *layer](const Tensors& inputs) { return call(layer, inputs); };
  module_ = std::move(layer);
}

RnnModel::RnnModel(const RnnProblem& problem, DType dtype, Device device) {
  if (problem.cell == Cell::kRnn) build<nn::RNN>(problem);
  if (problem.cell == Cell::kGru) build<nn::GRU>(problem);
  if (problem.cell == Cell::kLstm) build<nn::LSTM>(problem);
  module_->to(dtype).load_state_dict(state_dict_of(problem));
  module_->to(device);
  const Shape state = {problem.layers * problem.directions, problem.batch, problem.hidden};
  inputs_ = {tensor(problem.x, Shape{problem.length, problem.batch, problem.input}),
             tensor(problem.h0, state)};
  if (problem.cell == Cell::kLstm) inputs_.push_back(tensor(problem.c0, state));
  for (Tensor& input : inputs_) input = input.to(dtype).to(device);
}

Program RnnModel::export_program() const {
  constexpr const char* kNames[] = {"x", "h0", "c0"};
  std::vector<Input> inputs;
  for (const Tensor& example : inputs_) inputs.emplace_back(kNames[inputs.size()], example);
  return trace(*module_, forward_, inputs);
}

RnnSession::RnnSession(const RnnModel& model, const ModelOptions& options)
    : session_(Model(model.export_program(), options)),
      inputs_(model.inputs()),
      results_(model.forward()) {
  session_.prepare();
  for (const Tensor& input : inputs_) {
    input_buffers_.emplace_back(input.data_ptr<float>(), input.numel().value());
  }
  for (Tensor& result : results_) {
    result = zeros_like(result);
    output_buffers_.emplace_back(result.data_ptr<float>(), result.numel().value());
  }
}

void RnnSession::step() {
  const Status status = session_.step(input_buffers_, output_buffers_);
  if (status != Status::kOk) throw Error(ErrorKind::kArgument, std::string(to_string(status)));
}

}  // namespace revenant::bench
