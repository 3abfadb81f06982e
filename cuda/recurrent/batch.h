// One call of a recurrent stack, and what every way of running it has in common.
#pragma once

#include "revenant/cuda/call.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::cuda {

// Contiguous sequences and states in device memory.
struct Batch {
  DType dtype;
  bool batch_first;
  int64_t steps;
  int64_t rows;
  View lengths;  // On the host. If it is absent, every sequence takes all the steps.
  void* x;
  void* y;
  void* h0;  // Null for zeros, as c0 is.
  void* c0;
  void* h;
  void* c;  // Null but for an LSTM.
  void* uploaded_lengths = nullptr;
  int64_t earlier_steps = 0;  // Those of the lengths that earlier pieces have taken.

  int64_t size() const { return rows; }
  int64_t length(int64_t row) const {
    return lengths.present
               ? std::clamp<int64_t>(host_integer(lengths, row) - earlier_steps, 0, steps)
               : steps;
  }
  int64_t shortest() const;
  int64_t longest() const;
  kernels::Lengths lengths_on_device() const {
    return {array_of(uploaded_lengths, lengths.dtype), earlier_steps, steps};
  }
  // `data` as this batch's sequences, with `features` elements from one step of one to the next.
  kernels::Sequences sequences(void* data, int64_t features) const {
    if (batch_first) return {array_of(data, dtype), features, steps * features};
    return {array_of(data, dtype), size() * features, features};
  }
  // One pass's part of states that have `width` elements for each row. Null stays null.
  void* state_of_pass(void* states, int64_t pass, int64_t width) const {
    return states != nullptr ? advance(states, pass * size() * width, dtype) : nullptr;
  }
};

Batch batch_of(const ops::Recurrent& op, Views operands, Views results);

// Copies an initial state, or zeros if there is none.
void start_state(const Context& context, void* state, const void* initial, size_t nbytes);

class RecurrentKernel : public QueuedKernel {
 public:
  RecurrentKernel(ops::Recurrent op, const KernelRequest& request);

 protected:
  const ops::Recurrent& op() const { return op_; }

 private:
  void queue(const Call& call) const final;
  // The batch has at least one step, and its lengths have been checked and uploaded.
  virtual void run_batch(const Call& call, const Batch& batch) const = 0;

  ops::Recurrent op_;
};

}  // namespace revenant::cuda
