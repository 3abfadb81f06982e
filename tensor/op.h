// An op is an attribute struct with one shape rule. Op holds any of them. Internal.
//
// The struct has:
//   kName, kSignature     its name in files, and its operands
//   fields(visitor)       its attributes, if any
//   infer(operands)       the rule: checks the operands, and gives the results' metadata
//   result_dtype(...)     if a result's dtype can differ from operand 0's; for unknown ranks
//   axes(...)             how each axis passes through it; without this, nothing is known
//   moves(...)            if it only copies elements; it then needs no kernel on any backend
//   decompose(...)        if it is other ops in a row; it then needs no kernel and no ONNX form
//   decompose_at(...)     the same, if that takes its operands' sizes. It needs an ONNX form, and
//                         a backend may give it a kernel
//   does_arithmetic()     if it takes narrow dtypes as they are, as an op that picks elements does
//   flops(...)            if it costs more than one operation for each element of its result
//   label()               if it should print under another name
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "revenant/tensor/attributes.h"
#include "revenant/tensor/axis_rule.h"
#include "revenant/tensor/meta.h"

namespace revenant {

class Composer;

// A value's number within a Composer, or within a graph.
using ValueId = int32_t;
using ValueIds = std::vector<ValueId>;
inline constexpr ValueId kAbsent = -1;  // An optional operand that is left out.

struct Signature {
  static constexpr size_t kAny = SIZE_MAX;

  size_t required = 1;  // Later operands may be absent.
  size_t most = 1;
  // Bit i: the rule reads the values of operand i, which is a small integer tensor.
  uint32_t host_operands = 0;
  // The results are views of operand 0, or copies of it where no view exists. Needs no kernel.
  bool is_view = false;
  // The rule gives the results' values, and no operand's bytes are read. Needs no kernel.
  bool is_meta_only = false;
  // Bit i: the kernel reads operand i in host memory, on any device, though the rule does not.
  uint32_t cpu_operands = 0;
  // Bit i: host operand i holds axes or steps, which cannot be symbolic.
  uint32_t number_operands = 0;

  bool is_on_cpu(size_t operand) const {
    return operand < 32 && ((host_operands | cpu_operands) >> operand & 1) != 0;
  }
  bool is_host(size_t operand) const { return operand < 32 && (host_operands >> operand & 1) != 0; }
  bool needs_numbers(size_t operand) const {
    return operand < 32 && (number_operands >> operand & 1) != 0;
  }
};

// The metadata of an op's operands; null where one is absent.
class Operands {
 public:
  Operands(std::span<const TensorMeta* const> metas) : metas_(metas) {}
  Operands(const std::vector<const TensorMeta*>& metas) : metas_(metas) {}

  size_t size() const { return metas_.size(); }
  bool has(size_t index) const { return index < metas_.size() && metas_[index] != nullptr; }
  // Throws if the operand is absent.
  const TensorMeta& operator[](size_t index) const;
  // The values of a host operand. Throws kSymbolic when they are unknown.
  const Shape& values(size_t index) const;
  // The same, where they must be numbers; empty when the operand is absent.
  Ints ints(size_t index) const;

 private:
  std::span<const TensorMeta* const> metas_;
};

// One strided copy. `from` and `to` have equal sizes, and describe the storage of their tensor.
struct Move {
  static constexpr size_t kFromResult = SIZE_MAX;

