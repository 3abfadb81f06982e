#include "revenant/cpu/gemm/format.h"

#include "revenant/base/linking.h"
#include "revenant/base/platform/memory.h"
#include "revenant/cpu/gemm/kernels.h"

namespace revenant::cpu {
namespace {

// In bytes of float32. The first two are beyond any L1, and the last beyond most cores' L3.
constexpr int64_t kLeastMatrixBytes = 64 << 10;
constexpr int64_t kLeastTurnBytes = 128 << 10;
constexpr int64_t kMainMemoryBytes = 32 << 20;

}  // namespace

CpuTraits CpuTraits::of_this_cpu() {
  // A guess that is too large only keeps float32 more often.
  static const int64_t l2_bytes = platform::l2_bytes().value_or(2 << 20);
  return {gemm_kernels().lanes, l2_bytes};
}

// Smaller weights take more instructions, to widen them. So they pay only where float32 would wait
// for its weights to arrive, which takes few rows and a distant cache.
PackedFormat choose_format(WeightPrecision wanted, const WeightUse& use, const CpuTraits& cpu) {
  if (if_linked<&small_weight_kernels>() == nullptr) return PackedFormat::kFloat32;
  constexpr int64_t kFloatBytes = sizeof(float);
  // Their tiles have at most four rows, so more would widen each weight again.
  constexpr int64_t kMostRows = 4;
  // In a thin or small matrix, rounding the inputs and scaling the results take the time.
  const bool is_thin = use.depth < 16 || use.columns < 32;
  if (use.rows > kMostRows || is_thin || use.depth * use.columns * kFloatBytes < kLeastMatrixBytes)
    return PackedFormat::kFloat32;

  const int64_t bytes = use.weights_in_turn * kFloatBytes;
  const bool is_beyond_l2 = bytes / use.threads >= cpu.l2_bytes + cpu.l2_bytes / 2;
  if (wanted == WeightPrecision::kInt8 &&
      (is_beyond_l2 || (use.rows == 1 && bytes >= kLeastTurnBytes))) {
    return PackedFormat::kInt8;
  }
  // With narrower vectors than AVX-512's, widening bfloat16 can be as slow as reading from L3.
  if (wanted == WeightPrecision::kBFloat16 && is_beyond_l2 &&
      (cpu.lanes >= 16 || bytes >= kMainMemoryBytes)) {
    return PackedFormat::kBFloat16;
  }
  return PackedFormat::kFloat32;
}

}  // namespace revenant::cpu
