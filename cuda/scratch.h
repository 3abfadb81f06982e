#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <numeric>
#include <vector>

#include "revenant/cuda/context.h"

namespace revenant::cuda {

// Hands out a call's scratch memory, piece by piece.
class Scratch {
 public:
  // What a kernel must ask for, to take a piece of so many bytes.
  static constexpr size_t room_for(size_t nbytes) {
    constexpr size_t kAlignment = 256;
    return (nbytes + kAlignment - 1) / kAlignment * kAlignment;
  }

  template <size_t N>
  static size_t room_for_each(const std::array<size_t, N>& pieces) {
    return std::transform_reduce(pieces.begin(), pieces.end(), size_t{0}, std::plus(), room_for);
  }

  Scratch(Context& context, std::byte* memory, size_t nbytes)
      : context_(context), memory_(memory), nbytes_(nbytes) {}

  bool has(size_t nbytes) const { return room_for(nbytes) <= nbytes_ - used_; }
  // Null for no bytes. cuDNN does not promise to want less for a smaller problem than for the one
  // that was prepared, so a piece that does not fit is allocated.
  void* take(size_t nbytes) {
    if (nbytes == 0) return nullptr;
    if (!has(nbytes)) return overflow_.emplace_back(context_.buffer(nbytes)).get();
    used_ += room_for(nbytes);
    return memory_ + used_ - room_for(nbytes);
  }
  template <size_t N>
  std::array<void*, N> take_each(const std::array<size_t, N>& pieces) {
    std::array<void*, N> taken{};
    for (size_t i = 0; i < N; ++i) taken[i] = take(pieces[i]);
    return taken;
  }

  // Calls `work`, and takes back the pieces that it took.
  template <typename Work>
  void lend(const Work& work) {
    const size_t used = used_;
    work();
    used_ = used;
  }

 private:
  Context& context_;
  std::byte* memory_;
  size_t nbytes_;
  size_t used_ = 0;
  std::vector<Buffer> overflow_;
};

}  // namespace revenant::cuda
