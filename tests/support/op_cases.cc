#include "revenant/tests/support/op_cases.h"

#include <map>
#include <random>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/composite/einsum.h"
#include "revenant/tensor/ops/composite/random.h"
#include "revenant/tensor/ops/composite/signals.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/support/enums.h"

namespace revenant::test {
namespace {

// Mostly valid operands, with any layout, and now and then a wrong size or dtype.
class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  int64_t pick(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint32_t>(high - low + 1));
  }
  bool coin() { return pick(0, 1) == 1; }
  int64_t axis() { return pick(-3, 3); }
  template <typename Enum>
  Enum any_of() {
    const std::vector<Enum> values = all_values<Enum>();
    return values[static_cast<size_t>(pick(0, std::ssize(values) - 1))];
  }

  Tensor of(Shape sizes, DType dtype = kFloat32, double value = 1) {
    if (!sizes.empty() && pick(0, 15) == 0)
      sizes[static_cast<size_t>(pick(0, std::ssize(sizes) - 1))] += 1;
    if (pick(0, 15) == 0) dtype = any_of<DType>();
    if (sizes.size() < 2 || coin()) return full(sizes, value, dtype);
    std::swap(sizes[0], sizes[1]);
    sizes.back() += 1;
    return transpose(slice(full(sizes, value, dtype), -1, 1), 0, 1);
  }
  Tensor x(DType dtype = kFloat32) { return of(sizes, dtype); }
  Tensor index(const Shape& shape) { return of(shape, kInt64, 0); }
  ops::Window window() {
    ops::Window made{{pick(1, 3)}, {pick(1, 2)}, {}, any_of<ops::Window::Padding>()};
    if (made.padding == ops::Window::Padding::kExplicit) made.pads = {pick(0, 2), pick(0, 2)};
    return made;
  }

  std::mt19937 random_;
  Shape sizes = {pick(0, 3), pick(1, 3), pick(2, 4)};
};

Tensor list(Shape values) { return list_operand(std::move(values)); }

using Maker = OpCase (*)(Dice&);

OpCase recurrent_case(Dice& d) {
  const ops::Recurrent op{.cell = d.any_of<ops::Recurrent::Cell>(),
                          .direction = d.coin() ? ops::Recurrent::Direction::kForward
                                                : ops::Recurrent::Direction::kReverse,
                          .batch_first = d.coin()};
  return {op,
          {d.x(),
           d.coin() ? d.of({1, d.sizes[1], 2}) : Tensor(),
           {},
           {},
           d.of({2 * op.gates(), d.sizes[2]}),
           d.of({2 * op.gates(), 2})}};
}

