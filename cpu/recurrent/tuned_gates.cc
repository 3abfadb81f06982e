#include <cstdint>
#include <utility>

#include "revenant/cpu/recurrent/gates.h"
#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/tuned_gates.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/gemm/tile-inl.h"
#include "revenant/cpu/simd/math-inl.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

using Block = GateBlock<float>;

// The products for one vector of units of one row, in a phase with that many gates.
template <int kGates>
struct Sums {
  Floats input[kGates];
  Floats hidden[kGates];

  HWY_INLINE Floats sum(int gate) const { return hn::Add(input[gate], hidden[gate]); }
};

// The state of those units.
struct State {
  const Block& block;
  int64_t row;
  int64_t first;

  HWY_INLINE int64_t at() const { return row * block.state_stride + first; }
  HWY_INLINE Floats h() const { return hn::Load(kFloats, block.previous + at()); }
  HWY_INLINE Floats c() const { return hn::Load(kFloats, block.cell + at()); }
  HWY_INLINE void set_c(Floats value) const { hn::Store(value, kFloats, block.cell + at()); }
  // sum + peephole * c. The peepholes are those of i, o and f.
  HWY_INLINE Floats peep(int peephole, Floats c, Floats sum) const {
    if (!block.peepholes) return sum;
    const float* weights = block.peepholes + peephole * block.options->hidden_size + first;
    return hn::MulAdd(load_up_to(weights, block.units - first), c, sum);
  }
};

// The gates' function: the logistic one, or the hard sigmoid that Keras long used.
template <bool kHard>
HWY_INLINE Floats gate(Floats sum, State state) {
  if constexpr (!kHard) return gate_sigmoid(kFloats, sum);
  const CellOptions::Function& f = state.block.options->functions[0];
  const Floats line = hn::MulAdd(sum, hn::Set(kFloats, static_cast<float>(f.alpha)),
                                 hn::Set(kFloats, static_cast<float>(f.beta)));
  return at_most(relu(kFloats, line), hn::Set(kFloats, 1.0F));
}

// A cell's start() takes the sums, and its end() takes what start() gave. An activation that waits
// for another goes into end(), so that the CPU can overlap those of many units.
template <int kGateCount>
struct Cell {
  static constexpr int kGates = kGateCount;
  // The gate of the input's product that goes with the first of the state's.
  static constexpr int kFirstInput = 0;
  static constexpr bool kReadsInput = true;
  static constexpr bool kHasEnd = false;
  static HWY_INLINE Floats end(Floats started, State /*state*/) { return started; }
};

struct TanhRnn : Cell<1> {
  static HWY_INLINE Floats start(const Sums<1>& s, State /*state*/) {
    return tanh(kFloats, s.sum(0));
  }
};

struct ReluRnn : Cell<1> {
  static HWY_INLINE Floats start(const Sums<1>& s, State /*state*/) {
    return relu(kFloats, s.sum(0));
  }
};

// (1 - z) * tanh(candidate) + z * h, with z in the cell. This form is exact where z saturates.
HWY_INLINE Floats gru_update(Floats candidate, State state) {
  const Floats z = state.c();
  return hn::MulAdd(hn::Sub(hn::Set(kFloats, 1.0F), z), tanh(kFloats, candidate),
                    hn::Mul(z, state.h()));
}

template <bool kHard>
struct Gru : Cell<3> {
  static constexpr bool kHasEnd = true;
  static HWY_INLINE Floats start(const Sums<3>& s, State state) {
    const Floats r = gate<kHard>(s.sum(0), state);
    state.set_c(gate<kHard>(s.sum(1), state));
    return hn::MulAdd(r, s.hidden[2], s.input[2]);
  }
  static HWY_INLINE Floats end(Floats candidate, State state) {
    return gru_update(candidate, state);
  }
};

template <bool kHard>
struct GruReset : Cell<2> {
  static HWY_INLINE Floats start(const Sums<2>& s, State state) {
    const Floats r = gate<kHard>(s.sum(0), state);
    state.set_c(gate<kHard>(s.sum(1), state));
    return hn::Mul(r, state.h());
  }
};

struct GruCandidate : Cell<1> {
  static constexpr int kFirstInput = 2;
  static HWY_INLINE Floats start(const Sums<1>& s, State state) {
    return gru_update(s.sum(0), state);
  }
};

