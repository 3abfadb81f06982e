// The arguments and result of a real-time step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>

#include "revenant/tensor/dtype.h"

namespace revenant {

// Row-major elements in memory that you own. Converts from a vector, an array or a span.
template <typename Void>
struct BasicBuffer {
  BasicBuffer() = default;
  BasicBuffer(Void* first, size_t elements, DType type)
      : data(first), count(elements), dtype(type) {}
  template <typename T>
  BasicBuffer(T* first, size_t elements)
      : data(first), count(elements), dtype(dtype_of<std::remove_const_t<T>>()) {}
  template <std::ranges::contiguous_range Range>
  BasicBuffer(Range&& range) : BasicBuffer(std::ranges::data(range), std::ranges::size(range)) {}

  Void* data = nullptr;
  size_t count = 0;
  DType dtype = kFloat32;
};
// What a step reads, and what it writes.
using InputBuffer = BasicBuffer<const void>;
using OutputBuffer = BasicBuffer<void>;

// The value of a symbol in one step, such as {"batch", 3}.
struct NamedSize {
  std::string_view name;
  int64_t size = 0;
};

// Buffers in the program's order: a braced list, or any contiguous range of them.
// It owns nothing, so use it only as a parameter.
template <typename Buffer>
class BufferList : public std::span<const Buffer> {
 public:
  using std::span<const Buffer>::span;
  BufferList(std::span<const Buffer> list) : std::span<const Buffer>(list) {}
  BufferList(std::initializer_list<Buffer> list)
      : std::span<const Buffer>(list.begin(), list.size()) {}
};

// How a step ended. Anything but kOk leaves the state as it was.
enum class Status : uint8_t {
  kOk,
  kNotPrepared,  // prepare() has not been called, or the call needs a streaming program.
  kBadBuffers,   // A wrong number of buffers, a wrong dtype, or an output that is too small.
  kBadSize,      // The inputs' sizes are not ones that were prepared for.
  kBadValue,     // Such as an index out of range, or another value of an input that was fixed.
  kBadStream,    // A stream that is not open, is listed twice, or went from step() to process().
  kFailed,       // The device failed, or memory or a budget ran out.
};

// The meaning, in a few words.
std::string_view to_string(Status status);

}  // namespace revenant
