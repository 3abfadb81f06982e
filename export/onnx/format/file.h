// Between ModelDef and the bytes of a file. Internal.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/format/model.h"

namespace revenant::onnx {

// Tensors of this many bytes are large: they may be left fake, or put in a file of their own.
inline constexpr int64_t kLargeTensorBytes = 1024;

// Protobuf's limit on a message, less room for what surrounds the weights.
inline constexpr int64_t kMaxInlineBytes = (int64_t{1} << 31) - (int64_t{1} << 26);

// Parses `file`. External data is looked for beside its `path`, and refused if it has none.
ModelDef read_model(const InputFile& file, const std::optional<std::filesystem::path>& path,
                    bool fake_weights);

// Writes `model`. If its weights pass `max_inline_bytes`, the large ones go to "PATH.data".
void write_model(const ModelDef& model, const std::filesystem::path& path,
                 int64_t max_inline_bytes = kMaxInlineBytes);

}  // namespace revenant::onnx
