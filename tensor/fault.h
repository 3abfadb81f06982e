// Saying what went wrong without allocating, as a real-time step must. Internal.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "revenant/base/error.h"
#include "revenant/tensor/dtype.h"

namespace revenant {

// Text in a buffer of its own. What does not fit is cut off.
class FixedText {
 public:
  // Some words, or a number.
  struct Part {
    Part(const char* text) : words(text) {}
    Part(const std::string& text) : words(text) {}
    Part(std::string_view text) : words(text) {}
    Part(DType dtype) : words(internal::info_of(dtype).name) {}
    template <std::integral T>
    Part(T value) : number(static_cast<int64_t>(value)), is_number(true) {}

    std::string_view words;
    int64_t number = 0;
    bool is_number = false;
  };
  using Parts = std::initializer_list<Part>;

  FixedText() = default;
  explicit FixedText(Parts parts) noexcept;

  std::string_view view() const noexcept { return {characters_.data(), length_}; }

 private:
  size_t length_ = 0;
  std::array<char, 512> characters_{};
};

// The first error that some work met. It stands in for an exception, which would allocate.
class Fault {
 public:
  bool is_set() const noexcept { return is_set_; }
  ErrorKind kind() const noexcept { return kind_; }
  std::string_view message() const noexcept { return message_.view(); }

  // Does nothing if it is set already.
  [[gnu::cold]] void report(ErrorKind kind, FixedText::Parts parts) noexcept;
  // Puts "ORIGIN: " before the message, unless that is there or the origin is empty.
  [[gnu::cold]] void add_origin(std::string_view origin) noexcept;
  void clear() noexcept { is_set_ = false; }
  // Clears it, and throws it as an Error.
  [[noreturn]] void raise();

 private:
  bool is_set_ = false;
  ErrorKind kind_ = ErrorKind::kArgument;
  FixedText message_;
};

// For kernels. Each reports a bad value; or, if `fault` is null, throws it.
[[gnu::cold]] void refuse_value(Fault* fault, FixedText::Parts parts);
[[gnu::cold]] void refuse_index(Fault* fault, int64_t index, int64_t axis, int64_t lowest,
                                int64_t size);
[[gnu::cold]] void refuse_length(Fault* fault, int64_t row, int64_t length, int64_t steps);
[[gnu::cold]] void refuse_zero_divisor(Fault* fault);

}  // namespace revenant
