// Threads that wait for each other. fibers.cc runs them in turn, which is quick and finds
// deadlocks. real_threads.cc runs them at once, for ThreadSanitizer. A library links one of the
// two.
#pragma once

#include <functional>
#include <memory>

namespace revenant::cuda::testing {

class Barrier {
 public:
  explicit Barrier(int threads);
  ~Barrier();

  void wait();
  // The caller will wait no more, and the others do not wait for it.
  void leave();

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

// Calls body(i), which must not throw, on a thread of its own for each i below `count`.
void run_threads(int count, const std::function<void(int)>& body);

}  // namespace revenant::cuda::testing
