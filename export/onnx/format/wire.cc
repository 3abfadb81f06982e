#include "revenant/export/onnx/format/wire.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "revenant/graph/graph.h"

namespace revenant::onnx::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "Floats are copied as they are stored.");

// Deep enough for a graph, a node and an attribute at each level of nesting that we allow.
constexpr int kMaxMessageDepth = 210;

constexpr uint64_t kBufferBytes = 4096;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Field {
  FieldNumber number = 0;
  WireType type = kVarint;
  uint64_t integer = 0;  // Of a varint.
  Range bytes;           // Of any other type.

  bool is(FieldNumber wanted_number, WireType wanted_type) const {
    return number == wanted_number && type == wanted_type;
  }
};

[[noreturn]] void refuse_malformed() {
  bad_format("cannot be read as an ONNX model: it is cut off, damaged, another kind of file, or ",
             "has graphs nested over ", graph::kMaxBlockDepth, " deep");
}

// Removes the first `count` bytes from `in`, and gives them.
Range take_bytes(Range& in, uint64_t count) {
  if (count > in.size) refuse_malformed();
  const Range taken{in.offset, count};
  in = {in.offset + count, in.size - count};
  return taken;
}

uint64_t take_varint(Source& source, Range& in) {
  constexpr uint64_t kLongest = 10;
  const std::string_view bytes = source.bytes({in.offset, std::min(in.size, kLongest)});
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= static_cast<uint64_t>(byte & 0x7F) << (7 * i);
    if (byte >= 0x80) continue;
    take_bytes(in, i + 1);
    return value;
  }
  refuse_malformed();
}

Field take_field(Source& source, Range& in) {
  const uint64_t tag = take_varint(source, in);
  if (tag >> 3 == 0 || tag > UINT32_MAX) refuse_malformed();
  const auto number = static_cast<FieldNumber>(tag >> 3);
  switch (tag & 7) {
    case kVarint:
      return {number, kVarint, take_varint(source, in), {}};
    case kDelimited:
      return {number, kDelimited, 0, take_bytes(in, take_varint(source, in))};
    case kFixed64:
      return {number, kFixed64, 0, take_bytes(in, 8)};
    case kFixed32:
      return {number, kFixed32, 0, take_bytes(in, 4)};
    default:
      refuse_malformed();
  }
}

float float_at(std::string_view bytes, size_t offset) {
  float value = 0;
  std::memcpy(&value, &bytes[offset], sizeof(value));
  return value;
}

void append_varint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void append_tag(FieldNumber number, WireType type, std::string& out) {
  append_varint(number << 3 | type, out);
}

}  // namespace

std::string_view Source::bytes(const Range& range) {
  if (range.offset < buffered_from_ ||
      range.offset + range.size > buffered_from_ + buffer_.size()) {
    buffer_ = file_.read_text(range.offset, std::max(range.size, kBufferBytes));
    buffered_from_ = range.offset;
  }
  return std::string_view(buffer_).substr(range.offset - buffered_from_, range.size);
}

void Source::copy(const Range& range, std::byte* out) {
  if (range.size > kBufferBytes) return file_.read(range.offset, {out, range.size});
  std::ranges::copy(std::as_bytes(std::span(bytes(range))), out);
}

template <typename Visit>
void Message::for_each_field(const Visit& visit) const {
  const auto walk = [&](Range rest) {
    while (rest.size > 0) visit(take_field(*source_, rest));
  };
  walk(bytes_);
  for (const Range& part : later_parts_) walk(part);
}

Message Message::child(const Range& bytes) const {
  if (depth_ == kMaxMessageDepth) refuse_malformed();
  Message message(*source_);
  message.bytes_ = bytes;
  message.depth_ = depth_ + 1;
  return message;
}

int64_t Message::integer(FieldNumber number) const {
  int64_t value = 0;
  for_each_field([&](const Field& field) {
    if (field.is(number, kVarint)) value = static_cast<int64_t>(field.integer);
  });
  return value;
}

float Message::real(FieldNumber number) const {
  float value = 0;
  for_each_field([&](const Field& field) {
    if (field.is(number, kFixed32)) value = float_at(source_->bytes(field.bytes), 0);
  });
  return value;
}

