// The double's memory and streams. A device pointer is a number that the host cannot follow, and
// every access through one is checked: its bounds, its life, its device and the order of streams.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>

#include "revenant/cuda/kernels/platform.h"
#include "revenant/tests/cuda/double/control.h"

namespace revenant::cuda::testing {

Control& control();
std::mutex& machine_mutex();
int& current_device();

// Throws, which the function that was called turns into a violation and an error status.
inline void require(bool holds, const char* precondition) {
  if (!holds) throw std::invalid_argument(precondition);
}

void record_violation(const char* call, const char* precondition);

// Marks the time in which what is allocated is the double's own.
struct CallUnderWay {
  CallUnderWay() { ++control().calls_under_way; }
  ~CallUnderWay() { --control().calls_under_way; }
};

// Runs the body of one function. It gives `failure` if that is asked for, or a precondition fails.
template <typename Status, typename Body>
Status serve(const char* call, Status failure, const Body& body) {
  const std::scoped_lock lock(machine_mutex());
  const CallUnderWay under_way;
  ++control().calls[call];
  if (control().settings.failing_call == call) {
    control().settings.failing_call.clear();
    return failure;
  }
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Status{};
    } else {
      return body();
    }
  } catch (const std::invalid_argument& error) {
    record_violation(call, error.what());
    return failure;
  }
}

// Says that the accesses that follow are work on `stream` of the current device.
void begin_work(const void* stream);
// It holds copies of all that it needs from the host.
using Work = std::function<void()>;
// Does the work at once, or keeps it if the stream is being captured.
void queue_work(const void* stream, const Work& work);
// The stream of the work in progress.
const void* working_stream();

struct Capture {
  const void* stream;
  std::vector<Work> work = {};
};
// This thread's.
std::optional<Capture>& capture();

// The work that an event on `stream` stands for now.
using Progress = std::map<std::pair<int, const void*>, int64_t>;
Progress progress_of(const void* stream);
void wait_for(const void* stream, const Progress& progress);
// The host waits for `stream`.
void finish(const void* stream);

// Memory full of NaNs, or null if the capacity is spent.
void* allocate(size_t nbytes);
void release(void* data);
bool is_device_pointer(const void* data);
int device_of(const void* data);

// float32 or float64 elements in device memory.
struct Floats {
  const void* data;
  bool is_double;

  double operator[](int64_t i) const {
    return is_double ? kernels::read<double>(data, i) : kernels::read<float>(data, i);
  }
  void set(int64_t i, double value) const {
    if (is_double) return kernels::write(const_cast<void*>(data), i, value);
    kernels::write(const_cast<void*>(data), i, static_cast<float>(value));
  }
};

// Throws unless alpha is 1 and beta is 0, which is all that the double implements.
void require_plain_scaling(const void* alpha, const void* beta, bool is_double);

// A handle of cuBLAS or cuDNN.
struct Handle {
  int device = current_device();
  const void* stream = nullptr;

  void queue(const Work& work) const {
    require(device == current_device(), "a handle is used on the device it was made on");
    queue_work(stream, work);
  }
};

template <typename Object>
void create(Object** object) {
  *object = new Object;
  ++control().live_objects;
}

template <typename Object>
void destroy(Object* object) {
  delete object;
  --control().live_objects;
}

}  // namespace revenant::cuda::testing
