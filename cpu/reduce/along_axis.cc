// Ops on each line along one axis of a contiguous tensor: ArgReduce, CumSum, Softmax and TopK.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "revenant/cpu/elements.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/loop.h"
#include "revenant/cpu/planned_kernel.h"
#include "revenant/cpu/reduce/vector_reduce.h"

namespace revenant::cpu {
namespace {

template <typename T>
struct Line {
  T operator[](int64_t index) const { return element_at(data, index * stride); }

  const T* data;
  int64_t length;
  int64_t stride;
};

// Calls visit(line of x, where its line starts in a result whose axis has `out_length`).
template <typename T, typename Visit>
void for_each_line(const View& x, const AroundAxis& shape, int64_t out_length, const Visit& visit) {
  for (int64_t i = 0; i < shape.outer; ++i) {
    for (int64_t j = 0; j < shape.inner; ++j) {
      visit(Line<T>{x.as<T>() + i * shape.length * shape.inner + j, shape.length, shape.inner},
            i * out_length * shape.inner + j);
    }
  }
}

template <typename T>
void arg_reduce(const ops::ArgReduce& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const AroundAxis shape(x, axis_of(x, op.axis));
  if (shape.length == 0) return refuse_value(call.fault, {op.label(), ": the axis is empty"});
  const auto beats = [&](T a, T b) {
    return (op.largest ? a > b : a < b) || (is_nan(a) && !is_nan(b));
  };
  for_each_line<T>(x, shape, 1, [&](const Line<T>& line, int64_t at) {
    int64_t best = 0;
    T best_value = line[0];
    for (int64_t i = 1; i < line.length; ++i) {
      if (op.largest ? line[i] < best_value : line[i] > best_value) continue;
      if (op.last_of_equals ? beats(best_value, line[i]) : !beats(line[i], best_value)) continue;
      best = i;
      best_value = line[i];
    }
    call.results[0].as<int64_t>()[at] = best;
  });
}

template <typename T>
void running_sum(const ops::CumSum& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const AroundAxis shape(x, axis_of(x, integer_at(call.operands[1], 0)));
  T* out = call.results[0].as<T>();
  for_each_line<T>(x, shape, shape.length, [&](const Line<T>& line, int64_t at) {
    WideSum<T> sum = 0;
    for (int64_t turn = 0; turn < line.length; ++turn) {
      const int64_t i = op.reverse ? line.length - 1 - turn : turn;
      const WideSum<T> before = std::exchange(sum, sum + static_cast<WideSum<T>>(line[i]));
      out[at + i * line.stride] = static_cast<T>(op.exclusive ? before : sum);
    }
  });
}

void softmax_float64(const ops::Softmax& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const AroundAxis shape(x, axis_of(x, op.axis));
  auto* out = call.results[0].as<double>();
  for_each_line<double>(x, shape, shape.length, [&](const Line<double>& line, int64_t at) {
    auto largest = lowest_value<double>();
    for (int64_t i = 0; i < line.length; ++i) largest = larger_of(largest, line[i]);
    double sum = 0;
    for (int64_t i = 0; i < line.length; ++i) sum += std::exp(line[i] - largest);
    const double log_sum = std::log(sum);
    for (int64_t i = 0; i < line.length; ++i) {
      const double shifted = line[i] - largest;
      out[at + i * line.stride] = op.log ? shifted - log_sum : std::exp(shifted) / sum;
    }
  });
}

void softmax_float32(const ops::Softmax& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const AroundAxis shape(x, axis_of(x, op.axis));
  vector_softmax(call.results[0].as<float>(), x.as<float>(), shape.outer, shape.length, shape.inner,
                 op.log);
}

template <typename T>
void top_k(const ops::TopK& op, const KernelCall& call) {
  const View& x = call.operands[0];
  const size_t axis = axis_of(x, op.axis);
  const int64_t k = AroundAxis(call.results[0], axis).length;
  auto* order = reinterpret_cast<int64_t*>(call.scratch);
  for_each_line<T>(x, AroundAxis(x, axis), k, [&](const Line<T>& line, int64_t at) {
    const auto above = [](T a, T b) { return a > b || (is_nan(a) && !is_nan(b)); };
    std::iota(order, order + line.length, 0);
    std::partial_sort(order, order + k, order + line.length, [&](int64_t i, int64_t j) {
      if (above(line[i], line[j])) return op.largest;
      return above(line[j], line[i]) ? !op.largest : i < j;
    });
    for (int64_t i = 0; i < k; ++i) {
      call.results[0].as<T>()[at + i * line.stride] = line[order[i]];
      call.results[1].as<int64_t>()[at + i * line.stride] = order[i];
    }
  });
}

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::ArgReduce& op, const KernelRequest& request) {
  return direct_kernel(op, for_arithmetic_type(request.operands[0].dtype,
                                               []<typename T>(T) { return &arg_reduce<T>; }));
}

[[gnu::cold]] KernelPtr prepare(const ops::CumSum& op, const KernelRequest& request) {
  return direct_kernel(op, for_arithmetic_type(request.operands[0].dtype,
                                               []<typename T>(T) { return &running_sum<T>; }));
}

[[gnu::cold]] KernelPtr prepare(const ops::Softmax& op, const KernelRequest& request) {
  return direct_kernel(op, for_float_type(request.operands[0].dtype, []<typename T>(T) {
                         return std::is_same_v<T, float> ? softmax_float32 : softmax_float64;
                       }));
}

[[gnu::cold]] KernelPtr prepare(const ops::TopK& op, const KernelRequest& request) {
  const View& x = request.operands[0];
  return direct_kernel(op, for_arithmetic_type(x.dtype, []<typename T>(T) { return &top_k<T>; }),
                       AroundAxis(x, axis_of(x, op.axis)).length * sizeof(int64_t));
}

}  // namespace revenant::cpu
