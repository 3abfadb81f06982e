// The kernel of ConvChain: each piece of the convolution goes through the stages' own kernels.
#include <algorithm>
#include <vector>

#include "revenant/cpu/conv/convolver.h"
#include "revenant/cpu/kernels.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::cpu {
namespace {

using ops::ConvChain;

// A view whose sizes and strides lie beside it, at the rank of the chain's tensors.
class PieceView {
 public:
  // A dense buffer.
  View of_buffer(float* data, const RegionNumbers& sizes, const AxisOrder& order, size_t rank) {
    strides_ = at_rank(dense_strides(sizes, order), rank);
    return view(data, sizes, rank);
  }

  View of_tensor(const View& whole, const RegionNumbers& first, const RegionNumbers& sizes) {
    strides_ = {};
    std::ranges::copy(whole.strides, strides_.begin());
    const int64_t offset = offset_of(at_rank(first, whole.rank()), strides_);
    return view(whole.data != nullptr ? whole.as<float>() + offset : nullptr, sizes, whole.rank());
  }

 private:
  // A region's first spatial axes are those that the tensors lack.
  static RegionNumbers at_rank(RegionNumbers numbers, size_t rank) {
    std::shift_left(numbers.begin() + kFirstSpatialAxis, numbers.end(),
                    static_cast<int64_t>(numbers.size() - rank));
    return numbers;
  }

  View view(float* data, const RegionNumbers& sizes, size_t rank) {
    sizes_ = at_rank(sizes, rank);
    return {data, {sizes_.data(), rank}, {strides_.data(), rank}, kFloat32, true};
  }

  RegionNumbers sizes_;
  RegionNumbers strides_;
};

// What a stage pools together along each axis.
std::array<int64_t, 3> pooled_by(const Op& op) {
  std::array<int64_t, 3> factors{1, 1, 1};
  if (const auto* pool = op.as<ops::Pool>())
    std::ranges::copy_backward(pool->kernel, factors.end());
  return factors;
}

class ChainKernel final : public WeightKernel, PieceFinisher {
 public:
  ChainKernel(const ConvChain& op, const KernelRequest& request)
      : op_(op),
        source_(op.conv, request),
        resizable_(request.resizable),
        convolver_(geometry(request.operands, request.results), request,
                   has_fixed_window(op.conv.window, request), this) {
    for_each_stage(convolver_.largest_piece(), request.operands, request.results[0],
                   [&](size_t stage, Views operands, Views results) {
                     const KernelRequest piece{operands, results, request.device, true};
                     const Op& step = op_.stages[stage].op;
                     const auto* pool = step.as<ops::Pool>();
                     stages_.push_back(pool != nullptr ? prepare_linked(*pool, piece)
                                                       : prepare(*step.as<ops::Fused>(), piece));
                     stage_bytes_ = std::max(stage_bytes_, stages_.back()->scratch_bytes());
                   });
    stage_bytes_ = (stage_bytes_ + 63) / 64 * 64;
  }

  void run(const KernelCall& call) const override {
    if (!resizable_) return convolver_.run(call);
    convolver_.run(geometry(call.operands, call.results), call);
  }

  size_t scratch_bytes() const override {
    return convolver_.scratch_bytes() + convolver_.threads() * stage_bytes_;
  }

  WeightPrecision precision() const override { return convolver_.precision(); }

  bool reads_operand(size_t index) const override {
    return index != 1 || convolver_.reads_weights();
  }

 private:
  std::array<int64_t, 3> granule() const override {
    std::array<int64_t, 3> granule{1, 1, 1};
    for (const ConvChain::Stage& stage : op_.stages)
      std::ranges::transform(granule, pooled_by(stage.op), granule.begin(), std::multiplies());
    return granule;
  }

  // Outputs that no pooling window holds are left out.
  ConvGeometry geometry(Views operands, Views results) const {
    ConvGeometry geometry = source_.of(operands, results);
    const std::array<int64_t, 3> factors = granule();
    for (size_t i = 0; i < 3; ++i) geometry.axes[i].out *= factors[i];
    return geometry;
  }

  void finish(const Piece& piece, const KernelCall& call, int worker) const override {
    std::byte* scratch = call.scratch + convolver_.scratch_bytes() + worker * stage_bytes_;
    for_each_stage(piece, call.operands, call.results[0],
                   [&](size_t stage, Views operands, Views results) {
                     stages_[stage]->run({operands, results, scratch});
                   });
  }

  // Visits each stage with its part of the tensors. The two buffers take turns.
  void for_each_stage(Piece piece, Views operands, const View& result,
                      absl::FunctionRef<void(size_t, Views, Views)> visit) const {
    size_t next_operand = ConvChain::kFirstStageOperand;
    for (size_t stage = 0; stage < op_.stages.size(); ++stage) {
      const size_t count = op_.stages[stage].operands;
      std::array<PieceView, ops::Fused::kMaxOperands + 1> numbers;
      std::array<View, ops::Fused::kMaxOperands + 1> views;
      for (size_t i = 0; i < count; ++i) {
        const View& given = operands[next_operand++];
        views[i] = given.present
                       ? numbers[i].of_tensor(given, piece.first, piece.sizes)
                       : numbers[i].of_buffer(piece.data, piece.sizes, piece.order, result.rank());
      }
      const std::array<int64_t, 3> factors = pooled_by(op_.stages[stage].op);
      for (size_t i = 0; i < 3; ++i) {
        piece.first[kFirstSpatialAxis + i] /= factors[i];
        piece.sizes[kFirstSpatialAxis + i] /= factors[i];
      }
      std::swap(piece.data, piece.spare);
      views[count] =
          stage + 1 == op_.stages.size()
              ? numbers[count].of_tensor(result, piece.first, piece.sizes)
              : numbers[count].of_buffer(piece.data, piece.sizes, piece.order, result.rank());
      const std::span<const View> all = views;
      visit(stage, all.first(count), all.subspan(count, 1));
    }
  }

  ConvChain op_;
  GeometrySource<ops::Conv> source_;
  bool resizable_;
  Convolver convolver_;
  std::vector<KernelPtr> stages_;
  size_t stage_bytes_ = 0;  // Of scratch memory, for each thread.
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ConvChain& op, const KernelRequest& request) {
  return std::make_unique<ChainKernel>(op, request);
}

}  // namespace revenant::cpu
