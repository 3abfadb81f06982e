#include "revenant/base/thread_pool.h"

#include <atomic>
#include <cfenv>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace revenant {
namespace {

void expect_each_task_once(ThreadPool& pool, int64_t count) {
  std::vector<int> calls(count);
  std::vector<std::atomic<int>> users(pool.size());
  pool.parallel_for(count, [&](int64_t index, int worker) {
    EXPECT_EQ(users.at(worker)++, 0);
    ++calls[index];
    --users[worker];
  });
  EXPECT_EQ(calls, std::vector<int>(count, 1));
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    EXPECT_EQ(pool.size(), threads);
    for (int64_t count = 0; count < 40; ++count) expect_each_task_once(pool, count);
  }
}

TEST(ThreadPool, ServesTwoCallersAndNestedCalls) {
  ThreadPool pool(3);
  const auto use = [&] {
    for (int i = 0; i < 100; ++i) {
      pool.parallel_for(3, [&](int64_t, int) { expect_each_task_once(pool, 7); });
    }
  };
  std::thread other(use);
  use();
  other.join();
}

TEST(ThreadPool, WorkersTakeOnTheCallersFloatingPointMode) {
  ThreadPool pool(2);
  std::atomic<int> arrived = 0;
  float sums[2] = {};
  std::fesetround(FE_UPWARD);
  pool.parallel_for(2, [&](int64_t, int worker) {
    ++arrived;
    while (arrived < 2) std::this_thread::yield();
    const volatile float tiny = 1e-20F;
    sums[worker] = 1 + tiny;
  });
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(sums[0], 1);
  EXPECT_GT(sums[1], 1);
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(2);
  EXPECT_THROW(pool.parallel_for(9, [](int64_t, int) { throw std::runtime_error("task"); }),
               std::runtime_error);
  expect_each_task_once(pool, 9);
}

}  // namespace
}  // namespace revenant
