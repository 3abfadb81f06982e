#include <cstdint>
#include <type_traits>

#include "revenant/tensor/cpu/recurrent/gates.h"
#include "revenant/tensor/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/cpu/recurrent/tuned_gates.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/tensor/cpu/gemm/tile-inl.h"
#include "revenant/tensor/cpu/simd/math-inl.h"
#include "revenant/tensor/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

using Block = GateBlock<float>;

// One vector of units of one row, in a phase with that many gates.
template <int kGates>
struct Units {
  Floats input[kGates];
  Floats hidden[kGates];
  const float* previous;
  float* cell;

  HWY_INLINE Floats sum(int gate) const { return hn::Add(input[gate], hidden[gate]); }
  HWY_INLINE Floats gate(int gate) const { return gate_sigmoid(kFloats, sum(gate)); }
  HWY_INLINE Floats state() const { return hn::Load(kFloats, previous); }
  // (1 - z) * candidate + z * h, which is exact where z saturates.
  HWY_INLINE Floats blend(Floats z, Floats candidate) const {
    return hn::MulAdd(hn::Sub(hn::Set(kFloats, 1.0F), z), candidate, hn::Mul(z, state()));
  }
};

// kFirstInput is the gate of the input's product that goes with the first of the state's.
template <int kGateCount, int kFirstInputGate = 0>
struct Cell {
  static constexpr int kGates = kGateCount;
  static constexpr int kFirstInput = kFirstInputGate;
  static constexpr bool kReadsInput = true;
};

struct TanhRnn : Cell<1> {
  static HWY_INLINE Floats next(const Units<1>& u) { return tanh(kFloats, u.sum(0)); }
};

struct ReluRnn : Cell<1> {
  static HWY_INLINE Floats next(const Units<1>& u) { return relu(kFloats, u.sum(0)); }
};

struct Gru : Cell<3> {
  static HWY_INLINE Floats next(const Units<3>& u) {
    const Floats r = u.gate(0);
    const Floats z = u.gate(1);
    return u.blend(z, tanh(kFloats, hn::MulAdd(r, u.hidden[2], u.input[2])));
  }
};

struct GruReset : Cell<2> {
  static HWY_INLINE Floats next(const Units<2>& u) {
    const Floats r = u.gate(0);
    hn::Store(u.gate(1), kFloats, u.cell);
    return hn::Mul(r, u.state());
  }
};

struct GruCandidate : Cell<1, 2> {
  static HWY_INLINE Floats next(const Units<1>& u) {
    return u.blend(hn::Load(kFloats, u.cell), tanh(kFloats, u.sum(0)));
  }
};

struct Lstm : Cell<4> {
  static HWY_INLINE Floats next(const Units<4>& u) {
    const Floats added = hn::Mul(u.gate(0), tanh(kFloats, u.sum(2)));
    const Floats c = hn::MulAdd(u.gate(1), hn::Load(kFloats, u.cell), added);
    hn::Store(c, kFloats, u.cell);
    return hn::Mul(u.gate(3), tanh(kFloats, c));
  }
};

struct Projection : Cell<1> {
  static constexpr bool kReadsInput = false;
  static HWY_INLINE Floats next(const Units<1>& u) { return u.hidden[0]; }
};

template <int kGates>
HWY_INLINE void load_gates(const float* from, int64_t gate_stride, int64_t lanes,
                           Floats (&gates)[kGates]) {
  REVENANT_UNROLL
  for (int g = 0; g < kGates; ++g) gates[g] = load_up_to(from + g * gate_stride, lanes);
}

// Finishes one group of units, whole or partial, in every row.
template <class C, bool kWhole>
HWY_INLINE void finish_group(const Block& block, int64_t group) {
  const int64_t first = group * kFloatLanes;
  const int64_t lanes = kWhole ? kFloatLanes : block.units - first;
  const int64_t input_gap = kWhole ? block.input.gate_stride : block.input.partial_gate_stride;
  const int64_t hidden_gap = kWhole ? block.hidden.gate_stride : block.hidden.partial_gate_stride;
  const float* input = block.input.data + group * block.input.group_stride;
  const float* hidden = block.hidden.data + group * block.hidden.group_stride;
  for (int64_t row = 0, at = first; row < block.rows; ++row, at += block.state_stride) {
    Units<C::kGates> units;
    if constexpr (C::kReadsInput) {
      load_gates(input + row * block.input.row_stride + C::kFirstInput * input_gap, input_gap,
                 lanes, units.input);
    }
    load_gates(hidden + row * block.hidden.row_stride, hidden_gap, lanes, units.hidden);
    units.previous = block.previous + at;
    units.cell = block.cell + at;
    const Floats next = C::next(units);
    hn::Store(next, kFloats, block.next + at);
    if (block.output) store_up_to(next, block.output + row * block.output_stride + first, lanes);
  }
}

