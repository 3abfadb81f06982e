#include "revenant/cuda/backend.h"

#include <algorithm>
#include <array>

#include "revenant/base/text.h"
#include "revenant/cuda/ops.h"
#include "revenant/cuda/recurrent/recurrent.h"

namespace revenant::cuda {
namespace {

using KernelPtr = std::unique_ptr<Kernel>;

constexpr std::array kComputedDTypes{kFloat32, kFloat64, kInt64, kInt32, kUInt8, kBool};

template <typename Struct>
class QueuedKernel final : public Kernel {
 public:
  QueuedKernel(Struct op, const KernelRequest& request)
      : op_(std::move(op)), device_(request.device), is_eager_(request.pack_cache == nullptr) {}

  void run(const KernelCall& call) const override {
    const DeviceScope scope(device_);
    cuda::run(op_, {scope.context(), call.operands, call.results, tf32_});
    // A plan checks for faults once, at its end. An eager call must check now, because its result
    // could reach another thread before this one next waits for the device.
    if (is_eager_) scope.context().check_faults();
  }

 private:
  Struct op_;
  Device device_;
  bool is_eager_;
  bool tf32_ = tf32_is_allowed;
};

template <typename Struct>
KernelPtr make_kernel(const Struct& op, const KernelRequest& request) {
  return std::make_unique<QueuedKernel<Struct>>(op, request);
}
KernelPtr make_kernel(const ops::Recurrent& op, const KernelRequest& request) {
  return prepare_recurrent(op, request);
}
KernelPtr make_kernel(const ops::Fused& /*op*/, const KernelRequest& /*request*/) {
  return nullptr;
}

template <typename... Structs>
bool is_one_of(const Op& op) {
  return ((op.as<Structs>() != nullptr) || ...);
}

class CudaKernels final : public KernelSet {
 public:
  KernelPtr prepare(const Op& op, const KernelRequest& request) const override {
    if (request.precision != WeightPrecision::kFloat32) {
      fail(ErrorKind::kUnsupported, request.device,
           " keeps weights in their own dtype; lower weight precisions are for the CPU");
    }
    // The kernels choose by dtype on the device, where they could not refuse one.
    for (const View& operand : request.operands) {
      if (operand.present && !computes_on(operand.dtype) && op.does_arithmetic()) {
        fail(ErrorKind::kUnsupported, op.label(), ": ", request.device, " cannot compute on ",
             operand.dtype, "; cast it first");
      }
    }
    KernelPtr kernel;
    ops::visit_kernel_op(
        op, [&](const auto& found) { kernel = make_kernel(found, request); }, ops::All{});
    if (!kernel) fail(ErrorKind::kUnsupported, op.label(), ": this op has no CUDA kernel");
    return kernel;
  }

  StrideSupport stride_support(const Op& op) const override {
    if (is_one_of<ops::Cast, ops::Unary, ops::Binary, ops::Where>(op)) {
      return {StrideSupport::kAll, StrideSupport::kAll};
    }
    if (is_one_of<ops::MatMul>(op)) return {.operands = 0b11};
    return {.operands = is_one_of<ops::Reduce>(op) ? 0b1U : 0};
  }

  bool computes_on(DType dtype) const override {
    return std::ranges::find(kComputedDTypes, dtype) != kComputedDTypes.end();
  }

  FlatLayout flat_layout(const ops::Recurrent& op, std::span<const TensorMeta> parameters,
                         Device device) const override {
    return recurrent_flat_layout(op, parameters, device);
  }
};

class CudaBackend final : public ComputingBackend {
 public:
  void* allocate(size_t nbytes, Device device) override {
    const DeviceScope scope(device);
    return cuda::allocate(nbytes, device);
  }
  void deallocate(void* data, size_t /*nbytes*/, Device device) noexcept override {
    release(data, device);
  }

  bool is_host_addressable() const override { return false; }
  void upload(void* data, const void* host, size_t nbytes, Device device) override {
    DeviceScope(device).context().upload(data, host, nbytes);
  }
  void download(void* host, const void* data, size_t nbytes, Device device) override {
    DeviceScope(device).context().download(host, data, nbytes);
  }

  const KernelSet& kernels() const override { return kernels_; }

 private:
  CudaKernels kernels_;
};

}  // namespace

std::shared_ptr<Backend> backend() {
  static const auto kBackend = std::make_shared<CudaBackend>();
  return kBackend;
}

}  // namespace revenant::cuda
