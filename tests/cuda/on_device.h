#pragma once

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "revenant/cuda/cuda.h"
#include "revenant/export/trace.h"
#include "revenant/nn/recurrent.h"
#include "revenant/runtime/session.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"

namespace revenant::cuda {

// Skips, with the reason, where there is no device.
class OnDevice : public ::testing::Test {
 protected:
  void SetUp() override;
};

Tensors moved(Tensors tensors, Device device);

// `actual` is on the device. Floats agree within 2e-5 (float64: 1e-10) of the largest finite
// expected value or of 1; all else is exact.
void expect_same(const Tensor& actual, const Tensor& expected);
void expect_same(const Tensors& actual, const Tensors& expected);

// Runs `op` on the CPU and on the device, where the operands keep their strides.
void expect_as_on_cpu(const Op& op, const Tensors& operands);

// The same through a session, to which operand 0 is an input and the others are constants.
void expect_in_session_as_on_cpu(const Op& op, const Tensors& operands, const CudaOptions& options);

// A contiguous tensor's memory, on whichever device, as an input or an output.
struct AnyBuffer : OutputBuffer {
  operator InputBuffer() const { return {data, count, dtype}; }
};
AnyBuffer buffer_of(const Tensor& x);

// The message of the Error that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

inline Tensors all_of(const nn::RNNOutput& out) { return {out.output, out.h_n}; }
inline Tensors all_of(const nn::LSTMOutput& out) { return {out.output, out.h_n, out.c_n}; }

}  // namespace revenant::cuda
