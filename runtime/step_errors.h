// Checks the buffers of a real-time call, and keeps the reason why one failed. Nothing here but the
// constructor allocates. Internal.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "revenant/graph/graph.h"
#include "revenant/runtime/buffer.h"
#include "revenant/tensor/queue.h"

namespace revenant::runtime {

// Whether two ranges of the caller's memory share a byte.
inline bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return a_bytes > 0 && b_bytes > 0 && first < second + b_bytes && second < first + a_bytes;
}

inline constexpr const char* kStateUnknown =
    "the device failed during reset(), so the state is unknown. Reset again.";

class StepErrors {
 public:
  // What a buffer must hold.
  struct Elements {
    DType dtype;
    size_t count;

    size_t bytes() const { return count * element_size(dtype); }
  };

  explicit StepErrors(const graph::Graph& graph);

  // That of the latest failure.
  std::string_view message() const noexcept { return message_.view(); }
  // Such as "input 'x'".
  const std::string& input(size_t index) const { return inputs_[index]; }

  // Each keeps a message, and gives the status.
  [[gnu::cold]] Status fail(Status status, FixedText::Parts parts) noexcept;
  [[gnu::cold]] Status fail(const std::exception& thrown) noexcept;
  [[gnu::cold]] Status fail(const Fault& fault) noexcept;
  Status fail(Status status) noexcept { return fail(status, {to_string(status)}); }
  // The number of buffers of a kind, "input" or "output", is wrong.
  [[gnu::cold]] Status wrong_number(const char* kind, size_t wanted, size_t given) noexcept;

  Status check_input_number(std::span<const InputBuffer> inputs) noexcept {
    return inputs.size() == inputs_.size() ? Status::kOk
                                           : wrong_number("input", inputs_.size(), inputs.size());
  }

  Status check_input(size_t index, const InputBuffer& given, Elements wanted) noexcept {
    const bool is_right = given.dtype == wanted.dtype && given.count == wanted.count &&
                          (given.data != nullptr || given.count == 0);
    return is_right ? Status::kOk : wrong_input(index, given, wanted);
  }

  // Whether each buffer is on the host or, if `may_be_on_device`, on the queue's device.
  Status check_places(Queue& queue, std::span<const InputBuffer> inputs,
                      std::span<const OutputBuffer> outputs, bool may_be_on_device) noexcept;

  // wanted(index) gives the Elements that the call will write.
  template <typename Wanted>
  Status check_outputs(std::span<const OutputBuffer> outputs, const Wanted& wanted) noexcept {
    if (outputs.size() != outputs_.size())
      return wrong_number("output", outputs_.size(), outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Elements own = wanted(i);
      if (outputs[i].dtype != own.dtype || outputs[i].count < own.count ||
          (outputs[i].data == nullptr && own.count > 0))
        return wrong_output(i, outputs[i], own);
      for (size_t other = 0; other < i; ++other) {
        if (overlap(outputs[i].data, own.bytes(), outputs[other].data, wanted(other).bytes()))
          return overlapping_outputs(other, i);
      }
    }
    return Status::kOk;
  }

 private:
  [[gnu::cold]] Status wrong_input(size_t index, const InputBuffer& given,
                                   Elements wanted) noexcept;
  [[gnu::cold]] Status wrong_output(size_t index, const OutputBuffer& given,
                                    Elements wanted) noexcept;
  [[gnu::cold]] Status overlapping_outputs(size_t first, size_t second) noexcept;

  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  FixedText message_;
};

}  // namespace revenant::runtime
