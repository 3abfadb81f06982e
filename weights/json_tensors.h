// State dicts saved as JSON: names mapped to nested lists. Internal.
#pragma once

#include <string>

#include "revenant/base/json.h"
#include "revenant/weights/tensor_index.h"

namespace revenant {

// Names each list of numbers by its path; one at the root is called `root_name`. As in
// torch.tensor(), the dtype is bool, int64 or, if any number has a fraction or exponent, `reals`:
// float32 or float64.
TensorIndex index_json_tensors(const Json& root, const std::string& root_name,
                               DType reals = kFloat32);

// One number, or nested lists of them, as bool, int64 or float64.
Tensor tensor_from_json(const Json& json);

}  // namespace revenant
