// Real-time steps at every size that was prepared for. Sessions and stream pools share this.
// Internal.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "revenant/runtime/device_steps.h"
#include "revenant/runtime/length_plans.h"
#include "revenant/runtime/length_reader.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/step_errors.h"

namespace revenant::runtime {

class Stepper {
 public:
  // Plans for the inputs, and for `states`, which may be fake or, if they start as zeros,
  // undefined. Keeps references to the planner and the queue.
  Stepper(plan::Planner& planner, Queue& queue, const std::vector<InputSpec>& inputs,
          const Tensors& states);

  // The sizes that the inputs and the states must have. They may hold the symbols.
  const Metas& inputs() const { return inputs_; }
  const Metas& states() const { return states_; }
  // The first size that may vary, with its largest value as its example.
  std::optional<Dim> symbol() const;

  // Checks the buffers, and sets the sizes: from those given, from the lengths of the states that
  // grow, and from the buffers.
  Status accept(StepErrors& errors, std::span<const InputBuffer> inputs,
                std::span<const OutputBuffer> outputs, std::span<const NamedSize> given = {},
                std::span<const int64_t> state_lengths = {}) noexcept;
  // For each state that grows, its length after the accepted step.
  std::span<const int64_t> next_lengths() const { return next_lengths_; }
  // The value of symbol() that accept() found.
  int64_t length() const { return lengths_.front(); }
  // Whether the accepted step is empty, and must not be run.
  bool is_skipped() const { return is_skipped_; }
  // Those of the accepted step; before any, sizes that cover every step's.
  std::span<const int64_t> output_sizes(size_t output) const { return output_sizes_[output]; }
  // After accept(). Writes the next states, which are dense and on the device, like the states.
  Status run(StepErrors& errors, std::span<const InputBuffer> inputs,
             std::span<const OutputBuffer> outputs, std::span<void* const> states,
             std::span<void* const> next_states, bool is_profiling) noexcept;

  const plan::Plan& plan() const { return *current_->plan; }
  const plan::Runner& runner() const { return current_->runner.value(); }
  // The bytes of the arenas.
  int64_t total_bytes() const { return plans_.total_bytes(); }

 private:
  using Variant = LengthPlans::Variant;

  void read_specs(const std::vector<InputSpec>& specs);
  void choose_symbols();
  int64_t common_length(std::span<const int64_t> state_lengths) const;
  plan::Signature signature() const;
  void find_empty_variants(Ints lengths);
  void allocate();
  void set_largest_output_sizes();
  Status resize(StepErrors& errors);
  Status check_places(StepErrors& errors, std::span<const InputBuffer> inputs,
                      std::span<const OutputBuffer> outputs) const;
  bool run_on_cpu(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
                  bool is_profiling);
  bool run_on_device(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
                     bool is_profiling);

  plan::Planner& planner_;
  Queue& queue_;
  Metas inputs_;
  Metas states_;
  plan::Ranges symbols_;
  std::vector<std::string> symbol_names_;  // Quoted, for messages.
  // The first state that grows. If there is one, the first symbol is the length of all such states.
  const graph::State* growing_ = nullptr;
  Ints next_lengths_;
  LengthReader reader_;
  LengthPlans plans_;
  Variant* current_ = nullptr;
  // For each symbol: if no plan takes it at 0, yet nothing would come out, one that gives those
  // sizes.
  std::vector<Variant*> empty_variants_;
  Ints lengths_;           // Of the symbols.
  bool is_sized_ = false;  // Whether the runner and all below follow `lengths_`.
  bool is_skipped_ = false;
  std::vector<size_t> input_counts_;
  std::vector<size_t> output_counts_;
  std::vector<Ints> output_sizes_;
  std::vector<Storage> copies_;  // On the CPU, room for each input that an output overlaps.
  std::unique_ptr<DeviceSteps> device_steps_;  // On any other device.
  std::vector<OutputBuffer> exact_outputs_;
};

}  // namespace revenant::runtime
