// The CUDA runtime's kernels and graphs.
#include <cuda_runtime_api.h>

#include <map>
#include <utility>

#include "revenant/tests/cuda/double/grid.h"
#include "revenant/tests/cuda/double/machine.h"

struct CUgraph_st {
  std::vector<revenant::cuda::testing::Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace revenant::cuda::testing {
namespace {

constexpr cudaError_t kFailure = cudaErrorInvalidValue;
constexpr uint32_t kFatBinaryMagic = 0xBA55ED50;
constexpr size_t kDefaultSharedBytes = size_t{48} << 10;

// By kernel and device.
auto& allowed_shared_bytes = *new std::map<std::pair<const void*, int>, size_t>;

void launch(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t shared_bytes,
            cudaStream_t stream, bool is_cooperative) {
  require(grid.x > 0 && grid.x <= INT32_MAX && block.x > 0 && block.x <= 1024 &&
              block.x % kernels::kWarp == 0,
          "the grid is not empty, and its blocks are whole warps");
  require(shared_bytes <=
              std::max(kDefaultSharedBytes, allowed_shared_bytes[{kernel, current_device()}]),
          "a kernel has been allowed its shared memory");
  require(!is_cooperative || (control().settings.cooperates &&
                              static_cast<int>(grid.x) <= control().settings.multiprocessors),
          "cooperating blocks can all run at once");
  const GridShape shape{static_cast<int>(grid.x), static_cast<int>(block.x), shared_bytes,
                        is_cooperative};
  queue_work(stream, static_cast<const HostKernel*>(kernel)->bind(parameters, shape));
}

}  // namespace

extern "C" {

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*jit*/,
                                void** /*jit_values*/, unsigned /*jit_count*/,
                                cudaLibraryOption* /*options*/, void** /*values*/,
                                unsigned /*count*/) {
  return serve(__func__, kFailure, [&] {
    require(*static_cast<const uint32_t*>(code) == kFatBinaryMagic, "the code is a fat binary");
    *library = static_cast<cudaLibrary_t>(const_cast<void*>(code));
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t /*library*/,
                                 const char* name) {
  return serve(__func__, kFailure, [&] {
    *kernel = reinterpret_cast<cudaKernel_t>(const_cast<HostKernel*>(find_kernel(name)));
    require(*kernel != nullptr, "the kernel exists");
  });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                            int value, int device) {
  return serve(__func__, kFailure, [&] {
    require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize &&
                value <= control().settings.shared_bytes,
            "a kernel asks for no more shared memory than there is");
    allowed_shared_bytes[{kernel, device}] = value;
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** parameters,
                             size_t shared_bytes, cudaStream_t stream) {
  return serve(__func__, kFailure,
               [&] { launch(kernel, grid, block, parameters, shared_bytes, stream, false); });
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block,
                                        void** parameters, size_t shared_bytes,
                                        cudaStream_t stream) {
  return serve(__func__, kFailure,
               [&] { launch(kernel, grid, block, parameters, shared_bytes, stream, true); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return serve(__func__, kFailure, [&] {
    require(stream != nullptr && mode == cudaStreamCaptureModeThreadLocal && !capture(),
            "one stream at a time is captured, not the default one, and other threads may go on");
    capture() = Capture{stream};
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  // Even an end that fails leaves the stream as it was before.
  std::optional<Capture> ended = std::exchange(capture(), std::nullopt);
  return serve(__func__, kFailure, [&] {
    require(ended && ended->stream == stream, "the stream is being captured");
    create(graph);
    (*graph)->work = std::move(ended.value().work);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {  // NOLINT(google-runtime-int)
  return serve(__func__, kFailure, [&] {
    create(runnable);
    (*runnable)->work = graph->work;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    for (const Work& work : runnable->work) queue_work(stream, work);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return serve(__func__, kFailure, [&] { destroy(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) {
  return serve(__func__, kFailure, [&] { destroy(runnable); });
}

}  // extern "C"

}  // namespace revenant::cuda::testing
