// The bounds on what a tensor file may ask for; docs/limits.md states them. Internal.
#pragma once

#include "revenant/base/limits.h"
#include "revenant/tensor/meta.h"

namespace revenant {

inline constexpr Limit kHeaderLimit{100'000'000, "bytes in a safetensors header"};
inline constexpr Limit kNpyHeaderLimit{1 << 16, "bytes in a .npy header"};
inline constexpr Limit kJsonSizeLimit{1 << 28, "bytes in a JSON file"};
inline constexpr Limit kPickleSizeLimit{
    1 << 30, "bytes in a zipped pickle, or in the strings of any pickle"};
inline constexpr Limit kRankLimit{kMaxRank, "axes in a tensor"};
inline constexpr Limit kTensorLimit{500'000, "tensors in a file"};
inline constexpr Limit kNameLimit{1 << 12, "bytes in a tensor's name"};
inline constexpr Limit kAllNamesLimit{100'000'000, "bytes in all names together"};

}  // namespace revenant
