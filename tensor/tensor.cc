#include "revenant/tensor/tensor.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/math.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/symbolic/guards.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {
namespace {

// Refuses to read what has no bytes, or what a trace would freeze.
void check_readable(const Tensor& tensor, std::string_view attempt, std::string_view way_out,
                    const std::source_location& caller) {
  if (tensor.is_fake()) {
    fail(ErrorKind::kFake, attempt, ": ", meta_of(tensor), " on ", tensor.device(),
         " is fake and has no bytes. ", way_out, " (", file_and_line(caller), ")");
  }
  if (const DispatchMode* mode = DispatchMode::current()) {
    mode->check_read(tensor, text(attempt, " (", file_and_line(caller), ")"));
  }
}

Tensor store_result(const Tensor& destination, std::string_view op, const Tensor& result) {
  const bool loses_fraction =
      is_floating_point(result.dtype()) && !is_floating_point(destination.dtype());
  if (loses_fraction || (destination.dtype() == kBool && result.dtype() != kBool)) {
    refuse(op, ": the result is ", result.dtype(), ", which cannot be stored in ",
           meta_of(destination));
  }
  return destination.copy_(result);
}

template <typename T>
Tensor scalar_literal(T value) {
  Tensor scalar(Storage::allocate(sizeof(T)), dtype_of<T>(), {});
  *reinterpret_cast<T*>(data_of(scalar)) = value;
  return scalar;
}

}  // namespace

Tensor::Tensor(Storage storage, DType dtype, Shape sizes, Shape strides, Dim offset) {
  TensorMeta meta = TensorMeta::dense(dtype, std::move(sizes));
  if (!strides.empty()) {
    if (strides.size() != meta.sizes.size())
      refuse("Tensor: ", meta, " cannot have the strides ", strides);
    meta.strides = std::move(strides);
  }
  meta.offset = std::move(offset);
  if (meta.is_symbolic() && !storage.is_fake()) {
    fail(ErrorKind::kSymbolic, "Tensor: ", meta, " is symbolic, so its storage must be fake");
  }
  const ByteRange range = byte_range(meta);
  if (!meta.is_symbolic() && !meta.numel().same_as(0) &&
      (range.begin < 0 || !symbolic::require_at_least(storage.nbytes(), range.end))) {
    refuse("Tensor: ", meta, " with strides ", meta.strides, " and offset ", meta.offset,
           " needs bytes ", range.begin, " to ", range.end, ", but its storage has ",
           storage.nbytes());
  }
  if (!storage.is_fake() && !meta.numel().same_as(0) &&
      reinterpret_cast<uintptr_t>(TensorAccess::body(storage).data) % element_size(dtype) != 0) {
    refuse("Tensor: memory for ", dtype, " must be aligned to ", element_size(dtype), " bytes");
  }
  body_ = std::make_shared<Body>(std::move(storage), std::move(meta));
}

const Tensor::Body& Tensor::body() const {
  if (!body_) refuse("expected a tensor, but got an undefined one");
  return *body_;
}

DType Tensor::dtype() const { return body().meta.dtype; }
Device Tensor::device() const { return storage().device(); }
const Storage& Tensor::storage() const { return body().storage; }
bool Tensor::is_fake() const { return storage().is_fake(); }
int64_t Tensor::dim() const { return body().meta.rank(); }
const Shape& Tensor::sizes() const { return body().meta.sizes; }
Dim Tensor::size(int64_t axis) const { return sizes()[wrap_axis(axis, dim())]; }
const Shape& Tensor::strides() const { return body().meta.strides; }
const Dim& Tensor::storage_offset() const { return body().meta.offset; }
Dim Tensor::numel() const { return body().meta.numel(); }
Dim Tensor::nbytes() const { return body().meta.nbytes(); }
bool Tensor::is_contiguous() const { return body().meta.is_contiguous(); }

bool Tensor::is_alias_of(const Tensor& other) const {
  return storage().id() == other.storage().id();
}

bool Tensor::overlaps(const Tensor& other) const {
  if (!is_alias_of(other) || numel().same_as(0) || other.numel().same_as(0)) return false;
  const ByteRange mine = byte_range(body().meta);
  const ByteRange theirs = byte_range(other.body().meta);
  return !symbolic::known_at_least(mine.begin, theirs.end) &&
         !symbolic::known_at_least(theirs.begin, mine.end);
}

