// Walking several strided tensors together.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>

#include "revenant/tensor/kernel.h"

namespace revenant::cpu {

// One number per tensor, counted in elements.
template <size_t N>
using Offsets = std::array<int64_t, N>;

template <size_t N>
struct LoopAxis {
  int64_t size;
  Offsets<N> strides;
};

// The stride of `view` along the axis that is `from_end` before the last; 0 where it broadcasts.
inline int64_t broadcast_stride(const View& view, size_t from_end) {
  if (from_end >= view.rank()) return 0;
  const size_t axis = view.rank() - 1 - from_end;
  return view.sizes[axis] == 1 ? 0 : view.strides[axis];
}

// The product of the sizes. It wraps, since those beside a zero may be of any magnitude.
inline int64_t element_count(std::span<const int64_t> sizes) {
  uint64_t count = 1;
  for (const int64_t size : sizes) count *= static_cast<uint64_t>(size);
  return static_cast<int64_t>(count);
}

// A nest of loops over N tensors, innermost first. It never allocates.
template <size_t N>
class Loop {
 public:
  Loop() = default;
  // Copies only the loops in use, which are seldom more than two.
  Loop(const Loop& other) { *this = other; }
  Loop& operator=(const Loop& other) {
    if (this == &other) return *this;
    rank_ = other.rank_;
    empty_ = other.empty_;
    for (size_t i = 0; i < kMaxRank && i < rank_; ++i) axes_[i] = other.axes_[i];
    return *this;
  }

  // Over the first view's sizes, to which the others broadcast, in the order of its memory.
  static Loop over(const std::array<const View*, N>& views) {
    Loop loop;
    const std::span<const int64_t> sizes = views[0]->sizes;
    for (size_t from_end = 0; from_end < sizes.size(); ++from_end) {
      const int64_t size = sizes[sizes.size() - 1 - from_end];
      if (size == 1) continue;
      Offsets<N> strides;
      for (size_t i = 0; i < N; ++i) strides[i] = broadcast_stride(*views[i], from_end);
      loop.add(size, strides);
    }
    loop.order_by_first();
    return loop;
  }

  // Adds a loop around the others, or lengthens the outermost where that is the same.
  void add(int64_t size, const Offsets<N>& strides) {
    if (size == 0) empty_ = true;
    if (size == 1 || empty_) return;
    if (rank_ > 0 && continues(axes_[rank_ - 1], strides)) {
      axes_[rank_ - 1].size *= size;
    } else {
      axes_[rank_++] = {size, strides};
    }
  }

  // Puts the first tensor's shortest strides innermost, and merges the loops that then adjoin.
  void order_by_first() {
    bool moved = false;
    for (size_t i = 1; i < rank_; ++i) {
      for (size_t j = i; j > 0 && reach(j) < reach(j - 1); --j) {
        std::swap(axes_[j], axes_[j - 1]);
        moved = true;
      }
    }
    if (!moved) return;
    const size_t count = std::exchange(rank_, 0);
    for (size_t i = 0; i < count; ++i) add(axes_[i].size, Offsets<N>(axes_[i].strides));
  }

  // Moves a loop inwards, and keeps the order of the others.
  void move_inwards(size_t from, size_t to) {
    for (; from > to; --from) std::swap(axes_[from], axes_[from - 1]);
  }

  size_t rank() const { return rank_; }
  bool empty() const { return empty_; }
  // Past the rank, a loop of one turn.
  LoopAxis<N> axis(size_t index) const { return index < rank_ ? axes_[index] : LoopAxis<N>{1, {}}; }

  // The number of turns of the whole nest.
  int64_t count() const {
    int64_t turns = empty_ ? 0 : 1;
    for (size_t i = 0; i < rank_; ++i) turns *= axes_[i].size;
    return turns;
  }

  // Calls visit(offsets) for each turn of all loops but the `skipped` innermost.
  template <typename Visit>
  void for_each(size_t skipped, const Visit& visit) const {
    if (empty_) return;
    Offsets<N> at{};
    int64_t turns[kMaxRank];
    size_t started = skipped;
    while (true) {
      visit(at);
      size_t level = skipped;
      for (; level < rank_; ++level) {
        if (level == started) turns[started++] = 0;
        const LoopAxis<N>& loop = axes_[level];
        if (++turns[level] < loop.size) break;
        turns[level] = 0;
        for (size_t i = 0; i < N; ++i) at[i] -= (loop.size - 1) * loop.strides[i];
      }
      if (level >= rank_) return;
      for (size_t i = 0; i < N; ++i) at[i] += axes_[level].strides[i];
    }
  }

  // Calls visit(offsets) for each element.
  template <typename Visit>
  void for_each_element(const Visit& visit) const {
    const LoopAxis<N> inner = axis(0);
    for_each(1, [&](Offsets<N> at) {
      for (int64_t turn = 0; turn < inner.size; ++turn) {
        visit(at);
        for (size_t i = 0; i < N; ++i) at[i] += inner.strides[i];
      }
    });
  }

 private:
  static bool continues(const LoopAxis<N>& inner, const Offsets<N>& strides) {
    for (size_t i = 0; i < N; ++i) {
      if (strides[i] != inner.size * inner.strides[i]) return false;
    }
    return true;
  }
  int64_t reach(size_t index) const { return std::abs(axes_[index].strides[0]); }

  size_t rank_ = 0;
  bool empty_ = false;
  LoopAxis<N> axes_[kMaxRank];
};

// A contiguous tensor seen as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(const View& view, size_t axis)
      : outer(element_count(view.sizes.first(std::min(axis, view.rank())))),
        length(axis < view.rank() ? view.sizes[axis] : 1),
        inner(element_count(view.sizes.subspan(std::min(axis + 1, view.rank())))) {}

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// An axis that the shape rule has checked, counted from the front. A scalar has axis 0.
inline size_t axis_of(const View& view, int64_t axis) {
  return axis < 0 ? std::max<int64_t>(axis + static_cast<int64_t>(view.rank()), 0) : axis;
}

}  // namespace revenant::cpu
