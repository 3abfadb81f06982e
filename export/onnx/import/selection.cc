// Operators that turn conditions into places, and places into conditions.
#include <array>

#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using enum ops::ReduceKind;

Term running_total(Term x) { return x.then(ops::CumSum{}, {x.list({0})}); }

// The places where a bool vector holds. The others are written past the end, and cut off.
Term places_of(Term holds) {
  const Term ones = holds.to(kInt64);
  const Term size = holds.size(0);
  const Term targets = holds.choose(running_total(ones) - 1, size);
  return ones.number(0)
      .expand({size + 1})
      .then(ops::ScatterElements{}, {targets, size.range()})
      .slice(0, 0, ones.reduce(kSum, {}, true));
}

// The order that sorts a vector. Equal elements keep theirs.
Term sorting_order(Term x) {
  return {x.out, x.out->add_many(ops::TopK{0, false}, {x.id, x.size(0).id}, 2)[1]};
}

ValueIds non_zero(NodeReader& node) {
  const Term x = node.term(0);
  const Term sizes = x.sizes();
  const Term axes = x.rank().range();
  const Term strides = (axes > axes.unsqueeze({1})).choose(sizes, 1).reduce(kProd, {1}, true);
  return {(places_of(x.flat().to(kBool)) / strides % sizes.unsqueeze({1})).id};
}

ValueIds compress(NodeReader& node) {
  const bool has_axis = node.attribute("axis") != nullptr;
  const Term x = has_axis ? node.term(0) : node.term(0).flat();
  return {x.gather(node.axis(0), places_of(node.term(1))).id};
}

// For each row of a matrix, how many rows come before it in lexical order.
Term lexical_ranks(Term rows) {
  const Term others = rows.unsqueeze({0});
  const Term own = rows.unsqueeze({1});
  const Term first_difference = equal(own, others).to(kUInt8).then(ops::ArgReduce{false, 2, true});
  return (others < own)
      .then(ops::GatherElements{2}, {first_difference})
      .to(kInt64)
      .reduce(kSum, {1, 2});
}

ValueIds unique(NodeReader& node) {
  const bool has_axis = node.attribute("axis") != nullptr;
  const int64_t axis = node.axis(0);
  const Term x = has_axis ? node.term(0) : node.term(0).flat();
  const Term keys = has_axis ? lexical_ranks(x.move_axis(axis, 0).then(ops::Flatten{1})) : x;
  const Term size = keys.size(0);
  const Term order = sorting_order(keys);
  const Term sorted = keys.gather(0, order);
  const Term is_new =
      equal(size.range(), 0) |
      equal(sorted, sorted.pad(0, 1, 0, 0).slice(0, 0, size)).apply(ops::UnaryKind::kNot);
  const Term starts = places_of(is_new);
  Term first = order.gather(0, starts);
  Term inverse = (running_total(is_new.to(kInt64)) - 1).gather(0, sorting_order(order));
  Term counts = x.list({starts, size}).slice(0, 1, INT64_MAX) - starts;
  if (!node.flag("sorted", true)) {
    const Term by_appearance = sorting_order(first);
    first = first.gather(0, by_appearance);
    counts = counts.gather(0, by_appearance);
    inverse = sorting_order(by_appearance).gather(0, inverse);
  }
  return {x.gather(axis, first).id, first.id, inverse.id, counts.id};
}

ValueIds one_hot(NodeReader& node) {
  const Term indices = node.term(0).to(kInt64).unsqueeze({-1});
  const Term depth = node.term(1).to(kInt64).reshape({1});
  const Term is_hot = equal((indices < 0).choose(indices + depth, indices), depth.range());
  const Term values = node.term(2);
  return {is_hot.choose(values.select(0, 1), values.select(0, 0)).move_axis(-1, node.axis(-1)).id};
}

ValueIds eye_like(NodeReader& node) {
  const Term x = node.term(0).permute({0, 1});
  const Term diagonals = x.size(1).range() - x.size(0).range().unsqueeze({1});
  return {equal(diagonals, x.list({node.integer("k", 0)}))
              .to(dtype_attribute(node, "dtype", x.dtype()))
              .id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Compress", compress},
    {"EyeLike", eye_like},
    {"NonZero", non_zero},
    {"OneHot", one_hot},
    {"Unique", unique, "With an axis, it compares every pair of slices"},
});

}  // namespace

Operators selection_operators() { return kOperators; }

}  // namespace revenant::onnx
