// What layers compute, as functions: torch.nn.functional.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant {

// The matrix product, with vectors and broadcast batches.
Tensor matmul(const Tensor& a, const Tensor& b);
// x times the transpose of `weight`, plus `bias`.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

// Sums of products, such as "bti,ihg->bthg". Operands are multiplied from left to right.
Tensor einsum(std::string_view equation, const Tensors& operands);

struct AttentionOptions {
  // Broadcasts to [..., queries, keys]. A bool is true where a query may see a key; a float is
  // added.
  Tensor attn_mask = {};
  bool is_causal = false;
  std::optional<double> scale = std::nullopt;  // By default, 1 / sqrt(the size of a query).
};

// Each of the three is [..., time, size].
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

class PerAxis;

namespace internal {

struct PerAxisAccess {
  static bool is_empty(const PerAxis& values);
  // One value for each of `axes`. Throws if there is another number of them.
  static std::vector<int64_t> expand(const PerAxis& values, size_t axes);
};

}  // namespace internal

// One value for every spatial axis, or one for each.
class PerAxis {
 public:
  PerAxis() = default;
  PerAxis(int64_t all) : values_{all} {}
  PerAxis(std::initializer_list<int64_t> each) : values_(each) {}

 private:
  friend struct internal::PerAxisAccess;

  std::vector<int64_t> values_;
};

// PyTorch's keyword arguments. Padding is with zeros, on both sides.
struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis output_padding = 0;  // Only for a transposed convolution.
  PerAxis dilation = 1;
  int64_t groups = 1;
};

// Over 1 to 3 spatial axes, as many as `weight` has. x may lack its batch axis.
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
            const ConvOptions& options = {});
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      const ConvOptions& options = {});

// PyTorch's keyword arguments.
struct PoolOptions {
  PerAxis stride = {};  // The kernel size by default.
  PerAxis padding = 0;
  PerAxis dilation = 1;  // Only for max pooling.
  bool ceil_mode = false;
  bool count_include_pad = true;  // Only for average pooling.
};

// Over the last 1 to 3 axes, one for each size in `kernel`: {2} is 1-d and {2, 2} is 2-d.
// x may lack its batch axis.
Tensor max_pool(const Tensor& x, const std::vector<int64_t>& kernel,
                const PoolOptions& options = {});
Tensor avg_pool(const Tensor& x, const std::vector<int64_t>& kernel,
                const PoolOptions& options = {});

// Pools the last axes to the given sizes.
Tensor adaptive_avg_pool(const Tensor& x, const std::vector<int64_t>& output_size);
Tensor adaptive_max_pool(const Tensor& x, const std::vector<int64_t>& output_size);

// Normalises over the last axes, whose sizes are `normalized_shape`.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
// Normalises each channel on axis 1 by its running statistics.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);
// Normalises x [batch, channels, ...] within each group of channels.
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
// The same for each channel alone, by its own statistics.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     double eps = 1e-5);
// Divides by the root mean square over the last axes. By default, eps is that of the arithmetic.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = std::nullopt);

}  // namespace revenant