bool Tensor::is_same(const Tensor& other) const {
  return is_alias_of(other) && body().meta.same_layout(other.body().meta);
}

void* Tensor::data_ptr(const std::source_location& caller) const {
  check_readable(*this, "data_ptr", "To compare storage, use is_alias_of() or overlaps().", caller);
  return data_of(*this);
}

void* Tensor::typed_data_ptr(DType wanted, const std::source_location& caller) const {
  void* data = data_ptr(caller);
  if (wanted != dtype())
    refuse("data_ptr: asked for ", wanted, ", but the tensor is ", body().meta);
  return data;
}

Tensor Tensor::host_values(const char* attempt, DType wanted, bool single,
                           const std::source_location& caller) const {
  check_readable(*this, attempt,
                 "Keep the value as a tensor, and decide with where(), cond() or while_loop().",
                 caller);
  if (single && numel() != 1)
    refuse(attempt, ": expected one element, but the tensor is ", body().meta);
  const RealMode real;
  return to(kCpu).to(wanted).clone();
}

Tensor Tensor::clone() const { return call(ops::Copy{}, {*this}); }

Tensor Tensor::contiguous() const {
  if (!is_contiguous() && is_tracing()) {
    // Whether this copies can depend on sizes, as with reshape, and a trace knows how to treat
    // that.
    const Tensor flat = call(ops::Reshape{}, {*this, list_operand({numel()})});
    if (flat.is_contiguous()) return call(ops::Reshape{}, {flat, list_operand(sizes())});
  }
  return is_contiguous() ? *this : clone();
}

Tensor Tensor::to(DType wanted) const {
  return wanted == dtype() ? *this : call(ops::Cast{wanted}, {*this});
}

Tensor Tensor::to(Device wanted) const {
  return wanted == device() ? *this : call(ops::Copy{}, {*this}, wanted);
}

Tensor Tensor::copy_(const Tensor& source) const {
  call(ops::Assign{}, {*this, source.to(dtype())}, device());
  return *this;
}

Tensor Tensor::fill_(const TensorOrScalar& value) const { return copy_(as_tensor(value, dtype())); }
Tensor Tensor::zero_() const { return fill_(0); }

Tensor Tensor::add_(const TensorOrScalar& other) const {
  return store_result(*this, "add_", add(*this, other));
}
Tensor Tensor::sub_(const TensorOrScalar& other) const {
  return store_result(*this, "sub_", sub(*this, other));
}
Tensor Tensor::mul_(const TensorOrScalar& other) const {
  return store_result(*this, "mul_", mul(*this, other));
}
Tensor Tensor::div_(const TensorOrScalar& other) const {
  return store_result(*this, "div_", div(*this, other));
}

void Tensor::set_data(const Tensor& other) const {
  if (is_tracing()) {
    fail(ErrorKind::kUnsupported,
         "set_data: a trace cannot follow a tensor to another storage. Use copy_(), or assign to "
         "the "
         "module's member.");
  }
  if (&body() != &other.body()) *body_ = other.body();
}

Tensor TensorAccess::convert(const TensorOrScalar& operand, DType wanted) {
  if (operand.is_tensor_) return operand.tensor_.to(wanted);
  if (operand.integer_.is_symbolic()) {
    return call(ops::Squeeze{}, {call(ops::Sizes{{operand.integer_}}, {}), list_operand({0})})
        .to(wanted);
  }
  const RealMode real;
  Tensor scalar;
  if (operand.dtype_ != kFloat32) {
    scalar = scalar_literal(operand.integer_.value()).to(wanted);
  } else {
    scalar = wanted == kFloat32 ? scalar_literal(static_cast<float>(operand.real_))
                                : scalar_literal(operand.real_).to(wanted);
  }
  TensorAccess::body(scalar.storage()).is_literal = true;
  return scalar;
}

Tensor at(const NamedTensors& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensors::value_type::first);
  if (found != tensors.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& entry : tensors) names.push_back(entry.first);
  refuse("there is no tensor ", quote(name), "; there are ", quote_all(names), ".",
         did_you_mean(name, names));
}

Tensor TensorAccess::make(Storage storage, TensorMeta meta) {
  Tensor tensor;
  tensor.body_ = std::make_shared<Tensor::Body>(std::move(storage), std::move(meta));
  return tensor;
}

}  // namespace revenant
