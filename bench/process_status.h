#pragma once

#include <cstdint>
#include <fstream>
#include <string>

#include "revenant/base/error.h"

namespace revenant {

// A field of /proc/self/status, in kilobytes.
inline int64_t status_kilobytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  int64_t value = 0;
  while (status >> word) {
    if (word == field + ":" && status >> value) return value;
  }
  throw Error(ErrorKind::kIo, "/proc/self/status has no " + field);
}

}  // namespace revenant
