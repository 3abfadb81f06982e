#include "revenant/cpu/backend.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "revenant/base/text.h"
#include "revenant/cpu/elementwise/threads.h"
#include "revenant/cpu/kernels.h"

namespace revenant::cpu {
namespace {

// Those that for_arithmetic_type has a C++ type for.
constexpr std::array kComputedDTypes{kFloat32, kFloat64, kInt64, kInt32, kUInt8, kBool};

constexpr uint32_t kAll = StrideSupport::kAll;

template <typename Struct>
constexpr StrideSupport kStrides{};
template <>
constexpr StrideSupport kStrides<ops::Cast>{kAll, kAll};
template <>
constexpr StrideSupport kStrides<ops::Unary>{kAll, kAll};
template <>
constexpr StrideSupport kStrides<ops::Binary>{kAll, kAll};
template <>
constexpr StrideSupport kStrides<ops::Where>{kAll, kAll};
template <>
constexpr StrideSupport kStrides<ops::Fused>{kAll, kAll};
template <>
constexpr StrideSupport kStrides<ops::Reduce>{0b1, kAll};
template <>
constexpr StrideSupport kStrides<ops::BatchNorm>{kAll, kAll};
template <>
constexpr StrideSupport kStrides<ops::Conv>{0b1, kAll};
template <>
constexpr StrideSupport kStrides<ops::ConvTranspose>{0b1, kAll};
template <>
constexpr StrideSupport kStrides<ops::MatMul>{kAll, 0};
template <>
constexpr StrideSupport kStrides<ops::Linear>{0b11, 0};
template <>
constexpr StrideSupport kStrides<ops::Recurrent>{0b1111, kAll};

template <typename Struct, typename... Others>
constexpr bool kIsAnyOf = (std::is_same_v<Struct, Others> || ...);

template <typename Struct>
KernelPtr prepare_struct(const Struct& op, const KernelRequest& request) {
  if constexpr (kIsAnyOf<Struct, ops::Unary, ops::Binary, ops::Fused, ops::Where, ops::Cast>) {
    if constexpr (kIsAnyOf<Struct, ops::Binary>) {
      // Threads could not report a fault.
      if (op.may_divide_by_zero(request.operands[0].dtype)) return cpu::prepare(op, request);
    }
    return shared_among_threads(request,
                                [&](const KernelRequest& part) { return cpu::prepare(op, part); });
  } else if constexpr (kIsAnyOf<Struct, ops::Arange, ops::BitCast>) {
    return cpu::prepare(op, request);
  } else {
    return prepare_linked(op, request);
  }
}

class CpuKernels final : public KernelSet {
 public:
  KernelPtr prepare(const Op& op, const KernelRequest& request) const override {
    if (const auto* dft = op.as<ops::Dft>()) return prepare_linked(*dft, request);
    if (const auto* bytes = op.as<ops::QuantizedMatMul>()) return prepare_linked(*bytes, request);
    if (const auto* sum = op.as<ops::NarrowProducts>()) return prepare_linked(*sum, request);
    if (const auto* chain = op.as<ops::ConvChain>()) return prepare_linked(*chain, request);
    if (const auto* layer = op.as<ops::EmbeddedRecurrent>()) return prepare_linked(*layer, request);
    KernelPtr kernel;
    ops::visit_kernel_op(
        op, [&](const auto& found) { kernel = prepare_struct(found, request); }, ops::All{});
    if (!kernel) fail(ErrorKind::kUnsupported, op.label(), ": this op has no kernel");
    return kernel;
  }

  StrideSupport stride_support(const Op& op) const override {
    if (op.as<ops::QuantizedMatMul>() != nullptr) return {.operands = 0b10};
    if (op.as<ops::NarrowProducts>() != nullptr) return {.operands = kAll - 0b11};
    if (op.as<ops::EmbeddedRecurrent>() != nullptr) return kStrides<ops::Recurrent>;
    if (op.as<ops::ConvChain>() != nullptr) return {kAll - 0b110, kAll};
    if (const auto* pool = op.as<ops::Pool>(); pool && !pool->kernel.empty()) return {0b1, 0b1};
    StrideSupport support;
    ops::visit_kernel_op(
        op, [&]<typename Struct>(const Struct&) { support = kStrides<Struct>; }, ops::All{});
    return support;
  }

  bool computes_on(DType dtype) const override {
    return std::ranges::find(kComputedDTypes, dtype) != kComputedDTypes.end();
  }

  bool has_kernel(const Op& op, Operands operands) const override {
    using enum ops::QuantizedProduct::Operand;
    if (op.as<ops::QuantizedMatMul>() == nullptr) return op.as<ops::Dft>() != nullptr;
    return operands[kWeight].rank() == 2 && !operands[kWeight].is_symbolic() &&
           (!operands.has(kXZero) || operands[kXZero].numel().same_as(1));
  }

  Abilities abilities(const CudaOptions& /*options*/) const override {
    return {.fuses_elementwise = true,
            .fuses_epilogues = true,
            .has_plan_ops = true,
            .runs_control = true,
            .starts_quickly = true,
            .serves_pools = true};
  }

  bool prepares_by_packing(const Op& op) const override {
    return op.as<ops::MatMul>() || op.as<ops::Linear>() || op.as<ops::Recurrent>() ||
           op.as<ops::EmbeddedRecurrent>() || op.as<ops::QuantizedMatMul>();
  }
};

// Aligns by hand, because aligned_alloc is several times slower than malloc for small blocks.
class CpuBackend final : public ComputingBackend {
 public:
  void* allocate(size_t nbytes, Device device) override {
    void* block = nbytes <= PTRDIFF_MAX - kAlignment ? std::malloc(nbytes + kAlignment) : nullptr;
    if (block == nullptr) {
      fail(ErrorKind::kLimit, "out of memory: cannot allocate ", nbytes, " bytes on ", device);
    }
    const size_t skipped = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
    uint8_t* data = static_cast<uint8_t*>(block) + skipped;
    data[-1] = static_cast<uint8_t>(skipped);
    return data;
  }

  void deallocate(void* data, size_t /*nbytes*/, Device /*device*/) noexcept override {
    auto* bytes = static_cast<uint8_t*>(data);
    if (bytes != nullptr) std::free(bytes - bytes[-1]);
  }

  const KernelSet& kernels() const override { return kernels_; }

 private:
  static constexpr size_t kAlignment = 64;

  CpuKernels kernels_;
};

}  // namespace

std::shared_ptr<ComputingBackend> make_backend() { return std::make_shared<CpuBackend>(); }

}  // namespace revenant::cpu
