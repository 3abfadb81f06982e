#include "revenant/base/json.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>

#include "revenant/base/file_io.h"
#include "revenant/base/limits.h"

namespace revenant {
namespace {

// Receives nlohmann's events. Its own trees lose the order of keys, or search them linearly.
class Builder {
 public:
  Json take() { return std::move(values_.back()); }

  bool null() { return push({}); }
  bool boolean(bool value) { return push(value); }
  bool number_integer(int64_t value) { return push(value); }
  bool number_unsigned(uint64_t value) {
    return value > INT64_MAX ? push(static_cast<double>(value)) : push(value);
  }
  bool number_float(double value, const std::string& /*spelling*/) { return push(value); }
  bool string(std::string& value) { return push(value); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool key(std::string& name) {
    keys_.push_back(name);
    return true;
  }
  bool start_array(size_t /*size*/) { return open(); }
  bool start_object(size_t /*size*/) { return open(); }

  bool end_array() {
    const auto first = close();
    Json::Array array(std::make_move_iterator(first), std::make_move_iterator(values_.end()));
    values_.erase(first, values_.end());
    return push(std::move(array));
  }

  bool end_object() {
    const auto first = close();
    const auto first_key = keys_.end() - (values_.end() - first);
    refuse_repeats({first_key, keys_.end()});
    Json::Object object;
    object.reserve(static_cast<size_t>(values_.end() - first));
    auto name = first_key;
    for (auto value = first; value != values_.end(); ++value, ++name) {
      object.emplace_back(std::move(*name), std::move(*value));
    }
    keys_.erase(first_key, keys_.end());
    values_.erase(first, values_.end());
    return push(std::move(object));
  }

  [[noreturn]] static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                                       const nlohmann::json::exception& error) {
    constexpr size_t kLongest = 240;
    const std::string_view message = error.what();
    bad_format("the JSON is damaged or cut off: ",
               printable(message.substr(message.find(']') + 2, kLongest)));
  }

 private:
  bool push(Json value) {
    kValueLimit.check(++count_);
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    starts_.push_back(std::ssize(values_));
    kNestingLimit.check(starts_.size());
    return true;
  }

  Json::Array::iterator close() {
    const auto first = values_.begin() + starts_.back();
    starts_.pop_back();
    return first;
  }

  void refuse_repeats(std::span<const std::string> keys) {
    sorted_.assign(keys.begin(), keys.end());
    std::ranges::sort(sorted_);
    const auto repeat = std::ranges::adjacent_find(sorted_);
    if (repeat != sorted_.end()) bad_format("the key ", quote(*repeat), " appears twice");
  }

  Json::Array values_;
  std::vector<std::string> keys_;
  std::vector<ptrdiff_t> starts_;
  std::vector<std::string_view> sorted_;
  uint64_t count_ = 0;
};

void dump_string(std::string& out, const std::string& value) {
  try {
    out += nlohmann::json(value).dump();
  } catch (const nlohmann::json::type_error&) {
    refuse("the text ", quote(value), " cannot be written: it is not UTF-8");
  }
}

}  // namespace

Json Json::parse(std::string_view source) {
  Builder builder;
  nlohmann::json::sax_parse(source.begin(), source.end(), &builder);
  return builder.take();
}

template <typename T>
const T& Json::get(std::string_view expected) const {
  static constexpr std::array kKinds = {
      "null",     "a bool", "an integer", "a fraction or huge number",
      "a string", "a list", "an object"};
  if (!is<T>()) bad_format("expected ", expected, ", but found ", kKinds[value_.index()]);
  return std::get<T>(value_);
}

bool Json::boolean() const { return get<bool>("a bool"); }
int64_t Json::integer() const { return get<int64_t>("an integer"); }
double Json::number() const {
  return is<int64_t>() ? static_cast<double>(integer()) : get<double>("a number");
}
const std::string& Json::string() const { return get<std::string>("a string"); }
const Json::Array& Json::array() const { return get<Array>("a list"); }
const Json::Object& Json::object() const { return get<Object>("an object"); }

std::vector<int64_t> Json::integers() const {
  return items([](const Json& item) { return item.integer(); });
}

const Json* Json::find(std::string_view key) const {
  for (const auto& [name, value] : object()) {
    if (name == key) return &value;
  }
  return nullptr;
}

const Json& Json::at(std::string_view key) const {
  const Json* member = find(key);
  if (member == nullptr) bad_format("the key ", quote(key), " is missing");
  return *member;
}

void Json::add(std::string key, Json value) {
  std::get<Object>(value_).emplace_back(std::move(key), std::move(value));
}

std::string Json::dump() const {
  std::string out;
  dump_to(out);
  return out;
}

void Json::dump_to(std::string& out) const {
  const char* separator = "";
  if (is<Array>()) {
    out += '[';
    for (const Json& item : array()) {
      out += std::exchange(separator, ",");
      item.dump_to(out);
    }
    out += ']';
  } else if (is<Object>()) {
    out += '{';
    for (const auto& [key, value] : object()) {
      out += std::exchange(separator, ",");
      dump_string(out, key);
      out += ':';
      value.dump_to(out);
    }
    out += '}';
  } else if (is<std::string>()) {
    dump_string(out, string());
  } else if (is<double>()) {
    out += nlohmann::json(number()).dump();
  } else if (is<int64_t>()) {
    append_text(out, integer());
  } else {
    out += is_null() ? "null" : text(boolean());
  }
}

}  // namespace revenant
