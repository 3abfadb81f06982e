#include "revenant/cuda/recurrent/cudnn_stack.h"

#include <optional>

#include "revenant/base/error.h"

namespace revenant::cuda {
namespace {

bool suits_persistent(const RnnConfig& config) {
  // Its tanh and sigmoid are off by up to 1e-5, which trained weights magnify.
  if (config.mode != CUDNN_RNN_RELU && !config.approximate_gates) return false;
  const int64_t largest = config.mode == CUDNN_LSTM || config.mode == CUDNN_GRU ? 192 : 384;
  return config.dtype == kFloat32 && config.has_bias && config.out == config.hidden &&
         config.hidden <= largest;
}

// Whether cuDNN takes the persistent algorithm, and lays its weights out as `space` does.
bool takes_persistent(Context& context, const RnnConfig& config, const WeightSpace& space) {
  if (!suits_persistent(config)) return false;
  try {
    const auto rnn = describe_rnn(config, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H);
    return WeightSpace(context, config, rnn.get()) == space;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kLimit) throw;
    return false;
  }
}

// One thread's descriptors for a stack, which are set again whenever its batch changes.
class Descriptors {
 public:
  Descriptors(const RnnConfig& config, bool has_persistent)
      : config_(config), standard_(describe_rnn(config, CUDNN_RNN_ALGO_STANDARD)) {
    if (has_persistent) persistent_ = describe_rnn(config, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H);
  }

  // cuDNN cannot run an empty sequence, so it gets one step, which is undone afterwards.
  void set(const Batch& batch, absl::FunctionRef<int64_t(int64_t)> length_of_row) {
    bool is_same = steps_ == batch.steps && batch_first_ == batch.batch_first &&
                   std::ssize(lengths_) == batch.size();
    lengths_.resize(batch.size());
    for (int64_t row = 0; row < batch.size(); ++row) {
      const auto length = static_cast<int>(std::max<int64_t>(length_of_row(row), 1));
      is_same &= std::exchange(lengths_[row], length) == length;
    }
    if (is_same) return;
    steps_ = 0;  // In case cuDNN refuses one.
    const int64_t passes = config_.layers * config_.directions;
    describe_sequences(x_.get(), config_.dtype, batch.batch_first, batch.steps, lengths_,
                       config_.features);
    describe_sequences(y_.get(), config_.dtype, batch.batch_first, batch.steps, lengths_,
                       config_.out * config_.directions);
    describe_tensor(h_.get(), config_.dtype, std::array{passes, batch.size(), config_.out});
    describe_tensor(c_.get(), config_.dtype, std::array{passes, batch.size(), config_.hidden});
    steps_ = batch.steps;
    batch_first_ = batch.batch_first;
    tries_persistent_ = persistent_ && std::ranges::min(lengths_) == batch.steps;
  }

  // The most that either algorithm wants.
  size_t workspace_bytes(Context& context) const {
    size_t standard = 0;
    size_t persistent = 0;
    check(ask_workspace(context, standard_.get(), standard),
          dnn_api().cudnnGetRNNTempSpaceSizes.name);
    if (!tries_persistent_ ||
        ask_workspace(context, persistent_.value().get(), persistent) != CUDNN_STATUS_SUCCESS)
      return standard;
    return std::max(standard, persistent);
  }

  void forward(const Call& call, const void* weights, size_t weight_bytes, const Batch& batch) {
    const DnnApi& api = dnn_api();
    const auto attempt = [&](cudnnRNNDescriptor_t rnn) {
      size_t bytes = 0;
      cudnnStatus_t status = ask_workspace(call.context, rnn, bytes);
      if (rnn == standard_.get()) check(status, api.cudnnGetRNNTempSpaceSizes.name);
      if (status != CUDNN_STATUS_SUCCESS) return status;
      call.scratch.lend([&] {
        status = api.cudnnRNNForward.unchecked(
            call.context.dnn(), rnn, CUDNN_FWD_MODE_INFERENCE, nullptr, x_.get(), batch.x, y_.get(),
            batch.y, h_.get(), batch.h0, batch.h, c_.get(), batch.c0, batch.c, weight_bytes,
            weights, bytes, call.scratch.take(bytes), 0, nullptr);
      });
      return status;
    };
    if (tries_persistent_) {
      const cudnnStatus_t status = attempt(persistent_.value().get());
      // A true mistake in the arguments is reported by the standard algorithm too.
      tries_persistent_ =
          !is_not_supported(status) && CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_BAD_PARAM;
      if (tries_persistent_) check(status, api.cudnnRNNForward.name);
    }
    if (!tries_persistent_) check(attempt(standard_.get()), api.cudnnRNNForward.name);
  }

