// Runs a chain of float32 steps tile by tile, so that the values between them stay in the cache.
#include <bit>
#include <vector>

#include "revenant/cpu/elementwise/block.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/planned_kernel.h"

namespace revenant::cpu {
namespace {

constexpr int64_t kTileFloats = 1024;
// Places are numbered: the results, the operands, then buffers in scratch memory.
constexpr size_t kFirstOperand = ops::Fused::kMaxResults;
constexpr size_t kTensors = kFirstOperand + ops::Fused::kMaxOperands;
constexpr size_t kMaxValues = ops::Fused::kMaxOperands + ops::Fused::kMaxSteps;

// A step of the op, with its functions looked up.
struct ChainStep {
  size_t a;
  size_t b;  // The same as `a` in a unary step.
  const ops::Unary* unary;
  const ops::Binary* binary;
  BlockFunction plain;
  size_t result = kTensors;  // The result that it makes, if any.
};

struct Instruction {
  BlockFunction function;  // Null for a copy whose tiles differ in size.
  uint8_t out;
  uint8_t a;
  uint8_t b;
  bool flat;  // Its rows adjoin, so it takes the tile as one row.
  int64_t rows;
  int64_t columns;
  BlockLayout layout;
};

struct Chain {
  Loop<kTensors> loop;
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t buffer_floats;
  bool one_tile;
  size_t buffers = 0;
  size_t count = 0;
  // Room for every step, and a copy into or out of every tensor. Only `count` are ever built.
  union {
    Instruction instructions[ops::Fused::kMaxSteps + kTensors];
  };

  explicit Chain(const Loop<kTensors>& nest) : loop(nest) {
    const int64_t columns = loop.axis(0).size;
    const int64_t rows = loop.axis(1).size;
    tile_columns = std::min(columns, kTileFloats);
    tile_rows = rows * columns <= kTileFloats ? rows : kTileFloats / tile_columns;
    buffer_floats = (std::min(loop.count(), kTileFloats) + 15) / 16 * 16;
    one_tile = loop.rank() <= 2 && !loop.empty() && tile_rows == rows && tile_columns == columns;
  }
};

// Turns steps into instructions. Tensors are used where they lie if their strides allow it.
class ChainCompiler {
 public:
  ChainCompiler(Chain& chain, std::span<const size_t> last_use, size_t operands)
      : chain_(chain), last_use_(last_use), next_value_(operands) {
    for (size_t i = 0; i < operands; ++i) places_[i] = kFirstOperand + i;
  }

  void add(const ChainStep& step) {
    const bool repeats_a = column_stride(places_[step.a]) == 0;
    if (repeats_a && column_stride(places_[step.b]) == 0) gather(step.a);
    for (const size_t value : {step.a, step.b}) {
      if (static_cast<uint64_t>(column_stride(places_[value])) > 1) gather(value);
    }
    const bool is_result = step.result < kTensors;
    const size_t out = is_result && column_stride(step.result) == 1 ? step.result : take_buffer();
    choose_function(step, emit(out, places_[step.a], places_[step.b]));
    if (is_result && out != step.result) emit_copy(step.result, out);
    const size_t made = next_value_++;
    places_[made] = out;
    for (const size_t value : {step.a, step.b, made}) {
      if (last_use_[value] <= made && places_[value] >= kTensors) {
        busy_ &= ~(1U << (places_[value] - kTensors));
      }
    }
  }

 private:
  static void choose_function(const ChainStep& step, Instruction& instruction) {
    if (step.unary != nullptr) {
      instruction.layout.alpha = step.unary->alpha;
      instruction.layout.beta = step.unary->beta;
      instruction.function = vector_unary(step.unary->kind);
    } else {
      instruction.function = vector_binary(step.binary->kind, instruction.layout);
    }
    if (instruction.function == nullptr) instruction.function = step.plain;
  }

  int64_t column_stride(size_t place) const {
    return place < kTensors && chain_.loop.rank() > 0 ? chain_.loop.axis(0).strides[place] : 1;
  }
  int64_t row_stride(size_t place) const {
    return place < kTensors ? chain_.loop.axis(1).strides[place] : chain_.tile_columns;
  }

  size_t take_buffer() {
    const size_t index = std::countr_one(busy_);
    busy_ |= 1U << index;
    chain_.buffers = std::max(chain_.buffers, index + 1);
    return kTensors + index;
  }

  void gather(size_t value) {
    const size_t buffer = take_buffer();
    emit_copy(buffer, std::exchange(places_[value], buffer));
  }

  void emit_copy(size_t to, size_t from) {
    Instruction& copy = emit(to, from, from);
    if (chain_.one_tile) {
      copy.function = copy_function(kFloat32, copy.rows, copy.columns, copy.layout);
    }
  }

