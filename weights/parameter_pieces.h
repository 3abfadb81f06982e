// PyTorch's pruning, weight norm and other wrappers take a parameter out of the checkpoint, and
// leave the pieces that it is computed from under longer names. Internal.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant {

// A stored name, split.
struct PieceName {
  std::string parameter;
  // Such as "_orig"; "original0" for "parametrizations.weight.original0"; empty for the parameter.
  std::string suffix;

  // Whether the parameter is surely meant, and this is no optimiser's tensor that is named after
  // it.
  bool is_known() const;
};

// Finds the longest parameter's name that `name` is or extends.
std::optional<PieceName> split_piece_name(
    std::string_view name, const std::function<bool(std::string_view)>& is_parameter);

struct Piece {
  std::string stored_name;
  std::string suffix;
  Tensor tensor;
};

// The parameter, from all of its pieces; fake if they are. Throws, naming them, unless they are
// the parameter itself or make up pruning or weight norm with none left over.
Tensor join_pieces(const std::string& parameter, const std::vector<Piece>& pieces);

}  // namespace revenant
