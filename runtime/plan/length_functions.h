// Values that follow from the length alone, by steps that no formula of sizes can express, such as
// floor(float(T) * 0.3). They are computed for every length, by the kernels that a fixed size would
// use, so that both round alike.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "revenant/graph/facts.h"

namespace revenant::plan {

class LengthFunctions {
 public:
  // The most lengths times elements that one value may take to compute.
  static constexpr int64_t kMostWork = int64_t{1} << 28;

  // One result of a noted op.
  struct Id {
    size_t step = 0;
    size_t result = 0;
  };
  struct Operand {
    const graph::Fact* fact = nullptr;  // Null if it is absent.
    std::optional<Id> id = std::nullopt;
  };

  // Remembers the op, and gives its step, if its operands depend on the length and on no data.
  std::optional<size_t> note(const Op& op, std::span<const Operand> operands,
                             std::span<const graph::Fact> results);

  // The `count` elements of an integer value, as sizes. Records a guard against the lengths at
  // which computing it fails. Nothing if that is more than kMostWork.
  std::optional<Shape> tabulate(Id id, size_t count);

 private:
  struct Source {
    std::optional<graph::Fact> known;  // A constant, or symbolic values.
    std::optional<Id> id;
  };
  struct Step {
    Op op;
    std::vector<Source> operands;
    Dim length;  // The symbol.
    int64_t elements = 0;
  };
  using Results = std::map<size_t, Tensors>;  // By step.

  Results steps_behind(Id id) const;
  void compute(Results& results, const symbolic::Bindings& bindings) const;
  Dim size_of(Ints entries, const Dim& length);

  std::vector<Step> steps_;
  std::map<Ints, Dim> tables_;  // So that equal functions are equal sizes.
};

}  // namespace revenant::plan
