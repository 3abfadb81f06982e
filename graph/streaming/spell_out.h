// Reducing the many ops that look along time to a few. Internal.
#pragma once

#include "revenant/graph/streaming/offline.h"
#include "revenant/graph/streaming/speller.h"

namespace revenant::graph::streaming {

// Afterwards, frames meet other frames only in slices of one axis, concatenations, reshapes, scans
// and windows without padding. An op that cannot be put so is left for find_passages() to refuse.
void spell_out(Offline& offline);

// Each gives the result of the speller's node, whose first operand has time on `axis`; or an absent
// term, to leave the node as it is.
Term spell_conv(Speller& out, size_t axis);
Term spell_pool(Speller& out, size_t axis);
Term spell_conv_transpose(Speller& out, size_t axis);
Term spell_overlap_add(Speller& out, size_t axis);
Term spell_resize(Speller& out, size_t axis);

}  // namespace revenant::graph::streaming
