// Strided copies, which make every move, and casts.
#include <cstring>

#include "revenant/cpu/elementwise/block.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/planned_kernel.h"

namespace revenant::cpu {
namespace {

// Loops shorter than this do not fill the narrowest vector.
constexpr int64_t kShortLoop = 4;

template <typename T>
void copy_elements(void* out, const void* a, const void* b, int64_t rows, int64_t columns,
                   const BlockLayout& layout) {
  if (columns >= kShortLoop || rows <= columns) {
    return for_each_in_block<T, T>(out, a, b, rows, columns, layout, [](T x) { return x; });
  }
  // Down short rows in bands, so that the inner loop is long and memory is still passed once.
  constexpr int64_t kBand = 256;
  const BlockLayout turned{layout.row, layout.column};
  for (int64_t row = 0; row < rows; row += kBand) {
    for_each_in_block<T, T>(static_cast<T*>(out) + row * layout.row[0],
                            static_cast<const T*>(a) + row * layout.row[1], b, columns,
                            std::min(kBand, rows - row), turned, [](T x) { return x; });
  }
}

template <typename T>
void copy_runs(void* out, const void* a, const void* /*b*/, int64_t rows, int64_t columns,
               const BlockLayout& layout) {
  for (int64_t i = 0; i < rows; ++i) {
    std::memcpy(static_cast<T*>(out) + i * layout.row[0],
                static_cast<const T*>(a) + i * layout.row[1], columns * sizeof(T));
  }
}

// The loop that should make the block's rows: the one along which the source is contiguous, which
// makes the block a transpose, or else a long one, which makes blocks few.
size_t best_row_loop(const Loop<3>& loop) {
  constexpr int64_t kEnoughRows = 16;
  size_t best = 1;
  for (size_t i = 1; i < loop.rank(); ++i) {
    const LoopAxis<3> axis = loop.axis(i);
    if (axis.strides[1] == 1 && loop.axis(0).strides[1] != 1) return i;
    if (loop.axis(best).size < std::min(axis.size, kEnoughRows)) best = i;
  }
  return best;
}

struct CastRecipe {
  static BlockLoop plan(Views operands, Views results) {
    const View& from = operands[0];
    const View& to = results[0];
    const Loop<3> loop = Loop<3>::over({&to, &from, &operands[1]});
    if (from.dtype == to.dtype) return plan_copy(loop, to.dtype);
    BlockLoop blocks(loop, to.dtype, from.dtype);
    if (blocks.layout.column[0] == 1 && blocks.layout.column[1] == 1)
      blocks.function = vector_cast(from.dtype, to.dtype);
    if (blocks.function == nullptr) blocks.function = plain_cast(from.dtype, to.dtype);
    return blocks;
  }

  static void run(const BlockLoop& blocks, const KernelCall& call) {
    blocks.run(call.results.begin()->data, call.operands.begin()->data);
  }
};

}  // namespace

void BlockLoop::run_blocks(void* out, const void* a, const void* b) const {
  loop.for_each(2, [&](const Offsets<3>& at) {
    function(static_cast<std::byte*>(out) + at[0] * result_bytes,
             static_cast<const std::byte*>(a) + at[1] * operand_bytes,
             static_cast<const std::byte*>(b) + at[2] * operand_bytes, rows, columns, layout);
  });
}

BlockFunction copy_function(DType dtype, int64_t rows, int64_t columns, const BlockLayout& layout) {
  // The C library knows best how to copy what is larger than the first cache.
  constexpr int64_t kLongRun = 4096;
  const bool runs = layout.column[0] == 1 && layout.column[1] == 1 && columns >= kShortLoop;
  if (element_size(dtype) == 4 && !(runs && columns >= kLongRun)) {
    if (const BlockFunction function = vector_copy(rows, columns, layout)) return function;
  }
  return for_element_size(dtype, [&]<typename T>(T) -> BlockFunction {
    return runs ? copy_runs<T> : copy_elements<T>;
  });
}

BlockLoop plan_copy(Loop<3> loop, DType dtype) {
  loop.order_by_first();
  if (loop.rank() > 2) loop.move_inwards(best_row_loop(loop), 1);
  BlockLoop blocks(loop, dtype, dtype);
  blocks.function = copy_function(dtype, blocks.rows, blocks.columns, blocks.layout);
  return blocks;
}

KernelPtr prepare(const ops::Cast& /*op*/, const KernelRequest& request) {
  return planned_kernel(CastRecipe{}, request);
}

KernelPtr prepare(const ops::BitCast& op, const KernelRequest& /*request*/) {
  return direct_kernel(op, [](const ops::BitCast& cast, const KernelCall& call) {
    const View& out = call.results[0];
    std::memcpy(out.data, call.operands[0].data, out.numel() * element_size(cast.dtype));
  });
}

}  // namespace revenant::cpu
