#include "revenant/cpu/fourier/passes.h"

#include <array>

#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fourier/passes.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

template <typename Tag>
class Passes {
 public:
  using T = hn::TFromD<Tag>;

  static FourierPasses<T> table() {
    return {kLanes, butterflies, turn, copy_rows, multiply, untangle, separate, interleave};
  }

 private:
  using Vector = hn::Vec<Tag>;
  using In = Parts<const T>;
  using Out = Parts<T>;
  static constexpr Tag kTag{};
  static constexpr int64_t kLanes = hn::MaxLanes(kTag);

  struct Complex {
    Vector re;
    Vector im;

    static HWY_INLINE Complex load(In from) {
      return {hn::LoadU(kTag, from.re), hn::LoadU(kTag, from.im)};
    }
    static HWY_INLINE Complex repeat(In from) {
      return {hn::Set(kTag, *from.re), hn::Set(kTag, *from.im)};
    }
    HWY_INLINE void store(Out to) const {
      hn::StoreU(re, kTag, to.re);
      hn::StoreU(im, kTag, to.im);
    }
    HWY_INLINE Complex operator+(const Complex& b) const {
      return {hn::Add(re, b.re), hn::Add(im, b.im)};
    }
    HWY_INLINE Complex operator-(const Complex& b) const {
      return {hn::Sub(re, b.re), hn::Sub(im, b.im)};
    }
    HWY_INLINE Complex operator*(const Complex& b) const {
      return {hn::NegMulAdd(im, b.im, hn::Mul(re, b.re)), hn::MulAdd(im, b.re, hn::Mul(re, b.im))};
    }
    // This, plus `b` times a real factor.
    HWY_INLINE Complex plus(const Complex& b, T factor) const {
      const Vector f = hn::Set(kTag, factor);
      return {hn::MulAdd(b.re, f, re), hn::MulAdd(b.im, f, im)};
    }
    HWY_INLINE Complex times_i() const { return {hn::Neg(im), re}; }
  };

  // A transform of an odd length. Inputs that mirror each other share their products.
  template <typename Read, typename Write>
  static HWY_INLINE void odd_butterfly(int radix, In roots, const Read& read, const Write& write) {
    std::array<Complex, kLargestRadix / 2 + 1> sums;
    std::array<Complex, kLargestRadix / 2 + 1> differences;
    const Complex first = read(0);
    Complex total = first;
    for (int j = 1; j <= radix / 2; ++j) {
      sums[j] = read(j) + read(radix - j);
      differences[j] = read(j) - read(radix - j);
      total = total + sums[j];
    }
    write(0, total);
    for (int k = 1; k <= radix / 2; ++k) {
      Complex even = first;
      Complex odd{hn::Zero(kTag), hn::Zero(kTag)};
      for (int j = 1, root = k; j <= radix / 2; ++j, root += root + k < radix ? k : k - radix) {
        even = even.plus(sums[j], roots.re[root]);
        odd = odd.plus(differences[j], roots.im[root]);
      }
      write(k, even + odd.times_i());
      write(radix - k, even - odd.times_i());
    }
  }

  // A kRadix of 0 stands for any odd one.
  template <int kRadix>
  static void butterflies_of(int any_radix, int64_t groups, int64_t columns, In twiddles, In in,
                             Out out) {
    const int radix = kRadix != 0 ? kRadix : any_radix;
    for (int64_t group = 0; group < groups; ++group) {
      const In factors = twiddles + (group + 1) * radix;
      for (int64_t column = 0; column < columns; column += kLanes) {
        const auto read = [&](int j) HWY_ATTR {
          return Complex::load(in + ((j * groups + group) * columns + column));
        };
        const auto write = [&](int k, const Complex& y) HWY_ATTR {
          (k == 0 ? y : y * Complex::repeat(factors + k))
              .store(out + ((group * radix + k) * columns + column));
        };
        if constexpr (kRadix == 2) {
          const Complex a = read(0);
          const Complex b = read(1);
          write(0, a + b);
          write(1, a - b);
        } else if constexpr (kRadix == 4) {
          const Complex even_sum = read(0) + read(2);
          const Complex even_difference = read(0) - read(2);
          const Complex odd_sum = read(1) + read(3);
          const Complex odd_difference = (read(1) - read(3)).times_i();
          write(0, even_sum + odd_sum);
          write(1, even_difference - odd_difference);
          write(2, even_sum - odd_sum);
          write(3, even_difference + odd_difference);
        } else {
          odd_butterfly(radix, twiddles, read, write);
        }
      }
    }
  }

