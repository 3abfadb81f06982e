#include "revenant/tests/cuda/on_device.h"

#include <cmath>

#include "revenant/base/text.h"

namespace revenant::cuda {
namespace {

Tensor with_same_strides_on_device(const Tensor& x) {
  const Dim elements = x.storage().nbytes() / element_size(x.dtype());
  return {Tensor(x.storage(), x.dtype(), {elements}).to(kCuda).storage(), x.dtype(), x.sizes(),
          x.strides(), x.storage_offset()};
}

void expect_same_floats(const std::vector<double>& actual, const std::vector<double>& expected,
                        double tolerance) {
  double scale = 1;
  for (const double value : expected)
    scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    if (std::abs(actual[i] - expected[i]) <= tolerance * scale) continue;
    FAIL() << "element " << i << " is " << actual[i] << ", expected " << expected[i];
  }
}

}  // namespace

void OnDevice::SetUp() {
  if (device_count() == 0) GTEST_SKIP() << error_of([] { enable(); });
  enable();
  allow_approximate_gates(false);
  manual_seed(1);
}

Tensors moved(Tensors tensors, Device device) {
  for (Tensor& tensor : tensors) tensor = tensor.defined() ? tensor.to(device) : tensor;
  return tensors;
}

void expect_same(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.device().type, DeviceType::kCuda);
  ASSERT_EQ(text(actual.dtype(), actual.sizes()), text(expected.dtype(), expected.sizes()));
  const Tensor host = actual.to(kCpu);
  if (!is_floating_point(expected.dtype())) {
    EXPECT_EQ(host.to_vector<int64_t>(), expected.to_vector<int64_t>());
    return;
  }
  const double tolerance = expected.dtype() == kFloat32 ? 2e-5 : 1e-10;
  expect_same_floats(host.to_vector<double>(), expected.to_vector<double>(),
                     element_size(expected.dtype()) == 2 ? 0 : tolerance);
}

void expect_same(const Tensors& actual, const Tensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(text("result ", i));
    expect_same(actual[i], expected[i]);
  }
}

void expect_as_on_cpu(const Op& op, const Tensors& operands) {
  std::string description(op.label());
  Tensors placed = operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].defined()) continue;
    description += text(" ", operands[i].dtype(), operands[i].sizes());
    if (!op.signature().is_on_cpu(i)) placed[i] = with_same_strides_on_device(operands[i]);
  }
  SCOPED_TRACE(description);
  expect_same(dispatch(op, placed, kCuda), dispatch(op, operands));
}

void expect_in_session_as_on_cpu(const Op& op, const Tensors& operands,
                                 const CudaOptions& options) {
  const auto forward = [&](const Tensor& x) {
    Tensors given = operands;
    given[0] = x;
    return dispatch(op, given);
  };
  Session session{Model(trace(forward, {Input("x", operands[0])}).to(kCuda), {.cuda = options})};
  expect_same(session.run({operands[0].to(kCuda)}), forward(operands[0]));
}

AnyBuffer buffer_of(const Tensor& x) {
  return {{x.data_ptr(), static_cast<size_t>(x.numel().value()), x.dtype()}};
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace revenant::cuda