// Passes the new c from start() to end(), and keeps the output gate in the cell meanwhile.
template <bool kHard>
struct Lstm : Cell<4> {
  static constexpr bool kHasEnd = true;
  static HWY_INLINE Floats start(const Sums<4>& s, State state) {
    const Floats added = hn::Mul(gate<kHard>(s.sum(0), state), tanh(kFloats, s.sum(2)));
    const Floats c = hn::MulAdd(gate<kHard>(s.sum(1), state), state.c(), added);
    state.set_c(gate<kHard>(s.sum(3), state));
    return c;
  }
  static HWY_INLINE Floats end(Floats c, State state) {
    const Floats o = state.c();
    state.set_c(c);
    return hn::Mul(o, tanh(kFloats, c));
  }
};

struct PeepholeLstm : Lstm<false> {
  static HWY_INLINE Floats start(const Sums<4>& s, State state) {
    const Floats i = gate_sigmoid(kFloats, state.peep(0, state.c(), s.sum(0)));
    const Floats f = gate_sigmoid(kFloats, state.peep(2, state.c(), s.sum(1)));
    const Floats c = hn::MulAdd(f, state.c(), hn::Mul(i, tanh(kFloats, s.sum(2))));
    state.set_c(gate_sigmoid(kFloats, state.peep(1, c, s.sum(3))));
    return c;
  }
};

struct Projection : Cell<1> {
  static constexpr bool kReadsInput = false;
  static HWY_INLINE Floats start(const Sums<1>& s, State /*state*/) { return s.hidden[0]; }
};

template <int kGates>
HWY_INLINE void load_gates(const float* from, int64_t gate_stride, int64_t lanes,
                           Floats (&gates)[kGates]) {
  REVENANT_UNROLL
  for (int g = 0; g < kGates; ++g) gates[g] = load_up_to(from + g * gate_stride, lanes);
}

HWY_INLINE void emit(Floats next, const Block& block, int64_t row, int64_t first, int64_t lanes) {
  hn::Store(next, kFloats, block.next + row * block.state_stride + first);
  if (block.output) store_up_to(next, block.output_row(row) + first, lanes);
}

// Starts one group of units, whole or partial, in every row.
template <class C, bool kWhole>
HWY_INLINE void start_group(const Block& block, int64_t group) {
  const int64_t first = group * kFloatLanes;
  const int64_t lanes = kWhole ? kFloatLanes : block.units - first;
  const int64_t input_gap = kWhole ? block.input.gate_stride : block.input.partial_gate_stride;
  const int64_t hidden_gap = kWhole ? block.hidden.gate_stride : block.hidden.partial_gate_stride;
  const float* input = block.input.data + group * block.input.group_stride;
  const float* hidden = block.hidden.data + group * block.hidden.group_stride;
  for (int64_t row = 0, at = first; row < block.rows; ++row, at += block.state_stride) {
    Sums<C::kGates> sums;
    if constexpr (C::kReadsInput) {
      load_gates(input + row * block.input.row_stride + C::kFirstInput * input_gap, input_gap,
                 lanes, sums.input);
    }
    load_gates(hidden + row * block.hidden.row_stride, hidden_gap, lanes, sums.hidden);
    const Floats started = C::start(sums, {block, row, first});
    if constexpr (C::kHasEnd) {
      hn::Store(started, kFloats, block.next + at);
    } else {
      emit(started, block, row, first, lanes);
    }
  }
}

template <class C>
void finish(const Block& shared) {
  // A copy, which stores of vectors cannot alias.
  const Block block = shared;
  const int64_t whole = block.units / kFloatLanes;
  for (int64_t group = 0; group < whole; ++group) start_group<C, true>(block, group);
  if (whole * kFloatLanes < block.units) start_group<C, false>(block, whole);
  for (int64_t row = 0; row < block.rows && C::kHasEnd; ++row) {
    for (int64_t first = 0; first < block.units; first += kFloatLanes) {
      const int64_t at = row * block.state_stride + first;
      const Floats next = C::end(hn::Load(kFloats, block.next + at), {block, row, first});
      emit(next, block, row, first, block.units - first);
    }
  }
}

