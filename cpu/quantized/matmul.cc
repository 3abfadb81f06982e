// The kernel of QuantizedMatMul. It makes x unsigned and the weight signed, by flipping their top
// bits and those of their zero points, which leaves the differences as they were.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>

#include "revenant/base/thread_pool.h"
#include "revenant/cpu/gemm/gemm.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/quantized/byte_product.h"

namespace revenant::cpu {
namespace {

using enum ops::QuantizedProduct::Operand;

constexpr uint8_t kTopBit = 0x80;

int64_t round_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

// A weight matrix as panels, followed by the sum of each column.
class PanelLayout {
 public:
  explicit PanelLayout(const View& weight)
      : depth(weight.sizes[0]),
        columns(weight.sizes[1]),
        row_bytes(round_up(depth, kQuad)),
        flip(weight.dtype == kUInt8 ? kTopBit : 0),
        strides_{weight.strides[0], weight.strides[1]} {}

  size_t bytes() const {
    return static_cast<size_t>(padded_columns() * (row_bytes + int64_t{sizeof(int32_t)}));
  }
  int64_t padded_columns() const { return round_up(columns, kPanelColumns); }
  int64_t sums_offset() const { return padded_columns() * row_bytes; }

  void pack(const uint8_t* weight, std::byte* packed) const {
    std::memset(packed, 0, bytes());
    auto* sums = reinterpret_cast<int32_t*>(packed + sums_offset());
    for_each([&](int64_t column, int64_t in_weight, int64_t in_panels) {
      const auto value = static_cast<uint8_t>(weight[in_weight] ^ flip);
      packed[in_panels] = std::byte{value};
      sums[column] += static_cast<int8_t>(value);
    });
  }

  void unpack(const std::byte* packed, uint8_t* weight) const {
    for_each([&](int64_t /*column*/, int64_t in_weight, int64_t in_panels) {
      weight[in_weight] = static_cast<uint8_t>(packed[in_panels]) ^ flip;
    });
  }

  int64_t depth;
  int64_t columns;
  int64_t row_bytes;
  uint8_t flip;

 private:
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (int64_t first = 0; first < columns; first += kPanelColumns) {
      for (int64_t row = 0; row < depth; ++row) {
        const int64_t start = first * row_bytes + row / kQuad * kQuad * kPanelColumns + row % kQuad;
        for (int64_t column = first; column < std::min(first + kPanelColumns, columns); ++column)
          visit(column, row * strides_[0] + column * strides_[1], start + (column - first) * kQuad);
      }
    }
  }

  std::array<int64_t, 2> strides_;
};

struct PackedPanels final : Derived {
  PackedPanels(const View& weight, DoneReading done_reading)
      : layout(weight), memory(allocate_packed(layout.bytes())) {
    layout.pack(weight.as<const uint8_t>(), memory.get());
    done_reading(weight.data, static_cast<size_t>(weight.numel()));
  }

  void unpack(size_t /*index*/, void* out) const noexcept override {
    layout.unpack(memory.get(), static_cast<uint8_t*>(out));
  }

  PanelLayout layout;
  std::shared_ptr<std::byte> memory;
};

// Zero if the operand is absent.
template <typename T>
ByColumn<T> by_column(const View& operand) {
  if (!operand.present) return {};
  const T* values = operand.as<const T>();
  return operand.numel() > 1 ? ByColumn<T>{.each = values} : ByColumn<T>{.all = *values};
}

class QuantizedMatMulKernel final : public Kernel {
 public:
  explicit QuantizedMatMulKernel(const KernelRequest& request)
      : layout_(request.operands[kWeight]) {
    const View& weight = request.operands[kWeight];
    if (weight.data == nullptr) return;
    packed_ = std::static_pointer_cast<const PackedPanels>(
        request.packed({"byte panels"}, {&weight, 1}, [&](DoneReading done_reading) {
          return std::make_shared<PackedPanels>(weight, done_reading);
        }));
  }

  bool reads_operand(size_t index) const override { return index != kWeight || !packed_; }

  // Scratch holds the panels unless they are packed once, and a block of rows.
  size_t scratch_bytes() const override {
    return (packed_ ? 0 : layout_.bytes()) + static_cast<size_t>(kBlockRows * layout_.row_bytes);
  }

