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

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view payload;  // Of a delimited field.
  std::string_view whole;

  bool is_large() const { return std::ssize(payload) >= kLargeTensorBytes; }
};

uint64_t take_varint(std::string_view& in) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(in.front());
    in.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  refuse_unparsable();
}

std::string_view take_bytes(std::string_view& in, uint64_t count) {
  if (count > in.size()) refuse_unparsable();
  const std::string_view bytes = in.substr(0, count);
  in.remove_prefix(count);
  return bytes;
}

Field take_field(std::string_view& in) {
  const std::string_view start = in;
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
  field.whole = start.substr(0, start.size() - in.size());
  return field;
}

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
uint64_t field_to_cut(std::string_view tensor) {
  uint64_t type = 0;
  uint64_t found = 0;
  size_t data_fields = 0;
  while (!tensor.empty()) {
    const Field field = take_field(tensor);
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

std::string outline(Message message, std::string_view in, const char* file, int depth) {
  if (depth > kMaxMessageDepth) refuse_unparsable();
  const uint64_t cut = message == Message::kTensor ? field_to_cut(in) : 0;
  std::string out;
  while (!in.empty()) {
    const Field field = take_field(in);
    const auto* edge = std::ranges::find_if(
        kEdges, [&](const Edge& e) { return e.from == message && e.field == field.number; });
    if (field.number == cut) {
      append_external_entry(kOwnOffsetKey, static_cast<size_t>(field.payload.data() - file), out);
      append_external_entry("length", field.payload.size(), out);
    } else if (field.is_large() && edge != kEdges.end()) {
      append_delimited(field.number, outline(edge->to, field.payload, file, depth + 1), out);
    } else {
      out += field.whole;
    }
  }
  return out;
}

}  // namespace

std::string outline_of(std::span<const std::byte> file) {
  const auto* first = reinterpret_cast<const char*>(file.data());
  return outline(Message::kModel, {first, file.size()}, first, 0);
}

void refuse_unparsable() {
  bad_format("cannot be read as an ONNX model: it is cut off, damaged, another kind of file, or ",
             "has graphs nested over ", graph::kMaxBlockDepth, " deep");
}

}  // namespace revenant::onnx