std::optional<Range> Message::find_bytes(FieldNumber number) const {
  std::optional<Range> value;
  for_each_field([&](const Field& field) {
    if (field.is(number, kDelimited)) value = field.bytes;
  });
  return value;
}

std::string Message::string(FieldNumber number) const {
  const std::optional<Range> range = find_bytes(number);
  return range ? std::string(source_->bytes(*range)) : "";
}

Message Message::message(FieldNumber number) const {
  Message merged = child({});
  for_each_field([&](const Field& field) {
    if (!field.is(number, kDelimited)) return;
    if (merged.bytes_.size == 0) {
      merged.bytes_ = field.bytes;
    } else {
      merged.later_parts_.push_back(field.bytes);
    }
  });
  return merged;
}

FieldNumber Message::last_of(std::initializer_list<FieldNumber> numbers) const {
  FieldNumber last = 0;
  for_each_field([&](const Field& field) {
    if (std::ranges::find(numbers, field.number) != numbers.end()) last = field.number;
  });
  return last;
}

std::vector<int64_t> Message::integers(FieldNumber number) const {
  std::vector<int64_t> values;
  for_each_field([&](const Field& field) {
    if (field.is(number, kVarint)) values.push_back(static_cast<int64_t>(field.integer));
    if (!field.is(number, kDelimited)) return;
    for (Range packed = field.bytes; packed.size > 0;) {
      values.push_back(static_cast<int64_t>(take_varint(*source_, packed)));
    }
  });
  return values;
}

std::vector<float> Message::reals(FieldNumber number) const {
  std::vector<float> values;
  for (const Range& range : runs(number, sizeof(float))) {
    const std::string_view run = source_->bytes(range);
    for (size_t at = 0; at < run.size(); at += sizeof(float)) values.push_back(float_at(run, at));
  }
  return values;
}

std::vector<std::string> Message::strings(FieldNumber number) const {
  std::vector<std::string> values;
  for_each_field([&](const Field& field) {
    if (field.is(number, kDelimited)) values.emplace_back(source_->bytes(field.bytes));
  });
  return values;
}

std::vector<Message> Message::messages(FieldNumber number) const {
  std::vector<Message> values;
  for_each_field([&](const Field& field) {
    if (field.is(number, kDelimited)) values.push_back(child(field.bytes));
  });
  return values;
}

std::vector<Range> Message::runs(FieldNumber number, size_t width) const {
  const WireType unpacked = width == sizeof(float) ? kFixed32 : kFixed64;
  std::vector<Range> found;
  for_each_field([&](const Field& field) {
    if (!field.is(number, unpacked) && !field.is(number, kDelimited)) return;
    if (field.bytes.size % width != 0) refuse_malformed();
    found.push_back(field.bytes);
  });
  return found;
}

Encoder& Encoder::integer(FieldNumber number, int64_t value) {
  append_tag(number, kVarint, own_);
  append_varint(static_cast<uint64_t>(value), own_);
  return *this;
}

Encoder& Encoder::real(FieldNumber number, float value) {
  append_tag(number, kFixed32, own_);
  own_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  return *this;
}

Encoder& Encoder::string(FieldNumber number, std::string_view value) {
  append_tag(number, kDelimited, own_);
  append_varint(value.size(), own_);
  own_ += value;
  return *this;
}

Encoder& Encoder::message(FieldNumber number, const Encoder& value) {
  append_tag(number, kDelimited, own_);
  append_varint(value.size(), own_);
  for (const Borrowed& piece : value.borrowed_) {
    borrowed_.push_back({own_.size() + piece.position, piece.bytes});
  }
  borrowed_size_ += value.borrowed_size_;
  own_ += value.own_;
  return *this;
}

Encoder& Encoder::borrowed_bytes(FieldNumber number, std::string_view value) {
  append_tag(number, kDelimited, own_);
  append_varint(value.size(), own_);
  borrowed_.push_back({own_.size(), value});
  borrowed_size_ += value.size();
  return *this;
}

void Encoder::write_to(AtomicFile& file) const {
  const std::string_view own = own_;
  size_t written = 0;
  for (const Borrowed& piece : borrowed_) {
    file.write(own.substr(written, piece.position - written));
    file.write(piece.bytes);
    written = piece.position;
  }
  file.write(own.substr(written));
}

}  // namespace revenant::onnx::wire
