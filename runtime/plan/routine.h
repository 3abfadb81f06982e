// The finished form of a draft: prepared calls on an arena. Immutable.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "revenant/runtime/plan/draft.h"

namespace revenant::plan {

// Where one of a call's tensors is.
struct Place {
  enum class Base : uint8_t { kAbsent, kConstant, kArena, kHostArena, kSlot };
  Base base = Base::kAbsent;
  DType dtype = kFloat32;
  std::byte* constant = nullptr;
  size_t position = 0;  // The buffer's byte offset in its arena, or its slot.
  size_t numbers = 0;   // Where its offset, sizes and strides are in Routine::numbers.
  size_t rank = 0;
  bool on_host = false;  // In a plan for another device than the CPU.
};

struct Step {
  CallKind kind = CallKind::kKernel;
  std::unique_ptr<Kernel> kernel;
  size_t first_place = 0;  // Its operands, then its results.
  size_t operand_count = 0;
  size_t result_count = 0;
  std::vector<std::shared_ptr<const Routine>> bodies;
  size_t values = 0;  // Where a fill's values are in Routine::numbers.
  const graph::Node* node = nullptr;
  // For messages and profiles.
  std::string label;
  std::string origin;  // The node's, made printable.
  std::string purpose;
  std::optional<Op> op;  // Of a kernel.

  size_t end_place() const { return first_place + operand_count + result_count; }
};

// At the sizes of `call`.
int64_t flops_of(const Step& step, const KernelCall& call);

// A symbolic size, and the entries of Routine::numbers that hold it.
struct Formula {
  Dim expression;
  std::vector<size_t> entries;
  std::vector<size_t> steps;  // Those that the entries belong to.
};

struct Routine {
  Device device;
  std::vector<Step> steps;
  std::vector<Place> places;
  Ints numbers;  // As each call was prepared.
  std::vector<Formula> formulas;
  size_t slot_count = 0;
  size_t scratch_bytes = 0;  // The start of the arena.
  size_t arena_bytes = 0;
  size_t host_arena_bytes = 0;
  // Whether it queues the same work whatever its inputs hold, and never waits for the device.
  bool is_replayable = true;
  std::vector<Storage> constants;
  std::vector<std::shared_ptr<const void>> kept_alive;

  // The bytes of all arenas, those of bodies included.
  int64_t total_bytes() const;
};

// Lays out the arena and prepares the kernels, for the largest sizes that the current GuardScope
// allows. Each symbol's example must be its largest value. Records a guard where no one length
// makes all of a call's sizes largest.
std::shared_ptr<const Routine> assemble(Draft draft);

}  // namespace revenant::plan
