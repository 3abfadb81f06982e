#include "revenant/export/nam/activation.h"

#include <array>

#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/elementwise.h"

namespace revenant::nam {
namespace {

using enum ops::BinaryKind;
using enum ops::UnaryKind;

constexpr float kDefaultSlope = 0.01F;

// One use of an activation.
struct Use {
  Network& network;
  const Field& activation;
  Term x;
  int64_t channels;

  Field option(std::string_view key) const {
    static const Json kNoOptions;
    return (activation.is<Json::Object>() ? activation : Field(kNoOptions))[key];
  }
};

template <ops::UnaryKind Kind>
Term unary(const Use& use) {
  return use.x.apply(Kind);
}

Term hard_tanh(const Use& use) { return use.x.clamp(-1, 1); }

Term softsign(const Use& use) { return use.x.then(ops::Softsign{}); }

// The rational function that the format means by this name. A model that was trained with it
// depends on how it differs from tanh.
Term fast_tanh(const Use& use) {
  const Term x = use.x;
  const Term size = x.apply(kAbs);
  const Term square = x * x;
  const Term above =
      2.45550750702956 * (1 + size) + (0.893229853513558 + 0.821226666969744 * size) * square;
  const Term below =
      2.44506634652299 + (2.44506634652299 + square) * (size + 0.814642734961073 * square);
  return x * above / below;
}

Term leaky_relu(const Use& use) {
  return use.x.then(ops::Unary{kLeakyRelu, use.option("negative_slope").real_or(kDefaultSlope)});
}

Term prelu(const Use& use) {
  const Field slopes = use.option("negative_slopes");
  if (use.option("negative_slope").is_present() || !slopes.is_present()) return leaky_relu(use);
  if (slopes.size() != 1 && std::cmp_not_equal(slopes.size(), use.channels))
    slopes.expected(text("one slope, or one for each of the ", use.channels, " channels"));
  return use.x.apply(kPrelu, use.network.per_channel(slopes.reals()));
}

Term leaky_hard_tanh(const Use& use) {
  const float low = use.option("min_val").real_or(-1);
  const float high = use.option("max_val").real_or(1);
  if (low > high) use.activation.reject(text("min_val is ", low, ", above max_val, ", high));
  const Term below = (use.x - low).apply(kMinimum, 0);
  const Term above = (use.x - high).apply(kMaximum, 0);
  const Term leak_below = below * use.option("min_slope").real_or(kDefaultSlope);
  const Term leak_above = above * use.option("max_slope").real_or(kDefaultSlope);
  const Term leak = leak_below + leak_above;
  return use.x.clamp(low, high) + leak;
}

struct Activation {
  std::string_view name;
  Term (*apply)(const Use& use);
};

constexpr auto kActivations = std::to_array<Activation>({
    {"Tanh", unary<kTanh>},
    {"Hardtanh", hard_tanh},
    {"Fasttanh", fast_tanh},
    {"ReLU", unary<kRelu>},
    {"LeakyReLU", leaky_relu},
    {"PReLU", prelu},
    {"Sigmoid", unary<kSigmoid>},
    {"SiLU", unary<kSilu>},
    {"Hardswish", unary<kHardSwish>},
    {"LeakyHardtanh", leaky_hard_tanh},
    {"LeakyHardTanh", leaky_hard_tanh},
    {"Softsign", softsign},
});

}  // namespace

Signal activate(Network& network, const Field& activation, const Signal& x) {
  const Field name = activation.is<Json::Object>() ? activation["type"] : activation;
  return {name.one_of(kActivations).apply({network, activation, x.term, x.channels}), x.channels};
}

}  // namespace revenant::nam
