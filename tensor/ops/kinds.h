// The enums that choose what an op computes. They are apart from the ops so that CUDA's kernels can
// include them.
#pragma once

#include <cstdint>

namespace revenant::ops {

enum class UnaryKind : uint8_t {
  kNot,  // bool only.
  // Any number:
  kAbs,
  kNeg,
  kSign,
  kRelu,
  kFloor,
  kCeil,
  kRound,  // Halves go to the even neighbour.
  // Floats only:
  kExp,
  kLog,
  kSqrt,
  kReciprocal,
  kSin,
  kCos,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kTanh,
  kSoftplus,
  kGelu,
  kGeluTanh,
  kSilu,
  kHardSwish,
  kHardSigmoid,  // clamp(alpha * x + beta, 0, 1)
  kLeakyRelu,    // alpha * x below zero
  kElu,          // alpha * (exp(x) - 1) below zero
};

enum class BinaryKind : uint8_t {
  // Any dtype. On bool, add and maximum are "or"; mul and minimum are "and".
  kAdd,
  kMul,
  kMaximum,  // Maximum and minimum pass NaN on.
  kMinimum,
  // Numbers. Integer division by zero is an error.
  kSub,
  kDiv,        // Integers truncate towards zero.
  kRemainder,  // Has b's sign.
  kFmod,       // Has a's sign.
  kPow,        // An integer to a negative power truncates.
  kPrelu,      // a, or a * b where a is negative.
  // Integers only.
  kBitAnd,
  kBitOr,
  kBitXor,
  // bool only.
  kAnd,
  kOr,
  // Any dtype; the result is bool.
  kEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
};

enum class ReduceKind : uint8_t { kSum, kMean, kProd, kMax, kMin, kL2 };

// How a scatter combines an update with the element that it lands on. With kReplace, the last of
// several updates to one element wins.
enum class ScatterReduction : uint8_t { kReplace, kAdd, kMul, kMax, kMin };

// The functions of a recurrent cell's gates, as ONNX defines them.
enum class RecurrentActivation : uint8_t {
  kSigmoid,
  kTanh,
  kRelu,
  kAffine,
  kLeakyRelu,
  kThresholdedRelu,
  kScaledTanh,
  kHardSigmoid,
  kElu,
  kSoftsign,
  kSoftplus,
};

}  // namespace revenant::ops
