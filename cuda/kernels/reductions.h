// Kernels that combine elements along axes or in windows.
#pragma once

#include "revenant/cuda/kernels/elements.h"

namespace revenant::cuda::kernels {

// The type in which long sums of T are kept.
template <typename T>
using Wide = std::conditional_t<kIsFloat<T>, double, int64_t>;

template <typename T, typename Term>
REVENANT_DEVICE T warp_sum(int64_t count, const Term& term) {
  return warp_fold(count, T{0}, term, [](T a, T b) { return plus(a, b); });
}

// Stores a value that the whole warp holds.
template <typename T>
REVENANT_DEVICE void warp_store(const Array& out, int64_t index, T value) {
  warp_each(1, [&](int64_t) { store(out, index, value); });
}

// A mean, and the rounding error that it has.
struct Mean {
  double rounded;
  double residue;
};

// A normalisation subtracts the mean and magnifies what is left, its error included. Float32 values
// are summed in a wider type; float64 ones take a second pass.
template <typename T, typename Term>
REVENANT_DEVICE Mean warp_mean(int64_t count, const Term& term) {
  const auto divisor = static_cast<double>(count);
  const double mean = warp_sum<double>(count, term) / divisor;
  if (!std::is_same_v<T, double>) return {mean, 0};
  const double residue = warp_sum<double>(count, [&](int64_t i) { return term(i) - mean; });
  return {mean, std::isfinite(mean + residue) ? residue / divisor : 0};
}

template <typename T>
REVENANT_DEVICE T reduce(const Reduce& op, int64_t first) {
  using Kind = Reduce::Kind;
  using Sum = Wide<T>;
  const int64_t count = op.reduced.count;
  const auto term = [&](int64_t i) -> Sum {
    return load<T>(op.x, first + locate(op.reduced, i).in[0]);
  };
  if (op.kind == Kind::kL2) {
    const double norm = std::sqrt(warp_sum<double>(count, [&](int64_t i) {
      const auto value = static_cast<double>(term(i));
      return value * value;
    }));
    return kIsFloat<T> ? static_cast<T>(norm) : static_cast<T>(saturate(norm, op.x));
  }
  if constexpr (kIsFloat<T>) {
    if (op.kind == Kind::kMean) {
      const Mean mean = warp_mean<T>(count, term);
      return static_cast<T>(mean.rounded + mean.residue);
    }
  }
  Sum start = op.kind == Kind::kProd ? 1 : 0;
  if (op.kind == Kind::kMax) start = lowest<Sum>(op.x);
  if (op.kind == Kind::kMin) start = highest<Sum>(op.x);
  const Sum total = warp_fold(count, start, term, [&](Sum a, Sum b) {
    if (op.kind == Kind::kMax) return larger(a, b);
    if (op.kind == Kind::kMin) return smaller(a, b);
    return op.kind == Kind::kProd ? times(a, b) : plus(a, b);
  });
  const bool divides = op.kind == Kind::kMean && count > 0;
  return static_cast<T>(divides ? total / static_cast<Sum>(count) : total);
}

REVENANT_DEVICE void run(const Reduce& op, int64_t item) {
  const int64_t first = locate(op.kept, item).in[0];
  with_number(op.x, [&]<typename T>(T) { warp_store(op.out, item, reduce<T>(op, first)); });
}

REVENANT_DEVICE void run(const ArgReduce& op, int64_t line) {
  const int64_t first = locate(op.lines, line, 0);
  with_number(op.x, [&]<typename T>(T) {
    const auto beats = [&](T a, T b) {
      return !is_nan(b) && (is_nan(a) || (op.largest ? a > b : a < b));
    };
    const auto better = [&](int64_t i, int64_t j) {
      const T a = load<T>(op.x, first + i * op.lines.inner);
      const T b = load<T>(op.x, first + j * op.lines.inner);
      if (beats(a, b) || beats(b, a)) return beats(a, b) ? i : j;
      return op.last_of_equals ? larger(i, j) : smaller(i, j);
    };
    warp_store(op.out, line,
               warp_fold(op.lines.length, int64_t{0}, [](int64_t i) { return i; }, better));
  });
}

REVENANT_DEVICE void run(const Softmax& op, int64_t line) {
  const int64_t first = locate(op.lines, line, 0);
  const int64_t length = op.lines.length;
  with_float(op.x.dtype, [&]<typename T>(T) {
    const auto x = [&](int64_t i) { return load<T>(op.x, first + i * op.lines.inner); };
    const T top = warp_fold(length, lowest<T>(op.x), x, [](T a, T b) { return larger(a, b); });
    const auto sum =
        static_cast<T>(warp_sum<double>(length, [&](int64_t i) { return std::exp(x(i) - top); }));
    const T log_sum = std::log(sum);
    warp_each(length, [&](int64_t i) {
      const T shifted = x(i) - top;
      store(op.out, first + i * op.lines.inner,
            op.log ? shifted - log_sum : std::exp(shifted) / sum);
    });
  });
}

REVENANT_DEVICE void run(const LayerNorm& op, int64_t line) {
  const int64_t first = line * op.length;
  const auto length = static_cast<double>(op.length);
  with_float(op.x.dtype, [&]<typename T>(T) {
    const auto x = [&](int64_t i) -> double { return load<T>(op.x, first + i); };
    const Mean mean = warp_mean<T>(op.length, x);
    const auto centred = [&](int64_t i) { return x(i) - mean.rounded - mean.residue; };
    const double squares =
        warp_sum<double>(op.length, [&](int64_t i) { return centred(i) * centred(i); });
    const double scale = 1 / std::sqrt(squares / length + op.eps);
    warp_each(op.length, [&](int64_t i) {
      const Offsets<2> at = locate(op.affine, first + i);
      const auto normal = static_cast<T>(centred(i) * scale);
      store(op.out, first + i,
            normal * load_or<T>(op.weight, at.in[0], 1) + load_or<T>(op.bias, at.in[1], 0));
    });
    if (op.mean.data == nullptr) return;
    warp_store(op.mean, line, static_cast<T>(mean.rounded + mean.residue));
    warp_store(op.inverse_deviation, line, static_cast<T>(scale));
  });
}

REVENANT_DEVICE void run(const CumSum& op, int64_t line) {
  const int64_t first = locate(op.lines, line, 0);
  with_number(op.x, [&]<typename T>(T) {
    Wide<T> sum = 0;
    for (int64_t i = 0; i < op.lines.length; ++i) {
      const int64_t at = first + (op.reverse ? op.lines.length - 1 - i : i) * op.lines.inner;
      const Wide<T> next = plus<Wide<T>>(sum, load<T>(op.x, at));
      store(op.out, at, static_cast<T>(op.exclusive ? sum : next));
      sum = next;
    }
  });
}

// Each element counts those that come before it, and gives up once they are k.
REVENANT_DEVICE void run(const TopK& op, int64_t item) {
  const int64_t line = item / op.lines.length;
  const int64_t place = item % op.lines.length;
  const int64_t first = locate(op.lines, line, 0);
  with_number(op.x, [&]<typename T>(T) {
    const auto beats = [&](T a, T b) { return op.largest ? is_above(a, b) : is_above(b, a); };
    const T value = load<T>(op.x, first + place * op.lines.inner);
    int64_t rank = 0;
    for (int64_t i = 0; i < op.lines.length && rank < op.k; ++i) {
      const T other = load<T>(op.x, first + i * op.lines.inner);
      if (i < place ? !beats(value, other) : beats(other, value)) ++rank;
    }
    if (rank >= op.k) return;
    const int64_t to = locate(Lines{op.k, op.lines.inner}, line, rank);
    store(op.values, to, value);
    store(op.indices, to, place);
  });
}

// The places from `first` up to `end`, a dilation apart, at which a window meets a range.
struct Taps {
  int64_t first, end, count;
};

REVENANT_DEVICE Taps taps_within(const Pool::Axis& axis, int64_t output, int64_t low,
                                 int64_t high) {
  const int64_t origin = output * axis.stride - axis.before;
  const auto taps_below = [&](int64_t bound) {
    return clamp<int64_t>((bound - origin + axis.dilation - 1) / axis.dilation, 0, axis.taps);
  };
  const int64_t first = taps_below(low);
  const int64_t end = taps_below(high);
  return {origin + first * axis.dilation, origin + end * axis.dilation, end - first};
}

// Calls visit(offset in the plane, the same in column-major order) for each element of a window.
template <typename Visit>
REVENANT_DEVICE void for_each_tap(const Pool::Axis (&axes)[3], const Taps (&taps)[3],
                                  const Visit& visit) {
  for (int64_t i = taps[0].first; i < taps[0].end; i += axes[0].dilation) {
    for (int64_t j = taps[1].first; j < taps[1].end; j += axes[1].dilation) {
      for (int64_t k = taps[2].first; k < taps[2].end; k += axes[2].dilation) {
        visit((i * axes[1].in + j) * axes[2].in + k, (k * axes[1].in + j) * axes[0].in + i);
      }
    }
  }
}

REVENANT_DEVICE void run(const Pool& op, int64_t item) {
  Taps taps[3];
  int64_t plane = item;
  int64_t counted = 1;
  for (int i = 2; i >= 0; --i) {
    const Pool::Axis& axis = op.axes[i];
    const int64_t output = plane % axis.out;
    plane /= axis.out;
    taps[i] = taps_within(axis, output, 0, axis.in);
    counted *= op.count_include_pad
                   ? taps_within(axis, output, -axis.before, axis.in + axis.after).count
                   : taps[i].count;
  }
  const int64_t first = plane * op.axes[0].in * op.axes[1].in * op.axes[2].in;
  if (!op.is_max) {
    return with_float(op.x.dtype, [&]<typename T>(T) {
      double sum = 0;
      for_each_tap(op.axes, taps,
                   [&](int64_t offset, int64_t) { sum += load<T>(op.x, first + offset); });
      store(op.out, item, static_cast<T>(sum / static_cast<double>(counted)));
    });
  }
  with_number(op.x, [&]<typename T>(T) {
    T best = lowest<T>(op.x);
    int64_t index = -1;
    for_each_tap(op.axes, taps, [&](int64_t offset, int64_t column_major) {
      const T value = load<T>(op.x, first + offset);
      if (index >= 0 && !is_above(value, best)) return;
      best = value;
      index = first + (op.column_major ? column_major : offset);
    });
    store(op.out, item, best);
    if (op.indices.data != nullptr) store(op.indices, item, index);
  });
}

REVENANT_DEVICE void run(const IntegerProduct& op, int64_t item) {
  const auto [a, b] = locate(op.walk, item).in;
  int64_t sum = 0;
  for (int64_t i = 0; i < op.depth; ++i) {
    sum = plus(sum, times(load<int64_t>(op.a, a + i * op.a_stride),
                          load<int64_t>(op.b, b + i * op.b_stride)));
  }
  store(op.out, item, sum);
}

}  // namespace revenant::cuda::kernels
