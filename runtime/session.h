#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "revenant/runtime/buffer.h"
#include "revenant/runtime/model.h"

namespace revenant {

// What step() will be given for one input.
class InputSpec {
 public:
  // Its sizes. Any may be a symbol with a maximum, such as Dim("time", {.max = 512}); a step then
  // takes any size in the symbol's range, which it tells from the buffer's length or is given.
  InputSpec(Shape sizes) : sizes_(std::move(sizes)) {}
  InputSpec(std::initializer_list<Dim> sizes) : sizes_(sizes) {}
  // An example. If its values decide a branch or a shape, as a sample rate may, they are fixed too.
  InputSpec(const Tensor& example) : sizes_(example.sizes()), example_(example) {}

 private:
  friend struct InputSpecAccess;

  Shape sizes_;
  Tensor example_;
};

// One call of a plan.
struct CallInfo {
  std::string op;      // Such as "conv+relu".
  std::string origin;  // The module path or node that it came from.
  std::string result;  // Such as "float32[1, 16, 33]".
  int64_t flops = 0;
  double seconds = 0;  // Summed over the steps taken while profiling.
};

// What a session runs.
struct PlanInfo {
  std::vector<CallInfo> calls;
  int64_t arena_bytes = 0;
  int64_t state_bytes = 0;
  // Whether a step is free of allocation. It is not where sizes or loops depend on data.
  bool is_real_time = false;
};

// A session's state at one moment, in memory of its own.
class Snapshot {
 private:
  friend class Session;
  Snapshot() = default;

  std::shared_ptr<const void> layout_;  // Changes whenever the session's states change their room.
  std::vector<int64_t> counts_;
  std::vector<std::byte> bytes_;
};

// One stream through a model: its state, and the memory to step it. One thread at a time.
//
// With a streaming program (runtime/streaming.h), a call takes a block of any length, and gives the
// frames that are ready, which may be none.
class Session {
 public:
  // Starts in the initial state.
  explicit Session(Model model);
  ~Session();
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;

  // Checks the inputs, which are in the program's order, plans if no plan takes their sizes, runs
  // once, and carries the state forward. Allocates its results. After an error the state is as it
  // was.
  Tensors run(const Tensors& inputs);

  // Plans and allocates for step(). With no argument, for the sizes that the program declares.
  // Throws if a step could not be free of allocation.
  void prepare(const std::vector<InputSpec>& inputs = {});
  // Runs once on your buffers, and carries the state forward. On the CPU, with no thread pool, a
  // step does not allocate, lock or make a system call, even if it fails. On a GPU, a buffer may
  // be in that GPU's memory, unless the program streams or reads it on the host.
  [[nodiscard]] Status step(BufferList<InputBuffer> inputs,
                            BufferList<OutputBuffer> outputs) noexcept;
  // The same, with the values of symbols that the buffers' lengths do not tell: of a batch and a
  // time in one input, give either. A symbol that is left open, or that prepare() was not given,
  // makes it kBadSize. So does any symbol in a streaming program.
  [[nodiscard]] Status step_sized(BufferList<InputBuffer> inputs, BufferList<OutputBuffer> outputs,
                                  BufferList<NamedSize> sizes) noexcept;
  // Ends the stream of a streaming program: gives the frames that waited for its end, and resets.
  // Throws if the offline model would refuse a signal of that length.
  Tensors finish();
  // The same on your buffers. Real-time, like step().
  [[nodiscard]] Status finish(BufferList<OutputBuffer> outputs) noexcept;

  // For an audio host, on a streaming program: takes any number of frames, and gives the outputs
  // for as long a time, latency() frames late. The outputs may be the inputs. Real-time, like
  // step(), but a stream uses one or the other. A block over the prepared maximum is split, and if
  // one part fails, those before it have been taken.
  [[nodiscard]] Status process(BufferList<InputBuffer> inputs,
                               BufferList<OutputBuffer> outputs) noexcept;
  // Why the latest call that gave a Status other than kOk failed, such as "input 'x': expected 512
  // elements, but got 480". Real-time. It is valid until the next such call.
  std::string_view last_error() const noexcept;
  // The input frames for which process() first gives zeros. Throws unless the program streams.
  int64_t latency() const;

  // The sizes of an output of the last step. After prepare(), the largest that each axis can have,
  // at any length, so a buffer of that many elements always suffices.
  std::span<const int64_t> output_sizes(size_t output) const;
  // Returns the state to its initial value. Real-time, like step(), so the state keeps its sizes:
  // for another batch size, make another session.
  void reset() noexcept;

  // A copy of the state. One that starts as zeros of unknown size is left out until that is known.
  NamedTensors state() const;
  // Replaces the named states.
  void set_state(const NamedTensors& state);

  // Whether the state is free of NaN and infinity. If not, reset() or restore() it. Real-time on
  // the CPU. In a streaming program, minus infinity passes: it pads pools and starts sums of logs.
  bool is_finite() const noexcept;

  // The state now, with room for any later one. Call prepare() first.
  Snapshot snapshot() const;
  // Each copies between the state and a snapshot that this session made since its last prepare().
  // Real-time, like step().
  [[nodiscard]] Status save(Snapshot& snapshot) const noexcept;
  [[nodiscard]] Status restore(const Snapshot& snapshot) noexcept;

  // The plan in use, after prepare() or run().
  PlanInfo plan_info() const;
  // While on, every call is timed, which plan_info() reports.
  void set_profiling(bool on);

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

}  // namespace revenant
