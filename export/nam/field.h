// Reading a .nam file's JSON, with errors that say where a value is. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "revenant/base/json.h"
#include "revenant/base/limits.h"

namespace revenant::nam {

// A place in a JSON document, which must outlive it. The place may be empty: null counts as left
// out, as it does for the trainer, and so does every member of a field that is left out.
class Field {
 public:
  explicit Field(const Json& root) : json_(&root) {}

  bool is_present() const { return json_ != nullptr && !json_->is_null(); }
  template <typename T>
  bool is() const {
    return json_ != nullptr && json_->is<T>();
  }

  // An object's member.
  Field operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Field>> members() const;
  // A list's length, and one of its items.
  size_t size() const;
  Field item(size_t index) const;
  // The items of a list that has at least one, and stays within `limit`.
  std::vector<Field> items(const Limit& limit) const;
  // Of a setting that is either one for all `layers` or a list of one for each: that of `layer`.
  Field for_layer(size_t layer, size_t layers) const;

  // Each throws kFormat if the value is of another kind, or is left out and has no fallback.
  bool flag() const;
  bool flag_or(bool fallback) const { return is_present() ? flag() : fallback; }
  const std::string& string() const;
  double number() const;
  // A number that is finite as a float.
  float real() const;
  float real_or(float fallback) const { return is_present() ? real() : fallback; }
  std::vector<float> reals() const;
  // A whole number from `least` up to `limit`.
  int64_t count(const Limit& limit, int64_t least = 1) const;
  int64_t count_or(int64_t fallback, const Limit& limit) const {
    return is_present() ? count(limit) : fallback;
  }
  // The entry of `table` whose `name` is this string.
  template <typename Table>
  const auto& one_of(const Table& table) const {
    std::vector<std::string> names;
    for (const auto& entry : table) names.emplace_back(entry.name);
    return table[index_among(names)];
  }

  // Throws "PATH: expected WHAT, but found VALUE".
  [[noreturn]] void expected(std::string_view what, ErrorKind kind = ErrorKind::kFormat) const;
  // Throws "PATH: MESSAGE".
  [[noreturn]] void reject(std::string_view message, ErrorKind kind = ErrorKind::kFormat) const;
  // Throws kLimit if `amount`, which follows from this field, is past `limit`.
  void check(const Limit& limit, int64_t amount) const;

 private:
  Field(const Json* json, std::string path) : json_(json), path_(std::move(path)) {}

  Field member(const Json* json, std::string_view key) const;
  size_t index_among(std::span<const std::string> names) const;

  const Json* json_;
  std::string path_;  // Such as "config.layers[1].channels".
};

}  // namespace revenant::nam
