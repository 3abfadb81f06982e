// A plan while it is being made: calls on strided parts of buffers, which passes rewrite.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "revenant/graph/graph.h"
#include "revenant/runtime/plan/options.h"
#include "revenant/runtime/plan/weight_store.h"
#include "revenant/tensor/kernel.h"

namespace revenant::plan {

struct Routine;

// An output that starts with the elements of an input, and that the caller puts at the input's
// address. Both are slots.
struct Overlay {
  size_t input = 0;
  size_t output = 0;
};

// What all the plans of one graph are made with.
struct Context {
  const graph::Graph& graph;
  Options options;
  const KernelSet& kernels;
  Abilities abilities;
  WeightStore& weights;
  std::vector<Overlay> overlays = {};

  bool is_cpu() const { return graph.device == kCpu; }
};

struct Buffer {
  enum class Kind : uint8_t { kArena, kConstant, kInput, kOutput };
  Kind kind = Kind::kArena;
  Dim nbytes = 0;
  bool on_host = false;  // Only in a plan for another device than the CPU.
  size_t slot = 0;       // Of an input or output.
  Storage constant = {};
};

// A tensor in a buffer.
struct Ref {
  static constexpr size_t kAbsent = SIZE_MAX;

  size_t buffer = kAbsent;
  TensorMeta meta = {};

  bool present() const { return buffer != kAbsent; }
  bool same_as(const Ref& other) const {
    return buffer == other.buffer && meta.same_layout(other.meta);
  }
};
using Refs = std::vector<Ref>;

enum class CallKind : uint8_t {
  kKernel,
  kCopy,      // Strided, within one device.
  kTransfer,  // Dense, between the host and the device.
  kFill,      // Writes the result's symbolic `values`.
  kIf,        // These two run `bodies`; control.h lays out their operands and results.
  kLoop,      // A Loop or a Scan.
};

struct Call {
  CallKind kind;
  Op op;
  Refs operands;
  Refs results;
  const graph::Node* node = nullptr;
  std::string fused = {};  // What was merged into it, such as "+relu".
  FusedActivation activation = FusedActivation::kNone;
  std::vector<std::shared_ptr<const Routine>> bodies = {};
  bool is_dead = false;
  std::string purpose = {};        // Of a copy, for profiles.
  bool has_channels_last = false;  // Its tensors were given that order together, and must keep it.

  template <OpStruct T>
  const T* as() const {
    return kind == CallKind::kKernel && !is_dead ? op.as<T>() : nullptr;
  }
};

class Draft {
 public:
  explicit Draft(Context& shared) : context(shared) {}

  // A dense tensor that fills a new buffer.
  Ref add_buffer(DType dtype, const Shape& sizes, Buffer::Kind kind = Buffer::Kind::kArena,
                 bool on_host = false, size_t slot = 0);
  Ref add_constant(const Tensor& tensor, bool on_host = false);
  // The tensor that `ref` is, or an undefined one if it is not a constant.
  Tensor constant(const Ref& ref) const;
  // What `make` gives, shared with every plan that asks by the same derivation and `sources`.
  Tensors derived(const Derivation& how, const Tensors& sources, absl::FunctionRef<Tensors()> make);

  static Call copy(Ref from, Ref to, const graph::Node* node, std::string purpose);
  void drop_dead_calls();

  Context& context;
  std::vector<Buffer> buffers;
  std::vector<Call> calls;
  std::vector<std::shared_ptr<const void>> kept_alive;
};

}  // namespace revenant::plan
