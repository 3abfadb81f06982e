#include "revenant/cuda/recurrent/recurrent.h"

#include <cstdio>
#include <mutex>

#include "revenant/cuda/recurrent/cudnn_stack.h"
#include "revenant/cuda/recurrent/passes.h"
#include "revenant/cuda/recurrent/persistent.h"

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

RnnConfig config_of(const Recurrent& op, Views weights, const CudaOptions& options = {}) {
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
          .tf32 = options.tf32.value_or(tf32_is_allowed),
          .approximate_gates = options.approximate_gates.value_or(approximate_gates_are_allowed)};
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

Views weights_of_pass(Views operands, int64_t pass) {
  return from(operands, Recurrent::weight_index(pass, Recurrent::kWeightIh));
}

// For the options that cuDNN lacks.
class StepByStepKernel final : public RecurrentKernel {
 public:
  StepByStepKernel(const Recurrent& op, const RnnConfig& config, const KernelRequest& request)
      : RecurrentKernel(op, request), config_(config) {
    const Batch largest = batch_of(op, request.operands, request.results);
    reserve(scratch_by_passes(config, largest) + scratch_step_by_step(op, config, largest));
  }

 private:
  void run_batch(const Call& call, const Batch& batch) const override {
    run_by_passes(call, op(), config_, batch, [&](int64_t pass, const Batch& part) {
      run_step_by_step(call, op(), pass, config_of_pass(config_, pass),
                       weights_of_pass(call.operands, pass), part);
    });
  }

  RnnConfig config_;
};

class CudnnKernel final : public RecurrentKernel {
 public:
  CudnnKernel(const Recurrent& op, const RnnConfig& config, const KernelRequest& request)
      : RecurrentKernel(op, request), config_(config) {
    const DeviceScope scope(request.device);
    Context& context = scope.context();
    const Batch largest = batch_of(op, request.operands, request.results);
    is_one_call_ =
        op.direction != Recurrent::Direction::kReverse && largest.steps <= kMaxCudnnSteps;
    for (int64_t pass = 0; pass < (is_one_call_ ? 1 : op.layers * op.directions()); ++pass)
      stacks_.push_back(
          CudnnStack::get(context, is_one_call_ ? config : config_of_pass(config, pass)));
    find_weights(context, request);
    if (largest.steps == 0) return;
    size_t most = 0;
    for (const auto& stack : stacks_) {
      const size_t copy = packed_ || is_flat_ ? 0 : Scratch::room_for(stack->space().nbytes());
      most = std::max(most, copy + (is_one_call_ ? stack->workspace_bytes(context, largest)
                                                 : scratch_in_pieces(context, *stack, largest)));
    }
    reserve(most + (is_one_call_ ? 0 : scratch_by_passes(config, largest)));
  }

  bool reads_operand(size_t index) const override {
    return !packed_ || index < Recurrent::kFirstWeight;
  }

 private:
  using Spaces = std::vector<Buffer>;  // One for each of `stacks_`.

  // Packs constants, or sees whether live weights are flat.
  void find_weights(Context& context, const KernelRequest& request) {
    const Views weights = weights_of_pass(request.operands, 0);
    if (std::ranges::all_of(
            weights, [](const View& view) { return !view.present || view.data != nullptr; })) {
      packed_ = request.packed_value<Spaces>(
          {"cudnn", {is_one_call_, config_.tf32}, op()}, {weights.begin(), weights.end()},
          [&] { return pack_constants(context, request.operands); });
    } else if (is_one_call_) {
      is_flat_ = stacks_[0]->space().holds(op(), weights);
      first_offset_ = weights[0].offset;
      const bool could_be_flat =
          request.is_eager && op().gate_order == Recurrent::GateOrder::kPyTorch;
      if (!is_flat_ && could_be_flat) warn_of_scattered_weights();
    }
  }

  Spaces pack_constants(Context& context, Views operands) const {
    Spaces spaces;
    for (int64_t pass = 0; pass < std::ssize(stacks_); ++pass) {
      const WeightSpace& space = stacks_[pass]->space();
      space.pack(context, op(), weights_of_pass(operands, pass),
                 spaces.emplace_back(context.buffer(space.nbytes())).get());
    }
    context.synchronize();  // Other threads will read them on other streams.
    return spaces;
  }

  // A plan's packed weights, the flat weights themselves, or else a new copy.
  const void* weight_space(const Call& call, int64_t pass) const {
    if (packed_) return (*packed_)[pass].get();
    const Views weights = weights_of_pass(call.operands, pass);
    if (is_flat_) {
      void* storage = advance(weights[0].data, -first_offset_, config_.dtype);
      if (reinterpret_cast<uintptr_t>(storage) % kWeightSpaceAlignment == 0) return storage;
    }
    const WeightSpace& space = stacks_[pass]->space();
    void* copy = call.scratch.take(space.nbytes());
    space.pack(call.context, op(), weights, copy);
    return copy;
  }

  void run_batch(const Call& call, const Batch& batch) const override {
    if (is_one_call_) return stacks_[0]->forward(call, weight_space(call, 0), batch);
    run_by_passes(call, op(), config_, batch, [&](int64_t pass, const Batch& part) {
      run_in_pieces(call, *stacks_[pass], weight_space(call, pass), part);
    });
  }

  RnnConfig config_;
  bool is_one_call_ = false;
  std::vector<std::shared_ptr<const CudnnStack>> stacks_;  // The whole, or one for each pass.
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
  const Views weights = weights_of_pass(request.operands, 0);
  const RnnConfig config = config_of(op, weights, request.cuda);
  if (!cudnn_has(op, config, weights))
    return std::make_unique<StepByStepKernel>(op, config, request);
  if (request.cuda.persistent_kernel) {
    if (std::unique_ptr<Kernel> kernel = prepare_persistent(op, config, request)) return kernel;
  }
  return std::make_unique<CudnnKernel>(op, config, request);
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
    const std::shared_ptr<const CudnnStack> stack = CudnnStack::get(scope.context(), config);
    const WeightSpace& space = stack->space();
    if (std::optional<Ints> offsets = space.offsets(op, weights)) {
      return {std::move(*offsets), static_cast<int64_t>(space.nbytes() / element_size(dtype))};
    }
  }
  return FlatLayout::dense(parameters);
}

}  // namespace revenant::cuda
