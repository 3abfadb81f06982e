#include "revenant/base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "hwy/cache_control.h"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace revenant {
namespace {

// Rounding and flush-to-zero. Reading MXCSR alone is far cheaper than the whole x86 environment.
#if defined(__SSE2__)
using FloatMode = unsigned;
FloatMode current_float_mode() { return _mm_getcsr(); }
void set_float_mode(const FloatMode& mode) { _mm_setcsr(mode); }
#else
using FloatMode = std::fenv_t;
FloatMode current_float_mode() {
  FloatMode mode;
  std::fegetenv(&mode);
  return mode;
}
void set_float_mode(const FloatMode& mode) { std::fesetenv(&mode); }
#endif

constexpr size_t kCacheLine = 64;

// Spins for some tens of microseconds, which bridges the steps of a sequence, and then sleeps.
template <typename Condition>
uint32_t await(const std::atomic<uint32_t>& word, Condition ready) {
  constexpr int kSpins = 4096;
  for (int spins = 0;; ++spins) {
    const uint32_t value = word.load(std::memory_order_acquire);
    if (ready(value)) return value;
    if (spins < kSpins) {
      hwy::Pause();
    } else {
      word.wait(value, std::memory_order_acquire);
    }
  }
}

}  // namespace

// Each thread starts on its own share of the tasks, so that repeated calls find their data in the
// same core's cache, and then helps with the others'. The caller never waits for a late worker.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : shares_(threads) {
    try {
      for (int worker = 1; worker < threads; ++worker) {
        // Given the lambda itself, std::thread would export a symbol with our name in it.
        threads_.emplace_back(std::function<void()>([this, worker] { serve(worker); }));
      }
    } catch (...) {
      stop();
      throw;
    }
  }
  ~Workers() { stop(); }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  // Returns false, having done nothing, if another call is in progress.
  bool try_run(int64_t count, const void* closure, Invoker invoke) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    open(count, closure, invoke);
    drain(0);
    door_.fetch_and(~kOpen, std::memory_order_relaxed);
    await(door_, [](uint32_t door) { return door == 0; });
    const std::exception_ptr error = std::exchange(error_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };
  static constexpr uint32_t kOpen = 1U << 31;

  void open(int64_t count, const void* closure, Invoker invoke) {
    closure_ = closure;
    invoke_ = invoke;
    float_mode_ = current_float_mode();
    const int64_t threads = std::ssize(shares_);
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store((count * i + threads - 1) / threads, std::memory_order_relaxed);
      shares_[i].end = (count * (i + 1) + threads - 1) / threads;
    }
    door_.store(kOpen, std::memory_order_release);
    announce();
  }

  void announce() {
    announcements_.fetch_add(1, std::memory_order_release);
    announcements_.notify_all();
  }

  void drain(int worker) {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(worker + i) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index < share.end) invoke_(closure_, index, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  bool enter() {
    uint32_t door = door_.load(std::memory_order_relaxed);
    while ((door & kOpen) != 0) {
      if (door_.compare_exchange_weak(door, door + 1, std::memory_order_acquire)) return true;
    }
    return false;
  }

  void serve(int worker) {
    for (uint32_t seen = 0;;) {
      seen = await(announcements_, [seen](uint32_t count) { return count != seen; });
      if (stopping_.load()) return;
      if (!enter()) continue;
      set_float_mode(float_mode_);
      drain(worker);
      if (door_.fetch_sub(1, std::memory_order_release) == 1) door_.notify_one();
    }
  }

  void stop() {
    stopping_.store(true);
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  std::atomic<uint32_t> announcements_ = 0;
  // kOpen while workers may join the job, plus the number of those inside.
  std::atomic<uint32_t> door_ = 0;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  const void* closure_ = nullptr;
  Invoker invoke_ = nullptr;
  FloatMode float_mode_{};
  std::exception_ptr error_;
  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads)
    : size_(std::max(threads, 1)),
      workers_(size_ > 1 ? std::make_unique<Workers>(size_) : nullptr) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int64_t count, const void* closure, Invoker invoke) {
  if (count > 1 && workers_ && workers_->try_run(count, closure, invoke)) return;
  for (int64_t index = 0; index < count; ++index) invoke(closure, index, 0);
}

}  // namespace revenant
