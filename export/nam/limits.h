// The bounds on what a .nam file may ask for; docs/limits.md states them. Internal.
#pragma once

#include "revenant/base/limits.h"

namespace revenant::nam {

inline constexpr Limit kChannelLimit{1 << 12, "channels"};
inline constexpr Limit kLayerLimit{1 << 10, "layers in a model"};
inline constexpr Limit kWeightLimit{kValueLimit.most, "weights in a model"};
inline constexpr Limit kReachLimit{1 << 20, "frames in a model's receptive field"};
inline constexpr Limit kHistoryLimit{1 << 24, "past values that a model's convolutions keep"};
inline constexpr Limit kSampleRateLimit{2'000'000, "samples a second"};
inline constexpr Limit kSubmodelLimit{1 << 10, "models in a container"};
inline constexpr Limit kDepthLimit{4, "models within each other"};

}  // namespace revenant::nam
