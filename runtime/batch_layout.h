// Moving one stream's part of a tensor into and out of a batch. Internal.
#pragma once

#include <cstddef>
#include <optional>

#include "revenant/graph/batch_rows.h"
#include "revenant/runtime/step_errors.h"

namespace revenant::runtime {

// A batch holds the first run of every stream, then the second run of every stream, and so on.
class BatchLayout {
 public:
  // `single` is one stream's part. Without a place, it is common to all streams.
  BatchLayout(TensorMeta single, const std::optional<graph::RowPlace>& place);
  // The streams' parts lie one after another.
  static BatchLayout end_to_end(TensorMeta single);

  const TensorMeta& single() const { return single_; }
  size_t elements() const { return elements_; }
  size_t runs() const { return runs_; }
  size_t run_bytes() const { return run_bytes_; }
  size_t bytes() const { return runs_ * run_bytes_; }
  // How many parts a batch of `streams` holds.
  size_t parts(size_t streams) const { return is_common_ ? 1 : streams; }
  // The sizes of a batch of `streams`.
  Ints sizes(size_t streams) const;
  // Whether a part is in one piece, at offset().
  bool is_one_run() const { return runs_ == 1; }
  size_t offset(size_t member) const { return is_common_ ? 0 : member * run_bytes_; }

  // Copy the part of stream `member`, in a batch of `streams`.
  void gather(void* part, const void* batch, size_t member, size_t streams) const noexcept;
  void scatter(void* batch, const void* part, size_t member, size_t streams) const noexcept;

 private:
  TensorMeta single_;
  size_t elements_;
  size_t axis_;
  size_t runs_ = 1;
  size_t run_bytes_;
  bool is_common_;
};

// Whether the buffers suit a batch of `streams`.
Status check_buffers(StepErrors& errors, std::span<const BatchLayout> input_layouts,
                     std::span<const BatchLayout> output_layouts, size_t streams,
                     std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs);

// A step lists a stream that is not open, or lists it twice.
Status refuse_stream(StepErrors& errors, uint64_t stream, bool is_open);
// It lists too many.
Status refuse_batch(StepErrors& errors, size_t most, size_t given);

}  // namespace revenant::runtime
