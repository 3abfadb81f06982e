// CRC32C (Castagnoli), the checksum in .rvn files. Internal.
#pragma once

#include <cstdint>
#include <string_view>

namespace revenant {

// The checksum of `bytes`, following bytes whose checksum is `before`.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);

// The same without the CPU's instruction for it.
uint32_t portable_crc32c(std::string_view bytes, uint32_t before = 0);

}  // namespace revenant
