#include "revenant/tensor/dispatch.h"

#include <algorithm>
#include <forward_list>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "revenant/base/addressable.h"
#include "revenant/base/text.h"
#include "revenant/tensor/decomposition.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/literal.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {
namespace {

thread_local DispatchMode* innermost_mode = nullptr;

// The operands' metadata, with values where the rule reads them.
class OperandMetas {
 public:
  OperandMetas(const Op& op, std::span<const Tensor> operands) : pointers_(operands.size()) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i].defined()) continue;
      pointers_[i] = &meta_of(operands[i]);
      if (!op.signature().is_host(i) || pointers_[i]->values || operands[i].is_fake() ||
          is_floating_point(operands[i].dtype()) ||
          operands[i].numel() > kMaxKnownValues * kMaxKnownValues) {
        continue;
      }
      TensorMeta& known = with_values_.emplace_front(*pointers_[i]);
      known.values = values_of(operands[i]);
      pointers_[i] = &known;
    }
  }

  Operands get() const { return std::span<const TensorMeta* const>(pointers_); }

 private:
  absl::InlinedVector<const TensorMeta*, 10> pointers_;
  std::forward_list<TensorMeta> with_values_;
};

// Whether a kernel reads this operand's bytes.
bool is_data(const Op& op, std::span<const Tensor> operands, size_t index) {
  return operands[index].defined() && !op.signature().is_host(index);
}

Device common_device(const Op& op, std::span<const Tensor> operands) {
  std::optional<Device> common;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].defined() || op.signature().is_on_cpu(i)) continue;
    const Device device = operands[i].device();
    if (device == kCpu && operands[i].dim() == 0) continue;
    if (common && *common != device) {
      refuse(op.label(), ": expected all operands on one device, but got ", *common, " and ",
             device, ". Move one with to().");
    }
    common = device;
  }
  return common.value_or(kCpu);
}

void run_moves(const Op& op, std::span<const Tensor> operands, const Tensor& result) {
  for (Move& move : op.moves(OperandMetas(op, operands).get(), meta_of(result))) {
    const Tensor& source = move.operand == Move::kFromResult ? result : operands[move.operand];
    copy_elements(tensor_on(source.storage(), std::move(move.from)),
                  tensor_on(result.storage(), std::move(move.to)));
  }
}

// The operands where a kernel wants them. Empty if they are there already.
Tensors place_operands(const Op& op, std::span<const Tensor> operands, Device device) {
  Tensors placed;
  const auto replace = [&](size_t index, Tensor tensor) {
    if (placed.empty()) placed.assign(operands.begin(), operands.end());
    placed[index] = std::move(tensor);
  };
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor& operand = operands[i];
    if (!operand.defined()) continue;
    const Device wanted = op.signature().is_on_cpu(i) ? kCpu : device;
    if (is_list_operand(operand)) {
      const Shape& values = meta_of(operand).values.value();
      if (!op.only_moves()) replace(i, tensor_of_values(kInt64, operand.sizes(), values));
    } else if (operand.device() != wanted ||
               (i == 1 && op.as<ops::Assign>() != nullptr && operand.overlaps(operands[0]))) {
      replace(i, copy_to_device(operand, wanted));
    }
  }
  return placed;
}

// A quick test, which spares most calls from reading their lists again.
bool may_run_decomposed(const Op& op, std::span<const Tensor> operands) {
  return op.has_decomposition() || op.decomposes_at_sizes() ||
         std::ranges::any_of(operands, [](const Tensor& operand) {
           return operand.defined() && internal::is_narrow(operand.dtype());
         });
}

Tensor view_of(const Tensor& base, TensorMeta meta) {
  meta.is_view = false;
  meta.values.reset();
  return tensor_on(base.storage(), std::move(meta));
}

}  // namespace

DispatchMode::DispatchMode() : outer_(innermost_mode) { innermost_mode = this; }

DispatchMode::~DispatchMode() {
  // Modes that are held by pointer may end out of order.
  for (DispatchMode** link = &innermost_mode; *link != nullptr; link = &(*link)->outer_) {
    if (*link != this) continue;
    *link = outer_;
    return;
  }
}

DispatchMode* DispatchMode::current() { return innermost_mode; }

RealMode::RealMode() : suspended_(std::exchange(innermost_mode, nullptr)) {}
RealMode::~RealMode() { innermost_mode = suspended_; }

bool is_tracing() { return innermost_mode != nullptr && innermost_mode->is_tracing(); }

Tensors dispatch(const Op& op, std::span<const Tensor> operands, std::optional<Device> device) {
  if (innermost_mode != nullptr) return innermost_mode->run(op, operands, device);
  InferredCall inferred = infer_call(op, operands, device);
  return inferred.is_fake ? fake_results(op, operands, std::move(inferred), nullptr)
                          : real_results(op, operands, std::move(inferred));
}

