// Tells what a file is from its first bytes. Internal.
#pragma once

#include <cstdint>
#include <string_view>

#include "revenant/base/file_io.h"

namespace revenant {

inline constexpr std::string_view kNpySignature = "\x93NUMPY";

enum class FileKind : uint8_t {
  kSafetensors,
  kZip,
  kLegacyCheckpoint,
  kNpy,
  kJson,
  kOnnx,
  kUnknown
};

// Throws, naming the way out, for the unusable things that people pass by mistake.
FileKind identify(const InputFile& file);

}  // namespace revenant
