#include "revenant/tensor/functions/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/ops/composite/random.h"

namespace revenant {
namespace {

// Values are drawn on the CPU as T, so that a seed gives the same ones on every device.
template <typename T, typename Draw>
Tensor drawn(std::string_view name, const Shape& sizes, DType dtype, Device device,
             const Draw& draw) {
  if (is_tracing()) {
    fail(ErrorKind::kUnsupported, name,
         ": a program cannot draw random numbers from a generator. Use seeded_rand() or "
         "seeded_randn(), or pass them as an input.");
  }
  if (DispatchMode::current() != nullptr || device == kMeta) return empty(sizes, dtype, device);
  const Tensor values = empty(sizes, dtype_of<T>());
  std::generate_n(values.data_ptr<T>(), values.numel().value(),
                  [&] { return static_cast<T>(draw()); });
  return values.to(dtype).to(device);
}

template <typename Draw>
Tensor drawn_floats(std::string_view name, const Shape& sizes, DType dtype, Device device,
                    const Draw& draw) {
  if (!is_floating_point(dtype)) refuse(name, ": expected a floating dtype, but got ", dtype);
  return dtype == kFloat64 ? drawn<double>(name, sizes, dtype, device, draw)
                           : drawn<float>(name, sizes, dtype, device, draw);
}

}  // namespace

// SplitMix64. The standard library's distributions differ between implementations.
uint64_t Generator::next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31U;
}

double Generator::next_fraction() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

Tensor Generator::uniform(const Shape& sizes, double low, double high, DType dtype, Device device) {
  if (!(low <= high)) refuse("uniform: low, ", low, ", must not be above high, ", high);
  // Rounding to float32 must not reach `high`.
  const double top = dtype == kFloat64
                         ? std::nextafter(high, low)
                         : std::nextafter(static_cast<float>(high), static_cast<float>(low));
  return drawn_floats("uniform", sizes, dtype, device,
                      [&] { return std::min(low + (high - low) * next_fraction(), top); });
}

Tensor Generator::normal(const Shape& sizes, DType dtype, Device device) {
  return drawn_floats("normal", sizes, dtype, device, [&] {
    const double radius = std::sqrt(-2 * std::log1p(-next_fraction()));
    return radius * std::cos(2 * std::numbers::pi * next_fraction());
  });
}

Tensor Generator::integers(const Shape& sizes, int64_t low, int64_t high, Device device) {
  if (low >= high) refuse("integers: low, ", low, ", must be below high, ", high);
  const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const uint64_t unbiased_limit = UINT64_MAX - UINT64_MAX % span;
  return drawn<int64_t>("integers", sizes, kInt64, device, [&] {
    uint64_t bits = next();
    while (bits >= unbiased_limit) bits = next();
    return static_cast<uint64_t>(low) + bits % span;
  });
}

Generator& default_generator() {
  thread_local Generator generator;
  return generator;
}

void manual_seed(uint64_t seed) { default_generator() = Generator(seed); }

Tensor rand(const Shape& sizes, DType dtype, Device device) {
  return default_generator().uniform(sizes, 0, 1, dtype, device);
}

Tensor randn(const Shape& sizes, DType dtype, Device device) {
  return default_generator().normal(sizes, dtype, device);
}

Tensor randint(int64_t low, int64_t high, const Shape& sizes, Device device) {
  return default_generator().integers(sizes, low, high, device);
}

Tensor seeded_rand(const Tensor& seed, const Shape& sizes) {
  return call(ops::Random{}, {seed, list_operand(sizes)});
}

Tensor seeded_randn(const Tensor& seed, const Shape& sizes) {
  return call(ops::Random{.normal = true}, {seed, list_operand(sizes)});
}

}  // namespace revenant
