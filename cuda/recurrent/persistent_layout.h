// How the persistent kernel shares a layer among a GPU's threads, and whether it is worth using.
#pragma once

#include <cstdint>
#include <optional>

#include "revenant/cuda/devices.h"

namespace revenant::cuda {

// One layer, in all its directions.
struct LayerSizes {
  int64_t gates, hidden, directions, batch, steps;
};

// kernels::PersistentLayer explains these. A layout suits any smaller batch too.
struct PersistentLayout {
  int threads, lanes, quads, group_blocks, group_rows;
  size_t shared_bytes;
  double microseconds;  // An estimate.
};

// The quickest, if the layer fits the device at all.
std::optional<PersistentLayout> best_layout(const LayerSizes& sizes, const DeviceLimits& limits);

// An estimate for cuDNN's standard algorithm.
double cudnn_microseconds(const LayerSizes& sizes, const DeviceLimits& limits);

}  // namespace revenant::cuda
