#include "revenant/nn/layers.h"

#include "revenant/nn/init.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"

namespace revenant::nn {
namespace {

int64_t fan_in(const Tensor& weight) { return (weight.numel() / weight.size(0)).value(); }

Tensor uniform_weight(const Shape& sizes) {
  return uniform_for_fan(sizes, product(std::span(sizes).subspan(1)).value());
}

Shape conv_weight_sizes(bool transposed, int64_t in, int64_t out, const Ints& kernel,
                        int64_t groups) {
  positive("conv", "groups", groups);
  if (positive("conv", "in_channels", in) % groups != 0 ||
      positive("conv", "out_channels", out) % groups != 0) {
    refuse("conv: ", groups, " groups must divide both in_channels, ", in, ", and out_channels, ",
           out);
  }
  Shape sizes = transposed ? Shape{in, out / groups} : Shape{out, in / groups};
  for (const int64_t size : kernel) sizes.emplace_back(positive("conv", "kernel_size", size));
  return sizes;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(add_parameter("weight",
                           uniform_weight({positive("linear", "out_features", out_features),
                                           positive("linear", "in_features", in_features)}))),
      bias(add_parameter("bias",
                         options.bias ? uniform_for_fan({out_features}, in_features) : Tensor())) {}

Tensor Linear::forward(const Tensor& input) { return linear(input, weight, bias); }

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(
          add_parameter("weight", randn({positive("embedding", "num_embeddings", num_embeddings),
                                         positive("embedding", "embedding_dim", embedding_dim)}))) {
  if (options.padding_idx) select(weight, 0, *options.padding_idx).zero_();
}

Tensor Embedding::forward(const Tensor& indices) { return embedding(indices, weight); }

ConvBase::ConvBase(bool transposed, int64_t in_channels, int64_t out_channels,
                   const Ints& kernel_size, const ConvLayerOptions& options)
    : weight(add_parameter("weight",
                           uniform_weight(conv_weight_sizes(transposed, in_channels, out_channels,
                                                            kernel_size, options.groups)))),
      bias(add_parameter(
          "bias", options.bias ? uniform_for_fan({out_channels}, fan_in(weight)) : Tensor())),
      transposed_(transposed),
      options_{options.stride, options.padding, options.output_padding, options.dilation,
               options.groups},
      padding_mode_(options.padding_mode) {
  if (padding_mode_ == PadMode::kConstant) return;
  if (transposed) refuse("conv_transpose: padding can only be with zeros");
  for (const int64_t amount :
       ::revenant::internal::PerAxisAccess::expand(options.padding, kernel_size.size()))
    pads_.insert(pads_.begin(), 2, amount);
  options_.padding = 0;
}

Tensor ConvBase::forward(const Tensor& input) {
  return transposed_ ? conv_transpose(input, weight, bias, options_)
                     : conv(pads_.empty() ? input : pad(input, pads_, padding_mode_), weight, bias,
                            options_);
}

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : weight(
          add_parameter("weight", options.elementwise_affine ? ones(normalized_shape) : Tensor())),
      bias(add_parameter(
          "bias", options.elementwise_affine && options.bias ? zeros(normalized_shape) : Tensor())),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor LayerNorm::forward(const Tensor& input) {
  return layer_norm(input, normalized_shape_, weight, bias, eps_);
}

BatchNorm::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : weight(add_parameter("weight", options.affine ? ones({num_features}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({num_features}) : Tensor())),
      running_mean(add_buffer("running_mean",
                              zeros({positive("batch_norm", "num_features", num_features)}))),
      running_var(add_buffer("running_var", ones({num_features}))),
      eps_(options.eps) {
  add_buffer("num_batches_tracked", zeros({}, kInt64));  // Unused, but in every checkpoint.
}

Tensor BatchNorm::forward(const Tensor& input) {
  return batch_norm(input, running_mean, running_var, weight, bias, eps_);
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : weight(add_parameter("weight", options.affine ? ones({num_channels}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({num_channels}) : Tensor())),
      num_groups_(positive("group_norm", "num_groups", num_groups)),
      eps_(options.eps) {
  if (positive("group_norm", "num_channels", num_channels) % num_groups != 0)
    refuse("group_norm: ", num_groups, " groups must divide num_channels, ", num_channels);
}

Tensor GroupNorm::forward(const Tensor& input) {
  return group_norm(input, num_groups_, weight, bias, eps_);
}

InstanceNorm::InstanceNorm(int64_t num_features, const InstanceNormOptions& options)
    : weight(add_parameter("weight", options.affine ? ones({num_features}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({num_features}) : Tensor())),
      running_mean(add_buffer("running_mean",
                              options.track_running_stats ? zeros({num_features}) : Tensor())),
      running_var(
          add_buffer("running_var", options.track_running_stats ? ones({num_features}) : Tensor())),
      num_features_(positive("instance_norm", "num_features", num_features)),
      eps_(options.eps) {
  if (options.track_running_stats) add_buffer("num_batches_tracked", zeros({}, kInt64));
}

Tensor InstanceNorm::forward(const Tensor& input) {
  // Also catches an input without its batch axis, which PyTorch's classes tell by their names.
  if (input.dim() < 3 || input.size(1) != num_features_)
    refuse("instance_norm: expected [batch, ", num_features_, ", positions...], but got ",
           meta_of(input));
  return running_mean.defined() ? batch_norm(input, running_mean, running_var, weight, bias, eps_)
                                : instance_norm(input, weight, bias, eps_);
}

RMSNorm::RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options)
    : weight(
          add_parameter("weight", options.elementwise_affine ? ones(normalized_shape) : Tensor())),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor RMSNorm::forward(const Tensor& input) {
  return rms_norm(input, normalized_shape_, weight, eps_);
}

PReLU::PReLU(int64_t num_parameters, double init)
    : weight(add_parameter("weight",
                           full({positive("prelu", "num_parameters", num_parameters)}, init))) {}

Tensor PReLU::forward(const Tensor& input) { return prelu(input, weight); }

}  // namespace revenant::nn
