// What every kernel of this backend starts from.
#pragma once

#include "revenant/cuda/launch.h"
#include "revenant/cuda/queue.h"
#include "revenant/cuda/scratch.h"

namespace revenant::cuda {

// One call, with its device current.
struct Call {
  CudaQueue& queue;
  Context& context;
  Scratch& scratch;
  Views operands;
  Views results;
  bool tf32;
  FusedActivation activation;
};

// Whether a kernel that is prepared now may use TF32.
inline bool takes_tf32(const KernelRequest& request) {
  return request.cuda.tf32.value_or(tf32_is_allowed);
}

// A kernel that only queues work.
class QueuedKernel : public Kernel {
 public:
  explicit QueuedKernel(const KernelRequest& request)
      : tf32_(takes_tf32(request)), activation_(request.activation) {}

  void run(const KernelCall& call) const final {
    const DeviceScope scope(call.queue->device());
    Scratch scratch(scope.context(), call.scratch, scratch_bytes_);
    queue({static_cast<CudaQueue&>(*call.queue), scope.context(), scratch, call.operands,
           call.results, tf32_, activation_});
  }
  size_t scratch_bytes() const final { return scratch_bytes_; }

 protected:
  // Makes room for one more piece of scratch memory.
  void reserve(size_t nbytes) { scratch_bytes_ += Scratch::room_for(nbytes); }

 private:
  virtual void queue(const Call& call) const = 0;

  bool tf32_;
  FusedActivation activation_;
  size_t scratch_bytes_ = 0;
};

}  // namespace revenant::cuda
