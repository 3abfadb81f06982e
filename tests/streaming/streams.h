// Feeding whole signals to streaming programs.
#pragma once

#include <functional>

#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {

// Signals here are [batch, kChannels, time].
inline constexpr int64_t kChannels = 3;
using Layer = std::function<Tensor(const Tensor&)>;

// `forward` of one such signal, for any batch and length.
template <typename Forward>
Program traced(const Forward& forward) {
  return trace(forward,
               {Input("x", zeros({2, kChannels, 960}), {{0, Dim("batch")}, {2, Dim("time")}})});
}
template <typename Forward>
Program live(const Forward& forward, const StreamingOptions& options = {}) {
  return streaming(traced(forward), "x", 2, options);
}

// All that the session gives for `inputs`, in blocks whose lengths `next_block` gives, and at the
// end.
Tensors streamed(Session& session, const StreamingInfo& info, const Tensors& inputs,
                 const std::function<int64_t()>& next_block);
Tensors streamed(const Program& program, const Tensors& inputs, int64_t block);

// A convolution with `before` and `after` zeros around its input.
Layer convolution(int64_t taps, int64_t before, int64_t after, int64_t dilation = 1,
                  int64_t stride = 1);

}  // namespace revenant::test
