#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/runtime/plan/draft.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::plan {
namespace {

using BinaryKind = ops::Binary::Kind;

// y * scale + shift, by channel. Either may be undefined, or float64.
struct Affine {
  Tensor scale;
  Tensor shift;
};

// The axes of a head's result that its weight and bias run along, as a count and a step.
struct Channels {
  Dim count;
  Dim inner;
};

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
  if (!constant.defined() || channels.count.is_symbolic()) return {};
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

bool is_finite(const Tensor& tensor) {
  return !tensor.defined() || all(eq(tensor * 0, 0)).item<bool>();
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
    const std::vector<size_t> readers = usage_.readers(head.results[0].buffer);
    if (readers.size() != 1) return false;
    Call& next = draft_.calls[readers[0]];
    const size_t side = next.operands[0].buffer == head.results[0].buffer ? 0 : 1;
    if (next.kind != CallKind::kKernel || side >= next.operands.size() ||
        usage_.producer(next.operands[side]) != index ||
        !next.results[0].meta.numel().same_as(head.results[0].meta.numel()) ||
        (!absorb_activation(head, next) && !absorb_affine(head, next, side))) {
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

  // The constants among the operands from `first` on, or nothing if one is not constant.
  std::optional<Tensors> constants(const Call& call, size_t first, size_t count) const {
    Tensors found(count);
    for (size_t i = first; i < call.operands.size(); ++i) {
      found[i - first] = draft_.constant(call.operands[i]);
      if (call.operands[i].present() && !found[i - first].defined()) return std::nullopt;
    }
    return found;
  }

  std::optional<Affine> batch_norm_affine(const Call& next, const Channels& channels) {
    const Shape& sizes = next.results[0].meta.sizes;
    const std::optional<Tensors> given = constants(next, 1, 4);
    if (!given || !sizes[1].same_as(channels.count) ||
        !product(std::span(sizes).subspan(2)).same_as(channels.inner))
      return std::nullopt;
    const double eps = next.as<ops::BatchNorm>()->eps;
    const Tensors made = draft_.derived(text("batch_norm ", eps, ' ', channels.count), *given, [&] {
      const auto wide = [&](size_t i, double absent) {
        return (*given)[i].defined() ? (*given)[i].to(kFloat64)
                                     : full({channels.count}, absent, kFloat64);
      };
      const Tensor scale = (*given)[3].defined() ? wide(0, 1) / sqrt(wide(3, 1) + eps) : wide(0, 1);
      return Tensors{scale, wide(1, 0) - wide(2, 0) * scale};
    });
    return Affine{made[0], made[1]};
  }

  std::optional<Affine> affine_of(const Call& next, size_t side, const Channels& channels) {
    if (channels.count.is_symbolic() || channels.count.same_as(0)) return std::nullopt;
    if (next.as<ops::BatchNorm>() != nullptr && side == 0) return batch_norm_affine(next, channels);
    const auto* binary = next.as<ops::Binary>();
    if (binary == nullptr || (binary->kind != BinaryKind::kAdd && binary->kind != BinaryKind::kMul))
      return std::nullopt;
    const Tensor values =
        per_channel(draft_.constant(next.operands[1 - side]), next.results[0].meta.sizes, channels);
    if (!values.defined()) return std::nullopt;
    return binary->kind == BinaryKind::kMul ? Affine{values, {}} : Affine{{}, values};
  }

  static Tensor scaled_weight(const Call& head, const Tensor& weight, const Tensor& scale) {
    if (head.as<ops::LayerNorm>() != nullptr) {
      const Tensor shaped = reshape(scale, normalized_sizes(head));
      return weight.defined() ? weight * shaped : shaped.clone();
    }
    // Output channels are rows, or, when transposed, the second axis within each group.
    const auto* transposed = head.as<ops::ConvTranspose>();
    const Dim groups = transposed != nullptr ? transposed->groups : weight.size(0);
    const Dim within = transposed != nullptr ? weight.size(1) : 1;
    const Tensor grouped = reshape(weight, {groups, weight.size(0) / groups, within, -1});
    return reshape(grouped * reshape(scale, {groups, 1, within, 1}), weight.sizes());
  }

  bool absorb_affine(Call& head, const Call& next, size_t side) {
    const std::optional<Tensors> own =
        head.as<ops::MatMul>() == nullptr ? constants(head, 1, 2) : std::nullopt;
    if (!own || ((*own)[0].defined() && (*own)[0].numel() == 0)) return false;
    const std::optional<Affine> affine = affine_of(next, side, channels_of(head));
    if (!affine || !is_finite(affine->scale)) return false;
    const Shape bias_sizes = head.as<ops::LayerNorm>() != nullptr ? normalized_sizes(head)
                                                                  : Shape{channels_of(head).count};
    if (std::ranges::any_of(bias_sizes, &Dim::is_symbolic)) return false;
    const auto* transposed = head.as<ops::ConvTranspose>();
    const std::string recipe =
        text(head.op.name(), bias_sizes, transposed != nullptr ? transposed->groups : 0);
    const Tensors made =
        draft_.derived(recipe, {(*own)[0], (*own)[1], affine->scale, affine->shift}, [&] {
          // In float64, because a large bias and a batch norm's mean nearly cancel.
          Tensor bias = ((*own)[1].defined() ? (*own)[1] : zeros(bias_sizes)).to(kFloat64);
          if (affine->scale.defined()) bias = bias * reshape(affine->scale, bias_sizes);
          if (affine->shift.defined()) bias = bias + reshape(affine->shift, bias_sizes);
          return Tensors{affine->scale.defined()
                             ? scaled_weight(head, (*own)[0], affine->scale.to(kFloat32))
                             : (*own)[0],
                         bias.to(kFloat32)};
        });
    // Scaled weights can overflow where the scaled result would not.
    if (affine->scale.defined() && !std::ranges::all_of(made, is_finite)) return false;
    head.operands.resize(3);
    if (made[0].defined()) head.operands[1] = draft_.add_constant(made[0]);
    head.operands[2] = draft_.add_constant(made[1]);
    return true;
  }

  Draft& draft_;
  Usage usage_;
};

}  // namespace

void fuse_epilogues(Draft& draft) { EpilogueFuser(draft).run(); }

}  // namespace revenant::plan
