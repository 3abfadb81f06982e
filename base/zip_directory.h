// The directory at the end of a zip archive, which says where its members are. Internal.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "revenant/base/file_io.h"

namespace revenant::zip {

struct Entry {
  std::string name;
  uint64_t flags = 0;
  uint64_t method = 0;
  uint64_t crc = 0;
  uint64_t packed_size = 0;
  uint64_t size = 0;
  uint64_t header_offset = 0;
};

// The entries as the file states them. Their sizes and offsets have not been checked.
std::vector<Entry> read_directory(const InputFile& file);

// Where an entry's packed bytes start. Throws unless the file holds them all.
uint64_t data_offset(const InputFile& file, const Entry& entry);

}  // namespace revenant::zip
