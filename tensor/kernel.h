// What a backend's kernels look like. Internal.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "revenant/tensor/backend.h"
#include "revenant/tensor/cuda_options.h"
#include "revenant/tensor/fault.h"
#include "revenant/tensor/op.h"
#include "revenant/tensor/weight_precision.h"

namespace revenant {

class Queue;
class ThreadPool;
namespace ops {
struct Recurrent;
}

// A tensor as a kernel sees it. Strides count elements, and may be zero or negative.
struct View {
  void* data = nullptr;  // The first element.
  std::span<const int64_t> sizes = {};
  std::span<const int64_t> strides = {};
  DType dtype = kFloat32;
  bool present = false;  // False for an optional operand that is left out.
  // In `prepare`, where the tensor lies: its storage's identity (0 if not yet known) and offset.
  uint64_t storage_id = 0;
  int64_t offset = 0;

  size_t rank() const { return sizes.size(); }
  int64_t numel() const;
  bool is_contiguous() const;
  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

// The operands or results of a call. Past the end, every view is absent.
class Views {
 public:
  Views() = default;
  Views(std::span<const View> views) : views_(views) {}

  size_t size() const { return views_.size(); }
  const View& operator[](size_t index) const { return index < size() ? views_[index] : kAbsent; }
  auto begin() const { return views_.begin(); }
  auto end() const { return views_.end(); }

 private:
  static constexpr View kAbsent{};
  std::span<const View> views_;
};

// Says how something is made from constants. The same derivation of the same constants must always
// give the same thing.
struct Derivation {
  std::string_view method;  // A literal, which only one place in the code uses.
  Ints options = {};
  std::optional<Op> op = {};
};

// Something that is made from constants, such as packed weights.
class Derived {
 public:
  virtual ~Derived() = default;

  // Writes the constant at `index` again, bit for bit and with its strides, from its first element
  // at `out`. Only asked of a constant that went to DoneReading.
  virtual void unpack(size_t /*index*/, void* /*out*/) const noexcept {}
};

// One that cannot give its constants back.
template <typename T>
struct DerivedValue final : Derived {
  explicit DerivedValue(T made) : value(std::move(made)) {}

  T value;
};

// A packer calls this on each part of a constant that it will not read again, so that the constant
// can leave memory as the pack grows. The call is a promise to unpack() all of that constant, so
// the packer must not throw afterwards.
using DoneReading = absl::FunctionRef<void(const void* first, size_t bytes)>;
inline constexpr auto kKeepConstants = [](const void* /*first*/, size_t /*bytes*/) {};

using Packer = absl::FunctionRef<std::shared_ptr<const Derived>(DoneReading)>;

// Lets the plans of one model share packed weights.
class PackCache {
 public:
  // What `pack` made earlier for the same derivation and constants, or what it makes now.
  virtual std::shared_ptr<const Derived> packed(const Derivation& how,
                                                std::span<const View> constants, Packer pack) = 0;

 protected:
  ~PackCache() = default;
};

// Applied to result 0 before it is stored.
enum class FusedActivation : uint8_t { kNone, kRelu, kSigmoid, kTanh };

// What `prepare` sees. Nothing in it outlives that call, so a kernel copies what it keeps.
struct KernelRequest {
  // `data` is set only for constants, which may be packed. Eager calls have none, apart from the
  // operands that need numbers.
  Views operands;
  Views results;
  Device device;
  // `run` may get smaller sizes than these, down to zero, with strides to match. Ranks stay, an
  // operand that is broadcast here stays so, and so does one that had to be contiguous.
  bool resizable = false;
  FusedActivation activation = FusedActivation::kNone;  // See Abilities::fuses_epilogues.
  WeightPrecision precision = WeightPrecision::kFloat32;
  int threads = 1;  // The size of the pool that `run` may get.
  PackCache* pack_cache = nullptr;
  CudaOptions cuda = {};
  bool is_eager = false;  // The kernel will run once, on a caller's own tensors.

  // What `pack` makes, or an earlier plan's result for the same derivation and constants.
  std::shared_ptr<const Derived> packed(const Derivation& how, std::span<const View> constants,
                                        Packer pack) const;

