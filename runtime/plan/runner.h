// Steps a routine. All memory is set up here, once, so that running allocates nothing.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "revenant/runtime/plan/routine.h"
#include "revenant/tensor/queue.h"

namespace revenant::plan {

// One step, as a profile shows it.
struct StepReport {
  std::string label;
  std::string origin;
  std::string result;
  int64_t flops = 0;
  double seconds = 0;
};

// Calls `work`, and then waits for what it has queued, even if it throws: the device may still be
// using the caller's memory.
void finish_after(Queue& queue, absl::FunctionRef<void()> work);

class Runner {
 public:
  // Keeps references to all but the arena. `arena` has at least routine.arena_bytes, and may be
  // shared between runners that never run at once.
  Runner(const Routine& routine, const Options& options, Storage arena, Queue& queue);
  Runner(Runner&&) = default;
  Runner& operator=(Runner&&) = delete;

  // Sets every symbolic size, and fits the kernels' loops to those that have changed. Does not
  // allocate. If the routine has formulas, the last call before run() must have succeeded.
  void resize(const symbolic::Bindings& bindings);
  // Where each input and output is. To be filled in before run().
  std::span<void*> slots() { return slots_; }
  // False after a bad value or a loop past the budget, which the queue's fault then tells. Throws
  // only if the device fails.
  [[nodiscard]] bool run(bool is_profiling);
  // The same, but it does not wait for the device, which may meet a bad value later.
  [[nodiscard]] bool launch(bool is_profiling);
  bool is_replayable() const { return routine_.is_replayable; }

  std::vector<StepReport> describe() const;

 private:
  // A view that points into a slot.
  struct Patch {
    View* view;
    size_t slot;
    int64_t byte_offset;
  };
  struct Ready {
    const Kernel* kernel;  // Null if the step is skipped, or is of another kind.
    KernelCall call;
    bool is_skipped = false;
    bool is_stale = true;  // Whether its views and loops lag behind `numbers_`.
    size_t first_body = 0;
    size_t first_patch = 0;
    double seconds = 0;
    void* loops = nullptr;  // Its room in `loops_`, if the kernel asks for any.
  };

  void make_room_for_loops();
  void point_views(const Step& step, size_t patch);
  void fit_stale_steps();
  bool run_steps(int64_t& iterations_left, bool is_profiling);
  void run_other(const Step& step, const Ready& ready, int64_t& iterations_left);
  void run_if(const Ready& ready, int64_t& iterations_left);
  void run_loop(const Step& step, const Ready& ready, int64_t& iterations_left);

  const Routine& routine_;
  const Options& options_;
  Storage arena_;
  Storage host_arena_;
  Queue& queue_;
  Ints numbers_;
  bool is_sized_ = false;  // Until then, each step has the lengths that it was prepared for.
  std::unique_ptr<std::max_align_t[]> loops_;
  std::vector<View> views_;
  std::vector<Ready> ready_;
  std::vector<Patch> patches_;
  std::vector<void*> slots_;
  std::vector<Runner> bodies_;
};

}  // namespace revenant::plan
