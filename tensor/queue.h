// Work on one device, in order. Internal.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "revenant/tensor/backend.h"
#include "revenant/tensor/fault.h"

namespace revenant {

// Work that a queue has recorded, on fixed memory. It must not outlive the queue.
class Capture {
 public:
  virtual ~Capture() = default;

  // Queues all of it again.
  virtual void replay() = 0;
};

// A copy between a batch and its rows, each of which has memory of its own. The batch holds the
// first run of every row, then the second run of every row, and so on.
struct RowMove {
  void* batch = nullptr;
  std::byte* const* rows = nullptr;  // Their addresses. The list is on the device too.
  size_t row_count = 0;
  size_t offset = 0;  // Of the first run, in each row's memory.
  size_t runs = 0;
  size_t run_bytes = 0;
  bool is_to_batch = true;
};

// Each session has one, and gives it to its kernels. One thread at a time. This class serves
// devices that work at once, such as the CPU. Methods throw if a device fails.
class Queue {
 public:
  Queue(std::shared_ptr<Backend> backend, Device device)
      : backend_(std::move(backend)), device_(device) {}
  virtual ~Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  Device device() const { return device_; }
  // The first bad value that a kernel met. A device may tell only when it is waited for.
  Fault& fault() { return fault_; }

  // `host` must stay as it is until wait() or finish_uploads().
  virtual void upload(void* data, const void* host, size_t nbytes);
  // `host` has the bytes after wait().
  virtual void download(void* host, const void* data, size_t nbytes);
  // Each side is on the device, or came from allocate_staging().
  virtual void copy(void* to, const void* from, size_t nbytes);
  virtual void move_rows(const RowMove& move);

  // Returns once all that was queued is done.
  virtual void wait() {}
  // Waits if the device may still read the source of an upload.
  virtual void finish_uploads() {}
  // Waits for that too, or if a kernel may have met a bad value.
  virtual void settle() {}

  // Records what `work` queues, without running it; or gives null. An upload's bytes are kept as
  // they are now. The same work must have run on this thread before, and must not wait.
  virtual std::unique_ptr<Capture> capture(absl::FunctionRef<void()> /*work*/) { return nullptr; }
  // Host memory that the device can copy from and to on its own.
  virtual std::shared_ptr<std::byte[]> allocate_staging(size_t nbytes);
  // Where a caller's buffer is, as far as this kind of device can tell.
  virtual Device device_of(const void* /*data*/) noexcept { return kCpu; }

 private:
  std::shared_ptr<Backend> backend_;
  Device device_;
  Fault fault_;
};

}  // namespace revenant
