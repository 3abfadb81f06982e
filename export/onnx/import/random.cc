// Operators that draw random numbers from the program's seed.
#include <array>
#include <bit>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/importer.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/composite/random.h"
#include "revenant/tensor/ops/reductions.h"

namespace revenant::onnx {
namespace {

// Nodes with the same `seed` attribute draw the same numbers. Any others are independent.
Term draw(NodeReader& node, Term sizes, bool is_normal) {
  const auto* own_seed = node.find<double>("seed");
  const int64_t stream = own_seed != nullptr
                             ? ~int64_t{std::bit_cast<uint32_t>(static_cast<float>(*own_seed))}
                             : node.next_random_stream();
  return Term{&node, node.scope().seed}.then(ops::Random{is_normal, stream}, {sizes});
}

template <bool kIsNormal, bool kIsLike>
ValueIds distribution(NodeReader& node) {
  const Term sizes =
      kIsLike ? node.term(0).sizes() : Term{&node, node.list(node.required<Ints>("shape"))};
  const DType dtype = dtype_attribute(node, "dtype", kIsLike ? node.term(0).dtype() : kFloat32);
  if (!is_floating_point(dtype)) bad_format("cannot draw ", dtype);
  const double offset = node.real(kIsNormal ? "mean" : "low", 0);
  const double spread = kIsNormal ? node.real("scale", 1) : node.real("high", 1) - offset;
  const Term standard = draw(node, sizes, kIsNormal).to(internal::info_of(dtype).computed_as);
  return {(standard * spread + offset).to(dtype).id};
}

ValueIds bernoulli(NodeReader& node) {
  const Term chance = node.term(0);
  const DType dtype = dtype_attribute(node, "dtype", chance.dtype());
  return {(draw(node, chance.sizes(), false) < chance.to(kFloat32)).to(dtype).id};
}

// A class is drawn by counting the classes whose running total a uniform number has reached.
ValueIds multinomial(NodeReader& node) {
  const Term logits = node.term(0).to(kFloat64);
  const Term totals =
      logits.then(ops::Softmax{1}).then(ops::CumSum{}, {logits.list({1})}).unsqueeze({1});
  const Term points =
      draw(node, logits.list({logits.size(0), node.count("sample_size", 1), 1}), false);
  const Term classes =
      (totals.slice(2, 0, -1) <= points.to(kFloat64)).to(kInt64).reduce(ops::ReduceKind::kSum, {2});
  return {classes.to(dtype_attribute(node, "dtype", kInt32)).id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Bernoulli", bernoulli},
    {"Multinomial", multinomial},
    {"RandomNormal", distribution<true, false>},
    {"RandomNormalLike", distribution<true, true>},
    {"RandomUniform", distribution<false, false>},
    {"RandomUniformLike", distribution<false, true>},
});

}  // namespace

Operators random_operators() { return kOperators; }

}  // namespace revenant::onnx
