// JSON values whose objects keep their order, and whose accessors throw Error. Internal.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace revenant {

class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  // null.
  Json() = default;
  Json(bool value) : value_(value) {}
  template <std::integral T>
  Json(T value) : value_(static_cast<int64_t>(value)) {}
  Json(double value) : value_(value) {}
  Json(std::string value) : value_(std::move(value)) {}
  Json(std::string_view value) : value_(std::string(value)) {}
  Json(const char* value) : value_(std::string(value)) {}
  Json(Array value) : value_(std::move(value)) {}
  Json(Object value) : value_(std::move(value)) {}

  // Throws for bad syntax, a key that appears twice, or text past the limits.
  static Json parse(std::string_view source);
  // An array of what `convert` makes of each item.
  template <typename Range, typename Convert>
  static Json array_of(const Range& items, const Convert& convert) {
    Array array;
    for (const auto& item : items) array.push_back(convert(item));
    return array;
  }
  template <typename Range>
  static Json array_of(const Range& items) {
    return array_of(items, [](const auto& item) { return Json(item); });
  }

  bool is_null() const { return is<std::monostate>(); }
  // T is bool, int64_t, double, std::string, Array or Object.
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }

  // Each throws kFormat if the value is of another kind. An integer counts as a number.
  bool boolean() const;
  int64_t integer() const;
  double number() const;
  const std::string& string() const;
  const Array& array() const;
  const Object& object() const;
  // An array's items, each through `convert`.
  template <typename Convert>
  auto items(const Convert& convert) const {
    std::vector<std::decay_t<decltype(convert(*this))>> converted;
    converted.reserve(array().size());
    for (const Json& item : array()) converted.push_back(convert(item));
    return converted;
  }
  std::vector<int64_t> integers() const;

  // An object's member, or null if it has none.
  const Json* find(std::string_view key) const;
  // An object's member. Throws if it has none.
  const Json& at(std::string_view key) const;
  // Appends a member to an object.
  void add(std::string key, Json value);

  // Text with no spaces; infinities and NaN become null. Throws if a string is not UTF-8.
  std::string dump() const;

 private:
  template <typename T>
  const T& get(std::string_view expected) const;
  void dump_to(std::string& out) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object> value_;
};

}  // namespace revenant
