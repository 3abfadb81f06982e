// Protobuf's wire format, in which an ONNX file is written. Internal.
//
// The protobuf library is not used, because two copies of it cannot share a process, and a
// plug-in's host often has one. It would also copy every weight out of the file while it parses.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "revenant/base/file_io.h"

namespace revenant::onnx::wire {

using FieldNumber = uint32_t;

// A part of a file.
struct Range {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Reads a file through a small buffer, so that a field which is passed over stays unread.
class Source {
 public:
  explicit Source(InputFile file) : file_(std::move(file)) {}

  Range all() const { return {0, file_.size()}; }
  // Valid until the next call.
  std::string_view bytes(const Range& range);
  // A large range goes straight from the file to `out`.
  void copy(const Range& range, std::byte* out);

 private:
  InputFile file_;
  std::string buffer_;
  uint64_t buffered_from_ = 0;
};

// A view of a serialised message, whose source must outlive it. Each accessor walks its bytes, and
// throws kFormat if they are malformed. Protobuf's rules hold: an absent field is zero or empty,
// the last value of a field counts, the parts of a message that comes twice are merged, and a field
// of an unexpected type is ignored.
class Message {
 public:
  explicit Message(Source& source) : source_(&source), bytes_(source.all()) {}

  Source& source() const { return *source_; }

  int64_t integer(FieldNumber number) const;
  float real(FieldNumber number) const;
  std::optional<Range> find_bytes(FieldNumber number) const;
  std::string string(FieldNumber number) const;
  Message message(FieldNumber number) const;
  // Whether a string or a message is present.
  bool has(FieldNumber number) const { return find_bytes(number).has_value(); }
  // The member of a `oneof` that is set, or 0.
  FieldNumber last_of(std::initializer_list<FieldNumber> numbers) const;

  // Repeated fields. Numbers may be packed or not.
  std::vector<int64_t> integers(FieldNumber number) const;
  std::vector<float> reals(FieldNumber number) const;
  std::vector<std::string> strings(FieldNumber number) const;
  std::vector<Message> messages(FieldNumber number) const;
  // The bytes of a repeated field of floats or doubles, in as many runs as they are stored in.
  std::vector<Range> runs(FieldNumber number, size_t width) const;

 private:
  template <typename Visit>
  void for_each_field(const Visit& visit) const;
  Message child(const Range& bytes) const;

  Source* source_;
  Range bytes_;
  std::vector<Range> later_parts_;
  int depth_ = 0;
};

// A message that is being written. Fields appear in the order in which they are added.
class Encoder {
 public:
  Encoder& integer(FieldNumber number, int64_t value);
  Encoder& real(FieldNumber number, float value);
  Encoder& string(FieldNumber number, std::string_view value);
  Encoder& message(FieldNumber number, const Encoder& value);
  // As string(), without a copy: `value` must stay valid until it is written.
  Encoder& borrowed_bytes(FieldNumber number, std::string_view value);

  uint64_t size() const { return own_.size() + borrowed_size_; }
  void write_to(AtomicFile& file) const;

 private:
  // Bytes that belong before own_[position].
  struct Borrowed {
    size_t position;
    std::string_view bytes;
  };

  std::string own_;
  std::vector<Borrowed> borrowed_;
  uint64_t borrowed_size_ = 0;
};

}  // namespace revenant::onnx::wire
