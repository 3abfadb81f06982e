// Printing and checking a plan's draft. A test that links this has every graph and every draft
// verified after each pass.
#pragma once

#include <string>

#include "revenant/runtime/plan/draft.h"

namespace revenant::test {

// A line for each call, such as "t0[2, 3] = exp(in0[2, 3])". Temporaries and constants are numbered
// as they appear. A tensor that is not dense shows its strides after "by", and its offset after
// "+".
std::string print_draft(const plan::Draft& draft);

// What is wrong with the draft, or "". Once `is_legal`, each kernel must accept its strides.
std::string draft_fault(const plan::Draft& draft, bool is_legal);

}  // namespace revenant::test
