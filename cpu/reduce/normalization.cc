// LayerNorm and BatchNorm.
#include <cmath>
#include <vector>

#include "revenant/cpu/elements.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/loop.h"
#include "revenant/cpu/planned_kernel.h"
#include "revenant/cpu/reduce/vector_reduce.h"

namespace revenant::cpu {
namespace {

struct LayerNormPlan {
  int64_t rows;
  int64_t columns;
  // Whether vectors normalise the rows, and whether they apply the weight and bias too.
  bool vector;
  bool vector_affine;
  Loop<3> affine;  // Over the result, the weight and the bias.
};

template <typename T>
struct LayerNormRecipe {
  LayerNormPlan plan(Views operands, Views results) const {
    const View& x = operands[0];
    const size_t axis = std::min(axis_of(x, op.axis), x.rank());
    const size_t normalized = x.rank() - axis;
    const int64_t columns = element_count(x.sizes.subspan(axis));
    const auto per_column = [&](const View& view) {
      const auto last = view.sizes.last(std::min(normalized, view.rank()));
      return !view.present ||
             (element_count(view.sizes) == columns && element_count(last) == columns);
    };
    const bool vector = std::is_same_v<T, float> && columns > 0;
    return {element_count(x.sizes.first(axis)), columns, vector,
            vector && per_column(operands[1]) && per_column(operands[2]),
            Loop<3>::over({&results[0], &operands[1], &operands[2]})};
  }

  void run(const LayerNormPlan& plan, const KernelCall& call) const {
    if (plan.vector) {
      const auto parameter = [&](size_t index) {
        return plan.vector_affine ? call.operands[index].as<float>() : nullptr;
      };
      vector_layer_norm({call.results[0].as<float>(), call.operands[0].as<float>(), parameter(1),
                         parameter(2), call.results[1].as<float>(), call.results[2].as<float>(),
                         plan.rows, plan.columns, op.eps});
    } else {
      for (int64_t row = 0; row < plan.rows; ++row) normalize(call, row, plan.columns);
    }
    if (!plan.vector_affine) apply_affine(plan.affine, call);
  }

  void normalize(const KernelCall& call, int64_t row, int64_t columns) const {
    const std::span<const T> x(call.operands[0].as<T>() + row * columns, columns);
    double mean = 0;
    for (const T value : x) mean += value;
    mean /= static_cast<double>(columns);
    // The rounding error of the mean, which would otherwise pass for a deviation.
    double residue = 0;
    for (const T value : x) residue += value - mean;
    residue /= static_cast<double>(columns);
    const auto centred = [&](T value) { return value - mean - residue; };
    double squares = 0;
    for (const T value : x) squares += centred(value) * centred(value);
    const double inverse = 1 / std::sqrt(squares / static_cast<double>(columns) + op.eps);
    T* out = call.results[0].as<T>() + row * columns;
    for (const T value : x) *out++ = static_cast<T>(centred(value) * inverse);
    if (!op.statistics) return;
    call.results[1].as<T>()[row] = static_cast<T>(std::isfinite(residue) ? mean + residue : mean);
    call.results[2].as<T>()[row] = static_cast<T>(inverse);
  }

  static void apply_affine(const Loop<3>& loop, const KernelCall& call) {
    T* out = call.results[0].as<T>();
    const T* weight = call.operands[1].as<T>();
    const T* bias = call.operands[2].as<T>();
    loop.for_each_element([=](const Offsets<3>& at) {
      if (weight != nullptr) out[at[0]] *= weight[at[1]];
      if (bias != nullptr) out[at[0]] += bias[at[2]];
    });
  }

  ops::LayerNorm op;
};

template <typename T>
class BatchNormRecipe {
 public:
  BatchNormRecipe(const ops::BatchNorm& op, const KernelRequest& request)
      : eps_(op.eps), channels_(request.operands[0].sizes[1]) {
    for (size_t i = 1; i < request.operands.size(); ++i) {
      if (request.operands[i].present && request.operands[i].data == nullptr) return;
    }
    table_.resize(3 * channels_);
    fill_table(request.operands, table_.data());
  }

  // Over the result, x and the channels.
  static Loop<3> plan(Views operands, Views results) {
    const View& x = operands[0];
    Loop<3> loop;
    for (size_t axis = x.rank(); axis-- > 0;) {
      loop.add(x.sizes[axis], {results[0].strides[axis], x.strides[axis], axis == 1 ? 1 : 0});
    }
    loop.order_by_first();
    return loop;
  }

  size_t scratch_bytes(const Loop<3>& /*loop*/) const {
    return table_.empty() ? 3 * channels_ * sizeof(T) : 0;
  }
  bool reads_operand(size_t index) const { return index == 0 || table_.empty(); }

  void run(const Loop<3>& loop, const KernelCall& call) const {
    T* scratch = reinterpret_cast<T*>(call.scratch);
    if (table_.empty()) fill_table(call.operands, scratch);
    const T* mean = table_.empty() ? scratch : table_.data();
    const T* scale = mean + channels_;
    const T* bias = scale + channels_;
    T* out = call.results[0].as<T>();
    const T* x = call.operands[0].as<T>();
    if constexpr (std::is_same_v<T, float>) {
      const LoopAxis<3> columns = loop.axis(0);
      const LoopAxis<3> rows = loop.axis(1);
      if (columns.strides[0] == 1 && columns.strides[1] == 1) {
        const auto affine = vector_affine(columns.strides[2] == 0);
        return loop.for_each(2, [&](const Offsets<3>& at) {
          affine({out + at[0], x + at[1], mean + at[2], scale + at[2], bias + at[2],
                  rows.strides[0], rows.strides[1], rows.strides[2], rows.size, columns.size});
        });
      }
    }
    loop.for_each_element([=](const Offsets<3>& at) {
      out[at[0]] = (x[at[1]] - mean[at[2]]) * scale[at[2]] + bias[at[2]];
    });
  }

 private:
  // All the means, then the scales, then the biases.
  void fill_table(Views operands, T* table) const {
    for (int64_t c = 0; c < operands[0].sizes[1]; ++c) {
      const auto value = [&](size_t index, double absent) -> double {
        const View& view = operands[index];
        return view.present ? view.as<T>()[c * view.strides[0]] : absent;
      };
      const double deviation = operands[4].present ? std::sqrt(value(4, 0) + eps_) : 1;
      table[c] = static_cast<T>(value(3, 0));
      table[channels_ + c] = static_cast<T>(value(1, 1) / deviation);
      table[2 * channels_ + c] = static_cast<T>(value(2, 0));
    }
  }

  double eps_;
  int64_t channels_;
  std::vector<T> table_;  // Empty unless all parameters are constants.
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::LayerNorm& op, const KernelRequest& request) {
  return for_float_type(request.operands[0].dtype, [&]<typename T>(T) {
    return planned_kernel(LayerNormRecipe<T>{op}, request);
  });
}

[[gnu::cold]] KernelPtr prepare(const ops::BatchNorm& op, const KernelRequest& request) {
  return for_float_type(request.operands[0].dtype, [&]<typename T>(T) {
    return planned_kernel(BatchNormRecipe<T>(op, request), request);
  });
}

}  // namespace revenant::cpu
