// Giving values their memory in a draft, on the host or on the plan's device.
#pragma once

#include <map>

#include "revenant/runtime/plan/knowledge.h"

namespace revenant::plan {

class Placement {
 public:
  Placement(Draft& draft, Knowledge& knowledge) : draft_(draft), knowledge_(knowledge) {}

  // A dense input, in the next slot.
  Known add_input(DType dtype, const Shape& sizes, bool on_host = false);
  // Copies a value to a dense output, in the next slot.
  void add_output(ValueId id, std::string purpose, bool on_host = false);

  // Says where a value is.
  void define(ValueId id, const Ref& ref) { knowledge_.at(id) = {{ref.meta}, ref.buffer}; }
  // Puts a value in a new dense buffer, which the caller must write.
  Ref define_dense(ValueId id, const TensorMeta& like);

  // The buffer that holds a value, on whichever side it is. One that was only known gets memory.
  size_t buffer_of(ValueId id);
  // The value on the wanted side, after a transfer if need be. Absent for kAbsent.
  Ref locate(ValueId id, bool on_host = false);

 private:
  Draft& draft_;
  Knowledge& knowledge_;
  std::map<size_t, size_t> transferred_;  // Each buffer's twin on the other side.
  size_t slot_count_ = 0;
};

}  // namespace revenant::plan
