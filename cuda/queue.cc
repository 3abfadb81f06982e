#include "revenant/cuda/queue.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "revenant/cuda/backend.h"
#include "revenant/cuda/counters.h"
#include "revenant/cuda/launch.h"

namespace revenant::cuda {
namespace {

constexpr size_t kBlasWorkspaceBytes = size_t{4} << 20;

class Graph final : public Capture {
 public:
  Graph(CudaQueue& queue, cudaGraph_t graph, bool may_fault)
      : queue_(queue), may_fault_(may_fault) {
    cudaGraphExec_t made = nullptr;
    runtime_api().cudaGraphInstantiate(&made, graph, 0);
    graph_.reset(made);
  }

  void replay() override {
    const DeviceScope scope(queue_.device());
    if (may_fault_) queue_.watch_for_fault();
    runtime_api().cudaGraphLaunch(graph_.get(), scope.context().stream());
  }

 private:
  CudaQueue& queue_;
  bool may_fault_;
  Owned<cudaGraphExec_t> graph_{nullptr, runtime_api().cudaGraphExecDestroy.unchecked};
};

}  // namespace

CudaQueue::CudaQueue(Device device) : Queue(backend(), device) {
  const DeviceScope scope(device);
  device_fault_ = scope.context().buffer(sizeof(kernels::Fault));
  scope.context().zero(device_fault_.get(), sizeof(kernels::Fault));
  scope.context().synchronize();
}

void CudaQueue::transfer(void* to, const void* from, size_t nbytes, cudaMemcpyKind kind) const {
  if (nbytes == 0) return;
  const DeviceScope scope(device());
  runtime_api().cudaMemcpyAsync(to, from, nbytes, kind, scope.context().stream());
}

void CudaQueue::upload(void* data, const void* host, size_t nbytes) {
  if (!is_capturing_) {
    has_uploads_ = true;
    return transfer(data, host, nbytes, cudaMemcpyHostToDevice);
  }
  // A recorded copy would read the host again at each replay. A kernel's arguments are kept.
  const DeviceScope scope(device());
  kernels::WriteBytes write{};
  for (size_t done = 0; done < nbytes; done += sizeof(write.bytes)) {
    const size_t count = std::min(nbytes - done, sizeof(write.bytes));
    write.out = static_cast<std::byte*>(data) + done;
    std::memcpy(write.bytes, static_cast<const std::byte*>(host) + done, count);
    launch(scope.context(), static_cast<int64_t>(count), write);
  }
}

void CudaQueue::download(void* host, const void* data, size_t nbytes) {
  transfer(host, data, nbytes, cudaMemcpyDeviceToHost);
}

void CudaQueue::copy(void* to, const void* from, size_t nbytes) {
  transfer(to, from, nbytes, cudaMemcpyDefault);
}

void CudaQueue::move_rows(const RowMove& move) {
  const DType unit = (move.offset | move.run_bytes) % sizeof(int32_t) == 0 ? kInt32 : kUInt8;
  const auto units = [&](size_t bytes) { return static_cast<int64_t>(bytes / element_size(unit)); };
  launch(DeviceScope(device()).context(), units(move.runs * move.row_count * move.run_bytes),
         kernels::MoveRows{array_of(move.batch, unit), static_cast<const void*>(move.rows),
                           static_cast<int64_t>(move.row_count), units(move.offset),
                           units(move.run_bytes), move.is_to_batch});
}

kernels::Fault* CudaQueue::watch_for_fault() {
  may_have_fault_ = true;
  return reinterpret_cast<kernels::Fault*>(device_fault_.get());
}

void CudaQueue::wait() {
  const DeviceScope scope(device());
  const kernels::Fault& found = host_fault_ = {};
  if (may_have_fault_) download(&host_fault_, device_fault_.get(), sizeof(host_fault_));
  scope.context().synchronize();
  if (found.kind != kernels::Fault::kNone) {
    scope.context().zero(device_fault_.get(), sizeof(found));
    scope.context().synchronize();
  }
  may_have_fault_ = has_uploads_ = false;
  if (found.kind == kernels::Fault::kZeroDivisor) refuse_zero_divisor(&fault());
  if (found.kind == kernels::Fault::kIndex)
    refuse_index(&fault(), found.index, found.axis, found.lowest, found.size);
}

void CudaQueue::finish_uploads() {
  if (has_uploads_) wait();
}

void CudaQueue::settle() {
  if (has_uploads_ || may_have_fault_) wait();
}

std::unique_ptr<Capture> CudaQueue::record(absl::FunctionRef<void()> work) {
  const RuntimeApi& api = runtime_api();
  const DeviceScope scope(device());
  Context& context = scope.context();
  if (context.has_blas() && !blas_workspace_) {
    blas_workspace_ = context.buffer(kBlasWorkspaceBytes);
    context.synchronize();
  }
  // The thread's own stream may be the default one, which cannot be captured.
  cudaStream_t stream = nullptr;
  api.cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  const Owned<cudaStream_t> stream_owner(stream, api.cudaStreamDestroy.unchecked);
  const Context::Detour detour(context, stream);
  if (context.has_blas())
    blas_api().cublasSetWorkspace_v2(context.blas(), blas_workspace_.get(), kBlasWorkspaceBytes);

  api.cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  bool is_whole = true;
  try {
    work();
  } catch (const std::exception&) {
    is_whole = false;
  }
  cudaGraph_t graph = nullptr;
  api.cudaStreamEndCapture(stream, &graph);
  const Owned<cudaGraph_t> graph_owner(graph, api.cudaGraphDestroy.unchecked);
  return is_whole ? std::make_unique<Graph>(*this, graph, may_have_fault_) : nullptr;
}

std::unique_ptr<Capture> CudaQueue::capture(absl::FunctionRef<void()> work) {
  std::unique_ptr<Capture> made;
  is_capturing_ = true;
  try {
    made = record(work);
  } catch (const Error&) {
    // A library has declined to be captured. The work can still be launched piece by piece.
    made = nullptr;
  }
  is_capturing_ = may_have_fault_ = false;
  if (made) ++steps_captured;
  return made;
}

std::shared_ptr<std::byte[]> CudaQueue::allocate_staging(size_t nbytes) {
  const DeviceScope scope(device());
  void* host = nullptr;
  runtime_api().cudaHostAlloc(&host, std::max<size_t>(nbytes, 1), cudaHostAllocPortable);
  return {static_cast<std::byte*>(host), runtime_api().cudaFreeHost.unchecked};
}

Device CudaQueue::device_of(const void* data) noexcept {
  cudaPointerAttributes attributes{};
  const bool is_known = data != nullptr && runtime_api().cudaPointerGetAttributes.unchecked(
                                               &attributes, data) == cudaSuccess;
  if (!is_known || attributes.type != cudaMemoryTypeDevice) return kCpu;
  return {DeviceType::kCuda, attributes.device};
}

}  // namespace revenant::cuda
