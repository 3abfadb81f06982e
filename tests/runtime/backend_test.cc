// Programs on a backend that lacks some ops and dtypes.
#include <new>

#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/registry.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

// The CPU's kernels, less softmax and all arithmetic on float64.
class FewerKernels final : public KernelSet {
 public:
  std::unique_ptr<Kernel> prepare(const Op& op, const KernelRequest& request) const override {
    return cpu_.prepare(op, request);
  }
  StrideSupport stride_support(const Op& op) const override { return cpu_.stride_support(op); }
  bool computes_on(DType dtype) const override {
    return dtype != kFloat64 && cpu_.computes_on(dtype);
  }
  std::string lacks(const Op& op) const override {
    return op.as<ops::Softmax>() != nullptr ? "no softmax" : "";
  }

 private:
  const KernelSet& cpu_ = kernels_for(kCpu);
};

class SmallBackend final : public ComputingBackend {
 public:
  void* allocate(size_t nbytes, Device /*device*/) override {
    return ::operator new(nbytes, kAlignment);
  }
  void deallocate(void* data, size_t /*nbytes*/, Device /*device*/) noexcept override {
    ::operator delete(data, kAlignment);
  }
  const KernelSet& kernels() const override { return kernels_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  FewerKernels kernels_;
};

constexpr Device kSmall{DeviceType::kCustom, 0};

// `forward` of a float32[3], on the small backend.
template <typename Forward>
Program small_program(const Forward& forward) {
  register_backend(kSmall.type, std::make_shared<SmallBackend>());
  nn::Module no_weights;
  return trace(no_weights, forward, {Input("x", {3})}).to(kSmall);
}

TEST(SmallBackend, RefusesMissingOpsAndDtypesInOneList) {
  const Program program = small_program(
      [](const Tensor& x) { return softmax(exp(sin(x.to(kFloat64))).to(kFloat32), 0); });
  const auto expect_refused = [](const std::function<void()>& make) {
    EXPECT_TRUE(refuses(
        make, {"custom:0 cannot run this program:", "\n  arithmetic on float64: 2 nodes, such as ",
               "\n  no softmax: 1 node, "}));
  };
  expect_refused([&] { const Model model(program); });
  expect_refused([&] { const Interpreter interpreter(program); });
}

TEST(SmallBackend, StillMovesPicksAndCastsEveryDtype) {
  for (const DType dtype : {kFloat64, kFloat16}) {
    const auto forward = [dtype](const Tensor& x) {
      const Tensor stored = x.to(dtype);
      const Tensor picked = index_select(cat({stored, stored}), 0, x.to(kInt64));
      return where(x > 1, picked, stored).to(kFloat32) + 1;
    };
    const Tensor x = tensor<float>({4, 0, 2});
    Session session{Model(small_program(forward))};
    EXPECT_TRUE(close(session.run({x.to(kSmall)})[0].to(kCpu), forward(x), 0));
  }
}

}  // namespace
}  // namespace revenant::test
