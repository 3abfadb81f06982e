#include "revenant/cpu/reduce/vector_reduce.h"

#include <algorithm>
#include <cmath>

#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/vector_reduce.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/elementwise/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

using Kind = ops::Reduce::Kind;

// A lane adds this many terms in float32 before they move to a sum that loses nothing.
constexpr int64_t kTermsPerRound = 16;

// A running sum in each lane, with its rounding error kept beside it.
class LaneSums {
 public:
  HWY_INLINE explicit LaneSums(Floats first) : sum_(first), error_(hn::Zero(kFloats)) {}

  HWY_INLINE void add(Floats term) {
    const Floats next = hn::Add(sum_, term);
    const Floats added = hn::Sub(next, sum_);
    error_ = hn::Add(error_, hn::Add(hn::Sub(sum_, hn::Sub(next, added)), hn::Sub(term, added)));
    sum_ = next;
  }
  // The error is NaN once the sum is infinite.
  HWY_INLINE Floats total() const {
    return hn::Add(sum_, hn::IfThenZeroElse(hn::IsNaN(error_), error_));
  }

 private:
  Floats sum_;
  Floats error_;
};

// The sum of term(i) for i from `first` up to `end`.
template <typename Term>
HWY_INLINE Floats sum_round(int64_t first, int64_t end, const Term& term) {
  Floats even = hn::Zero(kFloats);
  Floats odd = even;
  for (; first + 1 < end; first += 2) {
    even = hn::Add(even, term(first));
    odd = hn::Add(odd, term(first + 1));
  }
  return hn::Add(first < end ? hn::Add(even, term(first)) : even, odd);
}

// The sum of term(i) for i below `count`.
template <typename Term>
HWY_INLINE Floats sum_terms(int64_t count, const Term& term) {
  if (count <= kTermsPerRound) return sum_round(0, count, term);
  LaneSums sums(hn::Zero(kFloats));
  for (int64_t i = 0; i < count; i += kTermsPerRound) {
    sums.add(sum_round(i, std::min(i + kTermsPerRound, count), term));
  }
  return sums.total();
}

// The sum of map(x[i]) over a contiguous row.
template <typename Map>
HWY_INLINE float sum_row(const float* x, int64_t length, const Map& map) {
  const int64_t whole = length / kFloatLanes;
  const int64_t rest = length - whole * kFloatLanes;
  Floats sum = sum_terms(
      whole, [&](int64_t i) HWY_ATTR { return map(hn::LoadU(kFloats, x + i * kFloatLanes)); });
  if (rest > 0) {
    const Floats last = map(hn::LoadN(kFloats, x + whole * kFloatLanes, rest));
    sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(kFloats, rest), last));
  }
  return hn::ReduceSum(kFloats, sum);
}

struct Unchanged {
  HWY_INLINE Floats operator()(Floats x) const { return x; }
};

// A sum in float64 for each lane. Means are made from these, because a normalisation subtracts the
// mean and magnifies what is left: the mean of equal values must be exactly that value.
class WideSums {
 public:
  HWY_INLINE WideSums() : lower_(hn::Zero(kDoubles)), upper_(lower_) {}

  // Adds min(count, kFloatLanes) values.
  HWY_INLINE void add(const float* x, int64_t count) {
    if (count >= kFloatLanes) {
      // Widening each half as it is loaded saves a shuffle.
      lower_ = hn::Add(lower_, hn::PromoteTo(kDoubles, hn::LoadU(kHalf, x)));
      upper_ = hn::Add(upper_, hn::PromoteTo(kDoubles, hn::LoadU(kHalf, x + kFloatLanes / 2)));
      return;
    }
    const Floats values = hn::LoadN(kFloats, x, count);
    lower_ = hn::Add(lower_, hn::PromoteLowerTo(kDoubles, values));
    upper_ = hn::Add(upper_, hn::PromoteUpperTo(kDoubles, values));
  }
  HWY_INLINE void add(const WideSums& other) {
    lower_ = hn::Add(lower_, other.lower_);
    upper_ = hn::Add(upper_, other.upper_);
  }
  HWY_INLINE double sum_of_lanes() const {
    return hn::ReduceSum(kDoubles, hn::Add(lower_, upper_));
  }
  HWY_INLINE Floats times(double factor) const {
    const Doubles factors = hn::Set(kDoubles, factor);
    return hn::Combine(kFloats, hn::DemoteTo(kHalf, hn::Mul(upper_, factors)),
                       hn::DemoteTo(kHalf, hn::Mul(lower_, factors)));
  }