 private:
  cudnnStatus_t ask_workspace(Context& context, cudnnRNNDescriptor_t rnn, size_t& bytes) const {
    size_t reserve_bytes = 0;
    return dnn_api().cudnnGetRNNTempSpaceSizes.unchecked(
        context.dnn(), rnn, CUDNN_FWD_MODE_INFERENCE, x_.get(), &bytes, &reserve_bytes);
  }

  RnnConfig config_;
  Descriptor<cudnnRNNDescriptor_t> standard_;
  std::optional<Descriptor<cudnnRNNDescriptor_t>> persistent_;
  Descriptor<cudnnRNNDataDescriptor_t> x_ = blank_sequence_descriptor();
  Descriptor<cudnnRNNDataDescriptor_t> y_ = blank_sequence_descriptor();
  Descriptor<cudnnTensorDescriptor_t> h_ = blank_tensor_descriptor();
  Descriptor<cudnnTensorDescriptor_t> c_ = blank_tensor_descriptor();
  bool batch_first_ = false;
  int64_t steps_ = 0;
  std::vector<int> lengths_;
  bool tries_persistent_ = false;
};

Descriptors& descriptors_of(Device device, const RnnConfig& config, bool has_persistent) {
  return cached(std::tuple(device, config, has_persistent),
                [&] { return Descriptors(config, has_persistent); });
}

}  // namespace

std::shared_ptr<const CudnnStack> CudnnStack::get(Context& context, const RnnConfig& config) {
  return cached(std::pair(context.device(), config),
                [&] { return std::make_shared<const CudnnStack>(context, config); });
}

CudnnStack::CudnnStack(Context& context, const RnnConfig& config)
    : config_(config),
      space_(context, config, describe_rnn(config, CUDNN_RNN_ALGO_STANDARD).get()),
      has_persistent_(takes_persistent(context, config, space_)) {}

size_t CudnnStack::workspace_bytes(Context& context, const Batch& largest) const {
  Descriptors& descriptors = descriptors_of(context.device(), config_, has_persistent_);
  descriptors.set(largest, [&](int64_t /*row*/) { return largest.steps; });
  const size_t for_full_rows = descriptors.workspace_bytes(context);
  if (!largest.lengths.present) return for_full_rows;
  // Sequences of several lengths, out of order, may need room to be sorted in.
  descriptors.set(largest, [&](int64_t row) { return largest.steps - (row == 0 ? 1 : 0); });
  return std::max(for_full_rows, descriptors.workspace_bytes(context));
}

void CudnnStack::forward(const Call& call, const void* weights, const Batch& batch) const {
  Descriptors& descriptors = descriptors_of(call.context.device(), config_, has_persistent_);
  descriptors.set(batch, [&](int64_t row) { return batch.length(row); });
  descriptors.forward(call, weights, space_.nbytes(), batch);
  if (batch.shortest() == 0 || batch.longest() < batch.steps)
    finish_short_sequences(call.context, batch);
}

// Also zeroes the steps that no sequence reaches, rather than trust cuDNN to visit them.
void CudnnStack::finish_short_sequences(Context& context, const Batch& batch) const {
  const kernels::Lengths lengths = batch.lengths_on_device();
  const int64_t features = config_.out * config_.directions;
  const kernels::Sequences y = batch.sequences(batch.y, features);
  launch(context, batch.steps * batch.size() * features,
         kernels::Retime{y, y, lengths, batch.size(), features, false});
  const auto keep_idle = [&](void* state, void* initial, int64_t size) {
    launch(context, config_.layers * config_.directions * batch.size() * size,
           kernels::KeepIdleState{array_of(state, batch.dtype), array_of(initial, batch.dtype),
                                  lengths, batch.size(), size});
  };
  keep_idle(batch.h, batch.h0, config_.out);
  if (batch.c != nullptr) keep_idle(batch.c, batch.c0, config_.hidden);
}

}  // namespace revenant::cuda
