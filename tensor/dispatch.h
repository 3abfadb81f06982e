// The one way to run an op. Internal.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "revenant/tensor/op.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

// An op with its operands checked and its rule applied.
struct InferredCall {
  Metas results;
  Device device;
  bool is_fake = false;  // An operand is fake, or the device is meta.
};

// Takes over dispatch on this thread while it lives. Modes nest; the innermost acts.
class DispatchMode {
 public:
  DispatchMode(const DispatchMode&) = delete;
  DispatchMode& operator=(const DispatchMode&) = delete;
  virtual ~DispatchMode();

  // The innermost mode, or null.
  static DispatchMode* current();

  virtual Tensors run(const Op& op, std::span<const Tensor> operands,
                      std::optional<Device> device) = 0;
  // Storage for a new tensor.
  virtual Storage allocate(const Dim& nbytes, Device device) = 0;
  virtual bool is_tracing() const { return false; }
  // Throws if reading this real tensor's values would freeze them into a graph.
  virtual void check_read(const Tensor& /*tensor*/, std::string_view /*attempt*/) const {}

 protected:
  DispatchMode();
  DispatchMode* outer() const { return outer_; }

 private:
  DispatchMode* outer_;
};

// Turns this thread's modes off while it lives, so that ops really run.
class RealMode {
 public:
  RealMode();
  ~RealMode();
  RealMode(const RealMode&) = delete;
  RealMode& operator=(const RealMode&) = delete;

 private:
  DispatchMode* suspended_;
};

bool is_tracing();

// Runs `op`; undefined tensors are absent operands. The results are on `device` if it is given, and
// the operands are then brought there. Otherwise they must agree on one, CPU scalars apart.
Tensors dispatch(const Op& op, std::span<const Tensor> operands,
                 std::optional<Device> device = std::nullopt);

// The first result of dispatch.
Tensor call(const Op& op, std::initializer_list<Tensor> operands,
            std::optional<Device> device = std::nullopt);

// The halves of dispatch, for modes.
InferredCall infer_call(const Op& op, std::span<const Tensor> operands,
                        std::optional<Device> device);
// Results with no bytes. `mode`, if given, provides their storage.
Tensors fake_results(const Op& op, std::span<const Tensor> operands, InferredCall inferred,
                     DispatchMode* mode);
Tensors real_results(const Op& op, std::span<const Tensor> operands, InferredCall inferred);

// Fresh storage for a dense `meta`: fake under a mode or on the meta device, uninitialised
// otherwise.
Tensor allocate_tensor(TensorMeta meta, Device device);

// A real CPU tensor holding `values`, which must be numbers. `dtype` is int64, int32 or bool.
Tensor tensor_of_values(DType dtype, Shape sizes, std::span<const Dim> values);

// The elements of a real tensor of integers.
Shape values_of(const Tensor& tensor);

}  // namespace revenant
