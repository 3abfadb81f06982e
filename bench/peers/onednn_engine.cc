// oneDNN's RNN primitives: inference, weights reordered once into the layout that each asks for,
// and a scratchpad of our own. OMP_NUM_THREADS and ONEDNN_MAX_CPU_ISA set threads and instructions.
#include <algorithm>
#include <unordered_map>

#include "oneapi/dnnl/dnnl.hpp"
#include "revenant/bench/peers/engine.h"

namespace revenant::bench {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

memory::desc floats(const memory::dims& sizes, Tag tag) {
  return {sizes, memory::data_type::f32, tag};
}

void append(std::vector<float>& to, const std::vector<float>& values) {
  to.insert(to.end(), values.begin(), values.end());
}

// oneDNN takes one bias per gate, and a fourth for a GRU: that of the state's candidate product.
std::vector<float> merged_bias(const RnnShape& shape, const PassValues& pass,
                               const std::vector<int>& order) {
  std::vector<float> bias = reorder_gates(pass.bias_ih, order);
  const std::vector<float> state = reorder_gates(pass.bias_hh, order);
  const int64_t shared = shape.cell == Cell::kGru ? 2 * shape.hidden : std::ssize(bias);
  for (int64_t i = 0; i < shared; ++i) bias[i] += state[i];
  bias.insert(bias.end(), state.begin() + shared, state.end());
  return bias;
}

// One primitive per layer, since oneDNN's own stacks keep the two directions apart.
class OneDnn final : public Engine {
 public:
  explicit OneDnn(const RnnProblem& problem) : problem_(problem) {
    sequence_ =
        filled(floats({problem.length, problem.batch, problem.input}, Tag::tnc), problem.x.data());
    for (int64_t layer = 0; layer < problem.layers; ++layer) add_layer(layer);
  }

  void run() override {
    for (const Layer& layer : layers_) {
      dnnl::error::wrap_c_api(
          dnnl_primitive_execute(layer.primitive.get(), stream_.get(),
                                 static_cast<int>(layer.arguments.size()), layer.arguments.data()),
          "cannot run the primitive");
    }
    stream_.wait();
  }

  std::vector<float> output() const override {
    const auto* values = static_cast<const float*>(sequence_.get_data_handle());
    return {values, values + problem_.length * problem_.batch * problem_.features(1)};
  }

 private:
  struct Layer {
    dnnl::primitive primitive;
    std::unordered_map<int, memory> memories;
    std::vector<dnnl_exec_arg_t> arguments;
  };

  memory filled(const memory::desc& description, const float* values) const {
    memory result(description, engine_);
    std::copy_n(values, description.get_size() / sizeof(float),
                static_cast<float*>(result.get_data_handle()));
    return result;
  }

  memory packed(const memory::desc& wanted, const std::vector<float>& values) {
    memory plain = filled(floats(wanted.get_dims(), Tag::ldgoi), values.data());
    memory result(wanted, engine_);
    dnnl::reorder(plain, result).execute(stream_, plain, result);
    stream_.wait();
    return result;
  }

  dnnl::rnn_primitive_desc_base describe_layer(int64_t layer, const memory::desc& state) const {
    const RnnProblem& p = problem_;
    const auto kind = dnnl::prop_kind::forward_inference;
    const auto direction = p.directions == 2 ? dnnl::rnn_direction::bidirectional_concat
                                             : dnnl::rnn_direction::unidirectional_left2right;
    const memory::desc x = sequence_.get_desc();
    const memory::desc y = floats({p.length, p.batch, p.directions * p.hidden}, Tag::tnc);
    const memory::desc w =
        floats({1, p.directions, p.features(layer), p.gates(), p.hidden}, Tag::any);
    const memory::desc r = floats({1, p.directions, p.hidden, p.gates(), p.hidden}, Tag::any);
    const memory::desc bias =
        floats({1, p.directions, p.cell == Cell::kRnn ? 1 : 4, p.hidden}, Tag::ldgo);
    dnnl::primitive_attr options;
    options.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    if (p.cell == Cell::kLstm) {
      return dnnl::lstm_forward::primitive_desc(engine_, kind, direction, x, state, state, w, r,
                                                bias, y, state, state, options);
    }
    if (p.cell == Cell::kGru) {
      return dnnl::lbr_gru_forward::primitive_desc(engine_, kind, direction, x, state, w, r, bias,
                                                   y, state, options);
    }
    return dnnl::vanilla_rnn_forward::primitive_desc(engine_, kind, dnnl::algorithm::eltwise_tanh,
                                                     direction, x, state, w, r, bias, y, state,
                                                     options);
  }

  void add_layer(int64_t index) {
    const RnnProblem& p = problem_;
    std::vector<int> order = {0, 1, 2, 3};
    order.resize(p.gates());
    if (p.cell == Cell::kGru) std::swap(order[0], order[1]);
    PassValues both;
    for (int64_t direction = 0; direction < p.directions; ++direction) {
      const PassValues& pass = p.passes[index * p.directions + direction];
      append(both.weight_ih, reorder_gates(pass.weight_ih, order));
      append(both.weight_hh, reorder_gates(pass.weight_hh, order));
      append(both.bias_ih, merged_bias(p, pass, order));
    }
    const memory::desc state = floats({1, p.directions, p.batch, p.hidden}, Tag::ldnc);
    const int64_t first_state = index * p.directions * p.batch * p.hidden;
    const dnnl::rnn_primitive_desc_base description = describe_layer(index, state);
    Layer& layer = layers_.emplace_back(dnnl::primitive(description));
    layer.memories = {
        {DNNL_ARG_SRC_LAYER, sequence_},
        {DNNL_ARG_SRC_ITER, filled(state, &p.h0[first_state])},
        {DNNL_ARG_WEIGHTS_LAYER, packed(description.weights_layer_desc(), both.weight_ih)},
        {DNNL_ARG_WEIGHTS_ITER, packed(description.weights_iter_desc(), both.weight_hh)},
        {DNNL_ARG_BIAS, filled(description.bias_desc(), both.bias_ih.data())},
        {DNNL_ARG_DST_LAYER, memory(description.dst_layer_desc(), engine_)},
        {DNNL_ARG_DST_ITER, memory(state, engine_)},
        {DNNL_ARG_SCRATCHPAD, memory(description.scratchpad_desc(), engine_)}};
    if (p.cell == Cell::kLstm) {
      layer.memories[DNNL_ARG_SRC_ITER_C] = filled(state, &p.c0[first_state]);
      layer.memories[DNNL_ARG_DST_ITER_C] = memory(state, engine_);
    }
    for (const auto& [role, value] : layer.memories) layer.arguments.push_back({role, value.get()});
    sequence_ = layer.memories[DNNL_ARG_DST_LAYER];
  }

  const RnnProblem& problem_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::vector<Layer> layers_;
  // The output of the last layer so far.
  memory sequence_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const RnnProblem& problem, int /*threads*/,
                                    const std::string& /*variant*/) {
  return std::make_unique<OneDnn>(problem);
}

std::string describe_engine(const std::string& /*variant*/) {
  const dnnl::version_t* version = dnnl::version();
  return "oneDNN " + std::to_string(version->major) + "." + std::to_string(version->minor) + "." +
         std::to_string(version->patch);
}

}  // namespace revenant::bench
