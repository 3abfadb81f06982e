// What each kernel is launched with. Plain structs, which both nvcc and the host compile.
#pragma once

#include <cstdint>

#include "revenant/tensor/dtype.h"
#include "revenant/tensor/ops/kinds.h"

// The kernels that share items among any number of threads. Calls X with each one's struct, and how
// many threads work on one item.
#define REVENANT_ITEM_KERNELS(X) \
  X(WriteBytes, 1)               \
  X(MoveRows, 1)                 \
  X(Fused, 1)                    \
  X(Cast, 1)                     \
  X(Unary, 1)                    \
  X(Binary, 1)                   \
  X(Where, 1)                    \
  X(Arange, 1)                   \
  X(BatchNorm, 1)                \
  X(Reduce, kWarp)               \
  X(ArgReduce, kWarp)            \
  X(Softmax, kWarp)              \
  X(LayerNorm, kWarp)            \
  X(CumSum, 1)                   \
  X(TopK, 1)                     \
  X(Pool, 1)                     \
  X(IntegerProduct, 1)           \
  X(Gather, 1)                   \
  X(Scatter, 1)                  \
  X(Retime, 1)                   \
  X(KeepIdleState, 1)            \
  X(Gates, 1)                    \
  X(CommitStep, 1)

// Those whose threads work together, in a shape that their caller chooses.
#define REVENANT_BLOCK_KERNELS(X) X(PersistentRnn) X(PersistentGru) X(PersistentLstm)

namespace revenant::cuda::kernels {

inline constexpr int kWarp = 32;
// One more than a tensor has, for ops that walk over an axis of their own.
inline constexpr int kMaxAxes = 17;

// Elements in device memory. An absent operand has no data. Device code cannot read the table of
// dtypes, so the array brings what kernels need from it.
struct Array {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  uint8_t element_size = 0;
  bool is_floating = false;
  bool is_signed = false;
};

// A row-major walk over some axes, outermost first, through N arrays at once.
template <int N>
struct Walk {
  int rank = 0;
  int64_t count = 1;
  int64_t sizes[kMaxAxes] = {};
  int64_t strides[kMaxAxes][N] = {};
};

// The lines of a contiguous tensor along one axis; `inner` elements lie between a line's
// neighbours.
struct Lines {
  int64_t length;
  int64_t inner;
};

// The first bad value that a kernel met.
struct Fault {
  enum Kind : int { kNone = 0, kIndex, kZeroDivisor };  // Zeroed memory holds no fault.
  int kind;
  int axis;
  int64_t index;
  int64_t lowest;
  int64_t size;
};

// One item per byte.
struct WriteBytes {
  void* out;
  uint8_t bytes[512];
};

// One item per element of the batch. See RowMove, but these count elements.
struct MoveRows {
  Array batch;
  const void* rows;
  int64_t row_count, offset, run_length;
  bool is_to_batch;
};

struct Cast {
  Walk<2> walk;
  Array out, x;
};

struct UnaryFunction {
  ops::UnaryKind kind = ops::UnaryKind::kAbs;
  double alpha = 0, beta = 0;
};

struct Unary {
  Walk<2> walk;
  Array out, x;
  UnaryFunction function;
};

struct Binary {
  using Kind = ops::BinaryKind;
  Walk<3> walk;
  Array out, a, b;
  Kind kind;
  bool is_comparison;
  Fault* fault;  // Null unless integers are divided.
};

// Values are numbered: first the operands, then one for each step. Each thread needs shared memory
// for all of them.
struct Fused {
  static constexpr int kMaxOperands = 8;
  static constexpr int kMaxSteps = 16;
  static constexpr int kMaxResults = 4;
  static constexpr int kMaxArrays = kMaxOperands + kMaxResults;
  struct Step {
    uint8_t a = 0, b = 0;
    bool is_binary = false;
    ops::BinaryKind binary = ops::BinaryKind::kAdd;
    UnaryFunction unary = {};
  };

