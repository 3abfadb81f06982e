// Picks the reader or writer for a tensor file. Internal.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "revenant/weights/tensor_bytes.h"
#include "revenant/weights/tensor_index.h"

namespace revenant {

// Indexes a file by its content. A tensor with no name of its own is called `stem`.
// The index of a sharded set needs the `folder` that its shards are in.
TensorIndex index_any_format(const InputFile& file, const std::string& stem,
                             const std::optional<std::filesystem::path>& folder);

// Whether the extension is that of a format that can be written. The second throws if it is not.
bool is_tensor_extension(const std::filesystem::path& path);
void check_tensor_extension(const std::filesystem::path& path);

// Writes, atomically, the format that the extension names.
void write_any_format(const std::filesystem::path& path, const NamedTensors& layouts,
                      const FetchTensor& fetch, const std::map<std::string, std::string>& metadata);

}  // namespace revenant
