// A serialised model without the bytes of its large tensors, which are then read from the file
// straight into their storage, or not at all. Internal.
#pragma once

#include <string>
#include <string_view>

#include "revenant/weights/file_io.h"

namespace revenant::onnx {

// An external_data key that stands for data cut out of the model's own file. Its value is the
// offset in that file, and the key "length" follows it.
inline constexpr std::string_view kOwnOffsetKey = "revenant.offset";

// Deep enough for a graph, a node and an attribute at each level of nesting that we allow.
inline constexpr int kMaxMessageDepth = 210;

// The ModelProto in `file`, with a reference in place of each large tensor's data.
std::string outline_of(const InputFile& file);

// Throws the error for bytes that protobuf cannot parse.
[[noreturn]] void refuse_unparsable();

}  // namespace revenant::onnx