  Walk<kMaxArrays> walk;
  void* arrays[kMaxArrays];  // Of floats. The results start at kMaxOperands.
  Step steps[kMaxSteps];
  uint8_t results[kMaxResults];
  int operand_count, step_count, result_count;
};

struct Where {
  Walk<4> walk;
  Array out, condition, a, b;
};

struct Arange {
  Array out;
  int64_t start, step;
};

struct BatchNorm {
  Lines channels;
  Array out, x, weight, bias, mean, variance;
  double eps;
};

// One item per result.
struct Reduce {
  using Kind = ops::ReduceKind;
  Walk<1> kept, reduced;
  Array out, x;
  Kind kind;
};

// One item per line, as for Softmax, LayerNorm and CumSum.
struct ArgReduce {
  Lines lines;
  Array out, x;
  bool largest, last_of_equals;
};

struct Softmax {
  Lines lines;
  Array out, x;
  bool log;
};

struct LayerNorm {
  int64_t length;
  Walk<2> affine;  // Over all of x, through weight and bias.
  Array out, mean, inverse_deviation, x, weight, bias;
  double eps;
};

struct CumSum {
  Lines lines;
  Array out, x;
  bool exclusive, reverse;
};

// One item per element of x.
struct TopK {
  Lines lines;
  Array values, indices, x;
  int64_t k;
  bool largest;
};

// One item per result.
struct Pool {
  struct Axis {
    int64_t in = 1, out = 1, taps = 1, stride = 1, dilation = 1, before = 0, after = 0;
  };
  Axis axes[3];
  Array out, indices, x;
  bool is_max, count_include_pad, column_major;
};

// One item per result: the sum of `depth` products.
struct IntegerProduct {
  Walk<2> walk;
  Array out, a, b;
  int64_t depth, a_stride, b_stride;
};

// How `depth` consecutive indices choose a place along the axes of x from `first_axis` on.
struct Lookup {
  Array indices;
  int first_axis = 0;
  int depth = 0;
  int64_t sizes[kMaxAxes] = {};
  int64_t strides[kMaxAxes] = {};
  bool refuse_negative = false;
  Fault* fault = nullptr;
};

// One item per result.
struct Gather {
  Walk<2> walk;  // Through x and the indices.
  Lookup lookup;
  Array out, x;
};

// One item for each set of updates that could land on one element. It applies them in order, so
// every run gives the same result.
struct Scatter {
  using Reduction = ops::ScatterReduction;
  Walk<3> apart, in_order;  // Through out, the indices and the updates.
  Lookup lookup;
  Array out, updates;
  Reduction reduction;
};

// Sequences [time, batch, features], whose features are adjacent.
struct Sequences {
  Array array;
  int64_t time_stride, batch_stride;
};

// The steps that each sequence takes: what is left of its length after `earlier`, up to `most`.
// Without an array, each takes `most`.
struct Lengths {
  Array array;
  int64_t earlier, most;
};

// Copies sequences, with zeros past each one's length. In place unless it reverses them.
struct Retime {
  Sequences out, x;
  Lengths lengths;
  int64_t batch, features;
  bool reverse;
};

// Gives sequences of length 0 their initial state, or zeros. States are [passes, batch, size].
struct KeepIdleState {
  Array state, initial;
  Lengths lengths;
  int64_t batch, size;
};

// One step of a recurrent cell, for the options that cuDNN lacks. One item per batch row and unit.
struct Gates {
  // A GRU that resets before its product takes two launches; the first gives the reset state.
  enum class Stage : uint8_t { kRnn, kGru, kLstm, kGruReset, kGruAfterReset };
  using Activation = ops::RecurrentActivation;
  struct Function {
    Activation kind;
    double alpha, beta;
  };
  Stage stage;
  int64_t hidden, rows, step;
  int64_t starts[4];  // The first row of each gate, in PyTorch's order.
  Function functions[3];
  double clip;
  bool input_forget;
  Array out, from_input, from_state, input_bias, state_bias, peepholes, h, c;
  Lengths lengths;
};

// Makes `next` the state and the step's output, for the sequences that have not ended.
struct CommitStep {
  Array h, out, next;
  Lengths lengths;
  int64_t size, step;
};

// One layer of float32, in all its directions. persistent.h tells how the threads share it.
struct PersistentLayer {
  // So many threads can each have 128 registers, of which an LSTM's weights take half.
  static constexpr int kMaxThreads = 512;
  static constexpr int kHeldColumns = 16;
  struct Pass {
    const void* weights;     // [gates * hidden, hidden]
    const void* from_input;  // The input's products: gates * hidden for each vector.
    Array input_bias, state_bias;
    bool is_reversed;
  };

  Pass passes[2];
  int directions, hidden, batch, steps;
  int time_stride, row_stride;  // In vectors, of the input and of the output.
  int starts[4];                // The first row of each gate, in PyTorch's order.
  bool is_relu;
  Lengths lengths;
  Array h0, c0;  // These, h and c are [directions, batch, hidden].
  void* h;
  void* c;
  void* y;
  void* exchange;  // Room for h twice.

  int lanes;  // The threads of one unit: a power of two, up to a warp.
  int quads;  // Each takes four times so many columns, of which kHeldColumns are in registers.
  int group_blocks;  // If there are several, the launch is cooperative.
  int group_rows;    // At most `lanes`.
  int groups;        // In each direction.
};

template <int kGates>
struct Persistent : PersistentLayer {};
using PersistentRnn = Persistent<1>;
using PersistentGru = Persistent<3>;
using PersistentLstm = Persistent<4>;

}  // namespace revenant::cuda::kernels
