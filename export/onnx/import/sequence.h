// ONNX's sequences. No graph holds one: the importer keeps track of the tensors in each. Internal.
#pragma once

#include <optional>
#include <vector>

#include "revenant/tensor/term.h"

namespace revenant::onnx {

struct Sequence {
  struct Piece {
    ValueId value = kAbsent;
    bool is_stack = false;  // It holds any number of items along its first axis.
  };
  // Parts of one tensor, which may differ in length.
  struct Chunks {
    ValueId whole = kAbsent;
    int64_t axis = 0;
    ValueId borders = kAbsent;  // Where each starts, and where the last ends.
  };

  DType dtype = kFloat32;
  std::vector<Piece> pieces = {};
  std::optional<Chunks> chunks = std::nullopt;  // In place of pieces.
  // In a Loop's body: the block input whose unknown items come before the pieces.
  ValueId carried_in = kAbsent;
};

// The items joined along `axis`, which is a new one if `stacks`. There must be some piece.
Term join(Composer& out, const std::vector<Sequence::Piece>& pieces, int64_t axis, bool stacks);

}  // namespace revenant::onnx
