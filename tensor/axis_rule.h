// How an axis passes through an op: which places of the operands each place of a result reads.
// Internal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "revenant/tensor/dim.h"

namespace revenant {

// One axis of one of an op's operands or results.
struct AxisOf {
  size_t tensor = 0;
  size_t axis = 0;

  bool operator==(const AxisOf&) const = default;
};

// For place i, the places start + i * stride + k * dilation, for each k below `taps`.
struct AxisWindow {
  Dim start = 0;
  int64_t stride = 1;
  int64_t taps = 1;
  int64_t dilation = 1;

  // From the first tap to the last, both included.
  int64_t extent() const { return (taps - 1) * dilation + 1; }
};

// Ties axes of an op's operands to axes of its results. An operand that a rule leaves out, such as
// one that is broadcast, is the same for every place. An axis of a result is in at most one rule.
// Of an axis that is in no rule, nothing is known.
struct AxisRule {
  enum class Kind : uint8_t {
    // Place i of the results is made from place i of the operands, in the same way for every i.
    kIndependent,
    // Place i of the results reads the operand at `window`. Places outside it are the op's padding.
    kWindowed,
    // Place i of the operand adds to the result at `window`.
    kSpread,
    // The result is operand 0, with place i of operand 1 written at `window`.
    kOverwritten,
    // Place i reads the places up to i, through a running state; or from i on, if the window's
    // stride is -1. A result without this axis holds the last state.
    kScanned,
    // The operands lie end to end.
    kJoined,
    // The result repeats the operand's axis; or, if there is none, is the same at every place.
    kRepeated,
    // The same elements in the same row-major order, with these axes merged and split into those.
    kRegrouped,
    // The values of another operand pick the places.
    kIndexed,
    // Every place of the operands may reach every element of every result.
    kMixed,
  };

  Kind kind = Kind::kIndependent;
  std::vector<AxisOf> operands = {};
  std::vector<AxisOf> results = {};
  AxisWindow window = {};
};
using AxisRules = std::vector<AxisRule>;

}  // namespace revenant
