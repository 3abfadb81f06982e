// Adding nodes to an Offline graph, with their sizes. Internal.
#pragma once

#include "revenant/graph/streaming/offline.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/term.h"

namespace revenant::graph::streaming {

// Spells the replacement of one node. A value may have more frames than its sizes say: nothing
// downstream looks past them, so cropping the end is only a change of size.
class Speller final : public Composer {
 public:
  // Appends to `nodes`. Keeps all three references.
  Speller(Offline& graph, const Node& replaced, std::vector<Node>& nodes)
      : offline(graph), node(replaced), nodes_(nodes) {}

  DType dtype(ValueId value) const override { return offline.graph.value(value).dtype; }
  ValueIds add_many(const Op& op, ValueIds operands, size_t result_count) override;
  ValueId scalar(double value, DType dtype) override;

  Term term(ValueId value) { return {this, value}; }
  Term operand(size_t index) {
    return index < node.operands.size() ? term(node.operands[index]) : Term();
  }
  Term constant(const Tensor& tensor);
  Term dims(const Shape& values);
  Shape sizes(Term x) const { return offline.sizes(x.id); }
  // The elements of a host operand of the node.
  Shape values(size_t index) const;
  const Shape& result_sizes() const { return offline.sizes(node.results[0]); }
  // A size that must be the same number for every long signal.
  int64_t number(const Dim& size);

  Term reshaped(Term x, const Shape& sizes);
  Term filled(Term value, const Shape& sizes);
  // `length` frames from `start`, `step` apart. They must be there.
  Term frames(Term x, size_t axis, int64_t start, const Dim& length, int64_t step = 1);
  // Says how long a value that was just made is.
  Term with_length(Term x, size_t axis, const Dim& length);
  // x between two values of fixed length. A negative count crops. `after` may vary with the length,
  // but not grow. The constant is zero unless `fill` is given.
  Term padded(Term x, size_t axis, int64_t before, const Dim& after,
              ops::Pad::Mode mode = ops::Pad::Mode::kConstant, Term fill = {});
  // The largest value of a count of frames that must not grow.
  int64_t most_frames(const Dim& count);

  // Makes `x` the node's result.
  void give(Term x, size_t result = 0);

  Offline& offline;
  const Node& node;

 private:
  ValueId declare(Fact fact);
  Term margin(Term x, size_t axis, int64_t count, bool is_before, ops::Pad::Mode mode, Term fill);

  std::vector<Node>& nodes_;
  symbolic::GuardScope assumed_;  // These follow from what the replaced node assumed.
};

}  // namespace revenant::graph::streaming
