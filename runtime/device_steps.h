// Steps a plan on another device than the CPU: brings the caller's buffers there and back, and
// replays the steps that recur. Internal.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "revenant/runtime/buffer.h"
#include "revenant/runtime/plan/runner.h"

namespace revenant::runtime {

class DeviceSteps {
 public:
  // The room that one input or output needs.
  struct Room {
    size_t bytes = 0;
    bool is_on_host = false;  // Whether the plan reads it there.
  };
  // One step. Each buffer's count is exact.
  struct Step {
    plan::Runner& runner;
    std::span<const int64_t> lengths;
    std::span<const InputBuffer> inputs;
    std::span<const OutputBuffer> outputs;
    size_t first_output_slot = 0;
    bool is_profiling = false;
  };

  // Keeps a reference to the queue. `rooms` has the inputs', then the outputs'.
  DeviceSteps(Queue& queue, const Abilities& abilities, std::span<const Room> rooms);

  // The runner's other slots must be set. False if the queue has a fault.
  [[nodiscard]] bool run(const Step& step);

 private:
  struct Port {
    bool is_on_host = false;
    Storage on_device = {};
    std::shared_ptr<std::byte[]> staging = nullptr;  // Null where copies go straight.
    bool crosses = false;  // Whether this step's buffer is copied from or to the host.
  };
  // A kind of step that has run lately.
  struct Seen {
    Ints key;  // All that its launches depend on.
    int times = 0;
    std::unique_ptr<Capture> capture = nullptr;
  };

  void place_buffers(const Step& step);
  void launch(const Step& step);
  Seen& note(const Step& step);

  Queue& queue_;
  std::vector<Port> ports_;
  std::list<Seen> seen_;  // The latest first. Empty if the device does not capture.
  Ints key_;
};

}  // namespace revenant::runtime
