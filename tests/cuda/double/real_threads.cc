#include <barrier>
#include <thread>
#include <vector>

#include "revenant/tests/cuda/double/threads.h"

namespace revenant::cuda::testing {

struct Barrier::Body : std::barrier<> {
  using std::barrier<>::barrier;
};

Barrier::Barrier(int threads) : body_(std::make_unique<Body>(threads)) {}
Barrier::~Barrier() = default;
void Barrier::wait() { body_->arrive_and_wait(); }
void Barrier::leave() { body_->arrive_and_drop(); }

void run_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

}  // namespace revenant::cuda::testing
