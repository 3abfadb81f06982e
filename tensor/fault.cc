#include "revenant/tensor/fault.h"

#include <algorithm>
#include <charconv>

#include "revenant/base/utf8.h"

namespace revenant {

FixedText::FixedText(Parts parts) noexcept {
  for (const Part& part : parts) {
    std::array<char, 20> digits{};
    const char* const end =
        std::to_chars(digits.data(), digits.data() + digits.size(), part.number).ptr;
    const std::string_view words =
        utf8_prefix(part.is_number ? std::string_view(digits.data(), end) : part.words,
                    characters_.size() - length_);
    std::ranges::copy(words, characters_.data() + length_);
    length_ += words.size();
  }
}

void Fault::report(ErrorKind kind, FixedText::Parts parts) noexcept {
  if (is_set_) return;
  is_set_ = true;
  kind_ = kind;
  message_ = FixedText(parts);
}

void Fault::add_origin(std::string_view origin) noexcept {
  const std::string_view old = message();
  const bool has_it = old.starts_with(origin) && old.substr(origin.size()).starts_with(':');
  if (!origin.empty() && !has_it) message_ = FixedText({origin, ": ", old});
}

void Fault::raise() {
  clear();
  throw Error(kind_, std::string(message()));
}

void refuse_value(Fault* fault, FixedText::Parts parts) {
  if (fault == nullptr) throw Error(ErrorKind::kArgument, std::string(FixedText(parts).view()));
  fault->report(ErrorKind::kArgument, parts);
}

void refuse_index(Fault* fault, int64_t index, int64_t axis, int64_t lowest, int64_t size) {
  if (size == 0)
    return refuse_value(fault, {"index ", index, " is out of range: axis ", axis, " has size 0"});
  refuse_value(fault, {"index ", index, " is out of range for axis ", axis, " of size ", size,
                       " (expected ", lowest, " to ", size - 1, ")"});
}

void refuse_length(Fault* fault, int64_t row, int64_t length, int64_t steps) {
  refuse_value(fault, {"recurrent: lengths[", row, "] is ", length, ", but it must be from 0 to ",
                       steps, ", the input's number of time steps"});
}

void refuse_zero_divisor(Fault* fault) { refuse_value(fault, {"integer division by zero"}); }

}  // namespace revenant
