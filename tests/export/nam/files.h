// Editing and loading a .nam file that is held as text.
#pragma once

#include <stdexcept>
#include <string>

#include "revenant/export/load_model.h"
#include "revenant/tests/weights/scratch.h"

namespace revenant::nam_test {

inline Program load_text(const std::string& file, const LoadOptions& options = {}) {
  return load_model(test::bytes_of(file), options);
}

// With the first `old` replaced.
inline std::string edited(std::string file, const std::string& old, const std::string& with) {
  const size_t place = file.find(old);
  if (place == std::string::npos) throw std::logic_error("the file has no " + old);
  return file.replace(place, old.size(), with);
}

}  // namespace revenant::nam_test
