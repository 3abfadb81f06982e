#include "revenant/weights/pickle.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <unordered_map>

#include "revenant/weights/limits.h"

namespace revenant::pickle {
namespace {

using Kind = Compound::Kind;

// Longer strings are the contents of arrays or source files, never names.
constexpr uint64_t kLongestText = 1 << 13;
constexpr uint64_t kNewestProtocol = 5;

// As in Python's pickletools.
enum class Opcode : uint8_t {
  kMark = '(',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kInt = 'I',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kLong = 'L',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kDict = 'd',
  kEmptyDict = '}',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kList = 'l',
  kEmptyList = ']',
  kObj = 'o',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kEmptyTuple = ')',
  kSetItems = 'u',
  kBinFloat = 'G',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kProto = 0x80,
  kNewObj,
  kExt1,
  kExt2,
  kExt4,
  kTuple1,
  kTuple2,
  kTuple3,
  kNewTrue,
  kNewFalse,
  kLong1,
  kLong4,
  kShortBinUnicode,
  kBinUnicode8,
  kBinBytes8,
  kEmptySet,
  kAddItems,
  kFrozenSet,
  kNewObjEx,
  kStackGlobal,
  kMemoize,
  kFrame,
  kByteArray8,
  kNextBuffer,
  kReadOnlyBuffer,
};

template <typename... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  bad_format("its pickle is damaged: ", parts...);
}

// Reads a file in order, a block at a time.
class Cursor {
 public:
  Cursor(const InputFile& file, uint64_t offset) : file_(file), offset_(offset) {}

  uint64_t offset() const { return offset_; }

  void skip(uint64_t count) {
    file_.require(offset_, count, "its pickle");
    offset_ += count;
  }

  // Valid until the next call.
  std::string_view bytes(uint64_t count) {
    constexpr uint64_t kBlockBytes = 1 << 16;
    const uint64_t start = offset_;
    skip(count);
    if (offset_ > block_start_ + block_.size()) {
      block_ = file_.read_text(start, std::max(count, kBlockBytes));
      block_start_ = start;
    }
    return std::string_view(block_).substr(start - block_start_, count);
  }

  uint64_t little_endian(uint64_t width) {
    uint64_t number = 0;
    std::ranges::copy(bytes(width), reinterpret_cast<char*>(&number));
    return number;
  }

  std::string line() {
    std::string line;
    for (char letter = bytes(1)[0]; letter != '\n'; letter = bytes(1)[0]) {
      if (line.size() == kLongestText) damaged("a name does not end");
      line += letter;
    }
    return line;
  }

 private:
  const InputFile& file_;
  uint64_t offset_;
  std::string block_;
  uint64_t block_start_ = 0;
};

// The pickle stack machine.
class Machine {
 public:
  Machine(Cursor& in, Pickle& out) : in_(in), out_(out) {}

  Value run() {
    while (true) {
      const auto opcode = static_cast<Opcode>(in_.little_endian(1));
      if (opcode == Opcode::kStop) return pop();
      if (!push_scalar(opcode) && !push_compound(opcode) && !update(opcode) && !manage(opcode)) {
        damaged("byte ", in_.offset() - 1, " holds the unknown opcode ", static_cast<int>(opcode));
      }
    }
  }

 private:
  // Each of these four gives false for an opcode that is not its own.
  bool push_scalar(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case kNone: return push({});
      case kNewTrue: return push(true);
      case kNewFalse: return push(false);
      case kInt: case kLong: return push(decimal(in_.line()));
      case kBinInt: return push(signed_integer(4));
      case kBinInt1: return push(static_cast<int64_t>(in_.little_endian(1)));
      case kBinInt2: return push(static_cast<int64_t>(in_.little_endian(2)));
      case kLong1: return push(signed_integer(in_.little_endian(1)));
      case kLong4: return push(signed_integer(in_.little_endian(4)));
      case kBinFloat: return push(std::bit_cast<double>(__builtin_bswap64(in_.little_endian(8))));
      case kShortBinString: case kShortBinUnicode: return push(string(in_.little_endian(1)));
      case kBinString: case kBinUnicode: return push(string(in_.little_endian(4)));
      case kBinUnicode8: return push(string(in_.little_endian(8)));
      case kShortBinBytes: return push(opaque(in_.little_endian(1)));
      case kBinBytes: return push(opaque(in_.little_endian(4)));
      case kBinBytes8: case kByteArray8: return push(opaque(in_.little_endian(8)));
      case kNextBuffer: return push(opaque(0));
      case kExt1: return push(opaque(1));
      case kExt2: return push(opaque(2));
      case kExt4: return push(opaque(4));
      case kGlobal: return push(global_from_lines());
      case kStackGlobal: return push(global_from_stack());
      default: return false;
    }
    // clang-format on
  }

