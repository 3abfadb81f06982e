#include "revenant/tensor/functions/attention.h"

#include <limits>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/functions/promotion.h"

namespace revenant {

Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  if (query.dim() < 2 || key.dim() < 2 || query.dtype() != key.dtype() ||
      !is_floating_point(query.dtype())) {
    refuse("attention: query and key must be [..., time, size] of one floating dtype, but are ",
           meta_of(query), " and ", meta_of(key));
  }
  const Tensor q = widened(query);
  const Tensor scaled =
      options.scale ? q * *options.scale : q / sqrt(as_tensor(q.size(-1), q.dtype()));
  Tensor scores = matmul(scaled, transpose(widened(key), -1, -2));
  if (options.is_causal) {
    const Tensor queries = unsqueeze(arange(query.size(-2), query.device()), 1);
    scores = where(arange(key.size(-2), key.device()) <= queries, scores, kHidden);
  }
  const Tensor& mask = options.attn_mask;
  if (!mask.defined()) return softmax(scores, -1);
  scores = mask.dtype() == kBool ? where(mask, scores, kHidden) : scores + mask.to(scores.dtype());
  // As in PyTorch, a query that sees no key gets zeros.
  return where(eq(amax(scores, {-1}, true), kHidden), 0, softmax(scores, -1));
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return matmul(attention_weights(query, key, options), widened(value)).to(value.dtype());
}

}  // namespace revenant
