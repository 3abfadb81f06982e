#include "revenant/runtime/batch_layout.h"
#include "revenant/runtime/stepper.h"

#include <algorithm>
#include <cstring>

namespace revenant::runtime {

BatchLayout::BatchLayout(TensorMeta single, const std::optional<graph::RowPlace>& place)
    : single_(std::move(single)),
      elements_(static_cast<size_t>(single_.numel().value())),
      axis_(place ? place->axis : 0),
      run_bytes_(elements_ * element_size(single_.dtype)),
      is_common_(!place) {
  if (!place || elements_ == 0) return;
  const Dim through_axis = product(std::span(single_.sizes).first(place->axis + 1));
  runs_ = static_cast<size_t>(through_axis.value() / std::max<int64_t>(place->inner, 1));
  run_bytes_ /= runs_;
}

BatchLayout BatchLayout::end_to_end(TensorMeta single) {
  BatchLayout layout(std::move(single), std::nullopt);
  layout.is_common_ = false;
  return layout;
}

Ints BatchLayout::sizes(size_t streams) const {
  Ints sizes;
  for (const Dim& size : single_.sizes) sizes.push_back(size.value());
  if (is_common_) return sizes;
  if (sizes.empty()) sizes.push_back(1);
  sizes[axis_] *= static_cast<int64_t>(streams);
  return sizes;
}

void BatchLayout::gather(void* part, const void* batch, size_t member,
                         size_t streams) const noexcept {
  for (size_t run = 0; run < runs_ && run_bytes_ > 0; ++run) {
    std::memcpy(static_cast<std::byte*>(part) + run * run_bytes_,
                static_cast<const std::byte*>(batch) + offset(run * streams + member), run_bytes_);
  }
}

void BatchLayout::scatter(void* batch, const void* part, size_t member,
                          size_t streams) const noexcept {
  for (size_t run = 0; run < runs_ && run_bytes_ > 0; ++run) {
    std::memcpy(static_cast<std::byte*>(batch) + offset(run * streams + member),
                static_cast<const std::byte*>(part) + run * run_bytes_, run_bytes_);
  }
}

Status check_buffers(std::span<const BatchLayout> input_layouts,
                     std::span<const BatchLayout> output_layouts, size_t streams,
                     std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) {
  if (inputs.size() != input_layouts.size() || outputs.size() != output_layouts.size())
    return Status::kBadBuffers;
  const auto count = [&](const BatchLayout& of) { return of.elements() * of.parts(streams); };
  const auto bytes = [&](size_t i) {
    return output_layouts[i].bytes() * output_layouts[i].parts(streams);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype != input_layouts[i].single().dtype ||
        (inputs[i].data == nullptr && inputs[i].count > 0))
      return Status::kBadBuffers;
    if (inputs[i].count != count(input_layouts[i])) return Status::kBadSize;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].dtype != output_layouts[i].single().dtype ||
        outputs[i].count < count(output_layouts[i]) || (outputs[i].data == nullptr && bytes(i) > 0))
      return Status::kBadBuffers;
    for (size_t other = 0; other < i; ++other) {
      if (overlap(outputs[i].data, bytes(i), outputs[other].data, bytes(other)))
        return Status::kBadBuffers;
    }
  }
  return Status::kOk;
}

}  // namespace revenant::runtime
