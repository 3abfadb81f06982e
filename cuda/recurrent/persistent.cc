#include "revenant/cuda/recurrent/persistent.h"

#include "revenant/cuda/counters.h"
#include "revenant/cuda/gemm.h"
#include "revenant/cuda/recurrent/batch.h"
#include "revenant/cuda/recurrent/persistent_layout.h"
#include "revenant/cuda/recurrent/weight_space.h"

namespace revenant::cuda {
namespace {

using kernels::PersistentLayer;
using ops::Recurrent;

// Calls visit with the arguments of the cell's kernel.
template <typename Visit>
void with_cell(const Recurrent& op, const PersistentLayer& layer, const Visit& visit) {
  if (op.cell == Recurrent::Cell::kRnn) return visit(kernels::PersistentRnn{layer});
  if (op.cell == Recurrent::Cell::kGru) return visit(kernels::PersistentGru{layer});
  visit(kernels::PersistentLstm{layer});
}

// It reads the weights as they are, once for each launch, so it packs nothing.
class PersistentKernel final : public RecurrentKernel {
 public:
  PersistentKernel(const Recurrent& op, const RnnConfig& config, const PersistentLayout& layout,
                   const KernelRequest& request)
      : RecurrentKernel(op, request), config_(config), layout_(layout) {
    const Batch largest = batch_of(op, request.operands, request.results);
    reserve(Scratch::room_for_each(scratch_pieces(largest)));
    with_cell(op, {}, [&](const auto& cell) { allow_all_shared_memory(cell, request.device); });
    ++persistent_kernels_prepared;
  }

 private:
  // The input's products, the exchange between blocks, and two outputs of inner layers.
  std::array<size_t, 4> scratch_pieces(const Batch& batch) const {
    const size_t states = bytes_of(config_.directions * batch.size() * config_.hidden, kFloat32);
    const size_t output = static_cast<size_t>(batch.steps) * states;
    return {static_cast<size_t>(op().gates()) * output, 2 * states, config_.layers > 1 ? output : 0,
            config_.layers > 2 ? output : 0};
  }

  // All that the layers have in common.
  PersistentLayer describe(const Batch& batch) const {
    PersistentLayer layer{};
    layer.directions = static_cast<int>(config_.directions);
    layer.hidden = static_cast<int>(config_.hidden);
    layer.batch = static_cast<int>(batch.size());
    layer.steps = static_cast<int>(batch.steps);
    layer.time_stride = batch.batch_first ? 1 : layer.batch;
    layer.row_stride = batch.batch_first ? layer.steps : 1;
    layer.is_relu = config_.mode == CUDNN_RNN_RELU;
    layer.lengths = batch.lengths_on_device();
    for (int64_t gate = 0; gate < op().gates(); ++gate)
      layer.starts[gate] = static_cast<int>(block_of_gate(op(), gate) * config_.hidden);
    layer.lanes = layout_.lanes;
    layer.quads = layout_.quads;
    layer.group_blocks = layout_.group_blocks;
    layer.group_rows = layout_.group_rows;
    layer.groups = (layer.batch + layout_.group_rows - 1) / layout_.group_rows;
    return layer;
  }

  // Multiplies the whole of `x` by one pass's input weights, into its part of `products`.
  PersistentLayer::Pass start_pass(const Call& call, const Batch& batch, int64_t pass, void* x,
                                   void* products) const {
    const auto weight = [&](Recurrent::WeightSlot slot) {
      return call.operands[Recurrent::weight_index(pass, slot)];
    };
    const View input_weights = weight(Recurrent::kWeightIh);
    const int64_t direction = pass % config_.directions;
    const int64_t rows = batch.steps * batch.size();
    const int64_t columns = input_weights.sizes[0];
    const int64_t depth = input_weights.sizes[1];
    void* own = advance(products, direction * rows * columns, kFloat32);
    multiply(call.context, {kFloat32,
                            call.tf32,
                            rows,
                            columns,
                            depth,
                            {x, depth},
                            {input_weights.data, depth, true},
                            own});
    return {weight(Recurrent::kWeightHh).data, own, array_of(weight(Recurrent::kBiasIh)),
            array_of(weight(Recurrent::kBiasHh)),
            direction == 1 || op().direction == Recurrent::Direction::kReverse};
  }

  void run_batch(const Call& call, const Batch& batch) const override {
    auto [products, exchange, inner, other_inner] = call.scratch.take_each(scratch_pieces(batch));
    PersistentLayer layer = describe(batch);
    layer.exchange = exchange;
    const LaunchShape shape{int64_t{layer.directions} * layer.groups * layer.group_blocks,
                            layout_.threads, layout_.shared_bytes, layer.group_blocks > 1};
    void* x = batch.x;
    for (int64_t index = 0; index < config_.layers; ++index) {
      const int64_t first_pass = index * config_.directions;
      const auto part = [&](void* states) {
        return batch.state_of_pass(states, first_pass, config_.hidden);
      };
      for (int direction = 0; direction < layer.directions; ++direction)
        layer.passes[direction] = start_pass(call, batch, first_pass + direction, x, products);
      layer.h0 = array_of(part(batch.h0), kFloat32);
      layer.c0 = array_of(part(batch.c0), kFloat32);
      layer.h = part(batch.h);
      layer.c = part(batch.c);
      layer.y = x = index + 1 < config_.layers ? inner : batch.y;
      std::swap(inner, other_inner);
      with_cell(op(), layer, [&](const auto& cell) { launch(call.context, shape, cell); });
    }
  }

  RnnConfig config_;
  PersistentLayout layout_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_persistent(const Recurrent& op, const RnnConfig& config,
                                           const KernelRequest& request) {
  if (config.dtype != kFloat32 || config.out != config.hidden) return nullptr;
  const Batch largest = batch_of(op, request.operands, request.results);
  const LayerSizes sizes{op.gates(), config.hidden, config.directions, largest.size(),
                         largest.steps};
  const DeviceLimits limits = limits_of(request.device);
  const std::optional<PersistentLayout> layout = best_layout(sizes, limits);
  if (!layout || layout->microseconds > cudnn_microseconds(sizes, limits)) return nullptr;
  return std::make_unique<PersistentKernel>(op, config, *layout, request);
}

}  // namespace revenant::cuda
