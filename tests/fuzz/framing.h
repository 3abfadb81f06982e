// Safetensors and .rvn files as a fuzzer can change them: the JSON, a zero byte, then the data.
// Framing adds the lengths and checksums, which would otherwise stop nearly every changed input.
#pragma once

#include <string>
#include <string_view>

namespace revenant::fuzz {

// An input that does not start with a brace is taken to be a whole file already.
std::string frame_safetensors(std::string_view input);
std::string frame_rvn(std::string_view input);

std::string unframe_safetensors(std::string_view file);
std::string unframe_rvn(std::string_view file);

}  // namespace revenant::fuzz
