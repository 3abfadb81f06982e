// What scaled_dot_product_attention and nn::MultiheadAttention share. Internal.
#pragma once

#include "revenant/tensor/functions/layers.h"

namespace revenant {

// How much each query takes of each key, in the dtype of the arithmetic.
Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options);

}  // namespace revenant
