// Every op's axis rules are checked against what its kernels do with real values.
#include <set>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/op_cases.h"

namespace revenant::test {
namespace {

using Kind = AxisRule::Kind;

// Whether the rule lets place `to` of a result read place `from` of the operand `source`.
bool may_read(const AxisRule& rule, const Tensors& operands, AxisOf source, int64_t from,
              int64_t to) {
  const auto size_of = [&](AxisOf place) {
    return operands[place.tensor].sizes()[place.axis].value();
  };
  const auto any_tap = [&](int64_t place, const auto& is_hit) {
    for (int64_t tap = 0; tap < rule.window.taps; ++tap) {
      if (is_hit(rule.window.start.value() + place * rule.window.stride +
                 tap * rule.window.dilation))
        return true;
    }
    return false;
  };
  const auto spreads = [&] { return any_tap(from, [&](int64_t at) { return at == to; }); };
  switch (rule.kind) {
    case Kind::kIndependent:
      return from == to;
    case Kind::kWindowed:
      return any_tap(to, [&](int64_t at) { return at == from; });
    case Kind::kSpread:
      return spreads();
    case Kind::kOverwritten:
      return source.tensor == 0 ? from == to : spreads();
    case Kind::kScanned:
      return rule.window.stride > 0 ? from <= to : from >= to;
    case Kind::kJoined:
      for (size_t part = 0; part < source.tensor; ++part) from += size_of(rule.operands[part]);
      return from == to;
    case Kind::kRepeated:
      return from == to % size_of(source);
    default:
      return true;
  }
}

class RuleCheck {
 public:
  // Throws if the call is not valid.
  RuleCheck(OpCase made, uint32_t seed)
      : op_(std::move(made.op)), operands_(std::move(made.operands)), generator_(seed) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i].defined() && !op_.signature().is_host(i))
        operands_[i] = random_like(operands_[i]);
    }
    results_ = run(operands_);
  }

  // Gives the number of rules.
  size_t check() {
    Metas metas;
    metas.reserve(operands_.size());
    std::vector<const TensorMeta*> in;
    for (const Tensor& operand : operands_)
      in.push_back(operand.defined() ? &metas.emplace_back(meta_of(operand)) : nullptr);
    const AxisRules rules = op_.axes(in, op_.infer(in));
    std::set<std::pair<size_t, size_t>> described;
    for (const AxisRule& rule : rules) {
      for (const AxisOf& result : rule.results)
        EXPECT_TRUE(described.emplace(result.tensor, result.axis).second);
      if (rule.kind == Kind::kRegrouped) {
        EXPECT_TRUE(close(flatten(results_[0]), flatten(operands_[0]).to(kFloat64), 0));
      } else if (rule.kind == Kind::kIndependent || rule.kind == Kind::kRepeated) {
        check_flipping(rule);
      }
      for (const AxisOf& source : rule.operands) check_reach(rule, source);
    }
    return rules.size();
  }

 private:
  // Integers are 0 or -1, which are indices of any axis.
  Tensor random_like(const Tensor& like) {
    const Tensor noise = generator_.uniform(like.sizes(), 0.5, 1.5);
    return (is_floating_point(like.dtype()) ? noise : -floor(noise)).to(like.dtype());
  }

  Tensors run(Tensors operands) const {
    if (op_.as<ops::Assign>() != nullptr) operands[0] = operands[0].clone();
    Tensors results = dispatch(op_, operands);
    for (Tensor& result : results) result = result.to(kFloat64).clone();
    return results;
  }

  // If every place is treated alike, reversing the operands reverses the results.
  void check_flipping(const AxisRule& rule) {
    Tensors flipped = operands_;
    for (const auto& [tensor, axis] : rule.operands)
      flipped[tensor] = flip(flipped[tensor], {static_cast<int64_t>(axis)});
    const Tensors results = run(flipped);
    for (const auto& [tensor, axis] : rule.results)
      EXPECT_TRUE(close(flip(results[tensor], {static_cast<int64_t>(axis)}), results_[tensor]));
  }

  // Changing one place of an operand may change only the places that the rule says read it.
  void check_reach(const AxisRule& rule, AxisOf source) {
    const auto* pad = op_.as<ops::Pad>();
    const int64_t size = operands_[source.tensor].sizes()[source.axis].value();
    for (int64_t from = 0; from < size; ++from) {
      Tensors changed = operands_;
      changed[source.tensor] = changed[source.tensor].clone();
      const Tensor part = select(changed[source.tensor], source.axis, from);
      part.copy_(random_like(part));
      const Tensors results = run(changed);
      for (const auto& [tensor, axis] : rule.results) {
        for (int64_t to = 0; to < results[tensor].size(axis); ++to) {
          const Dim read = rule.window.start + to;
          const bool is_padding = pad != nullptr && (read < 0 || read >= size);
          if (is_padding || may_read(rule, operands_, source, from, to)) continue;
          EXPECT_TRUE(close(select(results[tensor], axis, to), select(results_[tensor], axis, to)))
              << "axis " << source.axis << " of operand " << source.tensor << ": " << from
              << " reaches " << to;
        }
      }
    }
  }

  Op op_;
  Tensors operands_;
  Generator generator_;
  Tensors results_;
};

TEST(AxisRules, DescribeWhatEveryOpComputes) {
  for (const OpType* type : ops::all_types()) {
    // These read no operand's elements as data.
    if (type->signature.is_meta_only || type->name == ops::Arange::kName) continue;
    // Each of its results depends on every element.
    if (type->name == ops::DynamicQuantize::kName) continue;
    // Its rules are those of the ops that it decomposes into.
    if (type->decompose != nullptr && type->axes == nullptr) continue;
    size_t rules = 0;
    for (uint32_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
      SCOPED_TRACE(testing::Message() << type->name << ", seed " << seed);
      try {
        rules += RuleCheck(op_case(*type, seed).value(), seed).check();
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), ErrorKind::kArgument) << error.what();
      }
    }
    ASSERT_GT(rules, 30) << type->name << " needs axis rules";
  }
}

}  // namespace
}  // namespace revenant::test
