#include "revenant/tensor/decomposition.h"

#include <algorithm>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/composer.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/registry.h"

namespace revenant {
namespace {

// Runs the steps of a decomposition at once, on real tensors.
class EagerComposer final : public Composer {
 public:
  explicit EagerComposer(Device device) : device_(device) {}

  Tensors run(const Op& op, std::span<const Tensor> operands, Operands metas, size_t result_count) {
    const RealMode real;
    ValueIds ids;
    for (const Tensor& operand : operands)
      ids.push_back(operand.defined() ? keep(operand) : kAbsent);
    Tensors results;
    for (const ValueId id : spell(op, std::move(ids), metas, result_count)) {
      // The op's rule promises a fresh dense tensor, and a decomposition may end in a view.
      const Tensor& made = get(id);
      const auto shares = [&](const Tensor& other) {
        return other.defined() && other.is_alias_of(made);
      };
      const bool is_dense = made.strides() == TensorMeta::dense(made.dtype(), made.sizes()).strides;
      const bool is_fresh = is_dense && made.storage_offset() == 0 && made.device() == device_ &&
                            std::ranges::none_of(operands, shares) &&
                            std::ranges::none_of(results, shares);
      results.push_back(is_fresh ? made : copy_to_device(made, device_));
    }
    return results;
  }

  DType dtype(ValueId value) const override { return get(value).dtype(); }

  ValueIds add_many(const Op& op, ValueIds operands, size_t /*result_count*/) override {
    Tensors tensors;
    for (const ValueId id : operands) tensors.push_back(id == kAbsent ? Tensor() : get(id));
    // Lists of sizes are made on the CPU, so an op that mixes them with data must be told where.
    bool is_on_cpu = true;
    for (size_t i = 0; i < tensors.size(); ++i) {
      is_on_cpu &=
          !tensors[i].defined() || op.signature().is_host(i) || tensors[i].device() == kCpu;
    }
    ValueIds results;
    for (const Tensor& result : dispatch(op, tensors, is_on_cpu ? kCpu : device_))
      results.push_back(keep(result));
    return results;
  }

  ValueId scalar(double value, DType dtype) override { return keep(as_tensor(value, dtype)); }

 private:
  ValueIds spell(const Op& op, ValueIds operands, Operands metas, size_t result_count) {
    if (must_widen(op, operands)) return add_widened(op, std::move(operands), result_count);
    return op.has_decomposition() ? op.decompose(*this, std::move(operands))
                                  : op.decompose_at(*this, std::move(operands), metas);
  }

  const Tensor& get(ValueId id) const { return values_[static_cast<size_t>(id)]; }

  ValueId keep(const Tensor& tensor) {
    values_.push_back(tensor);
    return static_cast<ValueId>(values_.size() - 1);
  }

  Device device_;
  Tensors values_;
};

}  // namespace

bool runs_decomposed(const Op& op, Operands operands, Device device) {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands.has(i) && op.widens(i, operands[i].dtype)) return true;
  }
  return op.has_decomposition() ||
         (op.decomposes_at_sizes() && !kernels_for(device).has_kernel(op, operands));
}

Tensors run_decomposition(const Op& op, std::span<const Tensor> operands, Operands metas,
                          size_t result_count, Device device) {
  return EagerComposer(device).run(op, operands, metas, result_count);
}

}  // namespace revenant
