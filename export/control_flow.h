// Branches and loops that trace to one node each. Eagerly they simply run.
// A body may read any tensor, but write only to those that it makes. Results share no memory with
// anything else.
#pragma once

#include <functional>

#include "revenant/tensor/tensor.h"

namespace revenant {

// What one of two functions gives, by the one bool in `predicate`. Both must give tensors of the
// same dtypes and ranks.
Tensors cond(const Tensor& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false);

// What a loop's body gives, and what the loop gives: the values carried on, which keep their dtypes
// and sizes, and further outputs, which the loop stacks along a new first axis.
struct LoopValues {
  Tensors carried;
  Tensors outputs = {};
};

// Calls body(carried, items) for each step along the first axis of `sequences`.
LoopValues scan(const std::function<LoopValues(const Tensors& carried, const Tensors& items)>& body,
                const Tensors& initial, const Tensors& sequences);

// Calls body(carried) for as long as condition(carried) gives a true bool.
LoopValues while_loop(const std::function<Tensor(const Tensors& carried)>& condition,
                      const std::function<LoopValues(const Tensors& carried)>& body,
                      const Tensors& initial);

}  // namespace revenant
