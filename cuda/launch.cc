#include "revenant/cuda/launch.h"

#include <functional>
#include <numeric>

#include "revenant/base/text.h"

// The kernels as nvcc compiled them, under the type that bin2c gives.
extern "C" const unsigned long long revenant_cuda_image[];  // NOLINT(google-runtime-int)

namespace revenant::cuda {
namespace {

constexpr int64_t kThreadsPerBlock = 128;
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

void launch_kernel(Context& context, cudaKernel_t kernel, int64_t threads_per_item, void* arguments,
                   int64_t items) {
  if (items == 0) return;
  const int64_t blocks =
      std::min((items - 1) / (kThreadsPerBlock / threads_per_item) + 1, kMostBlocks);
  std::array<void*, 2> parameters = {arguments, &items};
  runtime_api().cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)),
                                 dim3(kThreadsPerBlock), parameters.data(), 0, context.stream());
}

}  // namespace

using kernels::kWarp;

#define REVENANT_DEFINE_LAUNCH(Name, kThreadsPerItem)                     \
  void launch(Context& context, int64_t items, kernels::Name arguments) { \
    static CUkern_st* const kKernel = find_kernel("revenant_" #Name);     \
    launch_kernel(context, kKernel, kThreadsPerItem, &arguments, items);  \
  }
REVENANT_CUDA_KERNELS(REVENANT_DEFINE_LAUNCH)

int64_t broadcast_stride(const View& view, size_t from_end) {
  if (from_end >= view.rank()) return 0;
  const size_t axis = view.rank() - 1 - from_end;
  return view.sizes[axis] == 1 ? 0 : view.strides[axis];
}

int64_t count_of(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Ints dense_strides(std::span<const int64_t> sizes) {
  Ints strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

kernels::Lines lines_of(const View& view, int64_t axis) {
  const size_t index = wrap_axis(axis, std::ssize(view.sizes));
  return {view.sizes[index], count_of(view.sizes.subspan(index + 1))};
}

Ints host_integers(const View& view) {
  const int64_t count = view.present ? view.numel() : 0;
  if (view.dtype == kInt32) return {view.as<int32_t>(), view.as<int32_t>() + count};
  if (count > 0 && view.dtype != kInt64) refuse("expected int64 or int32, but got ", view.dtype);
  return {view.as<int64_t>(), view.as<int64_t>() + count};
}

void copy_view(Context& context, const View& out, const View& x) {
  const kernels::Walk<2> walk = walk_over(out.sizes, out, x);
  launch(context, walk.count, kernels::Cast{walk, array_of(out), array_of(x)});
}

}  // namespace revenant::cuda
