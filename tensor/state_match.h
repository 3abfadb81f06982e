// Pairing incoming tensors with a module's or a program's, by name. Internal.
#pragma once

#include <compare>
#include <string>
#include <vector>

#include "revenant/tensor/meta.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

struct StateMatch {
  // For each expected tensor, what it should hold; undefined if nothing was given.
  // Tensors that are tied all get the same one, whichever of their names it came under.
  Tensors values;
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

// Throws one error that lists every wrong shape or dtype, every tie that is given two values, and,
// if `strict`, every missing and unexpected name. Names in `optional` may be missing.
StateMatch match_state(const NamedTensors& expected, const NamedTensors& given, bool strict,
                       const std::vector<std::string>& optional = {});

// Which elements of which storage a tensor is. Equal exactly for tensors that are is_same().
struct SamenessKey {
  uint64_t storage_id = 0;
  DType dtype = kFloat32;
  int64_t offset = 0;
  Ints sizes = {};
  Ints strides = {};

  bool operator==(const SamenessKey&) const;
  std::strong_ordering operator<=>(const SamenessKey&) const;
};

// The tensor's layout must be numbers. An undefined tensor has the default key.
SamenessKey sameness_key(const Tensor& tensor);

}  // namespace revenant
