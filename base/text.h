// Building messages. Internal.
#pragma once

#include <concepts>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "revenant/base/error.h"

namespace revenant {

// The shortest spelling that reads back as the same number.
std::string shortest(double value);
std::string shortest(float value);

// Appends a string, a number, a list (as "[1, 2]"), or anything that has to_string().
// Never inlined: hundreds of messages would each carry a copy.
template <typename T>
[[gnu::noinline]] void append_text(std::string& out, const T& value) {
  if constexpr (std::convertible_to<const T&, std::string_view>) {
    out += std::string_view(value);
  } else if constexpr (std::same_as<T, char>) {
    out += value;
  } else if constexpr (std::same_as<T, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (std::integral<T>) {
    out += std::to_string(value);
  } else if constexpr (std::floating_point<T>) {
    out += shortest(value);
  } else if constexpr (requires { value.begin(); }) {
    out += '[';
    const char* separator = "";
    for (const auto& element : value) {
      out += separator;
      append_text(out, element);
      separator = ", ";
    }
    out += ']';
  } else {
    out += to_string(value);
  }
}

namespace internal {

// A literal's length is part of its type, so each message would get its own copy of the code below.
template <typename T>
using TextPart = std::conditional_t<std::is_array_v<T>, const char*, const T&>;

template <typename... Parts>
std::string join_parts(Parts... parts) {
  std::string out;
  (append_text(out, parts), ...);
  return out;
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void throw_parts(ErrorKind kind, Parts... parts) {
  throw Error(kind, join_parts<Parts...>(parts...));
}

}  // namespace internal

// Joins the parts with nothing between them.
template <typename... Parts>
std::string text(const Parts&... parts) {
  return internal::join_parts<internal::TextPart<Parts>...>(parts...);
}

// Throws an Error whose message is the parts.
template <typename... Parts>
[[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
  internal::throw_parts<internal::TextPart<Parts>...>(kind, parts...);
}

// Throws an Error of kind kArgument.
template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(ErrorKind::kArgument, parts...);
}

// Throws `error` again, with "CONTEXT: " before its message.
[[noreturn]] void rethrow_in(std::string_view context, const Error& error);

// With A to Z turned into a to z, whatever the locale.
std::string lower_case(std::string_view word);

// `name` with control characters and invalid UTF-8 escaped, safe to show on a terminal.
std::string printable(std::string_view name);

// printable(name) in single quotes.
std::string quote(std::string_view name);

// The names quoted and separated by commas; past `most`, "and N more".
std::string quote_all(std::span<const std::string> names, size_t most = 12);

// The candidate that `name` is most likely a misspelling of, or "".
std::string nearest_name(std::string_view name, std::span<const std::string> candidates);

// " Did you mean 'x'?", or "" when nothing is near.
std::string did_you_mean(std::string_view name, std::span<const std::string> candidates);

// "file.cc:12".
std::string file_and_line(const std::source_location& where);

}  // namespace revenant
