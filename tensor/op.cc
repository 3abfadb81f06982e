#include "revenant/tensor/op.h"

#include <algorithm>
#include <bit>

#include "revenant/base/text.h"

namespace revenant {
namespace {

class FieldReader : public FieldVisitor {
 public:
  static Attributes read(const OpType& type, const void* op) {
    FieldReader reader;
    if (type.fields != nullptr) type.fields(type.copy(op).get(), reader);
    return std::move(reader.attributes_);
  }

 private:
  void visit(std::string_view name, AttributeValue& value) override {
    Attribute& attribute = attributes_.emplace_back();
    attribute.name = name;
    attribute.value = value;
  }

  Attributes attributes_;
};

// Tells 0 from -0, and takes NaN for itself.
bool same_bits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

bool same_value(const AttributeValue& a, const AttributeValue& b) {
  if (const auto* number = std::get_if<double>(&a)) return same_bits(*number, std::get<double>(b));
  if (const auto* numbers = std::get_if<std::vector<double>>(&a))
    return std::ranges::equal(*numbers, std::get<std::vector<double>>(b), same_bits);
  if (const auto* shape = std::get_if<Shape>(&a)) return same_shape(*shape, std::get<Shape>(b));
  return a == b;
}

}  // namespace

const TensorMeta& Operands::operator[](size_t index) const {
  if (!has(index)) refuse("operand ", index, " is required, but absent");
  return *metas_[index];
}

const Shape& Operands::values(size_t index) const {
  const TensorMeta& meta = (*this)[index];
  if (!internal::info_of(meta.dtype).is_index ||
      (!meta.values && !meta.is_symbolic() && meta.numel() > kMaxKnownValues * kMaxKnownValues)) {
    refuse("operand ", index, " must be a short list of int64 or int32, but is ", meta);
  }
  if (!meta.values) fail(ErrorKind::kSymbolic, "the values of operand ", index, " are not known");
  return *meta.values;
}

Ints Operands::ints(size_t index) const { return has(index) ? to_ints(values(index)) : Ints{}; }

Op::Op(const OpType& type, FieldVisitor& visitor) : type_(&type), op_(type.copy(nullptr)) {
  if (type.fields != nullptr) type.fields(op_.get(), visitor);
}

Attributes Op::attributes() const {
  Attributes all = FieldReader::read(*type_, op_.get());
  const Attributes defaults = FieldReader::read(*type_, nullptr);
  Attributes changed;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!same_value(all[i].value, defaults[i].value)) changed.push_back(std::move(all[i]));
  }
  return changed;
}

void Op::check_operand_count(size_t count) const {
  const Signature& wanted = signature();
  if (count < wanted.required) {
    refuse(label(), ": expected at least ", wanted.required, " operands, but got ", count);
  }
  if (count > wanted.most)
    refuse(label(), ": expected at most ", wanted.most, " operands, but got ", count);
}

Metas Op::infer(Operands operands) const {
  check_operand_count(operands.size());
  if (type_->infer == nullptr)
    fail(ErrorKind::kUnsupported, label(), ": only a graph can run this op");
  try {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands.has(i) && widens(i, operands[i].dtype)) return infer_widened(operands);
    }
    return type_->infer(op_.get(), operands);
  } catch (const Error& error) {
    rethrow_in(label(), error);
  }
}

Metas Op::infer_widened(Operands operands) const {
  Metas wide(operands.size());
  std::vector<const TensorMeta*> pointers(operands.size());
  std::vector<DType> dtypes(operands.size(), kFloat32);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands.has(i)) continue;
    const DType dtype = dtypes[i] = operands[i].dtype;
    // Widening would hide this from the rule.
    if (is_floating_point(dtype) && is_floating_point(dtypes[0]) && dtype != dtypes[0])
      refuse("expected one dtype, but got ", operands[0], " and ", operands[i]);
    pointers[i] = &(wide[i] = operands[i]);
    if (widens(i, dtype)) wide[i].dtype = internal::info_of(dtype).computed_as;
  }
  Metas results = type_->infer(op_.get(), pointers);
  for (size_t i = 0; i < results.size(); ++i) results[i].dtype = result_dtype(dtypes, i);
  return results;
}

DType Op::result_dtype(std::span<const DType> operands, size_t result) const {
  check_operand_count(operands.size());
  if (type_->result_dtype != nullptr) return type_->result_dtype(op_.get(), operands, result);
  return operands.empty() ? kFloat32 : operands[0];
}

AxisRules Op::axes(Operands operands, const Metas& results) const {
  return type_->axes != nullptr ? type_->axes(op_.get(), operands, results) : AxisRules();
}

Moves Op::moves(Operands operands, const TensorMeta& result) const {
  if (type_->moves != nullptr) return type_->moves(op_.get(), operands, result);
  // A reshape that no view can serve copies the elements in order.
  return {{0, operands[0], TensorMeta::dense(result.dtype, operands[0].sizes)}};
}

bool Op::does_arithmetic() const {
  if (only_moves() || signature().is_meta_only) return false;
  return type_->does_arithmetic == nullptr || type_->does_arithmetic(op_.get());
}

ValueIds Op::decompose(Composer& composer, ValueIds operands) const {
  if (signature().most != Signature::kAny) operands.resize(signature().most, kAbsent);
  return type_->decompose(op_.get(), composer, operands);
}

ValueIds Op::decompose_at(Composer& composer, ValueIds operands, Operands metas) const {
  operands.resize(signature().most, kAbsent);
  return type_->decompose_at(op_.get(), composer, operands, metas);
}

double Op::flops(Operands operands, const Metas& results) const {
  return type_->flops != nullptr ? type_->flops(op_.get(), operands, results)
                                 : element_count(results[0]);
}

bool Op::same_as(const Op& other) const {
  if (type_ != other.type_) return false;
  return std::ranges::equal(FieldReader::read(*type_, op_.get()),
                            FieldReader::read(*type_, other.op_.get()), same_value,
                            &Attribute::value, &Attribute::value);
}

size_t Op::hash() const {
  std::string spelled(name());
  for (const Attribute& field : FieldReader::read(*type_, op_.get()))
    spelled += to_string(field.value);
  return std::hash<std::string>()(spelled);
}

}  // namespace revenant
