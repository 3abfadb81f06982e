#include "revenant/nn/attention.h"

#include <array>
#include <limits>

#include "revenant/nn/init.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/functions/attention.h"
#include "revenant/tensor/functions/promotion.h"

namespace revenant::nn {
namespace {

constexpr std::string_view kName = "multihead_attention";

bool is_packed(int64_t embed_dim, const MultiheadAttentionOptions& options) {
  return options.kdim.value_or(embed_dim) == embed_dim &&
         options.vdim.value_or(embed_dim) == embed_dim;
}

// Xavier's initialisation, as PyTorch uses here. Undefined unless it is wanted.
Tensor projection(bool is_wanted, int64_t rows, int64_t columns) {
  if (!is_wanted) return {};
  const double bound =
      std::sqrt(6 / static_cast<double>(rows + positive(kName, "a size", columns)));
  return default_generator().uniform({rows, columns}, -bound, bound);
}

Tensor as_term(const Tensor& mask, DType dtype) {
  if (mask.dtype() != kBool) return mask.to(dtype);
  return where(mask, -std::numeric_limits<double>::infinity(), 0).to(dtype);
}

// One mask to add to the scores, which are [batch, heads, queries, keys]; or an undefined one.
Tensor merged(const AttentionMasks& masks, const Tensor& q, const Tensor& k) {
  Tensor sum;
  if (const Tensor& mask = masks.attn_mask; mask.defined()) {
    const Shape plain{q.size(2), k.size(2)};
    const Shape by_head{q.size(0) * q.size(1), q.size(2), k.size(2)};
    if (mask.sizes() != (mask.dim() == 2 ? plain : by_head))
      refuse(kName, ": attn_mask must be ", plain, " or ", by_head, ", but is ", meta_of(mask));
    sum = as_term(
        mask.dim() == 2 ? mask : reshape(mask, {q.size(0), q.size(1), q.size(2), k.size(2)}),
        q.dtype());
  }
  const Tensor& padding = masks.key_padding_mask;
  if (!padding.defined()) return sum;
  if (padding.dim() < 1 || padding.size(-1) != k.size(2) ||
      padding.numel() != k.size(0) * k.size(2))
    refuse(kName, ": key_padding_mask must be ", Shape{k.size(0), k.size(2)}, ", but is ",
           meta_of(padding));
  const Tensor term = as_term(reshape(padding, {k.size(0), 1, 1, k.size(2)}), q.dtype());
  return sum.defined() ? sum + term : term;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : in_proj_weight(add_parameter(
          "in_proj_weight", projection(is_packed(embed_dim, options),
                                       3 * positive(kName, "embed_dim", embed_dim), embed_dim))),
      q_proj_weight(add_parameter("q_proj_weight",
                                  projection(!in_proj_weight.defined(), embed_dim, embed_dim))),
      k_proj_weight(add_parameter("k_proj_weight", projection(!in_proj_weight.defined(), embed_dim,
                                                              options.kdim.value_or(embed_dim)))),
      v_proj_weight(add_parameter("v_proj_weight", projection(!in_proj_weight.defined(), embed_dim,
                                                              options.vdim.value_or(embed_dim)))),
      in_proj_bias(add_parameter("in_proj_bias", options.bias ? zeros({3 * embed_dim}) : Tensor())),
      out_proj(add("out_proj", Linear(embed_dim, embed_dim, {options.bias}))),
      embed_dim_(embed_dim),
      num_heads_(positive(kName, "num_heads", num_heads)),
      batch_first_(options.batch_first) {
  if (embed_dim % num_heads != 0)
    refuse(kName, ": ", num_heads, " heads must divide embed_dim, ", embed_dim);
  if (options.bias) out_proj.bias.zero_();
}

// The query, key or value, by its number, as [batch, heads, time, size].
Tensor MultiheadAttention::project(const Tensor& input, int64_t which) const {
  const auto part = [&](const Tensor& all) {
    return all.defined() ? narrow(all, 0, which * embed_dim_, embed_dim_) : all;
  };
  const std::array own{q_proj_weight, k_proj_weight, v_proj_weight};
  Tensor y = linear(input, in_proj_weight.defined() ? part(in_proj_weight) : own[which],
                    part(in_proj_bias));
  if (y.dim() == 2) {
    y = unsqueeze(y, 0);
  } else if (!batch_first_) {
    y = transpose(y, 0, 1);
  }
  return transpose(reshape(y, {y.size(0), y.size(1), num_heads_, embed_dim_ / num_heads_}), 1, 2);
}

AttentionOutput MultiheadAttention::forward(const Tensor& query, const Tensor& key,
                                            const Tensor& value, const AttentionMasks& masks) {
  if ((query.dim() != 2 && query.dim() != 3) || key.dim() != query.dim() ||
      value.dim() != query.dim()) {
    refuse(kName, ": query, key and value must all have 2 axes or all 3, but are ", meta_of(query),
           ", ", meta_of(key), " and ", meta_of(value));
  }
  const Tensor q = project(query, 0);
  const Tensor k = project(key, 1);
  const Tensor weights = attention_weights(q, k, {merged(masks, q, k), masks.is_causal});
  const Tensor heads = matmul(weights, widened(project(value, 2))).to(q.dtype());
  const Tensor averaged = mean(weights, {1}).to(q.dtype());
  const Tensor joined = flatten(transpose(heads, 1, 2), 2);
  if (query.dim() == 2) return {out_proj(squeeze(joined, 0)), squeeze(averaged, 0)};
  return {out_proj(batch_first_ ? joined : transpose(joined, 0, 1)), averaged};
}

}  // namespace revenant::nn
