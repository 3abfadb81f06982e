#include "revenant/export/onnx/format/outline.h"

#include <algorithm>
#include <array>
#include <vector>

#include "revenant/export/onnx/format/file.h"
#include "revenant/graph/graph.h"

namespace revenant::onnx {
namespace {

enum class Message : uint8_t { kModel, kGraph, kNode, kAttribute, kTensor };

// The fields of onnx.proto that lead to tensors.
struct Edge {
  Message from;
  uint64_t field;
  Message to;
};
constexpr std::array<Edge, 6> kEdges{{
    {Message::kModel, 7, Message::kGraph},
    {Message::kGraph, 1, Message::kNode},
    {Message::kGraph, 5, Message::kTensor},
    {Message::kNode, 5, Message::kAttribute},
    {Message::kAttribute, 5, Message::kTensor},
    {Message::kAttribute, 6, Message::kGraph},
}};

// TensorProto's fields, and its element types whose own field is laid out as raw_data is.
constexpr uint64_t kDataType = 2, kFloatData = 4, kRawData = 9, kDoubleData = 10;
constexpr uint64_t kExternalData = 13;
constexpr uint64_t kFloatType = 1, kDoubleType = 11;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// A part of the file.
struct Range {
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  Range payload;  // Of a delimited field.
  Range whole;

  bool is_large() const { return payload.size >= kLargeTensorBytes; }
};

// Removes the first `count` bytes from `in`, and gives them.
Range take_bytes(Range& in, uint64_t count) {
  if (count > in.size) refuse_unparsable();
  const Range taken{in.offset, count};
  in = {in.offset + count, in.size - count};
  return taken;
}

// Reads fields through a small buffer, so that a payload which is passed over stays unread.
class FieldReader {
 public:
  explicit FieldReader(const InputFile& file) : file_(file) {}

  Field take_field(Range& in) {
    const uint64_t start = in.offset;
    const uint64_t tag = take_varint(in);
    Field field;
    field.number = tag >> 3;
    if (field.number == 0) refuse_unparsable();
    switch (tag & 7) {
      case kVarint:
        field.integer = take_varint(in);
        break;
      case kDelimited:
        field.payload = take_bytes(in, take_varint(in));
        break;
      case kFixed64:
      case kFixed32:
        take_bytes(in, (tag & 7) == kFixed64 ? 8 : 4);
        break;
      default:
        refuse_unparsable();
    }
    field.whole = {start, in.offset - start};
    return field;
  }

  // Valid until the next call.
  std::string_view bytes(const Range& range) {
    constexpr uint64_t kBufferBytes = 4096;
    if (range.offset < buffered_from_ ||
        range.offset + range.size > buffered_from_ + buffer_.size()) {
      buffer_ = file_.read_text(range.offset, std::max(range.size, kBufferBytes));
      buffered_from_ = range.offset;
    }
    return std::string_view(buffer_).substr(range.offset - buffered_from_, range.size);
  }

 private:
  uint64_t take_varint(Range& in) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes(take_bytes(in, 1)).front());
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    refuse_unparsable();
  }

  const InputFile& file_;
  std::string buffer_;
  uint64_t buffered_from_ = 0;
};

void append_varint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void append_delimited(uint64_t number, std::string_view payload, std::string& out) {
  append_varint(number << 3 | kDelimited, out);
  append_varint(payload.size(), out);
  out += payload;
}

void append_external_entry(std::string_view key, size_t value, std::string& out) {
  std::string entry;
  append_delimited(1, key, entry);
  append_delimited(2, std::to_string(value), entry);
  append_delimited(kExternalData, entry, out);
}

// The field that holds all of a tensor's elements as little-endian bytes, or 0.
uint64_t field_to_cut(FieldReader& reader, Range tensor) {
  uint64_t type = 0;
  uint64_t found = 0;
  size_t data_fields = 0;
  while (tensor.size > 0) {
    const Field field = reader.take_field(tensor);
    if (field.number == kDataType) type = field.integer;
    if (field.number == kRawData || field.number == kFloatData || field.number == kDoubleData) {
      ++data_fields;
      if (field.is_large()) found = field.number;
    }
  }
  const bool fits_type = found == kRawData || (found == kFloatData && type == kFloatType) ||
                         (found == kDoubleData && type == kDoubleType);
  return data_fields == 1 && fits_type ? found : 0;
}

std::string outline(FieldReader& reader, Message message, Range in, int depth) {
  if (depth > kMaxMessageDepth) refuse_unparsable();
  const uint64_t cut = message == Message::kTensor ? field_to_cut(reader, in) : 0;
  std::string out;
  while (in.size > 0) {
    const Field field = reader.take_field(in);
    const auto* edge = std::ranges::find_if(
        kEdges, [&](const Edge& e) { return e.from == message && e.field == field.number; });
    if (field.number == cut) {
      append_external_entry(kOwnOffsetKey, field.payload.offset, out);
      append_external_entry("length", field.payload.size, out);
    } else if (field.is_large() && edge != kEdges.end()) {
      append_delimited(field.number, outline(reader, edge->to, field.payload, depth + 1), out);
    } else {
      out += reader.bytes(field.whole);
    }
  }
  return out;
}

}  // namespace

std::string outline_of(const InputFile& file) {
  FieldReader reader(file);
  return outline(reader, Message::kModel, {0, file.size()}, 0);
}

void refuse_unparsable() {
  bad_format("cannot be read as an ONNX model: it is cut off, damaged, another kind of file, or ",
             "has graphs nested over ", graph::kMaxBlockDepth, " deep");
}

}  // namespace revenant::onnx
