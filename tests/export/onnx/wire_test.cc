// Our reading and writing of protobuf's wire format, against the protobuf library's.
#include "revenant/export/onnx/format/wire.h"

#include <fstream>
#include <iterator>

#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/export/onnx/format/file.h"
#include "revenant/tests/export/onnx/support.h"
#include "revenant/tests/export/onnx/traced_cases.h"

namespace revenant::onnx_test {
namespace {

using namespace std::string_literals;
using onnx::wire::Message;
using testing::ElementsAre;
using testing::HasSubstr;

std::string file_of(const onnx::ModelDef& model, int64_t max_inline_bytes) {
  const auto path = scratch("model.onnx");
  onnx::write_model(model, path, max_inline_bytes);
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Keeps what a message is a view of.
struct Parsed {
  explicit Parsed(std::string given) : bytes(std::move(given)) {}

  std::string bytes;
  onnx::wire::Source source{InputFile(std::as_bytes(std::span(bytes)))};
  Message message{source};
};

TEST(Wire, WeWriteTheBytesThatProtobufWould) {
  for (const NamedCase& traced : traced_cases()) {
    const onnx::ModelDef model = onnx::export_model(traced.make().program);
    for (const int64_t max_inline_bytes : {onnx::kMaxInlineBytes, int64_t{0}}) {
      const std::string bytes = file_of(model, max_inline_bytes);
      EXPECT_TRUE(bytes == rewritten_by_protobuf(bytes)) << traced.name;
    }
  }
}

TEST(Wire, TwoModelsEndToEndAreMergedAsProtobufMergesThem) {
  const std::string both = model_bytes("a (float[2] x) => (float y) { y = Neg(x) }") +
                           model_bytes("b (float[n] u) => (float v) { v = Add(u, y) }");
  EXPECT_EQ(load_bytes(both).outputs().size(), 2);
  EXPECT_EQ(to_string(load_bytes(both)), to_string(load_bytes(rewritten_by_protobuf(both))));
}

// In the bytes below, a tag is eight times the field's number, plus 0 for a varint, 2 for a length
// and 5 for four bytes.
TEST(Wire, RepeatedNumbersMayBePackedOrNotOrBoth) {
  const std::string integers = "\x08\x01\x0a\x03\x02\xac\x02\x08"s + std::string(9, '\xff') + "\1";
  EXPECT_THAT(Parsed(integers).message.integers(1), ElementsAre(1, 2, 300, -1));
  const std::string floats = "\x0d\0\0\x80\x3f\x0a\x08\0\0\0\x40\0\0\x40\x40"s;
  EXPECT_THAT(Parsed(floats).message.reals(1), ElementsAre(1, 2, 3));
}

TEST(Wire, TheLastValueCountsAndOtherTypesAreIgnored) {
  const Parsed parsed("\x08\x01\x12\x01x\x08\x02\x0a\x01y\x1d....");
  const Message& message = parsed.message;
  EXPECT_EQ(message.integer(1), 2);
  EXPECT_EQ(message.integer(2), 0);
  EXPECT_EQ(message.string(3), "");
  EXPECT_EQ(message.last_of({1, 2}), 1);
}

TEST(Wire, MalformedBytesAreRefused) {
  for (const std::string& bytes :
       {"\x08"s, "\x08\x80"s, "\x08"s + std::string(10, '\x80') + "\1", "\x0a\x05xx"s, "\x0dxx"s,
        "\x00\x01"s, "\x0e"s, "\x0a\x03xxx"s, "\x88\x80\x80\x80\x80\x01\x01"s}) {
    EXPECT_THAT(error_of([&] { Parsed(bytes).message.reals(1); }), HasSubstr("damaged"));
  }
}

}  // namespace
}  // namespace revenant::onnx_test
