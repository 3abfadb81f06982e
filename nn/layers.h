// Layers with weights, with PyTorch's names, state_dict keys and initialisation. Each struct of
// options holds PyTorch's keyword arguments. A weight that the options leave out is undefined.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "revenant/nn/module.h"
#include "revenant/tensor/functions/layers.h"
#include "revenant/tensor/functions/shaping.h"

namespace revenant::nn {

struct LinearOptions {
  bool bias = true;
};

// input times the transpose of `weight`, which is [out_features, in_features], plus `bias`.
class Linear : public Layer {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;
};

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx = std::nullopt;  // This row starts as zeros.
};

// Looks integer indices up in the rows of `weight`.
class Embedding : public Layer {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor forward(const Tensor& indices) override;

  Tensor& weight;
};

struct ConvLayerOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis output_padding = 0;  // Only for a transposed convolution.
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  PadMode padding_mode = PadMode::kConstant;  // Zeros. A transposed convolution has no other.
};

// What the four convolutions share.
class ConvBase : public Layer {
 public:
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;

 protected:
  // Internal.
  ConvBase(bool transposed, int64_t in_channels, int64_t out_channels,
           const std::vector<int64_t>& kernel_size, const ConvLayerOptions& options);

 private:
  bool transposed_;
  ConvOptions options_;
  PadMode padding_mode_;
  Shape pads_;  // What pad() adds first, for any mode but zeros.
};

// Internal: use the names below.
template <size_t kAxes, bool kTransposed>
class Convolution : public ConvBase {
 public:
  Convolution(int64_t in_channels, int64_t out_channels, const PerAxis& kernel_size,
              const ConvLayerOptions& options = {})
      : ConvBase(kTransposed, in_channels, out_channels,
                 ::revenant::internal::PerAxisAccess::expand(kernel_size, kAxes), options) {}
};
// Input is [batch, channels, positions...], or lacks the batch.
using Conv1d = Convolution<1, false>;
using Conv2d = Convolution<2, false>;
using ConvTranspose1d = Convolution<1, true>;
using ConvTranspose2d = Convolution<2, true>;

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

// Normalises over the last axes, whose sizes are given.
class LayerNorm : public Layer {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;

 private:
  Shape normalized_shape_;
  double eps_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

// BatchNorm1d, 2d and 3d in evaluation mode: it always uses the running statistics.
class BatchNorm : public Layer {
 public:
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;
  Tensor& running_mean;
  Tensor& running_var;

 private:
  double eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

// Normalises [batch, channels, ...] within each group of channels.
class GroupNorm : public Layer {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;

 private:
  int64_t num_groups_;
  double eps_;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  bool affine = false;
  bool track_running_stats = false;  // If so, it uses those, as in evaluation mode.
};

// InstanceNorm1d, 2d and 3d, on [batch, channels, positions...].
class InstanceNorm : public Layer {
 public:
  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;
  Tensor& running_mean;
  Tensor& running_var;

 private:
  int64_t num_features_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps = std::nullopt;
  bool elementwise_affine = true;
};

// Divides by the root mean square over the last axes, whose sizes are given.
class RMSNorm : public Layer {
 public:
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;

 private:
  Shape normalized_shape_;
  std::optional<double> eps_;
};

// A leaky ReLU with one learned slope, or one for each channel on axis 1.
class PReLU : public Layer {
 public:
  explicit PReLU(int64_t num_parameters = 1, double init = 0.25);
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
};

}  // namespace revenant::nn