  // The same for a pack() that gives a plain T.
  template <typename T, typename Pack>
  std::shared_ptr<const T> packed_value(const Derivation& how, std::span<const View> constants,
                                        const Pack& pack) const {
    const std::shared_ptr<const Derived> made = packed(how, constants, [&](DoneReading /*done*/) {
      return std::make_shared<DerivedValue<T>>(pack());
    });
    return {made, &static_cast<const DerivedValue<T>&>(*made).value};
  }
};

// What `run` sees. Results overlap no operand. Host operands are contiguous, in host memory.
struct KernelCall {
  Views operands;
  Views results;
  std::byte* scratch = nullptr;  // On the device, aligned to 64 bytes.
  ThreadPool* pool = nullptr;
  // What Kernel::fit_loops wrote for exactly these sizes and strides. May be null.
  const void* loops = nullptr;
  Fault* fault = nullptr;  // Where a bad value is reported. If null, it is thrown.
  Queue* queue = nullptr;  // A backend's own. The CPU's kernels need none.
};

// One op, prepared for its shapes and constants. Immutable, so any threads may share it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Does not allocate; nor, on the CPU, lock or make a system call. After it has reported a bad
  // value, such as an index out of range, its results are of no use. Never called when every
  // result is empty.
  virtual void run(const KernelCall& call) const = 0;
  virtual size_t scratch_bytes() const { return 0; }
  // False for a constant that the kernel has packed, which the plan then need not keep.
  virtual bool reads_operand(size_t /*index*/) const { return true; }

  // A resizable kernel that must work out its loops from the sizes can leave them with its caller,
  // in so many bytes, and get them back with each call until the sizes change.
  virtual size_t loop_bytes() const { return 0; }
  // Writes them. Reads no data and does not allocate. Never called when every result is empty.
  virtual void fit_loops(Views /*operands*/, Views /*results*/, void* /*loops*/) const {}
};

// Which operands and results may have any strides; the others are made contiguous first.
// Bit i stands for index i, and bit 31 for all from 31 on.
struct StrideSupport {
  static constexpr uint32_t kAll = UINT32_MAX;

  uint32_t operands = 0;
  uint32_t results = 0;

  bool operand(size_t index) const { return (operands >> (index < 31 ? index : 31) & 1) != 0; }
  bool result(size_t index) const { return (results >> (index < 31 ? index : 31) & 1) != 0; }
};

// Where a recurrent module's parameters lie in one storage, in elements.
struct FlatLayout {
  Ints offsets;
  int64_t size = 0;

  // One after another, each aligned to 64 bytes.
  static FlatLayout dense(std::span<const TensorMeta> parameters);
};

// What plans may ask of a backend.
struct Abilities {
  bool fuses_elementwise = false;  // It runs ops::Fused.
  bool fuses_epilogues = false;    // Its float32 MatMul, Linear and Conv take a FusedActivation.
  // It runs the ops that only plans make, and convolutions whose channels are last.
  bool has_plan_ops = false;
  bool runs_control = false;  // Plans may hold branches and loops.
  // A kernel starts so quickly that saving arithmetic is worth more calls, or more plans.
  bool starts_quickly = false;
  bool captures = false;        // Its queues record steps. It must stage buffers too.
  bool stages_buffers = false;  // A step's buffers cross through Queue::allocate_staging().
  bool serves_pools = false;
};

// A backend's kernels. Its ops::Cast must take any strides on both sides, because every strided
// copy runs as a cast.
class KernelSet {
 public:
  virtual ~KernelSet() = default;

  // May allocate and pack. Throws kUnsupported for what the backend lacks.
  virtual std::unique_ptr<Kernel> prepare(const Op& op, const KernelRequest& request) const = 0;
  virtual StrideSupport stride_support(const Op& op) const = 0;
  // Whether it has kernels for ops that do arithmetic on `dtype`. Every backend must store, move,
  // pick and cast all dtypes.
  virtual bool computes_on(DType dtype) const = 0;
  // Whether it has a kernel for an op that would otherwise be decomposed at these sizes.
  virtual bool has_kernel(const Op& /*op*/, Operands /*operands*/) const { return false; }
  // Why the backend cannot run `op`, or "" if it can. Asked when a program is loaded.
  virtual std::string lacks(const Op& /*op*/) const { return ""; }
  virtual Abilities abilities(const CudaOptions& /*options*/) const { return {}; }
  // Whether `prepare` reads the values of this op's constants only while it packs them.
  // A model then need not unpack them for a new plan.
  virtual bool prepares_by_packing(const Op& /*op*/) const { return false; }
  // `parameters` are those that are present, in the op's operand order.
  virtual FlatLayout flat_layout(const ops::Recurrent& /*op*/,
                                 std::span<const TensorMeta> parameters, Device /*device*/) const {
    return FlatLayout::dense(parameters);
  }
};

// A backend that brings kernels for its memory.
class ComputingBackend : public Backend {
 public:
  virtual const KernelSet& kernels() const = 0;
  // Both are null for a backend whose kernels are done when they return.
  virtual std::unique_ptr<Queue> make_queue(Device device);
  // The one that this thread's eager calls use.
  virtual Queue* thread_queue(Device /*device*/) { return nullptr; }
};

}  // namespace revenant
