#include "revenant/cuda/launch.h"

#include <functional>
#include <numeric>

#include "revenant/cuda/devices.h"

// The kernels as nvcc compiled them, under the type that bin2c gives.
extern "C" const unsigned long long revenant_cuda_image[];  // NOLINT(google-runtime-int)

namespace revenant::cuda {
namespace {

constexpr int kThreadsPerBlock = 128;
// Enough to fill any GPU. Each thread loops over the items that are left.
constexpr int64_t kMostBlocks = 1 << 16;

// A kernel that serves every device: the runtime loads it where it is launched.
cudaKernel_t find_kernel(const char* name) {
  static CUlib_st* const kLibrary = [] {
    cudaLibrary_t library = nullptr;
    runtime_api().cudaLibraryLoadData(&library, revenant_cuda_image, nullptr, nullptr, 0, nullptr,
                                      nullptr, 0);
    return library;
  }();
  cudaKernel_t kernel = nullptr;
  runtime_api().cudaLibraryGetKernel(&kernel, kLibrary, name);
  return kernel;
}

template <typename Arguments>
cudaKernel_t kernel_of(const char* name) {
  static CUkern_st* const kKernel = find_kernel(name);
  return kKernel;
}

void launch_kernel(Context& context, cudaKernel_t kernel, const LaunchShape& shape,
                   std::array<void*, 2> parameters) {
  const RuntimeApi& api = runtime_api();
  const auto& start = shape.is_cooperative ? api.cudaLaunchCooperativeKernel : api.cudaLaunchKernel;
  start(kernel, dim3(static_cast<unsigned>(shape.blocks)),
        dim3(static_cast<unsigned>(shape.threads)), parameters.data(), shape.shared_bytes,
        context.stream());
}

LaunchShape shape_for_items(int64_t items, int threads_per_item, size_t shared_bytes_per_thread) {
  return {std::min((items - 1) / (kThreadsPerBlock / threads_per_item) + 1, kMostBlocks),
          kThreadsPerBlock, kThreadsPerBlock * shared_bytes_per_thread};
}

}  // namespace

using kernels::kWarp;

#define REVENANT_DEFINE_LAUNCH(Name, kThreadsPerItem)                               \
  void launch(Context& context, int64_t items, kernels::Name arguments,             \
              size_t shared_bytes_per_thread) {                                     \
    if (items == 0) return;                                                         \
    launch_kernel(context, kernel_of<kernels::Name>("revenant_" #Name),             \
                  shape_for_items(items, kThreadsPerItem, shared_bytes_per_thread), \
                  {&arguments, &items});                                            \
  }
REVENANT_ITEM_KERNELS(REVENANT_DEFINE_LAUNCH)
#undef REVENANT_DEFINE_LAUNCH

#define REVENANT_DEFINE_LAUNCH(Name)                                                              \
  void launch(Context& context, const LaunchShape& shape, kernels::Name arguments) {              \
    launch_kernel(context, kernel_of<kernels::Name>("revenant_" #Name), shape, {&arguments});     \
  }                                                                                               \
  void allow_all_shared_memory(const kernels::Name& /*kernel*/, Device device) {                  \
    runtime_api().cudaKernelSetAttributeForDevice(                                                \
        kernel_of<kernels::Name>("revenant_" #Name), cudaFuncAttributeMaxDynamicSharedMemorySize, \
        static_cast<int>(limits_of(device).shared_bytes), device.index);                          \
  }
REVENANT_BLOCK_KERNELS(REVENANT_DEFINE_LAUNCH)

int64_t broadcast_stride(const View& view, size_t from_end) {
  if (from_end >= view.rank()) return 0;
  const size_t axis = view.rank() - 1 - from_end;
  return view.sizes[axis] == 1 ? 0 : view.strides[axis];
}

int64_t count_of(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Axes dense_strides(std::span<const int64_t> sizes) {
  Axes strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

kernels::Lines lines_of(const View& view, int64_t axis) {
  const size_t index = wrap_axis(axis, std::ssize(view.sizes));
  return {view.sizes[index], count_of(view.sizes.subspan(index + 1))};
}

void copy_view(Context& context, const View& out, const View& x) {
  const kernels::Walk<2> walk = walk_over(out.sizes, out, x);
  launch(context, walk.count, kernels::Cast{walk, array_of(out), array_of(x)});
}

}  // namespace revenant::cuda
