#pragma once

#include "revenant/cpu/conv/geometry.h"
#include "revenant/cpu/elementwise/block.h"

namespace revenant::cpu {

// A strided float32 copy between parts of two buffers.
class PlacedCopy {
 public:
  // Takes the axes from the innermost on.
  class Builder {
   public:
    explicit Builder(int64_t to_offset = 0) : to_(to_offset) {}

    void add(int64_t size, int64_t to_stride, int64_t from_stride) {
      loop_.add(size, {to_stride, from_stride, 0});
    }

    // Place i gets input origin + i * step of `axis`. Places in the padding are left as they are.
    void add_padded(int64_t places, int64_t to_stride, int64_t origin, int64_t step,
                    const WindowAxis& axis) {
      const IndexRange inside = steps_inside(origin, step, places, axis.in);
      add(inside.size(), to_stride, step * axis.x_step);
      to_ += inside.first * to_stride;
      from_ += (origin + inside.first * step) * axis.x_step;
    }

   private:
    friend class PlacedCopy;

    int64_t to_;
    int64_t from_ = 0;
    Loop<3> loop_;
  };

  explicit PlacedCopy(const Builder& axes)
      : to_(axes.loop_.empty() ? 0 : axes.to_),
        from_(axes.loop_.empty() ? 0 : axes.from_),
        blocks_(plan_copy(axes.loop_, kFloat32)) {}

  void run(float* to, const float* from) const { blocks_.run(to + to_, from + from_); }

 private:
  int64_t to_;
  int64_t from_;
  BlockLoop blocks_;
};

}  // namespace revenant::cpu