  size_t operand = 0;  // Or kFromResult, to copy what earlier moves wrote.
  TensorMeta from;
  TensorMeta to;
};
using Moves = std::vector<Move>;

// Everything that can be done with one op struct, as plain functions.
struct OpType {
  std::string_view name;
  Signature signature;
  const char* tag = nullptr;                                // Its op_tag.
  std::shared_ptr<void> (*copy)(const void* op) = nullptr;  // Of null: a default one.
  void (*fields)(void* op, FieldVisitor& visitor) = nullptr;
  Metas (*infer)(const void* op, Operands operands) = nullptr;
  DType (*result_dtype)(const void* op, std::span<const DType> operands, size_t result) = nullptr;
  AxisRules (*axes)(const void* op, Operands operands, const Metas& results) = nullptr;
  Moves (*moves)(const void* op, Operands operands, const TensorMeta& result) = nullptr;
  ValueIds (*decompose)(const void* op, Composer& composer, const ValueIds& operands) = nullptr;
  ValueIds (*decompose_at)(const void* op, Composer& composer, const ValueIds& operands,
                           Operands metas) = nullptr;
  double (*flops)(const void* op, Operands operands, const Metas& results) = nullptr;
  bool (*does_arithmetic)(const void* op) = nullptr;
  std::string_view (*label)(const void* op) = nullptr;
};

template <typename T>
concept OpStruct = requires { T::kSignature; };

// Its address identifies the struct. Comparing with that of the OpType would link all the op's code
// into any program that asks what an op is.
template <OpStruct T>
inline char op_tag = 0;

template <OpStruct T>
consteval OpType describe_op() {
  OpType type{.name = T::kName, .signature = T::kSignature, .tag = &op_tag<T>};
  type.copy = [](const void* op) -> std::shared_ptr<void> {
    return op != nullptr ? std::make_shared<T>(*static_cast<const T*>(op)) : std::make_shared<T>();
  };
  if constexpr (requires { &T::fields; }) {
    type.fields = [](void* op, FieldVisitor& visitor) { static_cast<T*>(op)->fields(visitor); };
  }
  if constexpr (requires { &T::infer; }) {
    type.infer = [](const void* op, Operands in) { return static_cast<const T*>(op)->infer(in); };
  }
  if constexpr (requires { &T::result_dtype; }) {
    type.result_dtype = [](const void* op, std::span<const DType> in, size_t result) {
      return static_cast<const T*>(op)->result_dtype(in, result);
    };
  }
  if constexpr (requires { &T::axes; }) {
    type.axes = [](const void* op, Operands in, const Metas& out) {
      return static_cast<const T*>(op)->axes(in, out);
    };
  }
  if constexpr (requires { &T::moves; }) {
    type.moves = [](const void* op, Operands in, const TensorMeta& result) {
      return static_cast<const T*>(op)->moves(in, result);
    };
  }
  if constexpr (requires { &T::decompose; }) {
    type.decompose = [](const void* op, Composer& composer, const ValueIds& in) {
      return static_cast<const T*>(op)->decompose(composer, in);
    };
  }
  if constexpr (requires { &T::decompose_at; }) {
    type.decompose_at = [](const void* op, Composer& composer, const ValueIds& in, Operands metas) {
      return static_cast<const T*>(op)->decompose_at(composer, in, metas);
    };
  }
  if constexpr (requires { &T::flops; }) {
    type.flops = [](const void* op, Operands in, const Metas& out) {
      return static_cast<const T*>(op)->flops(in, out);
    };
  }
  if constexpr (requires { &T::does_arithmetic; }) {
    type.does_arithmetic = [](const void* op) {
      return static_cast<const T*>(op)->does_arithmetic();
    };
  }
  if constexpr (requires { &T::label; }) {
    type.label = [](const void* op) { return static_cast<const T*>(op)->label(); };
  }
  return type;
}

template <OpStruct T>
inline constexpr OpType kOpType = describe_op<T>();

namespace ops {
template <OpStruct... Structs>
struct List {};
}  // namespace ops

// Any op. Immutable, and cheap to copy.
class Op {
 public:
  template <OpStruct T>
  Op(const T& op) : type_(&kOpType<T>), op_(type_->copy(&op)) {}
  // An op whose fields `visitor` fills in.
  Op(const OpType& type, FieldVisitor& visitor);

  const OpType& type() const { return *type_; }
  std::string_view name() const { return type_->name; }
  // What people call it: "relu" or "lstm", where the name is "unary" or "recurrent".
  std::string_view label() const { return type_->label ? type_->label(op_.get()) : name(); }
  const Signature& signature() const { return type_->signature; }

  // The struct, or null if the op is another.
  template <OpStruct T>
  const T* as() const {
    return type_->tag == &op_tag<T> ? static_cast<const T*>(op_.get()) : nullptr;
  }

  // The fields that differ from their defaults.
  Attributes attributes() const;
  // Throws unless `count` operands suit the signature.
  void check_operand_count(size_t count) const;
  // The shape rule. Its errors start with the label.
  Metas infer(Operands operands) const;
  // A result's dtype, for when shapes are unknown. Absent operands count as float32.
  DType result_dtype(std::span<const DType> operands, size_t result) const;
  // How the axes pass through it. `results` are what infer() gave for these operands.
  AxisRules axes(Operands operands, const Metas& results) const;
  // Whether a result that is not a view is made by moves() instead of a kernel.
  bool only_moves() const { return type_->moves != nullptr || signature().is_view; }
  Moves moves(Operands operands, const TensorMeta& result) const;
  // Whether it computes with its operands' elements, so that a backend must compute on their
  // dtypes.
  bool does_arithmetic() const;
  // Whether an operand of this dtype must be widened before the op can run.
  bool widens(size_t operand, DType dtype) const {
    return internal::is_narrow(dtype) && !signature().is_on_cpu(operand) && does_arithmetic();
  }
  bool has_decomposition() const { return type_->decompose != nullptr; }
  // Spells the op in other ops, and gives its results.
  ValueIds decompose(Composer& composer, ValueIds operands) const;
  // Such an op stays whole until it is planned or run. infer() must have accepted `metas`.
  bool decomposes_at_sizes() const { return type_->decompose_at != nullptr; }
  ValueIds decompose_at(Composer& composer, ValueIds operands, Operands metas) const;
  // The arithmetic operations of one call, whose sizes must be numbers.
  double flops(Operands operands, const Metas& results) const;

  // Whether both are the same op with the same fields. Numbers compare by their bits.
  bool same_as(const Op& other) const;
  // Equal for ops that are the same.
  size_t hash() const;

 private:
  Metas infer_widened(Operands operands) const;

  const OpType* type_;
  std::shared_ptr<void> op_;
};

}  // namespace revenant
