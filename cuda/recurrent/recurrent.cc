#include "revenant/cuda/recurrent/recurrent.h"

#include <cstdio>
#include <mutex>

#include "revenant/base/text.h"
#include "revenant/cuda/recurrent/cudnn_stack.h"
#include "revenant/cuda/recurrent/passes.h"

namespace revenant::cuda {
namespace {

using ops::Recurrent;
using Activation = Recurrent::Activation;

constexpr uintptr_t kWeightSpaceAlignment = 16;

Views from(Views views, size_t first) {
  return std::span(views.begin(), views.end()).subspan(first);
}

// cuDNN's name for the cell, if it has the op's activations and options.
std::optional<cudnnRNNMode_t> mode_of(const Recurrent& op) {
  const auto activations_are = [&](std::initializer_list<Activation> cycle) {
    for (size_t i = 0; i < op.activations.size(); ++i) {
      if (op.activations[i] != cycle.begin()[i % cycle.size()]) return false;
    }
    return true;
  };
  if (op.clip > 0) return std::nullopt;
  if (op.cell == Recurrent::Cell::kLstm) {
    if (!op.input_forget &&
        activations_are({Activation::kSigmoid, Activation::kTanh, Activation::kTanh}))
      return CUDNN_LSTM;
  } else if (op.cell == Recurrent::Cell::kGru) {
    if (op.linear_before_reset && activations_are({Activation::kSigmoid, Activation::kTanh}))
      return CUDNN_GRU;
  } else {
    if (activations_are({Activation::kTanh})) return CUDNN_RNN_TANH;
    if (activations_are({Activation::kRelu})) return CUDNN_RNN_RELU;
  }
  return std::nullopt;
}

bool any_pass_has(Views weights, Recurrent::WeightSlot slot) {
  for (size_t i = slot; i < weights.size(); i += Recurrent::kWeightSlots) {
    if (weights[i].present) return true;
  }
  return false;
}

RnnConfig config_of(const Recurrent& op, Views weights) {
  const View& first = weights[Recurrent::kWeightIh];
  return {.mode = mode_of(op).value_or(CUDNN_RNN_TANH),
          .dtype = first.dtype,
          .features = first.sizes[1],
          .hidden = first.sizes[0] / op.gates(),
          .out = weights[Recurrent::kWeightHh].sizes[1],
          .layers = op.layers,
          .directions = op.directions(),
          .has_bias = any_pass_has(weights, Recurrent::kBiasIh) ||
                      any_pass_has(weights, Recurrent::kBiasHh),
          .tf32 = tf32_is_allowed,
          .approximate_gates = approximate_gates_are_allowed};
}

bool cudnn_has(const Recurrent& op, const RnnConfig& config, Views weights) {
  const bool out_fits = weights[Recurrent::kWeightHr].present ? config.out < config.hidden
                                                              : config.out == config.hidden;
  return mode_of(op) && out_fits && config.features > 0 && config.out > 0 &&
         !any_pass_has(weights, Recurrent::kPeepholes);
}

void warn_of_scattered_weights() {
  static std::once_flag once;
  std::call_once(once, [] {
    std::ignore = std::fputs(
        "revenant: warning: a recurrent layer's weights are not flat, so every call copies them "
        "for cuDNN. Call flatten_parameters(), or run it in a Session if they are tied.\n",
        stderr);
  });
}

Batch batch_of(const Recurrent& op, const KernelCall& call) {
  const auto data = [](const View& view) { return view.present ? view.data : nullptr; };
  const Views in = call.operands;
  const View& x = in[Recurrent::kInput];
  const int64_t steps = x.sizes[op.batch_first ? 1 : 0];
  Ints lengths = in[Recurrent::kLengths].present ? host_integers(in[Recurrent::kLengths])
                                                 : Ints(x.sizes[op.batch_first ? 0 : 1], steps);
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < 0 || lengths[i] > steps)
      refuse("lengths[", i, "] is ", lengths[i], ", but it must be from 0 to ", steps,
             ", the input's length");
  }
  return {x.dtype,
          op.batch_first,
          steps,
          std::move(lengths),
          x.data,
          call.results[0].data,
          data(in[Recurrent::kH0]),
          data(in[Recurrent::kC0]),
          call.results[1].data,
          data(call.results[2])};
}