 private:
  static constexpr hn::Half<FloatTag> kHalf{};
  static constexpr hn::Repartition<double, FloatTag> kDoubles{};
  using Doubles = hn::Vec<hn::Repartition<double, FloatTag>>;

  Doubles lower_;
  Doubles upper_;
};

// The sums of up to kFloatLanes adjoining columns, whose `length` values are `stride` apart.
HWY_INLINE WideSums sum_columns_widely(const float* x, int64_t length, int64_t stride,
                                       int64_t lanes) {
  WideSums even;
  WideSums odd;
  int64_t i = 0;
  for (; i + 1 < length; i += 2) {
    even.add(x + i * stride, lanes);
    odd.add(x + (i + 1) * stride, lanes);
  }
  if (i < length) even.add(x + i * stride, lanes);
  even.add(odd);
  return even;
}

HWY_INLINE double mean_of_row(const float* x, int64_t length) {
  const int64_t whole = length / kFloatLanes;
  const int64_t rest = length - whole * kFloatLanes;
  WideSums sums = sum_columns_widely(x, whole, kFloatLanes, kFloatLanes);
  if (rest > 0) sums.add(x + whole * kFloatLanes, rest);
  return sums.sum_of_lanes() / static_cast<double>(length);
}

// The larger or smaller of the two; NaN if either is.
template <bool kLargest>
HWY_INLINE Floats better(Floats best, Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x, kLargest ? at_least(best, x) : at_most(best, x));
}

template <bool kLargest>
HWY_INLINE float best_of_row(const float* x, int64_t length) {
  Floats best = length >= kFloatLanes ? hn::LoadU(kFloats, x + length - kFloatLanes)
                                      : hn::LoadNOr(splat(*x), kFloats, x, length);
  for (int64_t j = 0; j + kFloatLanes < length; j += kFloatLanes) {
    best = better<kLargest>(best, hn::LoadU(kFloats, x + j));
  }
  if (!hn::AllFalse(kFloats, hn::IsNaN(best))) return NAN;
  return kLargest ? hn::ReduceMax(kFloats, best) : hn::ReduceMin(kFloats, best);
}

template <bool kLargest>
HWY_INLINE Floats best_of_columns(const float* x, int64_t length, int64_t stride, int64_t lanes) {
  Floats best = load_up_to(x, lanes);
  for (int64_t i = 1; i < length; ++i) {
    best = better<kLargest>(best, load_up_to(x + i * stride, lanes));
  }
  return best;
}

template <Kind kKind>
void reduce_rows(float* out, int64_t out_stride, const float* x, const Lines& lines) {
  for (int64_t i = 0; i < lines.count; ++i, out += out_stride, x += lines.stride) {
    if constexpr (kKind == Kind::kMax || kKind == Kind::kMin) {
      *out = best_of_row<kKind == Kind::kMax>(x, lines.length);
    } else if constexpr (kKind == Kind::kMean) {
      *out = static_cast<float>(mean_of_row(x, lines.length));
    } else {
      *out = sum_row(x, lines.length, Unchanged());
    }
  }
}

