#include <array>
#include <memory>
#include <vector>

#include "revenant/cpu/gemm/narrow.h"
#include "revenant/cpu/kernels.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::cpu {
namespace {

using ops::NarrowProducts;
using Activation = NarrowLayer::Activation;

struct alignas(64) Line {
  std::array<float, 16> floats{};
};

Activation activation_of(const std::optional<ops::Unary>& op) {
  using enum ops::UnaryKind;
  if (!op) return Activation::kNone;
  if (op->kind == kRelu) return Activation::kRelu;
  if (op->kind == kLeakyRelu) return Activation::kLeakyRelu;
  return op->kind == kTanh ? Activation::kTanh : Activation::kSigmoid;
}

// `constants` has each product's weight, then its bias.
std::vector<Line> pack(std::span<const View> constants, const NarrowLayer& layer, int64_t width) {
  const int64_t strips = (layer.columns + width - 1) / width;
  std::vector<Line> lines(static_cast<size_t>(strips * width * (layer.depth + 1) / 16 + 1));
  for (int64_t column = 0; column < layer.columns; ++column) {
    float* bias = reinterpret_cast<float*>(lines.data()) +
                  column / width * width * (layer.depth + 1) + column % width;
    float* next = bias;
    for (const View& constant : constants) {
      const float* row = constant.as<float>() + column * constant.strides[0];
      if (constant.rank() == 1) *bias += *row;
      for (int64_t i = 0; constant.rank() == 2 && i < constant.sizes[1]; ++i)
        *(next += width) = row[i * constant.strides[1]];
    }
  }
  return lines;
}

class NarrowProductsKernel final : public WeightKernel {
 public:
  NarrowProductsKernel(const NarrowProducts& op, const KernelRequest& request)
      : kernel_(narrow_kernel(request.results[0].sizes[1])) {
    layer_.columns = request.results[0].sizes[1];
    layer_.activation = activation_of(op.activation);
    layer_.slope = op.activation ? static_cast<float>(op.activation->alpha) : 0;
    std::vector<View> constants;
    for (; input_of(count_) < request.operands.size(); ++count_) {
      constants.push_back(request.operands[input_of(count_) + NarrowProducts::kWeight]);
      layer_.depth += constants.back().sizes[1];
      const View& bias = request.operands[input_of(count_) + NarrowProducts::kBias];
      if (bias.present) constants.push_back(bias);
    }
    packed_ = request.packed_value<std::vector<Line>>(
        {"narrow products", {kernel_.strip_width}}, constants,
        [&] { return pack(constants, layer_, kernel_.strip_width); });
    layer_.weights = reinterpret_cast<const float*>(packed_->data());
  }

  // Its matrices are too small to gain from fewer bits.
  WeightPrecision precision() const override { return WeightPrecision::kFloat32; }

  void run(const KernelCall& call) const override {
    std::array<NarrowInput, NarrowProducts::kMaxProducts> inputs;
    for (size_t i = 0; i < count_; ++i) {
      const View& x = call.operands[input_of(i)];
      inputs[i] = {x.as<float>(), x.strides[0], x.strides[1], x.sizes[1], x.sizes[2]};
    }
    const View& result = call.results[0];
    kernel_.multiply(
        layer_, {inputs.data(), count_},
        {result.sizes[0], call.operands[NarrowProducts::kAddend].as<float>(), result.as<float>(),
         call.operands[NarrowProducts::kTotal].as<float>(), call.results[1].as<float>()});
  }

  bool reads_operand(size_t index) const override {
    return index < NarrowProducts::kFirstProduct ||
           (index - NarrowProducts::kFirstProduct) % NarrowProducts::kParts ==
               NarrowProducts::kInput;
  }

 private:
  static size_t input_of(size_t product) {
    return NarrowProducts::kFirstProduct + product * NarrowProducts::kParts;
  }

  NarrowKernel kernel_;
  NarrowLayer layer_;
  size_t count_ = 0;
  std::shared_ptr<const std::vector<Line>> packed_;
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const NarrowProducts& op, const KernelRequest& request) {
  return std::make_unique<NarrowProductsKernel>(op, request);
}

}  // namespace revenant::cpu
