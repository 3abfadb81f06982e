#pragma once

#include <cstdint>
#include <optional>

#include "revenant/nn/layers.h"

namespace revenant::nn {

// PyTorch's keyword arguments.
struct MultiheadAttentionOptions {
  bool bias = true;
  std::optional<int64_t> kdim = std::nullopt;
  std::optional<int64_t> vdim = std::nullopt;
  bool batch_first = false;
};

// What a query may not see: a bool is true there, and a float is added to its score.
struct AttentionMasks {
  Tensor key_padding_mask = {};  // [batch, keys].
  Tensor attn_mask = {};         // [queries, keys] or [batch * heads, queries, keys].
  bool is_causal = false;
};

struct AttentionOutput {
  Tensor output;
  Tensor weights;  // [batch, queries, keys], averaged over the heads.
};

// Inputs are [time, batch, features], or batch first, or [time, features].
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  AttentionOutput forward(const Tensor& query, const Tensor& key, const Tensor& value,
                          const AttentionMasks& masks = {});
  AttentionOutput operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             const AttentionMasks& masks = {}) {
    return forward(query, key, value, masks);
  }

  // Either the first is defined, or, with a kdim or vdim of their own, the next three.
  Tensor& in_proj_weight;
  Tensor& q_proj_weight;
  Tensor& k_proj_weight;
  Tensor& v_proj_weight;
  Tensor& in_proj_bias;
  Linear& out_proj;

 private:
  Tensor project(const Tensor& input, int64_t which) const;

  int64_t embed_dim_;
  int64_t num_heads_;
  bool batch_first_;
};

}  // namespace revenant::nn