template <Kind kKind>
void reduce_columns(float* out, int64_t /*out_stride*/, const float* x, const Lines& lines) {
  for (int64_t j = 0; j < lines.count; j += kFloatLanes) {
    const int64_t lanes = lines.count - j;
    Floats result;
    if constexpr (kKind == Kind::kMax || kKind == Kind::kMin) {
      result = best_of_columns<kKind == Kind::kMax>(x + j, lines.length, lines.stride, lanes);
    } else if constexpr (kKind == Kind::kMean) {
      result = sum_columns_widely(x + j, lines.length, lines.stride, lanes)
                   .times(1 / static_cast<double>(lines.length));
    } else {
      result = sum_terms(lines.length, [&](int64_t i) HWY_ATTR {
        return load_up_to(x + j + i * lines.stride, lanes);
      });
    }
    store_up_to(result, out + j, lanes);
  }
}

template <Kind... kKinds>
ReduceFunction find_reducer(Kind kind, bool lines_adjoin) {
  ReduceFunction found = nullptr;
  ((found = kind != kKinds ? found : (lines_adjoin ? reduce_columns<kKinds> : reduce_rows<kKinds>)),
   ...);
  return found;
}

// Stores map(x[j], j) over a contiguous row.
template <typename Map>
HWY_INLINE void map_row(float* out, const float* x, int64_t length, const Map& map) {
  int64_t j = 0;
  for (; j + kFloatLanes <= length; j += kFloatLanes) {
    hn::StoreU(map(hn::LoadU(kFloats, x + j), j, kFloatLanes), kFloats, out + j);
  }
  if (j == length) return;
  store_up_to(map(hn::LoadN(kFloats, x + j, length - j), j, length - j), out + j, length - j);
}

// A row that fits one vector.
HWY_INLINE void softmax_short_row(float* out, const float* x, int64_t length) {
  const auto inside = hn::FirstN(kFloats, length);
  const Floats row = hn::IfThenElse(inside, load_up_to(x, length), splat(*x));
  // A NaN reaches every result through the sum, whatever the maximum makes of it.
  const Floats powers = exp(kFloats, hn::Sub(row, hn::MaxOfLanes(kFloats, row)));
  const Floats sum = hn::SumOfLanes(kFloats, hn::IfThenElseZero(inside, powers));
  store_up_to(hn::Div(powers, sum), out, length);
}

void softmax_row(float* out, const float* x, int64_t length, bool log) {
  if (length <= kFloatLanes && !log) return softmax_short_row(out, x, length);
  const Floats largest = splat(best_of_row<true>(x, length));
  map_row(out, x, length,
          [&](Floats v, int64_t, int64_t) HWY_ATTR { return exp(kFloats, hn::Sub(v, largest)); });
  const float sum = sum_row(out, length, Unchanged());
  const Floats total = splat(log ? std::log(sum) : sum);
  map_row(out, log ? x : out, length, [&](Floats v, int64_t, int64_t) HWY_ATTR {
    return log ? hn::Sub(hn::Sub(v, largest), total) : hn::Div(v, total);
  });
}

void softmax_columns(float* out, const float* x, int64_t length, int64_t stride, int64_t lanes,
                     bool log) {
  const Floats largest = best_of_columns<true>(x, length, stride, lanes);
  for (int64_t at = 0; at < length * stride; at += stride) {
    store_up_to(exp(kFloats, hn::Sub(load_up_to(x + at, lanes), largest)), out + at, lanes);
  }
  Floats total =
      sum_terms(length, [&](int64_t i) HWY_ATTR { return load_up_to(out + i * stride, lanes); });
  if (log) total = logarithm(total);
  for (int64_t at = 0; at < length * stride; at += stride) {
    const Floats v = load_up_to((log ? x : out) + at, lanes);
    store_up_to(log ? hn::Sub(hn::Sub(v, largest), total) : hn::Div(v, total), out + at, lanes);
  }
}

