#include "revenant/export/nam/field.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace revenant::nam {
namespace {

constexpr size_t kLongestQuote = 60;

bool is_number(const Json& json) { return json.is<int64_t>() || json.is<double>(); }

bool is_real(const Json& json) {
  return is_number(json) && std::abs(json.number()) <= std::numeric_limits<float>::max();
}

std::string describe(const Json* json) {
  if (json == nullptr) return "no such field";
  if (json->is<Json::Object>()) return "an object";
  if (json->is<Json::Array>()) return text("a list of ", json->array().size());
  if (!json->is<std::string>()) return json->dump();
  const std::string& string = json->string();
  return text("the text ", quote(string.substr(0, kLongestQuote)),
              string.size() > kLongestQuote ? "..." : "");
}

}  // namespace

Field Field::member(const Json* json, std::string_view key) const {
  return {json, text(path_, path_.empty() ? "" : ".", printable(key))};
}

Field Field::operator[](std::string_view key) const {
  if (!is_present()) return member(nullptr, key);
  if (!is<Json::Object>()) expected("an object");
  return member(json_->find(key), key);
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!is_present()) return {};
  if (!is<Json::Object>()) expected("an object");
  std::vector<std::pair<std::string, Field>> fields;
  for (const auto& [key, value] : json_->object()) fields.emplace_back(key, member(&value, key));
  return fields;
}

size_t Field::size() const {
  if (!is<Json::Array>()) expected("a list");
  return json_->array().size();
}

Field Field::item(size_t index) const {
  return {index < size() ? &json_->array()[index] : nullptr, text(path_, '[', index, ']')};
}

std::vector<Field> Field::items(const Limit& limit) const {
  if (size() == 0) expected("a list of at least 1");
  check(limit, static_cast<int64_t>(size()));
  std::vector<Field> fields;
  for (size_t i = 0; i < size(); ++i) fields.push_back(item(i));
  return fields;
}

Field Field::for_layer(size_t layer, size_t layers) const {
  if (!is<Json::Array>()) return *this;
  if (size() != layers) expected(text("a list of ", layers, ", one for each dilation"));
  return item(layer);
}

bool Field::flag() const {
  if (!is<bool>()) expected("true or false");
  return json_->boolean();
}

const std::string& Field::string() const {
  if (!is<std::string>()) expected("text");
  return json_->string();
}

double Field::number() const {
  if (!is_present() || !is_number(*json_)) expected("a number");
  return json_->number();
}

float Field::real() const {
  if (!is_present() || !is_real(*json_)) expected("a number that float32 can hold");
  return static_cast<float>(json_->number());
}

std::vector<float> Field::reals() const {
  if (!is<Json::Array>()) expected("a list of numbers");
  std::vector<float> values;
  values.reserve(size());
  for (const Json& value : json_->array()) {
    // Only a bad item needs its path spelled out.
    values.push_back(is_real(value) ? static_cast<float>(value.number())
                                    : item(values.size()).real());
  }
  return values;
}

int64_t Field::count(const Limit& limit, int64_t least) const {
  if (!is_present() || !is_number(*json_) || number() != std::floor(number()) ||
      number() < static_cast<double>(least)) {
    expected(text("a whole number of at least ", least));
  }
  if (number() > static_cast<double>(limit.most)) {
    reject(text(describe(json_), " is past the limit of ", limit.most, " ", limit.what),
           ErrorKind::kLimit);
  }
  return static_cast<int64_t>(number());
}

size_t Field::index_among(std::span<const std::string> names) const {
  if (!is<std::string>()) expected(text("one of ", quote_all(names)));
  const auto found = std::ranges::find(names, string());
  if (found == names.end()) expected(text("one of ", quote_all(names)), ErrorKind::kUnsupported);
  return static_cast<size_t>(found - names.begin());
}

void Field::expected(std::string_view what, ErrorKind kind) const {
  reject(text("expected ", what, ", but found ", describe(json_)), kind);
}

void Field::reject(std::string_view message, ErrorKind kind) const {
  fail(kind, path_, ": ", message);
}

void Field::check(const Limit& limit, int64_t amount) const {
  if (std::cmp_less_equal(amount, limit.most)) return;
  reject(text(amount, " is past the limit of ", limit.most, " ", limit.what), ErrorKind::kLimit);
}

}  // namespace revenant::nam
