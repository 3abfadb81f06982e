// Reads Python pickles as plain data. Nothing is imported or called. Internal.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "revenant/base/file_io.h"

namespace revenant::pickle {

struct Compound;

// What no reader of tensors needs: bytes, huge integers, very long strings, extension codes.
struct Opaque {};

// None is std::monostate. A class or function is its name, such as "collections.OrderedDict".
// Pointers are into the Pickle.
using Value =
    std::variant<std::monostate, bool, int64_t, double, const std::string*, Compound*, Opaque>;

// A container, or the recipe for an object. It may refer to itself.
struct Compound {
  enum class Kind : uint8_t {
    kSequence,  // A list or tuple.
    kDict,
    kSet,
    kCall,        // callee(*arguments)
    kNew,         // callee.__new__(callee, *arguments)
    kPersistent,  // Something outside the pickle, which `arguments` identifies.
  };
  Kind kind = Kind::kSequence;
  Value callee = {};
  Value arguments = {};
  Value state = {};
  // An object that derives from list or dict has these too.
  std::vector<Value> items = {};
  std::vector<std::pair<Value, Value>> entries = {};
};

// One pickle of protocol 1 to 5.
struct Pickle {
  // Reads the pickle that starts at `offset`.
  Pickle(const InputFile& file, uint64_t offset);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  Value root;
  uint64_t end = 0;  // Where the next one would start.
  std::deque<std::string> texts;
  std::deque<Compound> compounds;
};

// The compound that `value` is, or null.
const Compound* as_compound(const Value& value);

// The string that `value` is, or "".
std::string_view as_text(const Value& value);

// These throw kFormat if `value` is something else.
int64_t as_integer(const Value& value);
const std::vector<Value>& as_sequence(const Value& value, size_t least_items = 0);

// The entry of a dict that has this string as its key, or None.
Value lookup(const Value& dict, std::string_view key);

}  // namespace revenant::pickle
