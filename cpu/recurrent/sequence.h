#pragma once

#include <algorithm>
#include <cstdint>

namespace revenant::cpu {

// A [time, row, feature] array. Initial and final states use it too, with passes for time.
template <typename T>
struct Sequence {
  T* data = nullptr;
  int64_t time_stride = 0;
  int64_t row_stride = 0;
  int64_t feature_stride = 1;
  // The time that `data` is at.
  int64_t first_time = 0;
  // Optional: where each row really lies.
  const int64_t* order = nullptr;

  T* at(int64_t time) const { return data + (time - first_time) * time_stride; }
  T* at(int64_t time, int64_t row) const {
    return at(time) + (order ? order[row] : row) * row_stride;
  }

  // The rows from `first` on.
  Sequence from_row(int64_t first) const {
    Sequence part = *this;
    if (order) {
      part.order += first;
    } else if (data) {
      part.data += first * row_stride;
    }
    return part;
  }

  // The features from `first` on.
  Sequence from_feature(int64_t first) const {
    Sequence part = *this;
    part.data += first * feature_stride;
    return part;
  }
};

// The lengths of some rows, longest first, so that those still running always come first.
struct Lengths {
  int64_t rows = 0;
  int64_t longest = 0;
  // Null if all rows have one length.
  const int64_t* sorted = nullptr;

  int64_t of(int64_t row) const { return sorted ? sorted[row] : longest; }

  // How many rows have a step at `time`, which is below `longest`.
  int64_t running(int64_t time) const {
    if (!sorted) return rows;
    return std::partition_point(sorted, sorted + rows, [time](int64_t n) { return n > time; }) -
           sorted;
  }

  // `count` rows, starting at `first`.
  Lengths range(int64_t first, int64_t count) const {
    const bool ragged = of(first) != of(first + count - 1);
    return {count, of(first), ragged ? sorted + first : nullptr};
  }
};

// Copies `count` values, each side at its own stride.
template <typename T>
void copy_strided(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::copy_n(from, count, to);
    return;
  }
  for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
}

}  // namespace revenant::cpu
