#pragma once

#include <cstdint>
#include <memory>

namespace revenant {

// Threads that the caller lends to kernels. Revenant starts no others.
class ThreadPool {
 public:
  // Starts `threads` - 1 workers, since the calling thread counts as one.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // The number of threads, the caller included.
  int size() const { return size_; }

  // Calls `task(index, worker)` for each index below `count`, and waits. Allocates nothing.
  // `worker` is below size(), and no two tasks of one call use it at once. Workers take on the
  // caller's floating-point mode. While the pool is busy, a second caller runs its tasks itself.
  // If a task throws, the tasks not yet started may be skipped, and the exception is rethrown here.
  template <typename Task>
  void parallel_for(int64_t count, const Task& task) {
    run(count, &task, [](const void* closure, int64_t index, int worker) {
      (*static_cast<const Task*>(closure))(index, worker);
    });
  }

 private:
  using Invoker = void (*)(const void* closure, int64_t index, int worker);
  class Workers;

  void run(int64_t count, const void* closure, Invoker invoke);

  int size_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace revenant
