#include "revenant/cuda/backend.h"

#include <algorithm>
#include <array>
#include <map>

#include "revenant/base/text.h"
#include "revenant/cuda/ops.h"
#include "revenant/cuda/recurrent/recurrent.h"

namespace revenant::cuda {
namespace {

using KernelPtr = std::unique_ptr<Kernel>;

constexpr std::array kComputedDTypes{kFloat32, kFloat64, kInt64, kInt32, kUInt8, kBool};

template <typename Struct>
class OpKernel final : public QueuedKernel {
 public:
  OpKernel(Struct op, const KernelRequest& request) : QueuedKernel(request), op_(std::move(op)) {
    if constexpr (requires { scratch_for(op_, request); }) reserve(scratch_for(op_, request));
  }

 private:
  void queue(const Call& call) const override { cuda::run(op_, call); }

  Struct op_;
};

template <typename Struct>
KernelPtr make_kernel(const Struct& op, const KernelRequest& request) {
  return std::make_unique<OpKernel<Struct>>(op, request);
}
KernelPtr make_kernel(const ops::Recurrent& op, const KernelRequest& request) {
  return prepare_recurrent(op, request);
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
    if (is_one_of<ops::Cast, ops::Unary, ops::Binary, ops::Where, ops::Fused>(op)) {
      return {StrideSupport::kAll, StrideSupport::kAll};
    }
    if (is_one_of<ops::MatMul>(op)) return {.operands = 0b11};
    return {.operands = is_one_of<ops::Reduce>(op) ? 0b1U : 0};
  }

  bool computes_on(DType dtype) const override {
    return std::ranges::find(kComputedDTypes, dtype) != kComputedDTypes.end();
  }

  Abilities abilities(const CudaOptions& options) const override {
    return {.fuses_elementwise = options.fusion,
            .fuses_epilogues = options.fusion,
            .runs_control = options.control_flow,
            .captures = options.graphs,
            .stages_buffers = options.graphs || options.pools,
            .serves_pools = options.pools};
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
    if (nbytes > 0) DeviceScope(device).context().upload(data, host, nbytes);
  }
  void download(void* host, const void* data, size_t nbytes, Device device) override {
    if (nbytes > 0) DeviceScope(device).context().download(host, data, nbytes);
  }

  const KernelSet& kernels() const override { return kernels_; }
  std::unique_ptr<Queue> make_queue(Device device) override {
    return std::make_unique<CudaQueue>(device);
  }
  Queue* thread_queue(Device device) override {
    thread_local std::map<Device, CudaQueue> queues;
    return &queues.try_emplace(device, device).first->second;
  }

 private:
  CudaKernels kernels_;
};

}  // namespace

std::shared_ptr<Backend> backend() {
  static const auto kBackend = std::make_shared<CudaBackend>();
  return kBackend;
}

}  // namespace revenant::cuda