class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(Recurrent op, const KernelRequest& request)
      : op_(std::move(op)), device_(request.device) {
    const Views weights = from(request.operands, Recurrent::kFirstWeight);
    config_ = config_of(op_, weights);
    uses_cudnn_ = cudnn_has(op_, config_, weights);
    if (!uses_cudnn_) return;
    const DeviceScope scope(device_);
    const int64_t steps = request.operands[Recurrent::kInput].sizes[op_.batch_first ? 1 : 0];
    is_one_call_ = op_.direction != Recurrent::Direction::kReverse && steps <= kMaxCudnnSteps;
    if (std::ranges::all_of(
            weights, [](const View& view) { return !view.present || view.data != nullptr; })) {
      packed_ = request.packed_value<Spaces>(
          {"cudnn", {is_one_call_, config_.tf32}, op_}, {weights.begin(), weights.end()},
          [&] { return pack_constants(scope.context(), weights); });
    } else if (is_one_call_) {
      is_flat_ = CudnnStack::get(scope.context(), config_).space().holds(op_, weights);
      first_offset_ = weights[0].offset;
      const bool could_be_flat =
          request.pack_cache == nullptr && op_.gate_order == Recurrent::GateOrder::kPyTorch;
      if (!is_flat_ && could_be_flat) warn_of_scattered_weights();
    }
  }

  void run(const KernelCall& call) const override {
    const DeviceScope scope(device_);
    Context& context = scope.context();
    const Batch batch = batch_of(op_, call);
    const Views weights = from(call.operands, Recurrent::kFirstWeight);
    if (batch.steps == 0) {
      start_state(context, batch.h, batch.h0, bytes_of(call.results[1]));
      if (batch.c != nullptr) start_state(context, batch.c, batch.c0, bytes_of(call.results[2]));
    } else if (is_one_call_) {
      Buffer copy;
      const void* space = weight_space(context, 0, weights, copy);
      CudnnStack::get(context, config_).forward(context, space, batch);
    } else {
      run_by_passes(
          context, op_, config_, batch,
          [&](int64_t pass, const RnnConfig& config, const Batch& part) {
            if (!uses_cudnn_)
              return run_step_by_step(context, op_, pass, config,
                                      from(weights, pass * Recurrent::kWeightSlots), part);
            Buffer copy;
            run_in_pieces(context, config, weight_space(context, pass, weights, copy), part);
          });
    }
  }

  bool reads_operand(size_t index) const override {
    return !packed_ || index < Recurrent::kFirstWeight;
  }

 private:
  // One for the whole stack, or one for each pass.
  using Spaces = std::vector<Buffer>;

  Buffer pack(Context& context, int64_t pass, Views weights) const {
    const RnnConfig config = is_one_call_ ? config_ : config_of_pass(config_, pass);
    return CudnnStack::get(context, config)
        .space()
        .pack(context, op_, from(weights, pass * Recurrent::kWeightSlots));
  }

  Spaces pack_constants(Context& context, Views weights) const {
    Spaces spaces;
    const int64_t count = is_one_call_ ? 1 : op_.layers * op_.directions();
    for (int64_t pass = 0; pass < count; ++pass) spaces.push_back(pack(context, pass, weights));
    context.synchronize();  // Other threads will read them on other streams.
    return spaces;
  }

  // A plan's packed weights, the flat weights themselves, or else a new `copy`.
  const void* weight_space(Context& context, int64_t pass, Views weights, Buffer& copy) const {
    if (packed_) return (*packed_)[pass].get();
    if (is_flat_) {
      void* storage = advance(weights[0].data, -first_offset_, config_.dtype);
      if (reinterpret_cast<uintptr_t>(storage) % kWeightSpaceAlignment == 0) return storage;
    }
    copy = pack(context, pass, weights);
    return copy.get();
  }

  Recurrent op_;
  Device device_;
  RnnConfig config_;
  bool uses_cudnn_ = false;
  bool is_one_call_ = false;
  bool is_flat_ = false;
  int64_t first_offset_ = 0;
  std::shared_ptr<const Spaces> packed_;
};

// The parameters in their operands' places. Nothing unless every pass has a module's usual ones.
std::vector<View> as_operands(const Recurrent& op, std::span<const TensorMeta> parameters,
                              const std::vector<Ints>& sizes) {
  const auto passes = static_cast<size_t>(op.layers * op.directions());
  const size_t each = parameters.size() / passes;
  if (each < 2 || each > 5 || each * passes != parameters.size()) return {};
  std::vector<View> weights(passes * Recurrent::kWeightSlots);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const size_t slot = each == 3 && i % each == 2 ? size_t{Recurrent::kWeightHr} : i % each;
    const bool is_bias = slot == Recurrent::kBiasIh || slot == Recurrent::kBiasHh;
    if (sizes[i].size() != (is_bias ? 1U : 2U)) return {};
    weights[i / each * Recurrent::kWeightSlots + slot] = {
        .sizes = sizes[i], .dtype = parameters[i].dtype, .present = true};
  }
  return weights;
}

}  // namespace

std::unique_ptr<Kernel> prepare_recurrent(const Recurrent& op, const KernelRequest& request) {
  return std::make_unique<RecurrentKernel>(op, request);
}

FlatLayout recurrent_flat_layout(const Recurrent& op, std::span<const TensorMeta> parameters,
                                 Device device) {
  std::vector<Ints> sizes;
  for (const TensorMeta& parameter : parameters) sizes.push_back(to_ints(parameter.sizes));
  const std::vector<View> operands = as_operands(op, parameters, sizes);
  const Views weights = std::span(operands);
  const DType dtype = parameters[0].dtype;
  if (!operands.empty() && (dtype == kFloat32 || dtype == kFloat64) &&
      cudnn_has(op, config_of(op, weights), weights)) {
    const DeviceScope scope(device);
    const RnnConfig config = config_of(op, weights);
    const WeightSpace& space = CudnnStack::get(scope.context(), config).space();
    if (std::optional<Ints> offsets = space.offsets(op, weights)) {
      return {std::move(*offsets), static_cast<int64_t>(space.nbytes() / element_size(dtype))};
    }
  }
  return FlatLayout::dense(parameters);
}

}  // namespace revenant::cuda