  void run(const KernelCall& call) const override {
    const std::byte* panels = packed_ ? packed_->memory.get() : call.scratch;
    if (!packed_) layout_.pack(call.operands[kWeight].as<const uint8_t>(), call.scratch);
    auto* block = reinterpret_cast<uint8_t*>(call.scratch + (packed_ ? 0 : layout_.bytes()));
    const Levels levels = levels_of(call.operands);
    ByteProduct product = describe(call.operands, levels, panels);
    std::array<int32_t, kBlockRows> row_sums;
    product.x = block;
    product.row_sums = row_sums.data();
    const int64_t rows = call.results[0].numel() / layout_.columns;
    for (int64_t first = 0; first < rows; first += kBlockRows) {
      product.rows = std::min(kBlockRows, rows - first);
      product.out = call.results[0].as<int32_t>() + first * layout_.columns;
      for (int64_t i = 0; i < product.rows; ++i)
        row_sums[i] = read_row(call.operands[kX], levels, first + i, block + i * layout_.row_bytes);
      multiply(product, call.pool);
    }
  }

 private:
  static constexpr int64_t kBlockRows = 64;

  // How x is quantised, as unsigned bytes.
  struct Levels {
    float scale = 1;
    uint8_t zero = 0;
  };

  Levels levels_of(const Views& operands) const {
    const View& x = operands[kX];
    if (x.dtype != kFloat32) {
      const uint8_t zero = operands[kXZero].present ? *operands[kXZero].as<uint8_t>() : 0;
      return {1, static_cast<uint8_t>(x.dtype == kInt8 ? zero ^ kTopBit : zero)};
    }
    const auto [low, high] = kernels_.range(x.as<float>(), x.numel());
    if (!std::isfinite(high - low)) return {NAN, 0};
    const float scale = high == low ? 1 : (high - low) / UINT8_MAX;
    // fmin also takes the NaN of a scale that has underflowed.
    return {scale, static_cast<uint8_t>(std::nearbyint(std::fmin(-low / scale, float{UINT8_MAX})))};
  }

  // The product, apart from its rows.
  ByteProduct describe(const Views& operands, const Levels& levels, const std::byte* panels) const {
    return {.row_bytes = layout_.row_bytes,
            .depth = layout_.depth,
            .columns = layout_.columns,
            .panels = reinterpret_cast<const int8_t*>(panels),
            .column_sums = reinterpret_cast<const int32_t*>(panels + layout_.sums_offset()),
            .x_zero = levels.zero,
            .weight_zeros = by_column<uint8_t>(operands[kWeightZero]),
            .weight_flip = layout_.flip,
            .is_scaled = operands[kScale].present,
            .x_scale = levels.scale,
            .scales = by_column<float>(operands[kScale]),
            .biases = by_column<float>(operands[kBias])};
  }

  // Gives the row's sum.
  int32_t read_row(const View& x, const Levels& levels, int64_t row, uint8_t* out) const {
    const int64_t depth = layout_.depth;
    if (x.dtype == kFloat32) {
      kernels_.quantize(x.as<float>() + row * depth, depth, levels.scale, levels.zero, out);
    } else {
      const uint8_t* in = x.as<uint8_t>() + row * depth;
      std::transform(in, in + depth, out, [flip = x.dtype == kInt8 ? kTopBit : 0](uint8_t value) {
        return static_cast<uint8_t>(value ^ flip);
      });
    }
    std::fill(out + depth, out + layout_.row_bytes, 0);
    return kernels_.sum(out, depth);
  }

  void multiply(const ByteProduct& product, ThreadPool* pool) const {
    const auto multiply_panel = [&](int64_t panel, int /*worker*/) {
      kernels_.multiply(product, panel);
    };
    const int64_t count = layout_.padded_columns() / kPanelColumns;
    constexpr int64_t kLeastSharedWork = 16'000'000;
    if (pool != nullptr && product.rows * layout_.sums_offset() >= kLeastSharedWork)
      return pool->parallel_for(count, multiply_panel);
    // The panels that were read last are the likeliest to be in the cache still. Results do not
    // depend on the order, so it is harmless that threads which share the kernel race for it.
    const bool backwards = !went_backwards_.load(std::memory_order_relaxed);
    went_backwards_.store(backwards, std::memory_order_relaxed);
    for (int64_t i = 0; i < count; ++i) multiply_panel(backwards ? count - 1 - i : i, 0);
  }

  ByteKernels kernels_ = byte_kernels();
  PanelLayout layout_;
  std::shared_ptr<const PackedPanels> packed_;
  // On a cache line of its own, since it is the only member that is written.
  alignas(64) mutable std::atomic<bool> went_backwards_ = false;
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::QuantizedMatMul& /*op*/, const KernelRequest& request) {
  return std::make_unique<QuantizedMatMulKernel>(request);
}

}  // namespace revenant::cpu
