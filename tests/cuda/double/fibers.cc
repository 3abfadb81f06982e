#include <ucontext.h>

#include <deque>
#include <vector>

#include "revenant/tests/cuda/double/machine.h"
#include "revenant/tests/cuda/double/threads.h"

namespace revenant::cuda::testing {
namespace {

struct Fiber {
  static constexpr size_t kStackBytes = size_t{96} << 10;

  ucontext_t context{};
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  int index = 0;
};

// The machine's mutex keeps it to one launch at a time.
struct Scheduler {
  std::deque<Fiber> fibers;  // Kept for their stacks.
  // The latest runs first, so a thread gets as far ahead of the others as its barriers allow.
  std::vector<Fiber*> ready;
  Fiber* running = nullptr;
  ucontext_t home{};
  const std::function<void(int)>* body = nullptr;
  int unfinished = 0;
};
Scheduler& scheduler = *new Scheduler;

void start_fiber() {
  (*scheduler.body)(scheduler.running->index);
  --scheduler.unfinished;
}

void make_ready(Fiber& fiber, int index) {
  fiber.index = index;
  getcontext(&fiber.context);
  fiber.context.uc_stack = {
      .ss_sp = fiber.stack.get(), .ss_flags = 0, .ss_size = Fiber::kStackBytes};
  fiber.context.uc_link = &scheduler.home;
  makecontext(&fiber.context, start_fiber, 0);
  scheduler.ready.push_back(&fiber);
}

}  // namespace

struct Barrier::Body {
  size_t threads;
  std::vector<Fiber*> waiting = {};

  void open() {
    scheduler.ready.insert(scheduler.ready.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }
};

Barrier::Barrier(int threads) : body_(std::make_unique<Body>(threads)) {}
Barrier::~Barrier() = default;

void Barrier::wait() {
  if (body_->waiting.size() + 1 == body_->threads) return body_->open();
  body_->waiting.push_back(scheduler.running);
  swapcontext(&scheduler.running->context, &scheduler.home);
}

void Barrier::leave() {
  if (body_->waiting.size() == --body_->threads) body_->open();
}

void run_threads(int count, const std::function<void(int)>& body) {
  if (std::ssize(scheduler.fibers) < count) scheduler.fibers.resize(count);
  scheduler.body = &body;
  scheduler.unfinished = count;
  for (int i = 0; i < count; ++i) make_ready(scheduler.fibers[i], i);
  while (!scheduler.ready.empty()) {
    scheduler.running = scheduler.ready.back();
    scheduler.ready.pop_back();
    swapcontext(&scheduler.home, &scheduler.running->context);
  }
  require(scheduler.unfinished == 0, "all threads come to the same barriers");
}

}  // namespace revenant::cuda::testing
