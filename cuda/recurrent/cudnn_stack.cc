#include "revenant/cuda/recurrent/cudnn_stack.h"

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

// The persistent algorithm, if cuDNN takes it and lays its weights out as `space` does.
std::optional<Descriptor<cudnnRNNDescriptor_t>> try_persistent(Context& context,
                                                               const RnnConfig& config,
                                                               const WeightSpace& space) {
  if (!suits_persistent(config)) return std::nullopt;
  try {
    auto rnn = describe_rnn(config, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H);
    if (WeightSpace(context, config, rnn.get()) == space) return rnn;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kLimit) throw;
  }
  return std::nullopt;
}

}  // namespace

CudnnStack& CudnnStack::get(Context& context, const RnnConfig& config) {
  return cached<CudnnStack>(Key(context.device(), config), context);
}

CudnnStack::CudnnStack(const Key& key, Context& context)
    : config_(key.second),
      standard_(describe_rnn(config_, CUDNN_RNN_ALGO_STANDARD)),
      space_(context, config_, standard_.get()),
      persistent_(try_persistent(context, config_, space_)) {}

void CudnnStack::forward(Context& context, const void* weights, const Batch& batch) {
  describe(batch);
  Shape& shape = shape_.value();
  if (shape.tries_persistent) {
    const cudnnStatus_t status = attempt(context, persistent_.value().get(), weights, batch);
    // A true mistake in the arguments is reported by the standard algorithm too.
    shape.tries_persistent =
        !is_not_supported(status) && CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_BAD_PARAM;
    if (shape.tries_persistent) check(status, dnn_api().cudnnRNNForward.name);
  }
  if (!shape.tries_persistent)
    check(attempt(context, standard_.get(), weights, batch), dnn_api().cudnnRNNForward.name);
  const auto [shortest, longest] = std::ranges::minmax(batch.lengths);
  if (shortest == 0 || longest < batch.steps) finish_short_sequences(context, batch);
}

void CudnnStack::describe(const Batch& batch) {
  // cuDNN cannot run an empty sequence, so it gets one step, which is undone afterwards.
  Ints lengths = batch.lengths;
  std::ranges::replace(lengths, 0, 1);
  if (shape_ && shape_->batch_first == batch.batch_first && shape_->steps == batch.steps &&
      shape_->lengths == lengths)
    return;
  const auto sequences = [&](int64_t features) {
    return describe_sequences(config_.dtype, batch.batch_first, batch.steps, lengths, features);
  };
  const auto state = [&](int64_t size) {
    return describe_tensor(config_.dtype,
                           {config_.layers * config_.directions, batch.size(), size});
  };
  shape_ = Shape{batch.batch_first,
                 batch.steps,
                 lengths,
                 sequences(config_.features),
                 sequences(config_.out * config_.directions),
                 state(config_.out),
                 state(config_.hidden),
                 persistent_ && std::ranges::min(lengths) == batch.steps};
}

cudnnStatus_t CudnnStack::attempt(Context& context, cudnnRNNDescriptor_t rnn, const void* weights,
                                  const Batch& batch) const {
  const DnnApi& api = dnn_api();
  const Shape& shape = shape_.value();
  size_t work_bytes = 0;
  size_t reserve_bytes = 0;
  const cudnnStatus_t status = api.cudnnGetRNNTempSpaceSizes.unchecked(
      context.dnn(), rnn, CUDNN_FWD_MODE_INFERENCE, shape.x.get(), &work_bytes, &reserve_bytes);
  if (rnn == standard_.get()) check(status, api.cudnnGetRNNTempSpaceSizes.name);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  return api.cudnnRNNForward.unchecked(
      context.dnn(), rnn, CUDNN_FWD_MODE_INFERENCE, nullptr, shape.x.get(), batch.x, shape.y.get(),
      batch.y, shape.h.get(), batch.h0, batch.h, shape.c.get(), batch.c0, batch.c, space_.nbytes(),
      weights, work_bytes, context.workspace(work_bytes), 0, nullptr);
}

// Also zeroes the steps that no sequence reaches, rather than trust cuDNN to visit them.
void CudnnStack::finish_short_sequences(Context& context, const Batch& batch) const {
  const Buffer uploaded = batch.upload_lengths(context);
  const kernels::Array lengths = array_of(uploaded.get(), kInt64);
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
