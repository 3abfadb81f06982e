// The innermost kernel of a matrix product: a tile of results that stays in registers.

// Highway includes this once per target.
#if defined(REVENANT_TENSOR_CPU_GEMM_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REVENANT_TENSOR_CPU_GEMM_TILE_INL_H_
#undef REVENANT_TENSOR_CPU_GEMM_TILE_INL_H_
#else
#define REVENANT_TENSOR_CPU_GEMM_TILE_INL_H_
#endif

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "revenant/tensor/cpu/gemm/gemm.h"
#include "revenant/tensor/cpu/simd/math-inl.h"
#include "revenant/tensor/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {

inline constexpr int kMaxTileRows = HWY_REGISTERS >= 32 ? 8 : 6;
inline constexpr int kMaxTileVectors = 8;

// The widest tile of that height whose sums and operands fit in registers.
constexpr int tile_vectors(int64_t rows) {
  if (rows == 1) return kMaxTileVectors;
  if (HWY_REGISTERS >= 32) return rows <= 6 ? 4 : 3;
  if (rows == 2) return 4;
  return rows <= 4 ? 3 : 2;
}

// A right-hand matrix as strips of one vector's width.
template <typename Weight>
struct Strips {
  // The vector for row k of strip v is at data + k * step + v * strip_stride.
  const Weight* data;
  int64_t step;
  int64_t strip_stride;
  int64_t columns;
  const float* scales = nullptr;

  // The strips from that column on.
  HWY_INLINE Strips from(int64_t column) const {
    return {data + column / kFloatLanes * strip_stride, step, strip_stride, columns - column,
            scales ? scales + column : nullptr};
  }
};

template <typename Weight>
HWY_INLINE Strips<Weight> strips_of(const PackedView& b) {
  return {reinterpret_cast<const Weight*>(b.strips), kFloatLanes,
          b.bytes_per_column * (kFloatLanes / static_cast<int64_t>(sizeof(Weight))), b.columns,
          b.scales};
}

// A stack of tiles that share their columns.
template <typename Weight>
struct Tiles {
  MatrixView<float> a;
  Strips<Weight> b;
  int64_t count;
  // How many lanes of the last vector exist in C.
  int64_t last_lanes;
  GemmOutput<float> c;
};

HWY_INLINE Floats load_weights(const float* from) { return hn::LoadU(kFloats, from); }

HWY_INLINE Floats load_weights(const hwy::bfloat16_t* from) {
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<hwy::bfloat16_t, FloatTag>(), from));
}

HWY_INLINE Floats load_weights(const int8_t* from) {
  const auto narrow = hn::LoadU(hn::Rebind<int8_t, FloatTag>(), from);
  return hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<FloatTag>(), narrow));
}

template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
    REVENANT_UNROLL
    for (Floats& sum : sums_) sum = hn::Zero(kFloats);
  }

  HWY_INLINE Floats& at(int row, int vector) { return sums_[row * kVectors + vector]; }

  // Adds the outer product of one column of A and one row of B.
  template <typename Weight>
  HWY_INLINE void multiply_add(const float* a, int64_t a_stride, const Weight* b,
                               int64_t b_stride) {
    Floats weights[kVectors];
    REVENANT_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = load_weights(b + v * b_stride);
    REVENANT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats value = hn::Set(kFloats, a[r * a_stride]);
      REVENANT_UNROLL
      for (int v = 0; v < kVectors; ++v) at(r, v) = hn::MulAdd(value, weights[v], at(r, v));
    }
  }

  HWY_INLINE void add(const Tile& other) {
    REVENANT_UNROLL
    for (int i = 0; i < kSize; ++i) sums_[i] = hn::Add(sums_[i], other.sums_[i]);
  }

  HWY_INLINE void scale(const float* scales) {
    REVENANT_UNROLL
    for (int i = 0; i < kSize; ++i) {
      sums_[i] = hn::Mul(sums_[i], hn::LoadU(kFloats, scales + i % kVectors * kFloatLanes));
    }
  }

  // Adds a matrix; with a row stride of zero, a bias.
  HWY_INLINE void add(const float* from, int64_t row_stride, int64_t last_lanes) {
    REVENANT_UNROLL
    for (int r = 0; r < kRows; ++r, from += row_stride) {
      REVENANT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        at(r, v) = hn::Add(at(r, v), load_up_to(from + v * kFloatLanes, lanes(v, last_lanes)));
      }
    }
  }

  HWY_INLINE void rectify() {
    REVENANT_UNROLL
    for (Floats& sum : sums_) sum = relu(kFloats, sum);
  }

  HWY_INLINE void store(float* to, int64_t row_stride, int64_t last_lanes) {
    REVENANT_UNROLL
    for (int r = 0; r < kRows; ++r, to += row_stride) {
      REVENANT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        store_up_to(at(r, v), to + v * kFloatLanes, lanes(v, last_lanes));
      }
    }
  }

 private:
  static constexpr int kSize = kRows * kVectors;

  static HWY_INLINE int64_t lanes(int vector, int64_t last_lanes) {
    return vector == kVectors - 1 ? last_lanes : kFloatLanes;
  }

  Floats sums_[kSize];
};