  bool push_compound(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case kEmptyList: case kEmptyTuple: return push(make({}));
      case kEmptyDict: return push(make({.kind = Kind::kDict}));
      case kEmptySet: return push(make({.kind = Kind::kSet}));
      case kList: case kTuple: return push(make({.items = pop_to_mark()}));
      case kTuple1: return push(make({.items = pop_many(1)}));
      case kTuple2: return push(make({.items = pop_many(2)}));
      case kTuple3: return push(make({.items = pop_many(3)}));
      case kFrozenSet: return push(make({.kind = Kind::kSet, .items = pop_to_mark()}));
      case kDict: return push(dict(pop_to_mark()));
      case kBinPersId: return push(make({.kind = Kind::kPersistent, .arguments = pop()}));
      case kReduce: return push(object(Kind::kCall, pop_many(2)));
      case kNewObj: return push(object(Kind::kNew, pop_many(2)));
      case kNewObjEx: return push(object(Kind::kNew, pop_many(3)));
      case kObj: return push(old_style_object(pop_to_mark()));
      default: return false;
    }
    // clang-format on
  }

  bool update(Opcode opcode) {
    using enum Opcode;
    if (opcode == kAppend || opcode == kAppends || opcode == kAddItems) {
      const std::vector<Value> items = opcode == kAppend ? pop_many(1) : pop_to_mark();
      std::vector<Value>& list = top_compound().items;
      list.insert(list.end(), items.begin(), items.end());
    } else if (opcode == kSetItem || opcode == kSetItems) {
      const std::vector<Value> items = opcode == kSetItem ? pop_many(2) : pop_to_mark();
      add_entries(top_compound(), items);
    } else if (opcode == kBuild) {
      const Value state = pop();
      if (as_compound(top()) != nullptr) top_compound().state = state;
    } else {
      return false;
    }
    return true;
  }

  bool manage(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case kProto: check_protocol(in_.little_endian(1)); break;
      case kFrame: in_.skip(8); break;
      case kReadOnlyBuffer: break;
      case kMark: count_value(); marks_.push_back(stack_.size()); break;
      case kPop: pop(); break;
      case kPopMark: pop_to_mark(); break;
      case kDup: push(top()); break;
      case kBinPut: remember(in_.little_endian(1)); break;
      case kLongBinPut: remember(in_.little_endian(4)); break;
      case kMemoize: remember(memo_.size()); break;
      case kBinGet: push(recall(in_.little_endian(1))); break;
      case kLongBinGet: push(recall(in_.little_endian(4))); break;
      default: return false;
    }
    // clang-format on
    return true;
  }

  static void check_protocol(uint64_t protocol) {
    if (protocol <= kNewestProtocol) return;
    fail(ErrorKind::kUnsupported, "it uses pickle protocol ", protocol,
         ", but the newest known is ", kNewestProtocol);
  }

  static Value decimal(std::string_view digits) {
    if (digits == "00" || digits == "01") return digits == "01";
    int64_t number = 0;
    const bool fits =
        std::from_chars(digits.data(), digits.data() + digits.size(), number).ec == std::errc();
    return fits ? Value(number) : Opaque{};
  }

  Value signed_integer(uint64_t width) {
    if (width > sizeof(int64_t)) return opaque(width);
    if (width == 0) return int64_t{0};
    const uint64_t unused_bits = 64 - 8 * width;
    return static_cast<int64_t>(in_.little_endian(width) << unused_bits) >> unused_bits;
  }

  Value opaque(uint64_t width) {
    in_.skip(width);
    return Opaque{};
  }

  Value string(uint64_t length) {
    if (length > kLongestText) return opaque(length);
    return keep(std::string(in_.bytes(length)));
  }

  Value keep(std::string text) {
    kPickleSizeLimit.check(text_bytes_ += text.size());
    return &out_.texts.emplace_back(std::move(text));
  }

  Value global_from_lines() {
    const std::string module = in_.line();
    return keep(text(module, '.', in_.line()));
  }

  Value global_from_stack() {
    const std::vector<Value> parts = pop_many(2);
    return keep(text(as_text(parts[0]), '.', as_text(parts[1])));
  }

  Compound* make(Compound compound) { return &out_.compounds.emplace_back(std::move(compound)); }

  Value object(Kind kind, const std::vector<Value>& parts) {
    return make({.kind = kind, .callee = parts[0], .arguments = parts[1]});
  }

  Value old_style_object(const std::vector<Value>& parts) {
    if (parts.empty()) damaged("an object has no class");
    return object(Kind::kCall, {parts[0], make({.items = {parts.begin() + 1, parts.end()}})});
  }

  Value dict(const std::vector<Value>& items) {
    Compound* dict = make({.kind = Kind::kDict});
    add_entries(*dict, items);
    return dict;
  }

  static void add_entries(Compound& dict, const std::vector<Value>& items) {
    if (items.size() % 2 != 0) damaged("a key has no value");
    for (size_t i = 0; i < items.size(); i += 2) dict.entries.emplace_back(items[i], items[i + 1]);
  }

  void remember(uint64_t key) {
    memo_[key] = top();
    kValueLimit.check(memo_.size());
  }

  Value recall(uint64_t key) const {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged("it refers to object ", key, ", which it never defined");
    return found->second;
  }

  void count_value() { kValueLimit.check(++value_count_); }

  bool push(Value value) {
    count_value();
    stack_.push_back(value);
    return true;
  }

  void require_values(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) {
      damaged("the opcode before byte ", in_.offset(), " lacks an operand");
    }
  }

  Value top() const {
    require_values(1);
    return stack_.back();
  }

  Compound& top_compound() const {
    if (as_compound(top()) == nullptr) damaged("it adds to something that is no container");
    return *std::get<Compound*>(top());
  }

  Value pop() {
    const Value value = top();
    stack_.pop_back();
    return value;
  }

  std::vector<Value> pop_many(size_t count) {
    require_values(count);
    std::vector<Value> values(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  std::vector<Value> pop_to_mark() {
    if (marks_.empty()) damaged("the opcode before byte ", in_.offset(), " lacks its mark");
    std::vector<Value> values = pop_many(stack_.size() - marks_.back());
    marks_.pop_back();
    return values;
  }

  Cursor& in_;
  Pickle& out_;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Value> memo_;
  uint64_t value_count_ = 0;
  uint64_t text_bytes_ = 0;
};

}  // namespace

