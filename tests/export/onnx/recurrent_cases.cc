#include "revenant/export/trace.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/nn/nn.h"
#include "revenant/tensor/functions.h"
#include "revenant/tests/export/onnx/traced_cases.h"

namespace revenant::onnx_test {
namespace {

using nn::RecurrentOptions;

Tensors listed(const nn::RNNOutput& out) { return {out.output, out.h_n}; }
Tensors listed(const nn::LSTMOutput& out) { return {out.output, out.h_n, out.c_n}; }

struct FlatteningLSTM : nn::Module {
  FlatteningLSTM(int64_t features, int64_t hidden, const RecurrentOptions& options)
      : lstm(add("lstm", nn::LSTM(features, hidden, options))) {}

  nn::LSTMOutput forward(const Tensor& x) {
    lstm.flatten_parameters();
    return lstm(x);
  }

  nn::LSTM& lstm;
};

// Built and traced on fake cuda, then given a real module's weights.
template <typename Module>
NamedCase from_fake_cuda(const std::string& name, const Shape& example, int64_t hidden,
                         const RecurrentOptions& options) {
  return {name + "_fake_cuda", [=] {
            const int64_t features = example[2].value();
            const Program weightless = [&] {
              const FakeMode fake;
              Module module(features, hidden, options);
              module.to(kCuda);
              const Tensor x = empty(example, kFloat32, kCuda);
              return trace(module, {Input("input", x, {{0, Dim("batch")}, {1, Dim("time")}})});
            }();
            Module real(features, hidden, options);
            TracedCase result{weightless.with_weights(real.state_dict()), {}};
            for (const Shape& sizes : {example, Shape{1, 1, features}, Shape{5, 33, features}}) {
              const Tensor x = randn(sizes);
              result.samples.push_back(sample_of(result.program, {x}, listed(real.forward(x))));
            }
            return result;
          }};
}

// With initial states and lengths as inputs.
template <typename Module>
NamedCase with_every_input(const std::string& name, const RecurrentOptions& options,
                           DType dtype = kFloat32) {
  return {
      name, [=] {
        constexpr bool kIsLstm = std::same_as<Module, nn::LSTM>;
        Module module(3, 5, options);
        module.to(dtype);
        const int64_t passes = options.num_layers * (options.bidirectional ? 2 : 1);
        const auto inputs_at = [&](const Dim& batch, const Dim& time) {
          std::vector<Input> inputs{
              {"input", options.batch_first ? Shape{batch, time, 3} : Shape{time, batch, 3}, dtype},
              {"h0", {passes, batch, options.proj_size > 0 ? options.proj_size : 5}, dtype}};
          if (kIsLstm) inputs.push_back({"c0", {passes, batch, 5}, dtype});
          inputs.push_back({"lengths", {batch}, kInt64});
          return inputs;
        };
        const auto forward = [&](const Tensors& in) {
          if constexpr (kIsLstm) {
            return listed(module(in[0], in[1], in[2], in[3]));
          } else {
            return listed(module(in[0], in[1], in[2]));
          }
        };
        TracedCase result{trace(module, forward, inputs_at(Dim("batch"), Dim("time"))), {}};
        for (const std::vector<int64_t>& lengths :
             std::vector<std::vector<int64_t>>{{6}, {2, 0, 6, 1}, {3, 7}, {-1, 3}}) {
          Tensors in;
          for (const Input& input : inputs_at(lengths.size(), 6)) {
            in.push_back(input.dtype == dtype ? randn(input.sizes, dtype) : tensor(lengths));
          }
          const bool is_valid = lengths.size() != 2;
          result.samples.push_back(
              sample_of(result.program, in, is_valid ? forward(in) : Tensors{}));
        }
        return result;
      }};
}

// Weights that are computed cannot be reordered ahead of time.
TracedCase computed_weights() {
  nn::GRU gru(3, 4, {.bidirectional = true});
  const Tensor weight = gru.get_parameter("weight_hh_l0");
  const auto forward = [&](const Tensor& x, const Tensor& scale) {
    gru.get_parameter("weight_hh_l0") = weight * scale;
    const nn::RNNOutput out = gru(x);
    gru.get_parameter("weight_hh_l0") = weight;
    return listed(out);
  };
  const Program program = trace(forward, {{"x", {Dim("time"), 2, 3}}, {"scale", {1}}});
  const Tensors in{randn({7, 2, 3}), full({1}, 1.5)};
  return {program, {sample_of(program, in, forward(in[0], in[1]))}};
}

}  // namespace

Sample sample_of(const Program& program, const Tensors& inputs, const Tensors& expected) {
  Sample sample;
  for (const Tensor& input : inputs) {
    sample.inputs.emplace_back(program.inputs().at(sample.inputs.size()).name, input);
  }
  for (const Tensor& output : expected) {
    sample.expected.emplace_back(program.outputs().at(sample.expected.size()).name, output);
  }
  return sample;
}

std::vector<NamedCase> recurrent_cases() {
  const RecurrentOptions first{.batch_first = true};
  const RecurrentOptions deep{.num_layers = 2, .bidirectional = true};
  return {
      from_fake_cuda<nn::RNN>("rnn_16", {1024, 20, 16}, 16, first),
      from_fake_cuda<nn::GRU>("gru_16", {1024, 20, 16}, 16, first),
      from_fake_cuda<nn::LSTM>("lstm_16", {1024, 20, 16}, 16, first),
      from_fake_cuda<nn::LSTM>("lstm_5", {2, 3, 4}, 5, first),
      from_fake_cuda<nn::GRU>("gru_5", {2, 3, 4}, 5, first),
      from_fake_cuda<FlatteningLSTM>("lstm_flattening", {1, 5, 3}, 4,
                                     {.num_layers = 2, .batch_first = true}),
      from_fake_cuda<nn::LSTM>("lstm_projected", {2, 3, 4}, 5,
                               {.batch_first = true, .proj_size = 2}),
      with_every_input<nn::RNN>("rnn_relu",
                                {.num_layers = 3, .nonlinearity = nn::Nonlinearity::kRelu}),
      with_every_input<nn::RNN>("rnn_deep", deep),
      with_every_input<nn::GRU>("gru_deep", deep),
      with_every_input<nn::GRU>("gru_no_bias", {.bias = false, .batch_first = true}),
      with_every_input<nn::LSTM>("lstm_deep", deep),
      with_every_input<nn::LSTM>("lstm_float64_checker_only", deep, kFloat64),
      with_every_input<nn::LSTM>("lstm_deep_projected",
                                 {.num_layers = 2, .bidirectional = true, .proj_size = 2}),
      with_every_input<nn::LSTM>("lstm_projected_float64", {.bias = false, .proj_size = 2},
                                 kFloat64),
      {"gru_computed_weights", computed_weights},
  };
}

}  // namespace revenant::onnx_test
