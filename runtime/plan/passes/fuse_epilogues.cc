#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/runtime/plan/passes/passes.h"
#include "revenant/runtime/plan/usage.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::plan {
namespace {

using BinaryKind = ops::Binary::Kind;

// What a head's weight and bias run along in its dense result.
struct Channels {
  Dim count;
  Dim inner;  // The elements from one channel to the next.
};

// A call that can take over the work of the calls after it.
bool is_head(const Call& call) {
  return (call.as<ops::Linear>() != nullptr || call.as<ops::Conv>() != nullptr ||
          call.as<ops::ConvTranspose>() != nullptr || call.as<ops::LayerNorm>() != nullptr ||
          call.as<ops::MatMul>() != nullptr) &&
         call.results.size() == 1 && call.results[0].meta.dtype == kFloat32;
}

Shape normalized_sizes(const Call& call) {
  const TensorMeta& result = call.results[0].meta;
  return {result.sizes.begin() +
              static_cast<int64_t>(wrap_axis(call.as<ops::LayerNorm>()->axis, result.rank())),
          result.sizes.end()};
}

Channels channels_of(const Call& head) {
  const Shape& sizes = head.results[0].meta.sizes;
  if (head.as<ops::LayerNorm>() != nullptr) return {product(normalized_sizes(head)), 1};
  if (head.as<ops::Linear>() != nullptr) return {sizes.back(), 1};
  return {sizes[1], product(std::span(sizes).subspan(2))};
}

// `constant` as one value per channel, if, broadcast to `sizes`, it varies with nothing else.
Tensor per_channel(const Tensor& constant, const Shape& sizes, const Channels& channels) {
  if (!constant.defined() || channels.count.is_symbolic() || channels.count.same_as(0)) return {};
  const TensorMeta spread = broadcast_to(meta_of(constant), sizes);
  Shape channel_sizes;
  Shape channel_strides;
  Dim inner = 1;
  bool is_uniform = true;
  bool fits = true;
  for (size_t axis = sizes.size(); axis-- > 0; inner *= sizes[axis]) {
    const bool varies = !sizes[axis].same_as(1) && !spread.strides[axis].same_as(0);
    const Dim taken = product(channel_sizes);
    is_uniform = is_uniform && !varies;
    if (!sizes[axis].is_symbolic() && !taken.same_as(channels.count) &&
        inner.same_as(channels.inner * taken)) {
      channel_sizes.insert(channel_sizes.begin(), sizes[axis]);
      channel_strides.insert(channel_strides.begin(), spread.strides[axis]);
    } else if (varies) {
      fits = false;
    }
  }
  if (is_uniform) return {constant.storage(), kFloat32, {channels.count}, {0}, spread.offset};
  if (!fits || !product(channel_sizes).same_as(channels.count)) return {};
  return {constant.storage(), kFloat32, channel_sizes, channel_strides, spread.offset};
}

class EpilogueFuser {
 public:
  explicit EpilogueFuser(Draft& draft) : draft_(draft), usage_(draft) {}

  void run() {
    for (size_t i = 0; i < draft_.calls.size(); ++i) {
      if (!is_head(draft_.calls[i])) continue;
      use_linear(draft_.calls[i]);
      while (draft_.calls[i].activation == FusedActivation::kNone && absorb_reader(i)) {
      }
    }
    draft_.drop_dead_calls();
  }

 private:
  // A product with a constant matrix is a Linear, which can take a bias.
  void use_linear(Call& call) {
    if (call.as<ops::MatMul>() == nullptr || call.operands[1].meta.rank() != 2) return;
    const Tensor matrix = draft_.constant(call.operands[1]);
    if (!matrix.defined()) return;
    call.op = ops::Linear{};
    call.operands[1].meta = meta_of(transpose(matrix, 0, 1));
  }

  bool absorb_reader(size_t index) {
    Call& head = draft_.calls[index];
    const std::optional<size_t> reader = usage_.sole_reader(head.results[0].buffer);
    if (!reader) return false;
    Call& next = draft_.calls[*reader];
    const size_t side = next.operands[0].buffer == head.results[0].buffer ? 0 : 1;
    if (next.kind != CallKind::kKernel || side >= next.operands.size() ||
        usage_.producer(next.operands[side]) != index ||
        !next.results[0].meta.numel().same_as(head.results[0].meta.numel()) ||
        (!absorb_activation(head, next) && !absorb_constant(head, next, side))) {
      return false;
    }
    head.fused += text('+', next.op.label());
    head.results[0].buffer = next.results[0].buffer;
    usage_.note(index, head.results[0].buffer);
    next.is_dead = true;
    return true;
  }

  static bool absorb_activation(Call& head, const Call& next) {
    const auto* unary = next.as<ops::Unary>();
    if (unary == nullptr || head.as<ops::LayerNorm>() != nullptr ||
        head.as<ops::ConvTranspose>() != nullptr)
      return false;
    if (unary->kind == ops::Unary::Kind::kRelu) head.activation = FusedActivation::kRelu;
    if (unary->kind == ops::Unary::Kind::kSigmoid) head.activation = FusedActivation::kSigmoid;
    if (unary->kind == ops::Unary::Kind::kTanh) head.activation = FusedActivation::kTanh;
    return head.activation != FusedActivation::kNone;
  }

  // Takes a constant term as the bias, or a constant factor as a norm's weight, where there is
  // none. fold_affine does more, but without sizes it cannot see through a reshape, or tell a bare
  // norm's channels.
  bool absorb_constant(Call& head, const Call& next, size_t side) {
    enum Operand : uint8_t { kWeight = 1, kBias };
    const auto has = [&](Operand index) {
      return index < head.operands.size() && head.operands[index].present();
    };
    const auto* binary = next.as<ops::Binary>();
    if (binary == nullptr || head.as<ops::MatMul>() != nullptr || has(kBias)) return false;
    const bool is_weight = binary->kind == BinaryKind::kMul && !has(kWeight);
    if (!is_weight && binary->kind != BinaryKind::kAdd) return false;
    const Channels channels = channels_of(head);
    const Tensor values =
        per_channel(draft_.constant(next.operands[1 - side]), next.results[0].meta.sizes, channels);
    if (!values.defined()) return false;
    const Shape sizes =
        head.as<ops::LayerNorm>() != nullptr ? normalized_sizes(head) : Shape{channels.count};
    const Tensor dense =
        draft_.derived({"dense"}, {values}, [&] { return Tensors{values.clone()}; })[0];
    head.operands.resize(kBias + 1);
    head.operands[is_weight ? kWeight : kBias] = draft_.add_constant(reshape(dense, sizes));
    return true;
  }

  Draft& draft_;
  Usage usage_;
};

}  // namespace

void fuse_epilogues(Draft& draft) { EpilogueFuser(draft).run(); }

}  // namespace revenant::plan