template <class C>
void finish(const Block& shared) {
  // A copy, which stores of vectors cannot alias.
  const Block block = shared;
  const int64_t whole = block.units / kFloatLanes;
  for (int64_t group = 0; group < whole; ++group) finish_group<C, true>(block, group);
  if (whole * kFloatLanes < block.units) finish_group<C, false>(block, whole);
}

// Multiplies and finishes kGroups groups of units of one row.
template <class C, int kGroups, typename Weight>
HWY_INLINE void sweep_groups(const RowProduct& product, const Block& block, int64_t group) {
  constexpr int kGates = C::kGates;
  const int64_t column = group * kGates * kFloatLanes;
  const Strips<Weight> strips = strips_of<Weight>(product.weights).from(column);
  auto tile =
      multiply_tile<1, kGroups * kGates>({product.state, 1, product.weights.rows, 0}, strips);
  if (product.bias) tile.add(product.bias + column, 0, kFloatLanes);
  REVENANT_UNROLL
  for (int i = 0; i < kGroups; ++i) {
    const int64_t first = (group + i) * kFloatLanes;
    Units<kGates> units;
    if constexpr (C::kReadsInput) {
      const float* input = block.input.data + (group + i) * block.input.group_stride;
      load_gates(input + C::kFirstInput * kFloatLanes, kFloatLanes, kFloatLanes, units.input);
    }
    REVENANT_UNROLL
    for (int g = 0; g < kGates; ++g) units.hidden[g] = tile.at(0, i * kGates + g);
    units.previous = block.previous + first;
    units.cell = block.cell + first;
    const Floats next = C::next(units);
    hn::Store(next, kFloats, block.next + first);
    if (block.output) store_up_to(next, block.output + first, block.units - first);
  }
}

template <class C, typename Weight>
HWY_NOINLINE void sweep(const RowProduct& product, const Block& block) {
  constexpr int kWide = C::kGates == 1 ? 4 : 2;
  const int64_t groups = hwy::DivCeil(block.units, kFloatLanes);
  const int64_t wide = groups / kWide;
  const int64_t pieces = wide + groups % kWide;
  for (int64_t i = 0; i < pieces; ++i) {
    const int64_t piece = product.backwards ? pieces - 1 - i : i;
    if (piece < wide) {
      sweep_groups<C, kWide, Weight>(product, block, piece * kWide);
    } else {
      sweep_groups<C, 1, Weight>(product, block, piece + wide * (kWide - 1));
    }
  }
}

template <class C>
PhaseKernels<float> kernels_of(PackedFormat format) {
  return {finish<C>, format == PackedFormat::kFloat32 ? sweep<C, float> : nullptr};
}

PhaseKernels<float> target_gates(Phase phase, PackedFormat format) {
  switch (phase) {
    case Phase::kTanhRnn:
      return kernels_of<TanhRnn>(format);
    case Phase::kReluRnn:
      return kernels_of<ReluRnn>(format);
    case Phase::kGru:
      return kernels_of<Gru>(format);
    case Phase::kGruReset:
      return kernels_of<GruReset>(format);
    case Phase::kGruCandidate:
      return kernels_of<GruCandidate>(format);
    case Phase::kLstm:
      return kernels_of<Lstm>(format);
    case Phase::kProjection:
      break;
  }
  return kernels_of<Projection>(format);
}

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(target_gates);

PhaseKernels<float> tuned_gates(Phase phase, PackedFormat format) {
  return HWY_DYNAMIC_DISPATCH(target_gates)(phase, format);
}

}  // namespace revenant::cpu
#endif
