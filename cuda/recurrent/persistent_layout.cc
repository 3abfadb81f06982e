// The kernel's times are counted from its instructions, in cycles. They have not been measured.
#include "revenant/cuda/recurrent/persistent_layout.h"

#include <algorithm>
#include <cmath>

#include "revenant/cuda/kernels/arguments.h"

namespace revenant::cuda {
namespace {

using kernels::kWarp;
using kernels::PersistentLayer;

constexpr double kCyclesPerMicrosecond = 1700;
constexpr int kHeldQuads = PersistentLayer::kHeldColumns / 4;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

double cycles(const LayerSizes& sizes, const PersistentLayout& layout, int64_t blocks,
              const DeviceLimits& limits) {
  constexpr double kSchedulers = 4;  // Each starts one warp's instruction in a cycle.
  constexpr double kShuffleLatency = 30;
  constexpr double kGateLatency = 240;
  constexpr double kInstructionsPerGate = 25;
  constexpr double kGridWait = 2500;
  constexpr double kLoadedFloatsPerCycle = 8;
  // A thread takes its full share of registers, so a multiprocessor holds kMaxThreads.
  const int64_t resident =
      std::min<int64_t>(PersistentLayer::kMaxThreads / layout.threads,
                        static_cast<int64_t>(limits.shared_bytes / layout.shared_bytes));
  const int64_t each = divide_up(blocks, limits.multiprocessors);
  const auto warps = static_cast<double>(std::min(resident, each) * layout.threads) / kWarp;
  const double turns = std::max(1.0, warps / kSchedulers);
  const auto gates = static_cast<double>(sizes.gates);
  const double columns = 4.0 * layout.quads;
  const double shuffles = std::log2(layout.lanes);
  const double row = turns * (gates * (columns + 3 * shuffles) + layout.quads) +
                     warps * gates * (columns - PersistentLayer::kHeldColumns) +
                     kShuffleLatency * (shuffles + 1);
  const double step = layout.group_rows * row + kGateLatency +
                      turns * gates * kInstructionsPerGate +
                      (layout.group_blocks > 1 ? kGridWait : 0);
  const double load = 2000 + warps * kWarp * gates * columns / kLoadedFloatsPerCycle;
  return static_cast<double>(divide_up(each, resident)) *
         (load + static_cast<double>(sizes.steps) * step);
}

std::optional<PersistentLayout> try_layout(const LayerSizes& sizes, int threads, int lanes,
                                           int rows, const DeviceLimits& limits) {
  constexpr double kLaunchMicroseconds = 15;  // With the input's product.
  const int64_t quads = std::max<int64_t>(divide_up(sizes.hidden, int64_t{4} * lanes), kHeldQuads);
  const int64_t group_blocks = divide_up(sizes.hidden, threads / lanes);
  const int64_t blocks = sizes.directions * divide_up(sizes.batch, rows) * group_blocks;
  const auto shared_bytes =
      sizeof(float) * 4 *
      static_cast<size_t>((quads - kHeldQuads) * sizes.gates * threads + 2 * quads * lanes * rows);
  // Blocks that wait for each other must all be running.
  const int64_t most_blocks = group_blocks == 1 ? INT32_MAX : limits.cooperating_blocks;
  if (shared_bytes > limits.shared_bytes || blocks > most_blocks) return std::nullopt;
  PersistentLayout layout{
      threads,      lanes, static_cast<int>(quads), static_cast<int>(group_blocks), rows,
      shared_bytes, 0};
  layout.microseconds =
      kLaunchMicroseconds + cycles(sizes, layout, blocks, limits) / kCyclesPerMicrosecond;
  return layout;
}

}  // namespace

std::optional<PersistentLayout> best_layout(const LayerSizes& sizes, const DeviceLimits& limits) {
  std::optional<PersistentLayout> best;
  // The kernel counts steps, rows and units in an int.
  if (std::min({sizes.hidden, sizes.batch, sizes.steps}) < 1 ||
      std::max({sizes.hidden, sizes.batch, sizes.steps}) > INT32_MAX / 2)
    return best;
  for (int threads = kWarp; threads <= PersistentLayer::kMaxThreads; threads *= 2) {
    for (int lanes = 1; lanes <= kWarp; lanes *= 2) {
      for (int rows = 1; rows <= lanes; rows *= 2) {
        const std::optional<PersistentLayout> layout =
            try_layout(sizes, threads, lanes, rows, limits);
        if (layout && (!best || layout->microseconds < best->microseconds)) best = layout;
      }
    }
  }
  return best;
}

// Fitted to the times in docs/cuda.md, where each step of each direction takes 18 to 30 µs.
double cudnn_microseconds(const LayerSizes& sizes, const DeviceLimits& limits) {
  constexpr double kCall = 50;
  constexpr double kStep = 17;
  constexpr double kProductsPerCycle = 50;  // Of one multiprocessor.
  const auto steps = static_cast<double>(sizes.steps * sizes.directions);
  const double products = static_cast<double>(sizes.gates * sizes.hidden) *
                          static_cast<double>(sizes.hidden * sizes.batch);
  return kCall + steps * (kStep + products / (kProductsPerCycle * limits.multiprocessors *
                                              kCyclesPerMicrosecond));
}

}  // namespace revenant::cuda
