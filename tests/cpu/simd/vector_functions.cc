#include "revenant/tests/cpu/simd/vector_functions.h"

#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/cpu/simd/vector_functions.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/simd/math-inl.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

Floats evaluate(VectorFunction function, Floats x) {
  switch (function) {
    case VectorFunction::kExp:
      return exp(kFloats, x);
    case VectorFunction::kTanh:
      return tanh(kFloats, x);
    case VectorFunction::kSigmoid:
      return sigmoid(kFloats, x);
    case VectorFunction::kGateSigmoid:
      return gate_sigmoid(kFloats, x);
    case VectorFunction::kRelu:
      break;
  }
  return relu(kFloats, x);
}

void apply_on_target(VectorFunction function, float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    store_up_to(evaluate(function, load_up_to(values + i, count - i)), values + i, count - i);
  }
}

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(apply_on_target);

void apply_in_place(VectorFunction function, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(apply_on_target)(function, values.data(), std::ssize(values));
}

}  // namespace revenant::cpu
#endif
