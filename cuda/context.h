#pragma once

#include <atomic>
#include <cstddef>

#include "revenant/cuda/memory.h"

namespace revenant::cuda {

inline std::atomic<bool> tf32_is_allowed{false};
inline std::atomic<bool> approximate_gates_are_allowed{false};

// What one thread keeps for one device. All its work is queued on its stream.
class Context {
 public:
  // Sends the work to another stream while it lives, without ordering the two.
  class Detour {
   public:
    Detour(Context& context, cudaStream_t stream);
    ~Detour() { go_back(); }
    Detour(const Detour&) = delete;
    Detour& operator=(const Detour&) = delete;

   private:
    void go_back() noexcept;

    Context& context_;
    cudaStream_t usual_;
  };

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
  bool has_blas() const { return blas_ != nullptr; }

  Buffer buffer(size_t nbytes) const;
  // These two wait for the copy. CUDA may read even pageable memory after a call has returned.
  void upload(void* data, const void* host, size_t nbytes) const;
  void download(void* host, const void* data, size_t nbytes) const;
  void copy(void* out, const void* data, size_t nbytes) const;
  void zero(void* data, size_t nbytes) const;
  void synchronize() const;

 private:
  void move_to(cudaStream_t next);

  Device device_;
  cublasHandle_t blas_ = nullptr;
  cudnnHandle_t dnn_ = nullptr;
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