// The first kRows rows of `left` times the first kVectors strips.
template <int kRows, int kVectors, typename Weight>
HWY_INLINE Tile<kRows, kVectors> multiply_tile(const MatrixView<float>& left,
                                               const Strips<Weight>& strips) {
  // Small tiles keep several sets of sums, since each must wait for its previous addition.
  constexpr int kSize = kRows * kVectors;
  constexpr int kSets = kSize <= 2 ? 4 : (kSize <= 5 ? 2 : 1);
  Tile<kRows, kVectors> sets[kSets];
  const float* a = left.data;
  const Weight* b = strips.data;
  int64_t depth = left.columns;
  for (; depth >= kSets; depth -= kSets) {
    REVENANT_UNROLL
    for (int s = 0; s < kSets; ++s, a += left.column_stride, b += strips.step) {
      sets[s].multiply_add(a, left.row_stride, b, strips.strip_stride);
    }
  }
  if constexpr (kSets > 1) {
    for (; depth > 0; --depth, a += left.column_stride, b += strips.step) {
      sets[0].multiply_add(a, left.row_stride, b, strips.strip_stride);
    }
    if constexpr (kSets == 4) {
      sets[0].add(sets[2]);
      sets[1].add(sets[3]);
    }
    sets[0].add(sets[1]);
  }
  if constexpr (std::is_same_v<Weight, int8_t>) sets[0].scale(strips.scales);
  return sets[0];
}

// Computes the tiles. Of the activations, it applies only relu.
template <int kRows, int kVectors, typename Weight>
HWY_NOINLINE void multiply_tiles(const Tiles<Weight>& tiles) {
  const GemmOutput<float>& c = tiles.c;
  for (int64_t row = 0; row < tiles.count * kRows; row += kRows) {
    auto tile = multiply_tile<kRows, kVectors>(tiles.a.row_range(row, kRows), tiles.b);
    if (c.bias) tile.add(c.bias, 0, tiles.last_lanes);
    if (c.addend) {
      tile.add(c.addend + row * c.addend_row_stride, c.addend_row_stride, tiles.last_lanes);
    }
    if (c.activation == GemmActivation::kRelu) tile.rectify();
    tile.store(c.data + row * c.row_stride, c.row_stride, tiles.last_lanes);
  }
}

template <typename Weight>
using TileKernel = void (*)(const Tiles<Weight>&);

template <typename Weight, int... kIndex>
constexpr auto make_tile_kernels(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array<TileKernel<Weight>, sizeof...(kIndex)>{
      &multiply_tiles<kIndex / kMaxTileVectors + 1,
                      HWY_MIN(kIndex % kMaxTileVectors + 1,
                              tile_vectors(kIndex / kMaxTileVectors + 1)),
                      Weight>...};
}

// The kernel for tiles of that size; `vectors` is at most tile_vectors(rows).
template <typename Weight>
HWY_INLINE TileKernel<Weight> tile_kernel(int64_t rows, int64_t vectors) {
  static constexpr auto kKernels =
      make_tile_kernels<Weight>(std::make_integer_sequence<int, kMaxTileRows * kMaxTileVectors>());
  return kKernels[(rows - 1) * kMaxTileVectors + vectors - 1];
}

}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