const std::map<std::string_view, Maker>& makers() {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  static const std::map<std::string_view, Maker> kMakers = {
      {"identity", [](Dice& d) -> OpCase { return {Identity{}, {d.x()}}; }},
      {"reshape",
       [](Dice& d) -> OpCase { return {Reshape{d.coin()}, {d.x(), list({d.pick(0, 2), -1})}}; }},
      {"flatten", [](Dice& d) -> OpCase { return {Flatten{d.axis()}, {d.x()}}; }},
      {"permute", [](Dice& d) -> OpCase { return {Permute{{2, d.pick(0, 1), 1}}, {d.x()}}; }},
      {"slice",
       [](Dice& d) -> OpCase {
         return {Slice{},
                 {d.x(), list({d.axis()}), list({d.axis()}), list({d.axis()}), list({d.axis()})}};
       }},
      {"expand",
       [](Dice& d) -> OpCase { return {Expand{}, {d.x(), list({2, 1, d.pick(1, 3), 1})}}; }},
      {"squeeze",
       [](Dice& d) -> OpCase {
         return {Squeeze{}, {d.x(), d.coin() ? list({d.axis()}) : Tensor()}};
       }},
      {"unsqueeze",
       [](Dice& d) -> OpCase { return {Unsqueeze{}, {d.x(), list({d.axis(), d.axis()})}}; }},
      {"split", [](Dice& d) -> OpCase { return {Split{d.axis(), d.pick(1, 3)}, {d.x()}}; }},
      {"unfold", [](Dice& d) -> OpCase { return {Unfold{d.axis(), 2, d.pick(1, 2)}, {d.x()}}; }},
      {"copy", [](Dice& d) -> OpCase { return {Copy{}, {d.x()}}; }},
      {"copy_", [](Dice& d) -> OpCase { return {Assign{}, {d.x(), d.of({d.sizes[2]})}}; }},
      {"full", [](Dice& d) -> OpCase { return {Full{}, {d.of({1}), list({d.axis(), 2})}}; }},
      {"concat", [](Dice& d) -> OpCase { return {Concat{d.axis()}, {d.x(), d.x()}}; }},
      {"slice_scatter",
       [](Dice& d) -> OpCase {
         return {SliceScatter{},
                 {d.x(), d.coin() ? d.of({1}) : d.of({2}), list({1}), list({3}), list({d.axis()})}};
       }},
      {"tile", [](Dice& d) -> OpCase { return {Tile{}, {d.x(), list({1, d.axis(), 2})}}; }},
      {"pad",
       [](Dice& d) -> OpCase {
         return {Pad{d.any_of<Pad::Mode>()},
                 {d.x(), list({d.axis(), d.axis()}), d.of({}), list({d.axis()})}};
       }},
      {"sizes", [](Dice& d) -> OpCase { return {Sizes{d.sizes}, {}}; }},
      {"shape_of", [](Dice& d) -> OpCase { return {ShapeOf{d.axis(), d.axis()}, {d.x()}}; }},
      {"arange",
       [](Dice& d) -> OpCase {
         return {Arange{}, {list({d.axis()}), list({d.axis()}), list({d.axis()})}};
       }},
      {"cast", [](Dice& d) -> OpCase { return {Cast{d.any_of<DType>()}, {d.x()}}; }},
      {"unary",
       [](Dice& d) -> OpCase { return {Unary{.kind = d.any_of<Unary::Kind>()}, {d.x()}}; }},
      {"binary",
       [](Dice& d) -> OpCase {
         return {Binary{d.any_of<Binary::Kind>()}, {d.x(), d.of({d.sizes[1], 1})}};
       }},
      {"mish", [](Dice& d) -> OpCase { return {Mish{}, {d.x()}}; }},
      {"softsign", [](Dice& d) -> OpCase { return {Softsign{}, {d.x()}}; }},
      {"where", [](Dice& d) -> OpCase { return {Where{}, {d.x(kBool), d.x(), d.of({})}}; }},
      {"fused", [](Dice& d) -> OpCase { return {Fused{{{Binary{}, 0, 1}}, {2}}, {d.x(), d.x()}}; }},
      {"reduce",
       [](Dice& d) -> OpCase {
         return {Reduce{d.any_of<Reduce::Kind>(), d.coin()}, {d.x(), list({d.axis()})}};
       }},
      {"arg_reduce",
       [](Dice& d) -> OpCase { return {ArgReduce{d.coin(), d.axis(), d.coin()}, {d.x()}}; }},
      {"cumsum",
       [](Dice& d) -> OpCase { return {CumSum{d.coin(), d.coin()}, {d.x(), list({d.axis()})}}; }},
      {"softmax", [](Dice& d) -> OpCase { return {Softmax{d.axis(), d.coin()}, {d.x()}}; }},
      {"topk", [](Dice& d) -> OpCase { return {TopK{d.axis()}, {d.x(), list({d.pick(0, 2)})}}; }},
      {"gather",
       [](Dice& d) -> OpCase { return {Gather{d.pick(1, 3)}, {d.x(), d.index({2, 2})}}; }},
      {"gather_elements",
       [](Dice& d) -> OpCase { return {GatherElements{d.pick(1, 3)}, {d.x(), d.index(d.sizes)}}; }},
      {"gather_nd",
       [](Dice& d) -> OpCase {
         return {GatherND{1}, {d.x(), d.index({d.sizes[0], 2, d.pick(1, 3)})}};
       }},
      {"scatter_elements",
       [](Dice& d) -> OpCase {
         return {ScatterElements{2, d.any_of<ScatterReduction>()},
                 {d.x(), d.index(d.sizes), d.x()}};
       }},
      {"scatter_nd",
       [](Dice& d) -> OpCase {
         return {ScatterND{d.any_of<ScatterReduction>()},
                 {d.of({3, 2}), d.index({2, 1}), d.of({2, 2})}};
       }},
      {"matmul",
       [](Dice& d) -> OpCase {
         return {MatMul{},
                 {d.x(), d.coin()   ? d.of({d.sizes[2], 2})
                         : d.coin() ? d.of({d.sizes[2]})
                                    : d.of({2, d.sizes[0], d.sizes[2], 2})}};
       }},
      {"linear",
       [](Dice& d) -> OpCase { return {Linear{}, {d.x(), d.of({2, d.sizes[2]}), d.of({2})}}; }},
      {"conv",
       [](Dice& d) -> OpCase {
         return {Conv{d.window()}, {d.x(), d.of({2, d.sizes[1], 3}), d.of({2})}};
       }},
      {"conv_transpose",
       [](Dice& d) -> OpCase {
         return {ConvTranspose{d.window()}, {d.x(), d.of({d.sizes[1], 2, 3})}};
       }},
      {"pool",
       [](Dice& d) -> OpCase {
         return {Pool{.kind = d.any_of<Pool::Kind>(),
                      .kernel = {d.pick(1, 3)},
                      .window = d.window(),
                      .indices = d.any_of<Pool::Indices>()},
                 {d.x()}};
       }},
      {"layer_norm",
       [](Dice& d) -> OpCase {
         return {LayerNorm{.axis = d.axis(), .statistics = d.coin()}, {d.x(), d.of({d.sizes[2]})}};
       }},
      {"batch_norm",
       [](Dice& d) -> OpCase {
         return {BatchNorm{}, {d.x(), d.of({d.sizes[1]}), {}, {}, d.of({d.sizes[1]})}};
       }},
      {"recurrent", recurrent_case},
      {"move_axis", [](Dice& d) -> OpCase { return {MoveAxis{d.axis(), d.axis()}, {d.x()}}; }},
      {"bit_cast",
       [](Dice& d) -> OpCase { return {BitCast{d.coin() ? kInt32 : d.any_of<DType>()}, {d.x()}}; }},
      {"atan2", [](Dice& d) -> OpCase { return {Atan2{}, {d.x(), d.of({d.sizes[1], 1})}}; }},
      {"overlap_add", [](Dice& d) -> OpCase { return {OverlapAdd{d.pick(0, 5)}, {d.x()}}; }},
      {"einsum",
       [](Dice& d) -> OpCase {
         return {Einsum{d.coin() ? "...ij,jk->k...i" : "bij,jk"}, {d.x(), d.of({d.sizes[2], 2})}};
       }},
      {"random",
       [](Dice& d) -> OpCase { return {Random{d.coin()}, {d.index({}), list({d.axis(), 2})}}; }},
      {"dft",
       [](Dice& d) -> OpCase {
         return {Dft{d.coin(), d.coin()},
                 {d.of({d.sizes[0], d.sizes[2], d.pick(1, 2)}), list({d.pick(0, 5)}),
                  list({d.axis()})}};
       }},
      {"resize",
       [](Dice& d) -> OpCase {
         return {Resize{d.any_of<Resize::Mode>(),
                        d.any_of<Resize::Coordinates>(),
                        d.any_of<Resize::Rounding>(),
                        d.any_of<Resize::Fit>(),
                        {d.axis()}},
                 {d.x(), list({d.pick(0, 5)})}};
       }},
      {"quantize",
       [](Dice& d) -> OpCase {
         return {Quantize{kInt8}, {d.x(), d.of({d.coin() ? 1 : d.sizes[1]}), d.of({}, kInt8)}};
       }},
      {"dequantize",
       [](Dice& d) -> OpCase {
         return {Dequantize{}, {d.x(kUInt8), d.of({d.coin() ? 1 : d.sizes[1]}), d.of({}, kUInt8)}};
       }},
      {"dynamic_quantize", [](Dice& d) -> OpCase { return {DynamicQuantize{}, {d.x()}}; }},
      {"quantized_matmul",
       [](Dice& d) -> OpCase {
         return {QuantizedMatMul{},
                 {d.x(d.coin() ? kUInt8 : kFloat32),
                  d.of({d.sizes[2], 2}, kInt8),
                  {},
                  d.of({2}, kInt8),
                  d.of({2})}};
       }},
      {"quantized_conv",
       [](Dice& d) -> OpCase {
         return {QuantizedConv{{}, {d.window()}},
                 {d.x(kUInt8), d.of({2, d.sizes[1], 3}, kInt8), d.of({}, kUInt8)}};
       }},
  };
  return kMakers;
}

}  // namespace

std::optional<OpCase> op_case(const OpType& type, uint32_t seed) {
  if (!makers().contains(type.name)) return std::nullopt;
  Dice dice(seed);
  return makers().at(type.name)(dice);
}

}  // namespace revenant::test
