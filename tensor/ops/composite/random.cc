#include "revenant/tensor/ops/composite/random.h"

#include <numbers>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/term.h"

namespace revenant::ops {
namespace {

// Words of 32 bits are held in int64, where no product below overflows.
constexpr int64_t kWord = int64_t{1} << 32;

Term low_word(Term x) { return x.apply(BinaryKind::kBitAnd, kWord - 1); }
Term flipped(Term x, const TermOrNumber& bits) { return x.apply(BinaryKind::kBitXor, bits); }

// A bijection of words in which each bit of the input flips about half of the output's.
Term mixed(Term x) {
  x = low_word(flipped(x, x / (1 << 16)) * 0x21F0AAAD);
  x = low_word(flipped(x, x / (1 << 15)) * 0x735A2D97);
  return flipped(x, x / (1 << 15));
}

}  // namespace

Metas Random::infer(Operands in) const {
  if (in[0].dtype != kInt64 || !in[0].numel().same_as(1))
    refuse("the seed must be one int64, but is ", in[0]);
  return dense_result(kFloat32, in.values(1));
}

ValueIds Random::decompose(Composer& out, const ValueIds& in) const {
  const Term seed = Term{&out, in[0]}.reshape({});
  const Term sizes = Term{&out, in[1]}.to(kInt64);
  const Term low = mixed(low_word(seed));
  const Term high = mixed(flipped(low_word((seed - low_word(seed)) / kWord), stream & (kWord - 1)));
  const Term first_key = mixed(flipped(low, high));
  const Term second_key = mixed(low_word(low + first_key + 1));
  const auto uniform = [&](Term place) {
    const Term bits = mixed(flipped(mixed(low_word(place + first_key)), second_key));
    constexpr int kFractionBits = 24;
    return (bits / (kWord >> kFractionBits)).to(kFloat32) / (1 << kFractionBits);
  };
  const Term places = sizes.reduce(ReduceKind::kProd, {}, true).range();
  if (!normal) return {uniform(places).reshape({sizes}).id};
  // The Box-Muller transform.
  const Term radius =
      ((1 - uniform(places * 2)).apply(UnaryKind::kLog) * -2).apply(UnaryKind::kSqrt);
  const Term angle = uniform(places * 2 + 1) * (2 * std::numbers::pi);
  return {(radius * angle.apply(UnaryKind::kCos)).reshape({sizes}).id};
}

}  // namespace revenant::ops
