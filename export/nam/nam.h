// Neural Amp Modeler's .nam files; docs/nam.md describes them. Internal: users call load_model.
#pragma once

#include "revenant/base/file_io.h"
#include "revenant/graph/program.h"

namespace revenant::nam {

// Whether the file is a .nam file, and not some other JSON, such as a file of tensors.
bool is_nam(const InputFile& file);

// The streaming program in a JSON file. Its errors do not name the file: wrap it in in_file().
Program load(const InputFile& file, bool real_weights = true);

}  // namespace revenant::nam
