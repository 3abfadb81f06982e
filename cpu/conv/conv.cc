// Conv and ConvTranspose: picks a method from the sizes.
#include <vector>

#include "revenant/cpu/conv/convolver.h"
#include "revenant/cpu/conv/overlap_add.h"
#include "revenant/cpu/conv/plain.h"
#include "revenant/cpu/elements.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/planned_kernel.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::cpu {
namespace {

template <typename T, typename Struct>
struct PlainRecipe {
  ConvGeometry plan(Views operands, Views results) const {
    return geometry_of(op, operands[0], operands[1], results[0]);
  }
  void run(const ConvGeometry& geometry, const KernelCall& call) const {
    convolve_plainly(geometry, std::is_same_v<Struct, ops::ConvTranspose>, activation,
                     tensors_of<T>(call));
  }

  Struct op;
  FusedActivation activation;
};

template <typename Struct>
[[gnu::cold]] KernelPtr prepare_plain(const Struct& op, const KernelRequest& request) {
  return for_float_type(request.operands[0].dtype, [&]<typename T>(T) {
    return planned_kernel(PlainRecipe<T, Struct>{op, request.activation}, request);
  });
}

// A transposed convolution has one convolver for each phase.
template <typename Struct>
class ConvKernel final : public WeightKernel {
 public:
  ConvKernel(const Struct& op, const KernelRequest& request, int64_t phases, bool fixed_padding)
      : source_(op, request), resizable_(request.resizable) {
    const ConvGeometry geometry = source_.of(request.operands, request.results);
    for (int64_t phase = 0; phase < phases; ++phase) {
      phases_.emplace_back(part(geometry, phase), request, fixed_padding);
    }
  }

  void run(const KernelCall& call) const override {
    if (!resizable_) {
      for (const Convolver& phase : phases_) phase.run(call);
      return;
    }
    if (const auto* loops = static_cast<const std::byte*>(call.loops)) {
      for (const Convolver& phase : phases_)
        phase.run_fitted(std::exchange(loops, loops + phase.loop_bytes()), call);
      return;
    }
    const ConvGeometry geometry = source_.of(call.operands, call.results);
    int64_t index = 0;
    for (const Convolver& phase : phases_) phase.run(part(geometry, index++), call);
  }

  size_t loop_bytes() const override {
    size_t bytes = 0;
    for (const Convolver& phase : phases_) bytes += phase.loop_bytes();
    return resizable_ ? bytes : 0;
  }

  void fit_loops(Views operands, Views results, void* loops) const override {
    const ConvGeometry geometry = source_.of(operands, results);
    auto* next = static_cast<std::byte*>(loops);
    int64_t index = 0;
    for (const Convolver& phase : phases_)
      phase.fit(part(geometry, index++), std::exchange(next, next + phase.loop_bytes()));
  }

  size_t scratch_bytes() const override {
    size_t most = 0;
    for (const Convolver& phase : phases_) most = std::max(most, phase.scratch_bytes());
    return most;
  }

  WeightPrecision precision() const override {
    for (const Convolver& phase : phases_) {
      if (phase.precision() != WeightPrecision::kFloat32) return phase.precision();
    }
    return WeightPrecision::kFloat32;
  }

  bool reads_operand(size_t index) const override {
    return index != 1 || std::ranges::any_of(phases_, &Convolver::reads_weights);
  }

 private:
  static ConvGeometry part(const ConvGeometry& geometry, int64_t phase) {
    return std::is_same_v<Struct, ops::Conv> ? geometry : phase_of(geometry, phase);
  }

  GeometrySource<Struct> source_;
  bool resizable_;
  std::vector<Convolver> phases_;
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::Conv& op, const KernelRequest& request) {
  if (request.operands[0].dtype != kFloat32) return prepare_plain(op, request);
  return std::make_unique<ConvKernel<ops::Conv>>(op, request, 1,
                                                 has_fixed_window(op.window, request));
}

[[gnu::cold]] KernelPtr prepare(const ops::ConvTranspose& op, const KernelRequest& request) {
  // More phases than this spend too long on interleaving their outputs.
  constexpr int64_t kMostPhases = 4;
  if (request.operands[0].dtype != kFloat32) return prepare_plain(op, request);
  int64_t phases = 1;
  for (const int64_t stride : op.window.strides)
    phases = std::min(phases * stride, kMostPhases + 1);
  if (phases <= kMostPhases && has_fixed_window(op.window, request) &&
      (!request.resizable || op.output_sizes.empty())) {
    return std::make_unique<ConvKernel<ops::ConvTranspose>>(op, request, phases, true);
  }
  if (request.activation != FusedActivation::kNone) return prepare_plain(op, request);
  return overlap_add_kernel(op, request);
}

}  // namespace revenant::cpu
