// Finds the tensors in a checkpoint's pickle, and names them by their paths. Internal.
#pragma once

#include <string>
#include <vector>

#include "revenant/weights/pickle.h"
#include "revenant/weights/pytorch_tensors.h"

namespace revenant::pytorch {

// Gives `builder` each tensor in the dicts, lists, tuples and modules below `root`; a root that is
// itself a tensor is called `root_name`. Returns the other objects that hold tensors.
std::vector<std::string> name_tensors(const pickle::Value& root, const std::string& root_name,
                                      TensorBuilder& builder);

}  // namespace revenant::pytorch
