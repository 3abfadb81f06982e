#include "revenant/tests/cuda/double/machine.h"

#include <algorithm>
#include <iostream>
#include <thread>

namespace revenant::cuda::testing {
namespace {

using Queue = Progress::key_type;

// A device pointer is this tag, an allocation's number, and 32 bits of offset.
constexpr uint64_t kTag = uint64_t{1} << 62;

struct Allocation {
  std::vector<uint8_t> bytes;
  Queue writer;
  int64_t written_at = 0;
  int64_t checked_at = 0;
};

struct Machine {
  Control control;
  std::mutex mutex;
  std::vector<Allocation> allocations;
  // The number of the work in progress, and its queue.
  int64_t now = 0;
  Queue queue;
  // What each queue has done or waited for, and what the host has waited for.
  std::map<Queue, Progress> seen;
  Progress finished;
};

// Never destroyed, since static tensors are freed last.
Machine& machine = *new Machine;

// For a kernel's threads. ThreadSanitizer would take a mutex as ordering them, and miss their
// races.
class SpinLock {
 public:
  SpinLock() {
    while (__atomic_test_and_set(&is_held, __ATOMIC_ACQUIRE)) std::this_thread::yield();
  }
  ~SpinLock() { __atomic_clear(&is_held, __ATOMIC_RELEASE); }

 private:
  static inline bool is_held = false;
};

void merge(Progress& into, const Progress& from) {
  for (const auto& [queue, tick] : from) into[queue] = std::max(into[queue], tick);
}

Allocation& touch(uint64_t address) {
  const uint64_t number = (address ^ kTag) >> 32;
  require(number < machine.allocations.size(), "device memory is expected");
  Allocation& allocation = machine.allocations[number];
  if (allocation.checked_at == machine.now) return allocation;
  require(!allocation.bytes.empty(), "memory is not used after it is freed");
  require(allocation.writer.first == machine.queue.first, "memory is on the current device");
  require(allocation.written_at <= std::max(machine.seen[machine.queue][allocation.writer],
                                            machine.finished[allocation.writer]),
          "a stream waits for what another wrote");
  allocation.checked_at = machine.now;
  return allocation;
}

}  // namespace

Control& control() { return machine.control; }
std::mutex& machine_mutex() { return machine.mutex; }

int& current_device() {
  thread_local int device = 0;
  return device;
}

void record_violation(const char* call, const char* precondition) {
  control().violations.push_back(std::string(call) + ": " + precondition);
  std::cerr << "broken precondition of " << control().violations.back() << '\n';
}

std::optional<Capture>& capture() {
  thread_local std::optional<Capture> under_way;
  return under_way;
}

void queue_work(const void* stream, const Work& work) {
  if (std::optional<Capture>& open = capture(); open && open->stream == stream)
    return open->work.push_back(work);
  begin_work(stream);
  work();
}

const void* working_stream() { return machine.queue.second; }

void begin_work(const void* stream) {
  require(!capture(), "a thread that captures does no other work, and allocates nothing");
  machine.queue = {current_device(), stream};
  machine.seen[machine.queue][machine.queue] = ++machine.now;
  control().last_stream = stream;
}

Progress progress_of(const void* stream) { return machine.seen[{current_device(), stream}]; }

void wait_for(const void* stream, const Progress& progress) {
  merge(machine.seen[{current_device(), stream}], progress);
}

void finish(const void* stream) {
  require(!capture(), "a thread that captures does not wait");
  merge(machine.finished, progress_of(stream));
}

void* allocate(size_t nbytes) {
  if (nbytes > control().settings.capacity ||
      control().live_bytes + nbytes > control().settings.capacity)
    return nullptr;
  control().live_bytes += nbytes;
  machine.allocations.push_back({std::vector<uint8_t>(nbytes, 0xFF), machine.queue, machine.now});
  const uint64_t address = kTag | (machine.allocations.size() - 1) << 32;
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void release(void* data) {
  const auto address = reinterpret_cast<uint64_t>(data);
  require(static_cast<uint32_t>(address) == 0, "the start of an allocation is freed");
  Allocation& allocation = touch(address);
  control().live_bytes -= allocation.bytes.size();
  allocation.bytes = std::vector<uint8_t>();
}

bool is_device_pointer(const void* data) { return (reinterpret_cast<uint64_t>(data) & kTag) != 0; }

int device_of(const void* data) {
  return machine.allocations.at((reinterpret_cast<uint64_t>(data) ^ kTag) >> 32).writer.first;
}

void require_plain_scaling(const void* alpha, const void* beta, bool is_double) {
  const auto value = [&](const void* number) {
    return is_double ? *static_cast<const double*>(number) : *static_cast<const float*>(number);
  };
  require(value(alpha) == 1 && value(beta) == 0, "alpha is 1 and beta is 0, in the compute type");
}

static void* access(const void* data, int64_t offset, size_t size, bool writes) {
  const SpinLock lock;
  const auto address = reinterpret_cast<uint64_t>(data);
  Allocation& allocation = touch(address);
  const int64_t start = static_cast<uint32_t>(address) + offset;
  require(start >= 0 && start + size <= allocation.bytes.size(),
          "an access stays inside its allocation");
  if (writes) {
    allocation.writer = machine.queue;
    allocation.written_at = machine.now;
  }
  return allocation.bytes.data() + start;
}

}  // namespace revenant::cuda::testing

void* revenant::cuda::kernels::host_address(const void* data, int64_t offset, size_t size,
                                            bool writes) {
  return testing::access(data, offset, size, writes);
}

revenant::cuda::testing::Control* revenant_double_control() {
  return &revenant::cuda::testing::control();
}