void softmax(float* out, const float* x, int64_t outer, int64_t length, int64_t inner, bool log) {
  for (int64_t i = 0; i < outer; ++i, out += length * inner, x += length * inner) {
    if (inner == 1) {
      softmax_row(out, x, length, log);
      continue;
    }
    for (int64_t j = 0; j < inner; j += kFloatLanes) {
      softmax_columns(out + j, x + j, length, inner, inner - j, log);
    }
  }
}

void layer_norm(const LayerNormRows& rows) {
  const auto count = static_cast<float>(rows.columns);
  const float* weight = rows.weight;
  const float* bias = rows.bias;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const float* x = rows.x + i * rows.columns;
    const double exact_mean = mean_of_row(x, rows.columns);
    const auto mean = static_cast<float>(exact_mean);
    // What rounding took from the mean. On a large offset it is a large part of the deviation.
    const auto residue = static_cast<float>(exact_mean - mean);
    const Floats center = splat(mean);
    const float squares = sum_row(x, rows.columns, [&](Floats v) HWY_ATTR {
      return hn::Mul(hn::Sub(v, center), hn::Sub(v, center));
    });
    // No element is nearer to the exact mean than `mean` is, so this cancels one bit at most.
    const float variance = squares / count - residue * residue;
    const float inverse = 1 / std::sqrt(variance + static_cast<float>(rows.eps));
    const Floats scale = splat(inverse);
    const Floats shift = splat(-residue * inverse);
    map_row(rows.out + i * rows.columns, x, rows.columns,
            [&](Floats v, int64_t j, int64_t lanes) HWY_ATTR {
              v = hn::MulAdd(hn::Sub(v, center), scale, shift);
              if (weight != nullptr) v = hn::Mul(v, load_up_to(weight + j, lanes));
              return bias != nullptr ? hn::Add(v, load_up_to(bias + j, lanes)) : v;
            });
    if (rows.mean == nullptr) continue;
    rows.mean[i] = mean;
    rows.inverse_deviation[i] = inverse;
  }
}

template <bool kByRow>
void affine(const AffineRows& given) {
  const AffineRows rows = given;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const int64_t at = i * rows.parameter_stride;
    const Floats mean = splat(rows.mean[at]);
    const Floats scale = splat(rows.scale[at]);
    const Floats bias = splat(rows.bias[at]);
    map_row(rows.out + i * rows.out_stride, rows.x + i * rows.x_stride, rows.columns,
            [&](Floats v, int64_t j, int64_t lanes) HWY_ATTR {
              if constexpr (kByRow) return hn::MulAdd(hn::Sub(v, mean), scale, bias);
              return hn::MulAdd(hn::Sub(v, load_up_to(rows.mean + at + j, lanes)),
                                load_up_to(rows.scale + at + j, lanes),
                                load_up_to(rows.bias + at + j, lanes));
            });
  }
}

ReduceFunction choose_reducer(Kind kind, bool lines_adjoin) {
  return find_reducer<Kind::kSum, Kind::kMean, Kind::kMax, Kind::kMin>(kind, lines_adjoin);
}

AffineFunction choose_affine(bool by_row) { return by_row ? affine<true> : affine<false>; }

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(choose_reducer);
HWY_EXPORT(softmax);
HWY_EXPORT(layer_norm);
HWY_EXPORT(choose_affine);

ReduceFunction vector_reducer(ops::Reduce::Kind kind, bool lines_adjoin) {
  return HWY_DYNAMIC_DISPATCH(choose_reducer)(kind, lines_adjoin);
}

void vector_softmax(float* out, const float* x, int64_t outer, int64_t length, int64_t inner,
                    bool log) {
  HWY_DYNAMIC_DISPATCH(softmax)(out, x, outer, length, inner, log);
}

void vector_layer_norm(const LayerNormRows& rows) { HWY_DYNAMIC_DISPATCH(layer_norm)(rows); }

AffineFunction vector_affine(bool by_row) { return HWY_DYNAMIC_DISPATCH(choose_affine)(by_row); }

}  // namespace revenant::cpu
#endif
