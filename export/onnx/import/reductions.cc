#include "revenant/tensor/ops/reductions.h"

#include <array>
#include <limits>

#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using enum ops::Unary::Kind;
using enum ops::Binary::Kind;
using enum ops::Reduce::Kind;

// The axes and options that all reductions have.
class Reduction {
 public:
  explicit Reduction(NodeReader& node) : node_(node) {
    const int64_t moved_at = node.def().op_type == "ReduceSum" ? 13 : 18;
    axes_ = node.list_input(1, "axes", moved_at);
    keepdim_ = node.flag("keepdims", true);
    may_do_nothing_ = node.opset() >= moved_at && node.flag("noop_with_empty_axes");
  }

  ValueId operator()(ops::Reduce::Kind kind, ValueId x, bool keep_axes = false) const {
    return node_.add(ops::Reduce{kind, keepdim_ || keep_axes, may_do_nothing_}, {x, axes_});
  }

 private:
  NodeReader& node_;
  ValueId axes_ = kAbsent;
  bool keepdim_ = true;
  bool may_do_nothing_ = false;
};

template <ops::Reduce::Kind kKind>
ValueIds reduce(NodeReader& node) {
  return {Reduction(node)(kKind, node.input(0))};
}

ValueIds reduce_l1(NodeReader& node) {
  return {Reduction(node)(kSum, node.apply(kAbs, node.input(0)))};
}

ValueIds reduce_sum_square(NodeReader& node) {
  return {Reduction(node)(kSum, node.apply(kMul, node.input(0), node.input(0)))};
}

ValueIds reduce_log_sum(NodeReader& node) { return {node.apply(kLog, reduce<kSum>(node)[0])}; }

// The largest element is taken out first, where it is finite, so that nothing overflows.
ValueIds reduce_log_sum_exp(NodeReader& node) {
  const Reduction over_axes(node);
  const ValueId x = node.input(0);
  const ValueId largest = over_axes(kMax, x, true);
  const ValueId is_finite =
      node.apply_number(kLess, node.apply(kAbs, largest), std::numeric_limits<double>::infinity());
  const ValueId shift = node.add(ops::Where{}, {is_finite, largest, node.scalar(0, node.dtype(x))});
  const ValueId total = over_axes(kSum, node.apply(kExp, node.apply(kSub, x, shift)));
  const ValueId logarithm = node.apply(kLog, total);
  return {node.apply(kAdd, logarithm, over_axes(kSum, shift))};
}

template <bool kLargest>
ValueIds arg_reduce(NodeReader& node) {
  const ops::ArgReduce op{kLargest, node.integer("axis", 0), node.flag("keepdims", true),
                          node.flag("select_last_index")};
  return {node.add(op, {node.input(0)})};
}

ValueIds cumsum(NodeReader& node) {
  const ops::CumSum op{node.flag("exclusive"), node.flag("reverse")};
  return {node.add(op, {node.input(0), node.input(1)})};
}

// Before opset 13 it runs over all the axes from `axis` on.
template <bool kIsLog>
ValueIds softmax(NodeReader& node) {
  const ValueId x = node.input(0);
  const int64_t axis = node.integer("axis", node.opset() >= 13 ? -1 : 1);
  if (node.opset() >= 13 || axis == -1) return {node.add(ops::Softmax{axis, kIsLog}, {x})};
  const ValueId rows = node.add(ops::Softmax{1, kIsLog}, {node.add(ops::Flatten{axis}, {x})});
  return {node.add(ops::Reshape{}, {rows, node.add(ops::ShapeOf{}, {x})})};
}

ValueIds top_k(NodeReader& node) {
  node.flag("sorted");  // Sorted results satisfy either setting.
  const ValueId k = node.opset() >= 10 ? node.input(1) : node.list({node.required<int64_t>("k")});
  const ops::TopK op{node.integer("axis", -1), node.flag("largest", true)};
  return node.add_many(op, {node.input(0), k}, 2);
}

ValueIds hardmax(NodeReader& node) {
  const Term given = node.term(0);
  const bool is_one_axis = node.opset() >= 13;
  const int64_t axis = node.axis(is_one_axis ? -1 : 1);
  const Term x = is_one_axis ? given.move_axis(axis, -1) : given.then(ops::Flatten{axis});
  const Term y = equal(x.then(ops::ArgReduce{true, -1, true}), x.size(-1).range()).to(x.dtype());
  return {(is_one_axis ? y.move_axis(-1, axis) : y.reshape({given.sizes()})).id};
}

ValueIds cumprod(NodeReader& node) {
  const Term given = node.term(0);
  const bool is_exclusive = node.flag("exclusive");
  const bool is_reversed = node.flag("reverse");
  const Term sizes = given.sizes();
  // The gather refuses an axis that is out of range.
  const Term axis = given.rank().range().gather(0, node.term(1).to(kInt64).flat());
  Term x = given
               .reshape({sizes.slice(0, 0, axis).reduce(kProd, {}, true), sizes.gather(0, axis),
                         sizes.slice(0, axis + 1, INT64_MAX).reduce(kProd, {}, true)})
               .move_axis(1, 0);
  if (is_reversed) x = x.reversed(0);
  const auto multiply = [&](const NodeReader::Terms& in) -> NodeReader::Terms {
    const Term product = in[0] * in[1];
    return {product, is_exclusive ? in[0] : product};
  };
  const Term y = node.scan({x.number(1).expand({x.sizes(1)})}, {x}, multiply)[1];
  return {(is_reversed ? y.reversed(0) : y).move_axis(0, 1).reshape({sizes}).id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", arg_reduce<true>},
    {"ArgMin", arg_reduce<false>},
    {"CumProd", cumprod},
    {"CumSum", cumsum},
    {"Hardmax", hardmax},
    {"LogSoftmax", softmax<true>},
    {"ReduceL1", reduce_l1},
    {"ReduceL2", reduce<kL2>},
    {"ReduceLogSum", reduce_log_sum, "Floats only"},
    {"ReduceLogSumExp", reduce_log_sum_exp, "Floats only"},
    {"ReduceMax", reduce<kMax>},
    {"ReduceMean", reduce<kMean>},
    {"ReduceMin", reduce<kMin>},
    {"ReduceProd", reduce<kProd>},
    {"ReduceSum", reduce<kSum>},
    {"ReduceSumSquare", reduce_sum_square},
    {"Softmax", softmax<false>},
    {"TopK", top_k, "Always sorted"},
});

}  // namespace

Operators reduction_operators() { return kOperators; }

}  // namespace revenant::onnx
