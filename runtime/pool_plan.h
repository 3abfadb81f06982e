// Decides how a StreamPool steps its streams: as one batch, or in turn. Internal.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "revenant/runtime/batch_layout.h"
#include "revenant/runtime/stepper.h"

namespace revenant::runtime {

// For a model whose batch is fixed. It bounds the room kept for results that are not yet committed.
inline constexpr size_t kMostInTurn = 64;

struct PoolPlan {
  // For a whole batch; or, if the streams run in turn, for one of them.
  std::unique_ptr<Stepper> stepper;
  std::string why_in_turn;  // Empty for a batch.
  size_t most_streams = 0;  // In one step.
  std::vector<BatchLayout> states = {};
  // Of the caller's buffers, which a batch needs no help with.
  std::vector<BatchLayout> inputs = {};
  std::vector<BatchLayout> outputs = {};
};

// Throws if the model mixes the rows of a batch, or a stream has no place of its own in a buffer.
PoolPlan plan_pool(plan::Planner& planner, Queue& queue, const std::vector<InputSpec>& inputs);

}  // namespace revenant::runtime
