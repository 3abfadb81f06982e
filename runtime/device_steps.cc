#include "revenant/runtime/device_steps.h"

#include <algorithm>
#include <cstring>

#include "revenant/runtime/step_errors.h"
#include "revenant/tensor/accessors.h"

namespace revenant::runtime {
namespace {

// A model with state needs two for each set of sizes and buffers, as its two copies take turns.
constexpr size_t kMostKindsOfStep = 32;
// Recording takes as long as many steps, so it waits for a sign that they recur.
constexpr int kTimesBeforeCapture = 2;

template <typename Buffer>
size_t bytes_of(const Buffer& buffer) {
  return buffer.count * element_size(buffer.dtype);
}

}  // namespace

DeviceSteps::DeviceSteps(Queue& queue, const Abilities& abilities, std::span<const Room> rooms)
    : queue_(queue), seen_(abilities.captures ? kMostKindsOfStep : 0) {
  for (const Room& room : rooms) {
    Port& port = ports_.emplace_back(Port{room.is_on_host});
    if (room.is_on_host) continue;
    port.on_device = Storage::allocate(room.bytes, queue.device());
    if (abilities.stages_buffers) port.staging = queue.allocate_staging(room.bytes);
  }
}

void DeviceSteps::place_buffers(const Step& step) {
  const std::span<void*> slots = step.runner.slots();
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const InputBuffer& input = step.inputs[i];
    Port& port = ports_[i];
    slots[i] = const_cast<void*>(input.data);
    if (port.is_on_host) continue;
    port.crosses = queue_.device_of(input.data) == kCpu;
    const bool is_overwritten = std::ranges::any_of(step.outputs, [&](const OutputBuffer& output) {
      return overlap(input.data, bytes_of(input), output.data, bytes_of(output));
    });
    if (port.crosses || is_overwritten) slots[i] = data_of(port.on_device);
    if (!port.crosses && is_overwritten) queue_.copy(slots[i], input.data, bytes_of(input));
    if (port.crosses && port.staging && input.count > 0)
      std::memcpy(port.staging.get(), input.data, bytes_of(input));
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    Port& port = ports_[step.inputs.size() + i];
    port.crosses = queue_.device_of(step.outputs[i].data) == kCpu;
    slots[step.first_output_slot + i] =
        port.crosses ? data_of(port.on_device) : step.outputs[i].data;
  }
}

void DeviceSteps::launch(const Step& step) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Port& port = ports_[i];
    if (!port.crosses) continue;
    if (port.staging) {
      queue_.copy(data_of(port.on_device), port.staging.get(), bytes_of(step.inputs[i]));
    } else {
      queue_.upload(data_of(port.on_device), step.inputs[i].data, bytes_of(step.inputs[i]));
    }
  }
  if (!step.runner.launch(step.is_profiling)) return;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const Port& port = ports_[step.inputs.size() + i];
    if (!port.crosses) continue;
    if (port.staging) {
      queue_.copy(port.staging.get(), data_of(port.on_device), bytes_of(step.outputs[i]));
    } else {
      queue_.download(step.outputs[i].data, data_of(port.on_device), bytes_of(step.outputs[i]));
    }
  }
}

DeviceSteps::Seen& DeviceSteps::note(const Step& step) {
  key_.assign(step.lengths.begin(), step.lengths.end());
  key_.push_back(reinterpret_cast<intptr_t>(&step.runner));
  const std::span<void*> slots = step.runner.slots();
  for (size_t i = 0; i < slots.size(); ++i) {
    // A replayable plan reads no input on the host, so its place does not matter.
    const bool is_unread = i < step.inputs.size() && ports_[i].is_on_host;
    key_.push_back(is_unread ? 0 : reinterpret_cast<intptr_t>(slots[i]));
  }
  for (const Port& port : ports_) key_.push_back(port.crosses ? 1 : 0);
  auto found = std::ranges::find(seen_, key_, &Seen::key);
  if (found == seen_.end()) {
    --found;
    found->key = key_;
    found->times = 0;
    found->capture.reset();
  }
  seen_.splice(seen_.begin(), seen_, found);
  return *found;
}

bool DeviceSteps::run(const Step& step) {
  const bool may_replay = !seen_.empty() && !step.is_profiling && step.runner.is_replayable();
  Seen* seen = nullptr;
  plan::finish_after(queue_, [&] {
    place_buffers(step);
    if (may_replay) seen = &note(step);
    if (seen != nullptr && seen->capture) return seen->capture->replay();
    launch(step);
  });
  if (queue_.fault().is_set()) return false;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const Port& port = ports_[step.inputs.size() + i];
    if (port.crosses && port.staging && step.outputs[i].count > 0)
      std::memcpy(step.outputs[i].data, port.staging.get(), bytes_of(step.outputs[i]));
  }
  if (seen == nullptr || seen->times == kTimesBeforeCapture) return true;
  if (++seen->times == kTimesBeforeCapture) seen->capture = queue_.capture([&] { launch(step); });
  return true;
}

}  // namespace revenant::runtime
