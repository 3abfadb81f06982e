#include "revenant/tensor/eager.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/registry.h"

namespace revenant {
namespace {

// Kernels' views of some tensors, at first without their data.
class ViewList {
 public:
  explicit ViewList(std::span<const Tensor> tensors) : tensors_(tensors), views_(tensors.size()) {
    size_t axes = 0;
    for (const Tensor& tensor : tensors) axes += tensor.defined() ? tensor.sizes().size() : 0;
    numbers_.reserve(2 * axes);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i].defined()) continue;
      const TensorMeta& meta = meta_of(tensors[i]);
      views_[i] = {.sizes = keep(meta.sizes),
                   .strides = keep(meta.strides),
                   .dtype = meta.dtype,
                   .present = true,
                   .storage_id = tensors[i].storage().id(),
                   .offset = meta.offset.value()};
    }
  }

  Views views() const { return std::span<const View>(views_); }

  void show_data(size_t index) {
    if (views_[index].present) views_[index].data = data_of(tensors_[index]);
  }

  Views with_data() {
    for (size_t i = 0; i < views_.size(); ++i) show_data(i);
    return views();
  }

 private:
  std::span<const int64_t> keep(const Shape& dims) {
    for (const Dim& dim : dims) numbers_.push_back(dim.value());
    return std::span<const int64_t>(numbers_).last(dims.size());
  }

  std::span<const Tensor> tensors_;
  absl::InlinedVector<View, 10> views_;
  absl::InlinedVector<int64_t, 48> numbers_;
};

Tensor allocate_real(const Tensor& like, Device device) {
  TensorMeta meta = TensorMeta::dense(like.dtype(), like.sizes());
  Storage storage = Storage::allocate(static_cast<size_t>(meta.nbytes().value()), device);
  return tensor_on(std::move(storage), std::move(meta));
}

Tensor dense_copy(const Tensor& source) {
  Tensor copy = allocate_real(source, source.device());
  copy_elements(source, copy);
  return copy;
}

void launch(const KernelSet& kernels, const Op& op, std::span<const Tensor> operands,
            std::span<const Tensor> results) {
  const Device device = results[0].device();
  ViewList operand_views(operands);
  ViewList result_views(results);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (op.signature().needs_numbers(i)) operand_views.show_data(i);
  }
  const std::unique_ptr<Kernel> kernel = kernels.prepare(op, {.operands = operand_views.views(),
                                                              .results = result_views.views(),
                                                              .device = device,
                                                              .is_eager = true});
  Storage scratch;
  KernelCall call{.operands = operand_views.with_data(), .results = result_views.with_data()};
  if (const size_t bytes = kernel->scratch_bytes(); bytes > 0) {
    scratch = Storage::allocate(bytes, device);
    call.scratch = data_of(scratch);
  }
  call.queue = thread_queue(device);
  if (call.queue == nullptr) return kernel->run(call);
  call.fault = &call.queue->fault();
  call.fault->clear();
  // The operands may be freed, and the results reach another thread, before this one next waits.
  try {
    kernel->run(call);
  } catch (const std::exception&) {
    call.queue->settle();
    throw;
  }
  call.queue->settle();
  if (call.fault->is_set()) call.fault->raise();
}

bool is_empty(const Tensor& tensor) { return tensor.numel().same_as(0); }

}  // namespace

void run_kernel(const Op& op, std::span<const Tensor> operands, std::span<const Tensor> results) {
  if (std::ranges::all_of(results, is_empty)) return;
  const KernelSet& kernels = kernels_for(results[0].device());
  const StrideSupport support = kernels.stride_support(op);
  Tensors dense_operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool takes_strides = support.operand(i) && !op.signature().is_host(i);
    if (!operands[i].defined() || takes_strides || operands[i].is_contiguous()) continue;
    if (dense_operands.empty()) dense_operands.assign(operands.begin(), operands.end());
    dense_operands[i] = dense_copy(operands[i]);
  }
  try {
    launch(kernels, op, dense_operands.empty() ? operands : dense_operands, results);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(op.label())) throw;
    rethrow_in(op.label(), error);
  }
}

void copy_elements(const Tensor& source, const Tensor& destination) {
  if (is_empty(destination)) return;
  launch(kernels_for(destination.device()), ops::Cast{destination.dtype()}, {&source, 1},
         {&destination, 1});
}

Tensor copy_to_device(const Tensor& source, Device device) {
  const Device origin = source.device();
  if (origin == device) return dense_copy(source);
  if (origin != kCpu && device != kCpu) return copy_to_device(copy_to_device(source, kCpu), device);
  const Tensor dense = source.is_contiguous() ? source : dense_copy(source);
  Tensor copy = allocate_real(source, device);
  const auto nbytes = static_cast<size_t>(copy.nbytes().value());
  if (nbytes == 0) return copy;
  if (origin == kCpu) {
    backend_for(device)->upload(data_of(copy), data_of(dense), nbytes, device);
  } else {
    backend_for(origin)->download(data_of(copy), data_of(dense), nbytes, origin);
  }
  return copy;
}

}  // namespace revenant