  Instruction& emit(size_t out, size_t a, size_t b) {
    const BlockLayout layout{{column_stride(out), column_stride(a), column_stride(b)},
                             {row_stride(out), row_stride(a), row_stride(b)}};
    bool flat = true;
    for (size_t i = 0; i < 3; ++i) flat &= layout.row[i] == layout.column[i] * chain_.tile_columns;
    return *std::construct_at(
        &chain_.instructions[chain_.count++],
        Instruction{nullptr, static_cast<uint8_t>(out), static_cast<uint8_t>(a),
                    static_cast<uint8_t>(b), flat, flat ? 1 : chain_.tile_rows,
                    chain_.tile_columns * (flat ? chain_.tile_rows : 1), layout});
  }

  Chain& chain_;
  std::span<const size_t> last_use_;
  size_t next_value_;
  uint32_t busy_ = 0;
  size_t places_[kMaxValues];
};

void run_tile(const Chain& chain, float* const* places, int64_t tile_rows, int64_t tile_columns) {
  for (const Instruction& step : std::span(chain.instructions, chain.count)) {
    const int64_t rows = step.flat ? 1 : tile_rows;
    const int64_t columns = step.flat ? tile_rows * tile_columns : tile_columns;
    const BlockFunction function =
        step.function ? step.function : copy_function(kFloat32, rows, columns, step.layout);
    function(places[step.out], places[step.a], places[step.b], rows, columns, step.layout);
  }
}

void run_tiles(const Chain& chain, float** places) {
  const LoopAxis<kTensors> columns = chain.loop.axis(0);
  const LoopAxis<kTensors> rows = chain.loop.axis(1);
  std::array<float*, kTensors> firsts;
  std::copy_n(places, kTensors, firsts.begin());
  chain.loop.for_each(2, [&](const Offsets<kTensors>& at) {
    for (int64_t i = 0; i < rows.size; i += chain.tile_rows) {
      for (int64_t j = 0; j < columns.size; j += chain.tile_columns) {
        for (size_t t = 0; t < kTensors; ++t) {
          places[t] = firsts[t] + at[t] + i * rows.strides[t] + j * columns.strides[t];
        }
        run_tile(chain, places, std::min(chain.tile_rows, rows.size - i),
                 std::min(chain.tile_columns, columns.size - j));
      }
    }
  });
}

class FusedRecipe {
 public:
  FusedRecipe(const ops::Fused& op, const KernelRequest& request) : resizable_(request.resizable) {
    const size_t operands = request.operands.size();
    if (operands > ops::Fused::kMaxOperands || op.steps.size() > ops::Fused::kMaxSteps ||
        op.results.size() > ops::Fused::kMaxResults) {
      fail(ErrorKind::kLimit, "fused: too many operands, steps or results");
    }
    for (const ops::Fused::Step& step : op.steps) {
      ops_.push_back(step.op);
      const auto* unary = step.op.as<ops::Unary>();
      const auto* binary = step.op.as<ops::Binary>();
      const size_t b = unary != nullptr ? step.a : step.b;
      last_use_[step.a] = last_use_[b] = operands + steps_.size();
      steps_.push_back({step.a, b, unary, binary,
                        unary != nullptr ? plain_unary(unary->kind, kFloat32)
                                         : plain_binary(binary->kind, kFloat32)});
    }
    for (size_t i = 0; i < op.results.size(); ++i) steps_[op.results[i] - operands].result = i;
    operands_ = operands;
  }

  Chain plan(Views operands, Views results) const {
    std::array<const View*, kTensors> views;
    for (size_t i = 0; i < kTensors; ++i) {
      views[i] = i < kFirstOperand ? &results[i] : &operands[i - kFirstOperand];
    }
    Chain chain(Loop<kTensors>::over(views));
    ChainCompiler compiler(chain, last_use_, operands_);
    for (const ChainStep& step : steps_) compiler.add(step);
    return chain;
  }

  size_t scratch_bytes(const Chain& chain) const {
    // Other sizes can need other copies.
    const size_t buffers = resizable_ ? operands_ + steps_.size() : chain.buffers;
    return buffers * chain.buffer_floats * sizeof(float);
  }

  static void run(const Chain& chain, const KernelCall& call) {
    float* places[kTensors + kMaxValues];
    std::fill_n(places, kTensors, nullptr);
    float** place = places;
    for (const View& result : call.results) *place++ = result.as<float>();
    place = places + kFirstOperand;
    for (const View& operand : call.operands) *place++ = operand.as<float>();
    for (size_t i = 0; i < chain.buffers; ++i) {
      places[kTensors + i] = reinterpret_cast<float*>(call.scratch) + i * chain.buffer_floats;
    }
    if (!chain.one_tile) return run_tiles(chain, places);
    for (const Instruction& step : std::span(chain.instructions, chain.count)) {
      step.function(places[step.out], places[step.a], places[step.b], step.rows, step.columns,
                    step.layout);
    }
  }

 private:
  bool resizable_;
  size_t operands_ = 0;
  std::vector<Op> ops_;  // Owns what the steps point to.
  std::vector<ChainStep> steps_;
  // For each value, the value that its last reader makes.
  std::array<size_t, kMaxValues> last_use_{};
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::Fused& op, const KernelRequest& request) {
  return planned_kernel(FusedRecipe(op, request), request);
}

}  // namespace revenant::cpu