// Multiplies and finishes kGroups groups of units of one row.
template <class C, int kGroups>
HWY_INLINE void sweep_groups(const RowProduct& product, const Block& block, int64_t group) {
  constexpr int kGates = C::kGates;
  const int64_t column = group * kGates * kFloatLanes;
  const Strips<float> strips = strips_of<float>(product.weights).from(column);
  Prefetcher unused;
  auto tile = multiply_tile<1, kGroups * kGates>({product.state, 1, product.weights.rows, 0},
                                                 strips, unused);
  if (product.bias) tile.add(product.bias + column, 0, kFloatLanes);
  Floats started[kGroups];
  REVENANT_UNROLL
  for (int i = 0; i < kGroups; ++i) {
    Sums<kGates> sums;
    if constexpr (C::kReadsInput) {
      const float* input = block.input.data + (group + i) * block.input.group_stride;
      load_gates(input + C::kFirstInput * kFloatLanes, kFloatLanes, kFloatLanes, sums.input);
    }
    REVENANT_UNROLL
    for (int g = 0; g < kGates; ++g) sums.hidden[g] = tile.at(0, i * kGates + g);
    started[i] = C::start(sums, {block, 0, (group + i) * kFloatLanes});
  }
  REVENANT_UNROLL
  for (int i = 0; i < kGroups; ++i) {
    const int64_t first = (group + i) * kFloatLanes;
    emit(C::end(started[i], {block, 0, first}), block, 0, first, block.units - first);
  }
}

template <class C>
HWY_INLINE void sweep(const RowProduct& product, const Block& block) {
  // Few groups at a time let the gates of one overlap the products of the next.
  constexpr int kWide = C::kGates == 1 ? 4 : 1;
  const int64_t groups = hwy::DivCeil(block.units, kFloatLanes);
  const int64_t wide = groups / kWide;
  const int64_t pieces = wide + groups % kWide;
  for (int64_t i = 0; i < pieces; ++i) {
    const int64_t piece = product.backwards ? pieces - 1 - i : i;
    if (piece < wide) {
      sweep_groups<C, kWide>(product, block, piece * kWide);
    } else if constexpr (kWide > 1) {
      sweep_groups<C, 1>(product, block, piece + wide * (kWide - 1));
    }
  }
}

template <class C>
void multiply_and_finish(const RowProduct& first_product, const Block& first_block) {
  RowProduct product = first_product;
  Block block = first_block;
  for (int64_t left = product.steps;;) {
    sweep<C>(product, block);
    if (--left == 0) return;
    std::swap(block.previous, block.next);
    product.state = block.previous;
    product.backwards ^= product.alternates;
    block.input.data += product.input_step;
    block.output += product.output_step;
  }
}

template <class C>
PhaseKernels<float> kernels_of() {
  return {finish<C>, multiply_and_finish<C>};
}

PhaseKernels<float> target_rnn(Phase phase) {
  return phase == Phase::kReluRnn ? kernels_of<ReluRnn>() : kernels_of<TanhRnn>();
}

PhaseKernels<float> target_gru(Phase phase) {
  if (phase == Phase::kGru) return kernels_of<Gru<false>>();
  return phase == Phase::kGruReset ? kernels_of<GruReset<false>>() : kernels_of<GruCandidate>();
}

PhaseKernels<float> target_lstm(Phase phase) {
  return phase == Phase::kLstm ? kernels_of<Lstm<false>>() : kernels_of<Projection>();
}

PhaseKernels<float> target_rare(Phase phase) {
  if (phase == Phase::kGru) return kernels_of<Gru<true>>();
  if (phase == Phase::kGruReset) return kernels_of<GruReset<true>>();
  return phase == Phase::kLstm ? kernels_of<Lstm<true>>() : kernels_of<PeepholeLstm>();
}

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(target_rnn);
HWY_EXPORT(target_gru);
HWY_EXPORT(target_lstm);
HWY_EXPORT(target_rare);

PhaseKernels<float> rnn_gates(Phase phase) { return HWY_DYNAMIC_DISPATCH(target_rnn)(phase); }
PhaseKernels<float> gru_gates(Phase phase) { return HWY_DYNAMIC_DISPATCH(target_gru)(phase); }
PhaseKernels<float> lstm_gates(Phase phase) { return HWY_DYNAMIC_DISPATCH(target_lstm)(phase); }
PhaseKernels<float> rare_gates(Phase phase) { return HWY_DYNAMIC_DISPATCH(target_rare)(phase); }

}  // namespace revenant::cpu
#endif
