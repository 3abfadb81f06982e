#pragma once

#include <atomic>
#include <cstddef>

#include "revenant/cuda/kernels/arguments.h"
#include "revenant/cuda/memory.h"

namespace revenant::cuda {

inline std::atomic<bool> tf32_is_allowed{false};
inline std::atomic<bool> approximate_gates_are_allowed{false};

// What one thread keeps for one device. All its work is queued on its stream.
class Context {
 public:
  explicit Context(Device device) : device_(device) {}
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  Device device() const { return device_; }
  cudaStream_t stream() const { return thread_stream(device_); }
  void set_stream(cudaStream_t next);
  // Handles, made on first use, that queue their work on the stream.
  cublasHandle_t blas();
  cudnnHandle_t dnn();

  Buffer buffer(size_t nbytes) const;
  // Memory for one library call. It is kept, and valid until the next is asked for.
  void* workspace(size_t nbytes);

  // `host` may be reused on return.
  void upload(void* data, const void* host, size_t nbytes) const;
  // Waits for the copy.
  void download(void* host, const void* data, size_t nbytes);
  void copy(void* out, const void* data, size_t nbytes) const;
  void zero(void* data, size_t nbytes) const;

  // Where the next kernel reports a bad value, which the next wait throws as an Error.
  kernels::Fault* watch_for_fault();
  // Waits, and throws for a bad value, if a kernel may have met one.
  void check_faults();
  void synchronize();

 private:
  Device device_;
  cublasHandle_t blas_ = nullptr;
  cudnnHandle_t dnn_ = nullptr;
  Buffer workspace_;
  size_t workspace_bytes_ = 0;
  Buffer fault_;
  bool may_have_fault_ = false;
};

// Makes a device current while it lives. Throws if the device cannot be used.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  Context& context() const { return context_; }

 private:
  Context& context_;
  int previous_ = 0;
};

}  // namespace revenant::cuda