Pickle::Pickle(const InputFile& file, uint64_t offset) {
  Cursor cursor(file, offset);
  root = Machine(cursor, *this).run();
  end = cursor.offset();
}

const Compound* as_compound(const Value& value) {
  Compound* const* compound = std::get_if<Compound*>(&value);
  return compound != nullptr ? *compound : nullptr;
}

std::string_view as_text(const Value& value) {
  const std::string* const* text = std::get_if<const std::string*>(&value);
  return text != nullptr ? std::string_view(**text) : std::string_view();
}

int64_t as_integer(const Value& value) {
  if (!std::holds_alternative<int64_t>(value)) damaged("expected a 64-bit integer");
  return std::get<int64_t>(value);
}

const std::vector<Value>& as_sequence(const Value& value, size_t least_items) {
  const Compound* compound = as_compound(value);
  if (compound == nullptr || compound->kind != Kind::kSequence ||
      compound->items.size() < least_items) {
    damaged("expected a tuple of at least ", least_items, " items");
  }
  return compound->items;
}

Value lookup(const Value& dict, std::string_view key) {
  if (const Compound* compound = as_compound(dict)) {
    for (const auto& [name, value] : compound->entries) {
      if (as_text(name) == key) return value;
    }
  }
  return {};
}

}  // namespace revenant::pickle
