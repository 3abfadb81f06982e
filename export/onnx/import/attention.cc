// Attention, and the recurrent operators that stand in for it.
#include <array>
#include <limits>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/reductions.h"

namespace revenant::onnx {
namespace {

using enum ops::UnaryKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A tensor that is [batch, heads, time, size], or [batch, time, heads * size]. Both are
// [batch, outer heads, time, inner heads, size], with one of the two counts at 1.
class Heads {
 public:
  Heads(NodeReader& node, Term x, std::string_view count)
      : x_(x),
        outer_(x.count(1, -2)),
        inner_(node.integer(count, 0) != 0 ? node.count(count) / outer_ : x.list({1})) {}

  // As [batch, heads, time, size].
  Term apart() const {
    const Term size = x_.size(-1) / inner_;
    return x_.reshape({x_.size(0), outer_, x_.size(-2), inner_, size})
        .move_axis(3, 2)
        .reshape({x_.size(0), outer_ * inner_, x_.size(-2), size});
  }

  // The inverse, for a tensor of any head size.
  Term together(Term y) const {
    return y.reshape({y.size(0), outer_, inner_, y.sizes(2)})
        .move_axis(2, 3)
        .reshape({x_.sizes(0, -1), inner_ * y.size(-1)});
  }

 private:
  Term x_;
  Term outer_;
  Term inner_;
};

// `scale`, or by default the inverse root of the last size.
Term scale_for(Term x, const double* scale) {
  return scale != nullptr && *scale != 0 ? x.number(*scale)
                                         : 1 / x.size(-1).to(x.dtype()).apply(kSqrt);
}

// Hides from `scores` [batch, heads, queries, keys] what the node's masks say.
Term masked(NodeReader& node, Term scores, Term past) {
  const Term keys = scores.size(3).range();
  if (Term mask = node.optional_term(3); mask.is_present()) {
    const Term hidden = scores.number(-kInfinity);
    mask = mask.dtype() == kBool ? mask.choose(0, hidden) : mask.to(scores.dtype());
    scores = scores + mask.pad(-1, 0, (scores.size(3) - mask.size(-1)).apply(kRelu), hidden);
  }
  if (node.flag("is_causal")) {
    const Term queries = scores.size(2).range().unsqueeze({1});
    scores =
        (keys <= (past.is_present() ? queries + past.size(2) : queries)).choose(scores, -kInfinity);
  }
  const Term lengths = node.opset() >= 24 ? node.optional_term(6) : Term();
  return lengths.is_present() ? (keys < lengths.unsqueeze({1, 2, 3})).choose(scores, -kInfinity)
                              : scores;
}

// x [batch, heads, rows, depth] times y [batch, groups, depth, columns]. Heads share their group's
// y.
Term grouped_product(Term x, Term y) {
  return x.reshape({x.size(0), y.size(1), x.size(1) / y.size(1) * x.size(2), x.size(3)})
      .matmul(y)
      .reshape({x.sizes(0, 3), y.size(3)});
}

ValueIds attention(NodeReader& node) {
  const Heads queries(node, node.term(0), "q_num_heads");
  const auto with_past = [&](size_t index, size_t past_index) {
    const Term present = Heads(node, node.term(index), "kv_num_heads").apart();
    const Term past = node.optional_term(past_index);
    return past.is_present() ? past.concat(2, {present}) : present;
  };
  const Term q = queries.apart();
  const Term k = with_past(1, 4);
  const Term v = with_past(2, 5);
  node.set_output_dtype(2, node.given_dtype(2));
  const double cap = node.real("softcap", 0);
  const DType precision =
      dtype_attribute(node, "softmax_precision", q.dtype()) == kFloat64 ? kFloat64 : q.dtype();

  const Term products =
      grouped_product(q * scale_for(q, node.find<double>("scale")), k.move_axis(3, 2));
  const Term capped = cap > 0 ? (products / cap).apply(kTanh) * cap : products;
  const Term scores = masked(node, capped, node.optional_term(4));
  Term weights = scores.to(precision).then(ops::Softmax{}).to(q.dtype());
  // As in PyTorch, a query that sees no key gets zeros. NaN would spread from padding to all rows.
  if (node.optional_input(3) != kAbsent ||
      (node.opset() >= 24 && node.optional_input(6) != kAbsent))
    weights = equal(scores.reduce(ops::ReduceKind::kMax, {3}, true), -kInfinity).choose(0, weights);
  const std::array stages{products, capped, scores, weights};
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) bad_format("qk_matmul_output_mode is ", shown);
  return {queries.together(grouped_product(weights, v.to(q.dtype()))).id, k.id, v.id,
          stages[shown].id};
}

ValueIds rotary_embedding(NodeReader& node) {
  const Heads heads(node, node.term(0), "num_heads");
  const Term x = heads.apart();
  const Term positions = node.optional_term(3);
  const auto table = [&](size_t index) {
    const Term cache = node.term(index);
    return (positions.is_present() ? cache.then(ops::Gather{0, true}, {positions}) : cache)
        .unsqueeze({1});
  };
  const Term cosine = table(1);
  const Term sine = table(2);
  const Term rotated = node.integer("rotary_embedding_dim", 0) != 0
                           ? x.list({node.count("rotary_embedding_dim")})
                           : x.size(3);
  // The two of a pair are neighbours, or half the rotated size apart.
  const bool is_interleaved = node.flag("interleaved");
  const int64_t pair_axis = is_interleaved ? 4 : 3;
  const Term part = x.slice(3, 0, rotated);
  const Term pairs = is_interleaved ? part.reshape({x.sizes(0, 3), cosine.size(-1), 2})
                                    : part.reshape({x.sizes(0, 3), 2, cosine.size(-1)});
  const Term a = pairs.select(pair_axis, 0);
  const Term b = pairs.select(pair_axis, 1);
  const Term turned = (a * cosine - b * sine)
                          .unsqueeze({pair_axis})
                          .concat(pair_axis, {(a * sine + b * cosine).unsqueeze({pair_axis})});
  return {heads.together(turned.reshape({part.sizes()}).concat(3, {x.slice(3, rotated, INT64_MAX)}))
              .id};
}

ValueIds linear_attention(NodeReader& node) {
  enum class Rule : uint8_t { kLinear, kGated, kDelta, kGatedDelta };
  static constexpr auto kRules = std::to_array<EnumName>({{Rule::kLinear, "linear"},
                                                          {Rule::kGated, "gated"},
                                                          {Rule::kDelta, "delta"},
                                                          {Rule::kGatedDelta, "gated_delta"}});
  const Rule rule = node.choice("update_rule", kRules, Rule::kGatedDelta);
  const bool decays = rule == Rule::kGated || rule == Rule::kGatedDelta;
  const bool corrects = rule == Rule::kDelta || rule == Rule::kGatedDelta;
  const int64_t heads = node.count("kv_num_heads");
  const int64_t queries = node.count("q_num_heads");
  if (queries % heads != 0) bad_format(heads, " key heads do not divide ", queries, " query heads");
  if ((!decays && node.optional_input(4) != kAbsent) ||
      (!corrects && node.optional_input(5) != kAbsent))
    bad_format("its update rule does not take every input that it has");
  node.integer("chunk_size", 0);  // Only a hint.

  // As [time, batch, heads, rows, size].
  const auto by_step = [&](size_t index, int64_t rows) {
    const Term x = node.term(index);
    return x.reshape({x.sizes(0, 2), heads, rows, x.size(2) / (heads * rows)}).move_axis(1, 0);
  };
  const Term q = by_step(0, queries / heads);
  const Term k = by_step(1, 1);
  const Term v = by_step(2, 1);
  NodeReader::Terms sequences{q * scale_for(q, node.find<double>("scale")), k, v};
  if (decays) sequences.push_back(by_step(4, 1).move_axis(4, 3).apply(kExp));
  if (corrects) sequences.push_back(node.term(5).move_axis(1, 0).unsqueeze({3, 4}));
  Term past = node.optional_term(3);
  if (past.is_present()) node.set_output_dtype(1, node.given_dtype(3));
  if (!past.is_present()) past = q.number(0).expand({q.size(1), heads, k.size(4), v.size(4)});

  const auto step = [&](const NodeReader::Terms& in) -> NodeReader::Terms {
    enum Input : uint8_t { kState, kQuery, kKey, kValue, kDecay };
    Term state = decays ? in[kState] * in[kDecay] : in[kState];
    const Term written = corrects ? in.back() * (in[kValue] - in[kKey].matmul(state)) : in[kValue];
    state = state + in[kKey].move_axis(3, 2) * written;
    return {state, in[kQuery].matmul(state)};
  };
  const NodeReader::Terms results = node.scan({past}, sequences, step);
  return {results[1].move_axis(0, 1).reshape({q.size(1), q.size(0), v.size(4) * queries}).id,
          results[0].id};
}

ValueIds causal_conv_with_state(NodeReader& node) {
  const Term x = node.term(0);
  const Term weight = node.term(1);
  const Term past = node.optional_term(3);
  const Term kept = weight.size(2) - 1;
  // The reshape refuses a past of another length.
  const Term padded =
      past.is_present() ? past.reshape({x.sizes(0, 2), kept}).concat(2, {x}) : x.pad(2, kept, 0, 0);
  const std::optional<Shape> known = node.sizes(weight.id);
  if (!known || known->empty() || known->front().is_symbolic())
    fail(ErrorKind::kUnsupported, "CausalConvWithState with a computed weight");
  const Term y =
      padded.then(ops::Conv{{}, known->front().value()}, {weight, node.optional_term(2)});
  enum class Activation : uint8_t { kNone, kSwish };
  static constexpr auto kActivations = std::to_array<EnumName>(
      {{Activation::kNone, "none"}, {Activation::kSwish, "silu"}, {Activation::kSwish, "swish"}});
  const bool is_activated =
      node.choice("activation", kActivations, Activation::kNone) == Activation::kSwish;
  return {(is_activated ? y.apply(kSilu) : y).id, padded.slice(2, x.size(2), INT64_MAX).id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention},
    {"CausalConvWithState", causal_conv_with_state,
     "The weight must be an initialiser or an input"},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding},
});

}  // namespace

Operators attention_operators() { return kOperators; }

}  // namespace revenant::onnx
