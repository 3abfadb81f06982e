// The two containers that torch.save writes. Internal.
#pragma once

#include <string>

#include "revenant/base/zip.h"
#include "revenant/weights/tensor_index.h"

namespace revenant::pytorch {

// The member that holds a checkpoint's pickle, or null.
const zip::Member* find_pickle(const zip::Archive& archive);

// A checkpoint that is one bare tensor calls it `name`.
TensorIndex index_zip(const zip::Archive& archive, const std::string& name);
TensorIndex index_legacy(const InputFile& file, const std::string& name);

}  // namespace revenant::pytorch