Tensor call(const Op& op, std::initializer_list<Tensor> operands, std::optional<Device> device) {
  return std::move(dispatch(op, {operands.begin(), operands.size()}, device)[0]);
}

InferredCall infer_call(const Op& op, std::span<const Tensor> operands,
                        std::optional<Device> device) {
  InferredCall inferred{.results = op.infer(OperandMetas(op, operands).get()), .device = kCpu};
  if (!op.signature().is_meta_only)
    inferred.device = device ? *device : common_device(op, operands);
  inferred.is_fake = inferred.device == kMeta;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (is_data(op, operands, i) && operands[i].is_fake()) inferred.is_fake = true;
  }
  return inferred;
}

Tensors fake_results(const Op& op, std::span<const Tensor> operands, InferredCall inferred,
                     DispatchMode* mode) {
  if (op.as<ops::Assign>() != nullptr) {
    if (!operands[0].is_fake()) {
      fail(
          ErrorKind::kFake, "copy_: ", meta_of(operands[0]),
          " is real, and fake execution has no values to write to it. Write to a clone() instead.");
    }
    TensorAccess::body(operands[0].storage()).literal_bytes = {};
    return {operands[0]};
  }
  Tensors results;
  for (TensorMeta& meta : inferred.results) {
    if (meta.is_view) {
      results.push_back(view_of(operands[0], std::move(meta)));
      continue;
    }
    Storage storage = mode != nullptr ? mode->allocate(meta.nbytes(), inferred.device)
                                      : Storage::fake(meta.nbytes(), inferred.device);
    meta.values.reset();
    results.push_back(tensor_on(std::move(storage), std::move(meta)));
    if (!is_tracing()) keep_literal(op, operands, results.back());
  }
  return results;
}

Tensors real_results(const Op& op, std::span<const Tensor> operands, InferredCall inferred) {
  Tensors results;
  if (op.signature().is_meta_only) {
    const TensorMeta& meta = inferred.results[0];
    return {tensor_of_values(meta.dtype, meta.sizes, meta.values.value())};
  }
  if (op.signature().is_view && inferred.results[0].is_view) {
    for (TensorMeta& meta : inferred.results)
      results.push_back(view_of(operands[0], std::move(meta)));
    return results;
  }
  if (op.as<ops::Copy>() != nullptr) return {copy_to_device(operands[0], inferred.device)};

  const Tensors placed = place_operands(op, operands, inferred.device);
  if (!placed.empty()) operands = placed;
  if (may_run_decomposed(op, operands)) {
    const OperandMetas metas(op, operands);
    if (runs_decomposed(op, metas.get(), inferred.device))
      return run_decomposition(op, operands, metas.get(), inferred.results.size(), inferred.device);
  }
  results.reserve(inferred.results.size());
  for (TensorMeta& meta : inferred.results) {
    if (meta.is_view) {
      results.push_back(operands[0]);
    } else {
      results.push_back(allocate_tensor(std::move(meta), inferred.device));
    }
  }
  if (op.only_moves()) {
    run_moves(op, operands, results[0]);
  } else {
    run_kernel(op, operands, results);
  }
  return results;
}

Tensor allocate_tensor(TensorMeta meta, Device device) {
  const Dim nbytes = meta.nbytes();
  Storage storage;
  if (innermost_mode != nullptr) {
    storage = innermost_mode->allocate(nbytes, device);
  } else if (device == kMeta) {
    storage = Storage::fake(nbytes, device);
  } else if (meta.is_symbolic()) {
    fail(ErrorKind::kSymbolic, meta,
         " is symbolic, so it can exist only in a trace or under FakeMode");
  } else {
    storage = Storage::allocate(addressable_bytes(nbytes.value()), device);
  }
  meta.values.reset();
  return tensor_on(std::move(storage), std::move(meta));
}

Tensor tensor_of_values(DType dtype, Shape sizes, std::span<const Dim> values) {
  const RealMode real;
  const Tensor wide = allocate_tensor(TensorMeta::dense(kInt64, std::move(sizes)), kCpu);
  std::ranges::copy(to_ints(values), reinterpret_cast<int64_t*>(data_of(wide)));
  return wide.to(dtype);
}

Shape values_of(const Tensor& tensor) {
  const RealMode real;
  const Tensor wide = tensor.to(kCpu).to(kInt64).contiguous();
  const auto* first = reinterpret_cast<const int64_t*>(data_of(wide));
  return {first, first + wide.numel().value()};
}

}  // namespace revenant
