#include "revenant/tests/cuda/double/grid.h"

#include <algorithm>
#include <array>
#include <deque>
#include <exception>
#include <vector>

#include "revenant/cuda/kernels/bodies.h"
#include "revenant/tests/cuda/double/machine.h"
#include "revenant/tests/cuda/double/threads.h"

namespace revenant::cuda::testing {
namespace {

using kernels::kWarp;

struct Warp {
  Barrier barrier{kWarp};
  // Two sets take turns, so that one wait is enough for each shuffle.
  std::array<std::array<uint64_t, kWarp>, 2> lanes{};
};

struct Block {
  Block(const GridShape& shape, int number)
      : index(number),
        barrier(shape.threads),
        warps(shape.threads / kWarp),
        shared(shape.shared_bytes / sizeof(float), NAN) {}

  int index;
  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<float> shared;
};

struct Thread {
  const GridShape& shape;
  Block& block;
  int index;
  Barrier* grid = nullptr;  // Null if the threads run one after another.
  size_t shuffles = 0;

  Warp& warp() const { return block.warps[index / kWarp]; }
};

thread_local Thread* self = nullptr;

void wait_at(Barrier& barrier) {
  Thread* const waiting = self;
  require(waiting->grid != nullptr, "a kernel whose threads each take an item does not wait");
  barrier.wait();
  self = waiting;  // Fibers share the variable.
}

// Backwards, so that no kernel can count on the order of its items.
void run_in_turn(const GridShape& shape, const std::function<void()>& body) {
  Block block(shape, 0);
  for (block.index = shape.blocks - 1; block.index >= 0; --block.index) {
    std::ranges::fill(block.shared, NAN);
    for (Thread thread{shape, block, shape.threads - 1}; thread.index >= 0; --thread.index) {
      self = &thread;
      body();
    }
  }
}

void run_blocks(const GridShape& shape, int first, int count, const std::function<void()>& body) {
  std::deque<Block> blocks;
  for (int i = 0; i < count; ++i) blocks.emplace_back(shape, first + i);
  Barrier grid(count * shape.threads);
  std::vector<std::exception_ptr> errors(static_cast<size_t>(count) * shape.threads);
  run_threads(count * shape.threads, [&](int number) {
    Thread thread{shape, blocks[number / shape.threads], number % shape.threads, &grid};
    self = &thread;
    try {
      body();
    } catch (const std::exception&) {
      errors[number] = std::current_exception();
    }
    for (Barrier* barrier : {&thread.warp().barrier, &thread.block.barrier, &grid})
      barrier->leave();
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void run_together(const GridShape& shape, const std::function<void()>& body) {
  constexpr int kThreadsAtOnce = 1024;
  const int at_once = shape.is_cooperative ? shape.blocks : kThreadsAtOnce / shape.threads;
  for (int first = 0; first < shape.blocks; first += at_once)
    run_blocks(shape, first, std::min(at_once, shape.blocks - first), body);
}

template <typename Arguments, int kThreadsPerItem>
std::function<void()> bind_items(void** parameters, const GridShape& shape) {
  return [shape, arguments = *static_cast<Arguments*>(parameters[0]),
          items = *static_cast<int64_t*>(parameters[1])] {
    const auto run = kThreadsPerItem == 1 ? run_in_turn : run_together;
    run(shape, [&] { kernels::run_items<kThreadsPerItem>(arguments, items); });
  };
}

template <typename Arguments>
std::function<void()> bind_blocks(void** parameters, const GridShape& shape) {
  require(shape.threads <= Arguments::kMaxThreads, "a block is within its kernel's bounds");
  return [shape, arguments = *static_cast<Arguments*>(parameters[0])] {
    run_together(shape, [&] { kernels::run_thread(arguments); });
  };
}

}  // namespace

const HostKernel* find_kernel(std::string_view name) {
#define REVENANT_ITEMS(Name, kThreadsPerItem) \
  {"revenant_" #Name, bind_items<kernels::Name, kThreadsPerItem>},
#define REVENANT_BLOCKS(Name) {"revenant_" #Name, bind_blocks<kernels::Name>},
  static constexpr HostKernel kKernels[] = {REVENANT_ITEM_KERNELS(REVENANT_ITEMS)
                                                REVENANT_BLOCK_KERNELS(REVENANT_BLOCKS)};
  const HostKernel* found = std::ranges::find(kKernels, name, &HostKernel::name);
  return found != std::end(kKernels) ? found : nullptr;
}

}  // namespace revenant::cuda::testing

namespace revenant::cuda::kernels {

using testing::self;

int thread_index() { return self->index; }
int thread_count() { return self->shape.threads; }
int block_index() { return self->block.index; }
int block_count() { return self->shape.blocks; }
float* shared_floats() { return self->block.shared.data(); }

void sync_block() {
  if (!testing::control().settings.skips_block_barriers) testing::wait_at(self->block.barrier);
}

void sync_grid() {
  testing::require(self->shape.is_cooperative, "blocks wait for each other only if they cooperate");
  testing::wait_at(*self->grid);
}

uint64_t shuffle_bits(uint64_t bits, int lane) {
  std::array<uint64_t, kWarp>& lanes = self->warp().lanes[self->shuffles++ % 2];
  lanes[self->index % kWarp] = bits;
  testing::wait_at(self->warp().barrier);
  return lanes[lane];
}

}  // namespace revenant::cuda::kernels
