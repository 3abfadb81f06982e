#pragma once

#include "revenant/cuda/context.h"
#include "revenant/cuda/kernels/arguments.h"
#include "revenant/tensor/queue.h"

namespace revenant::cuda {

// Its work goes to the stream of the thread that queues it. Whoever uses it waits before another
// thread takes over.
class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(Device device);

  void upload(void* data, const void* host, size_t nbytes) override;
  void download(void* host, const void* data, size_t nbytes) override;
  void copy(void* to, const void* from, size_t nbytes) override;
  void move_rows(const RowMove& move) override;
  void wait() override;
  void finish_uploads() override;
  void settle() override;
  std::unique_ptr<Capture> capture(absl::FunctionRef<void()> work) override;
  std::shared_ptr<std::byte[]> allocate_staging(size_t nbytes) override;
  Device device_of(const void* data) noexcept override;

  // Where the next kernel reports a bad value, which the next wait brings to fault().
  kernels::Fault* watch_for_fault();

 private:
  void transfer(void* to, const void* from, size_t nbytes, cudaMemcpyKind kind) const;
  std::unique_ptr<Capture> record(absl::FunctionRef<void()> work);

  Buffer device_fault_;
  kernels::Fault host_fault_{};
  bool may_have_fault_ = false;
  bool has_uploads_ = false;
  bool is_capturing_ = false;
  // That of the captured products. A handle's own would be shared with its thread's other work.
  Buffer blas_workspace_;
};

}  // namespace revenant::cuda
