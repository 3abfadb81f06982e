// The .rvn file; docs/format.md specifies it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "revenant/graph/program.h"

namespace revenant {

// For save().
struct SaveOptions {
  // If false, only constants are written, and the program takes its weights after loading.
  bool weights = true;
};

// Writes `program`. Atomic, and the same program always gives the same bytes.
void save(const Program& program, const std::filesystem::path& path,
          const SaveOptions& options = {});

// For load().
struct LoadOptions {
  // If false, the weights are fake, and their bytes are neither read nor checked. Constants and
  // short lists of integers, which may decide shapes, keep their values.
  bool weights = true;
};

// Reads the file and checks its checksums. The program does not need the file afterwards.
Program load(const std::filesystem::path& path, const LoadOptions& options = {});

// The same from memory, which must outlive the program unless a Model has been made from it.
Program load(std::span<const std::byte> bytes, const LoadOptions& options = {});

namespace internal {

// For revenant_model: load(), with only the parts of the engine that have been linked.
Program load_linked(std::span<const std::byte> bytes, const LoadOptions& options = {});

}  // namespace internal
}  // namespace revenant
