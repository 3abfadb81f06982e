#include <cmath>
#include <new>
#include <optional>

#include "revenant/cpu/elements.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/loop.h"
#include "revenant/cpu/reduce/vector_reduce.h"

namespace revenant::cpu {
namespace {

using Kind = ops::Reduce::Kind;

// Reduces the elements that `loop` reaches from `x`.
template <typename T>
T reduce_plainly(Kind kind, const T* x, const Loop<1>& loop) {
  const auto fold = [&](auto value, const auto& combine) {
    loop.for_each_element(
        [&](const Offsets<1>& at) { value = combine(value, element_at(x, at[0])); });
    return value;
  };
  using Sum = WideSum<T>;
  if (kind == Kind::kMax) return fold(lowest_value<T>(), larger_of<T>);
  if (kind == Kind::kMin) return fold(highest_value<T>(), smaller_of<T>);
  if (kind == Kind::kProd) return static_cast<T>(fold(Sum{1}, product_of<Sum>));
  if (kind == Kind::kL2) {
    return convert_element<T>(
        std::sqrt(fold(0.0, [](double sum, double v) { return sum + v * v; })));
  }
  const Sum sum = fold(Sum{0}, sum_of<Sum>);
  if (kind == Kind::kSum) return static_cast<T>(sum);
  if constexpr (std::is_floating_point_v<T>) {
    const auto count = static_cast<double>(loop.count());
    const double mean = sum / count;
    if (std::is_same_v<T, float>) return static_cast<T>(mean);
    // Float64 has no wider type to be summed in, so a second pass finds the rounding error.
    const double residue = fold(0.0, [&](double rest, double v) { return rest + (v - mean); });
    return static_cast<T>(std::isfinite(residue) ? mean + residue / count : mean);
  } else {
    return static_cast<T>(static_cast<int64_t>(sum) / std::max<int64_t>(loop.count(), 1));
  }
}

struct Reduction {
  Loop<2> kept;  // Over x and the result.
  Loop<1> reduced;
  // If set, it does the innermost kept loop.
  ReduceFunction vector = nullptr;
  Lines lines = {};
};

template <typename T>
void run_plainly(Kind kind, const Reduction& plan, void* out, const void* x) {
  plan.kept.for_each_element([&](const Offsets<2>& at) {
    static_cast<T*>(out)[at[1]] =
        reduce_plainly(kind, static_cast<const T*>(x) + at[0], plan.reduced);
  });
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const ops::Reduce& op, const KernelRequest& request)
      : op_(op), plain_(for_arithmetic_type(request.operands[0].dtype, []<typename T>(T) {
          return &run_plainly<T>;
        })) {
    const View& axes = request.operands[1];
    if (axes.present && axes.data == nullptr) return;
    keeps_loops_ = request.resizable;
    if (!request.resizable) fixed_ = plan(request.operands, request.results[0]);
  }

  void run(const KernelCall& call) const override {
    if (fixed_) return execute(*fixed_, call);
    if (call.loops != nullptr) return execute(*static_cast<const Reduction*>(call.loops), call);
    execute(plan(call.operands, call.results[0]), call);
  }

  size_t loop_bytes() const override { return keeps_loops_ ? sizeof(Reduction) : 0; }

  // The axes are a constant, so their values are in place.
  void fit_loops(Views operands, Views results, void* loops) const override {
    new (loops) Reduction(plan(operands, results[0]));
  }

 private:
  uint32_t reduced_axes(const View& axes, size_t rank) const {
    const int64_t count = axes.present ? element_count(axes.sizes) : 0;
    uint32_t mask = count == 0 ? op_.reduced_axes({}, static_cast<int64_t>(rank)) : 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t axis = integer_at(axes, i);
      mask |= op_.reduced_axes({&axis, 1}, static_cast<int64_t>(rank));
    }
    return mask;
  }

  Reduction plan(Views operands, const View& out) const {
    const View& x = operands[0];
    const uint32_t mask = reduced_axes(operands[1], x.rank());
    Reduction plan;
    size_t out_from_end = 0;
    for (size_t axis = x.rank(); axis-- > 0;) {
      if ((mask >> axis & 1) != 0) {
        plan.reduced.add(x.sizes[axis], {x.strides[axis]});
        out_from_end += op_.keepdim ? 1 : 0;
      } else {
        plan.kept.add(x.sizes[axis], {x.strides[axis], broadcast_stride(out, out_from_end++)});
      }
    }
    plan.kept.order_by_first();
    plan.reduced.order_by_first();
    if (x.dtype == kFloat32 && plan.reduced.rank() <= 1 && !plan.reduced.empty()) vectorize(plan);
    return plan;
  }

  void vectorize(Reduction& plan) const {
    const LoopAxis<2> kept = plan.kept.axis(0);
    const LoopAxis<1> reduced = plan.reduced.axis(0);
    const bool lines_adjoin = kept.strides == Offsets<2>{1, 1};
    if (!lines_adjoin && reduced.strides[0] != 1) return;
    plan.vector = vector_reducer(op_.kind, lines_adjoin);
    plan.lines = {kept.size, reduced.size, lines_adjoin ? reduced.strides[0] : kept.strides[0]};
  }

  void execute(const Reduction& plan, const KernelCall& call) const {
    const View& x = call.operands[0];
    const View& out = call.results[0];
    if (plan.vector == nullptr) return plain_(op_.kind, plan, out.data, x.data);
    plan.kept.for_each(1, [&](const Offsets<2>& at) {
      plan.vector(out.as<float>() + at[1], plan.kept.axis(0).strides[1], x.as<float>() + at[0],
                  plan.lines);
    });
  }

  ops::Reduce op_;
  decltype(&run_plainly<float>) plain_;
  std::optional<Reduction> fixed_;
  bool keeps_loops_ = false;
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::Reduce& op, const KernelRequest& request) {
  return std::make_unique<ReduceKernel>(op, request);
}

}  // namespace revenant::cpu
