// Axis rules that many ops share. None of them records a guard.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// One kIndependent rule for each axis of result 0, in order. It ties that axis to the same axis of
// every result, and to the first `count` operands, lined up from the right as in broadcasting.
AxisRules broadcast_axes(Operands in, const Metas& out, size_t count = Signature::kAny);

// The same for operand 0 alone, which has the results' rank. It is tied even where sizes differ, so
// the caller must change the kind of such a rule.
AxisRules same_axes(const Metas& out);

// Ties axis `from` of operand 0 to axis `to` of result 0.
AxisRule independent_axis(size_t from, size_t to);

// Makes a rule of same_axes() read through `window`, unless that changes nothing.
void set_window(AxisRule& rule, const AxisWindow& window, Operands in, const Metas& out);

// Adds `place` to the rule's operands, unless it is broadcast to the size `wanted`.
void tie_unless_broadcast(AxisRule& rule, Operands in, AxisOf place, const Dim& wanted);

}  // namespace revenant::ops
