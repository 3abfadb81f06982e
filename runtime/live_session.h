// What a Session does for a streaming program. runtime/session.h describes each call. Internal.
#pragma once

#include <memory>

#include "revenant/runtime/session.h"
#include "revenant/runtime/staged_model.h"
#include "revenant/runtime/step_errors.h"

namespace revenant::runtime {

// An interface, so that a program whose models do not stream can be linked without the code.
class LiveSession {
 public:
  virtual ~LiveSession() = default;

  virtual Tensors run(const Tensors& inputs, bool is_profiling) = 0;
  virtual Tensors finish(bool is_profiling) = 0;
  virtual void prepare(const std::vector<InputSpec>& inputs) = 0;
  virtual bool is_prepared() const = 0;
  virtual int64_t latency() const = 0;
  virtual NamedTensors state() const = 0;
  virtual void set_state(const NamedTensors& state) = 0;
  virtual PlanInfo plan_info() const = 0;

  virtual Status step(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
                      bool is_profiling) noexcept = 0;
  virtual Status process(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
                         bool is_profiling) noexcept = 0;
  virtual Status finish(std::span<const OutputBuffer> outputs, bool is_profiling) noexcept = 0;
  virtual std::span<const int64_t> output_sizes(size_t output) const = 0;
  virtual void reset() noexcept = 0;
  virtual bool is_finite() const = 0;

  // For snapshots, after prepare().
  virtual const std::shared_ptr<const void>& layout() const = 0;
  virtual size_t count_size() const = 0;
  virtual size_t byte_size() const = 0;
  virtual void save(std::span<std::byte> bytes, std::span<int64_t> counts) const = 0;
  virtual void restore(std::span<const std::byte> bytes, std::span<const int64_t> counts) = 0;
};

// Keeps references to all three. Reach it through if_linked().
std::unique_ptr<LiveSession> make_live_session(StagedModel& model, Queue& queue,
                                               StepErrors& errors);

}  // namespace revenant::runtime
