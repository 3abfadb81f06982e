// A network with the layers and sizes of Silero VAD at 16 kHz, and random weights.
#pragma once

#include "revenant/graph/program.h"

namespace revenant::bench {

// Each step takes 512 new samples, after the 64 before them.
inline constexpr int64_t kDetectorWindow = 576;
inline constexpr double kDetectorHopSeconds = 0.032;

// From samples [batch, kDetectorWindow] to a probability [batch, 1]. The LSTM's h and c are states.
Program detector();

}  // namespace revenant::bench