  static void butterflies(int radix, int64_t groups, int64_t columns, In twiddles, In in, Out out) {
    auto* pass = butterflies_of<0>;
    if (radix == 2) pass = butterflies_of<2>;
    if (radix == 4) pass = butterflies_of<4>;
    if constexpr (kLanes > 4) {  // Only the wide targets are worth the code.
      if (radix == 3) pass = butterflies_of<3>;
      if (radix == 5) pass = butterflies_of<5>;
    }
    pass(radix, groups, columns, twiddles, in, out);
  }

  static void multiply(int64_t count, In factors, In in, Out out) {
    for (int64_t i = 0; i < count; i += kLanes)
      (Complex::load(in + i) * Complex::load(factors + i)).store(out + i);
  }

  static void turn(int64_t rows, int64_t columns, In twiddles, In in, Out out) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      for (int64_t column = 0; column < columns; column += kLanes) {
        Vector squares[2][kLanes];
        for (int64_t i = 0; i < kLanes; ++i) {
          const int64_t at = (row + i) * columns + column;
          const Complex product = Complex::load(in + at) * Complex::load(twiddles + at);
          squares[0][i] = product.re;
          squares[1][i] = product.im;
        }
        if constexpr (kLanes > 1) {
          for (auto& square : squares) transpose_square(square);
        }
        for (int64_t i = 0; i < kLanes; ++i)
          Complex{squares[0][i], squares[1][i]}.store(out + ((column + i) * rows + row));
      }
    }
  }

  static void copy_rows(int64_t rows, int64_t columns, In in, int64_t in_stride, Out out,
                        int64_t out_stride) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; i += kLanes)
        Complex::load(in + (row * in_stride + i)).store(out + (row * out_stride + i));
    }
  }

  static void untangle(int64_t half, T scale, In twiddles, In in, Out out) {
    const Vector factor = hn::Set(kTag, scale);
    for (int64_t k = 0; k <= half; k += kLanes) {
      const Complex a = Complex::load(in + k);
      const Complex mirror = Complex::load(in + (half - k - (kLanes - 1)));
      const Complex b{hn::Reverse(kTag, mirror.re), hn::Neg(hn::Reverse(kTag, mirror.im))};
      const Complex y = a + b + Complex::load(twiddles + k) * (a - b);
      Complex{hn::Mul(y.re, factor), hn::Mul(y.im, factor)}.store(out + k);
    }
  }

  static void separate(int64_t count, const T* pairs, Out out) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      Complex value;
      hn::LoadInterleaved2(kTag, pairs + 2 * i, value.re, value.im);
      value.store(out + i);
    }
    HWY_UNROLL(1)
    for (; i < count; ++i) {
      out.re[i] = pairs[2 * i];
      out.im[i] = pairs[2 * i + 1];
    }
  }

  static void interleave(int64_t count, In in, T scale, T* pairs) {
    const Vector factor = hn::Set(kTag, scale);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      const Complex value = Complex::load(in + i);
      hn::StoreInterleaved2(hn::Mul(value.re, factor), hn::Mul(value.im, factor), kTag,
                            pairs + 2 * i);
    }
    HWY_UNROLL(1)
    for (; i < count; ++i) {
      pairs[2 * i] = in.re[i] * scale;
      pairs[2 * i + 1] = in.im[i] * scale;
    }
  }
};

FourierPasses<float> float_passes() { return Passes<FloatTag>::table(); }

#if HWY_TARGET == HWY_STATIC_TARGET
FourierPasses<double> double_passes() { return Passes<hn::CappedTag<double, 1>>::table(); }
#endif

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(float_passes);

template <>
FourierPasses<float> fourier_passes() {
  return HWY_DYNAMIC_DISPATCH(float_passes)();
}

template <>
FourierPasses<double> fourier_passes() {
  return HWY_STATIC_DISPATCH(double_passes)();
}

}  // namespace revenant::cpu
#endif
