#include <complex>
#include <numbers>

#include "tests/cpu/harness.h"

namespace revenant::cpu {
namespace {

using Complex = std::complex<Number>;

class Fourier : public KernelTest {
 protected:
  // x is [outer, places, inner, parts], and is transformed along axis 1.
  void check(const ops::Dft& op, DType dtype, int64_t length, int64_t places, int64_t inner) {
    SCOPED_TRACE(testing::Message() << "length " << length << " of " << places << ", inverse "
                                    << op.inverse << ", one-sided " << op.onesided);
    const bool is_real = op.onesided ? !op.inverse : one_in(3);
    const Array x = random_array(dtype, {2, places, inner, is_real ? 1 : 2});
    const Array expected = reference(op, x, length);
    const Array actual =
        run(op, {x, {kInt64, {1}, {static_cast<Number>(length)}}, {kInt64, {1}, {1}}},
            {.first_constant = 1})[0];
    const double size = std::sqrt(static_cast<double>(length));
    const double bound = (dtype == kFloat32 ? 3e-6 : 1e-14) * (op.inverse ? 1 / size : size);
    EXPECT_TRUE(matches(actual, expected, 0, bound));
  }

 private:
  static Array reference(const ops::Dft& op, const Array& x, int64_t length) {
    std::vector<Complex> roots;
    for (int64_t k = 0; k < length; ++k)
      roots.push_back(
          std::polar<Number>(1, (op.inverse ? 2 : -2) * std::numbers::pi_v<Number> * k / length));
    const bool gives_real = op.onesided && op.inverse;
    const int64_t places = op.onesided && !op.inverse ? length / 2 + 1 : length;
    return tabulate(x.dtype, {2, places, x.sizes[2], gives_real ? 1 : 2}, [&](const Ints& at) {
      const int64_t parts = x.sizes[3];
      const int64_t line = (at[0] * x.sizes[1] * x.sizes[2] + at[2]) * parts;
      Complex sum = 0;
      for (int64_t j = 0; j < length; ++j) {
        const bool is_mirrored = gives_real && 2 * j > length;
        const int64_t place = is_mirrored ? length - j : j;
        if (place >= x.sizes[1]) continue;
        const Number* given = &x.values[line + place * x.sizes[2] * parts];
        const Complex value(given[0], parts == 2 ? given[1] : 0);
        sum += (is_mirrored ? std::conj(value) : value) * roots[j * at[1] % length];
      }
      return (at[3] == 0 ? sum.real() : sum.imag()) / (op.inverse ? length : 1);
    });
  }
};
REVENANT_TEST_EACH_TARGET(Fourier);

TEST_P(Fourier, EveryShortLength) {
  for (int64_t length = 1; length <= 76; ++length) {
    for (const bool inverse : {false, true}) {
      check({inverse, !one_in(3)}, one_in(4) ? kFloat64 : kFloat32, length,
            one_in(3) ? between(0, length + 2) : length, between(1, 2));
    }
  }
}

TEST_P(Fourier, LengthsOfAudioFrames) {
  for (const int64_t length : {400, 480, 512, 514, 960}) {
    check({.onesided = true}, kFloat32, length, length, 1);
    check({true, true}, kFloat32, length, length / 2 + 1, 1);
  }
}

}  // namespace
}  // namespace revenant::cpu
