// Every op must give the same metadata, aliasing and errors on fake tensors as on real ones.
#include <map>
#include <random>

#include "revenant/fake/fake_mode.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tensor/tensor_access.h"
#include "revenant/tensor/text.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

struct Case {
  Op op;
  Tensors operands;
};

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
    return static_cast<Enum>(pick(0, std::ssize(enum_names(Enum{})) - 1));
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

  std::mt19937 random_;
  Shape sizes = {pick(0, 3), pick(1, 3), pick(2, 4)};
};

Tensor list(Shape values) { return TensorAccess::list(std::move(values)); }

using Maker = Case (*)(Dice&);

Case recurrent_case(Dice& d) {
  const ops::Recurrent op{.cell = d.any_of<ops::Recurrent::Cell>(), .batch_first = d.coin()};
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
      {"identity", [](Dice& d) -> Case { return {Identity{}, {d.x()}}; }},
      {"reshape",
       [](Dice& d) -> Case { return {Reshape{d.coin()}, {d.x(), list({d.pick(0, 2), -1})}}; }},
      {"flatten", [](Dice& d) -> Case { return {Flatten{d.axis()}, {d.x()}}; }},
      {"permute", [](Dice& d) -> Case { return {Permute{{2, d.pick(0, 1), 1}}, {d.x()}}; }},
      {"slice",
       [](Dice& d) -> Case {
         return {Slice{},
                 {d.x(), list({d.axis()}), list({d.axis()}), list({d.axis()}), list({d.axis()})}};
       }},
      {"expand",
       [](Dice& d) -> Case { return {Expand{}, {d.x(), list({2, 1, d.pick(1, 3), 1})}}; }},
      {"squeeze",
       [](Dice& d) -> Case {
         return {Squeeze{}, {d.x(), d.coin() ? list({d.axis()}) : Tensor()}};
       }},
      {"unsqueeze",
       [](Dice& d) -> Case { return {Unsqueeze{}, {d.x(), list({d.axis(), d.axis()})}}; }},
      {"split", [](Dice& d) -> Case { return {Split{d.axis(), d.pick(1, 3)}, {d.x()}}; }},
      {"unfold", [](Dice& d) -> Case { return {Unfold{d.axis(), 2, d.pick(1, 2)}, {d.x()}}; }},
      {"copy", [](Dice& d) -> Case { return {Copy{}, {d.x()}}; }},
      {"copy_", [](Dice& d) -> Case { return {Assign{}, {d.x(), d.of({d.sizes[2]})}}; }},
      {"full", [](Dice& d) -> Case { return {Full{}, {d.of({1}), list({d.axis(), 2})}}; }},
      {"concat", [](Dice& d) -> Case { return {Concat{d.axis()}, {d.x(), d.x()}}; }},
      {"slice_scatter",
       [](Dice& d) -> Case {
         return {SliceScatter{}, {d.x(), d.of({1}), list({1}), list({2}), list({d.axis()})}};
       }},
      {"tile", [](Dice& d) -> Case { return {Tile{}, {d.x(), list({1, d.axis(), 2})}}; }},
      {"pad",
       [](Dice& d) -> Case {
         return {Pad{d.any_of<Pad::Mode>()},
                 {d.x(), list({d.axis(), d.axis()}), d.of({}), list({d.axis()})}};
       }},
      {"sizes", [](Dice& d) -> Case { return {Sizes{d.sizes}, {}}; }},
      {"shape_of", [](Dice& d) -> Case { return {ShapeOf{d.axis(), d.axis()}, {d.x()}}; }},
      {"arange",
       [](Dice& d) -> Case {
         return {Arange{}, {list({d.axis()}), list({d.axis()}), list({d.axis()})}};
       }},
      {"cast", [](Dice& d) -> Case { return {Cast{d.any_of<DType>()}, {d.x()}}; }},
      {"unary", [](Dice& d) -> Case { return {Unary{.kind = d.any_of<Unary::Kind>()}, {d.x()}}; }},
      {"binary",
       [](Dice& d) -> Case {
         return {Binary{d.any_of<Binary::Kind>()}, {d.x(), d.of({d.sizes[1], 1})}};
       }},
      {"where", [](Dice& d) -> Case { return {Where{}, {d.x(kBool), d.x(), d.of({})}}; }},
      {"fused", [](Dice& d) -> Case { return {Fused{{{Binary{}, 0, 1}}, {2}}, {d.x(), d.x()}}; }},
      {"reduce",
       [](Dice& d) -> Case {
         return {Reduce{d.any_of<Reduce::Kind>(), d.coin()}, {d.x(), list({d.axis()})}};
       }},
      {"arg_reduce",
       [](Dice& d) -> Case { return {ArgReduce{d.coin(), d.axis(), d.coin()}, {d.x()}}; }},
      {"cumsum",
       [](Dice& d) -> Case { return {CumSum{d.coin(), d.coin()}, {d.x(), list({d.axis()})}}; }},
      {"softmax", [](Dice& d) -> Case { return {Softmax{d.axis(), d.coin()}, {d.x()}}; }},
      {"topk", [](Dice& d) -> Case { return {TopK{d.axis()}, {d.x(), list({d.pick(0, 2)})}}; }},
      {"gather", [](Dice& d) -> Case { return {Gather{d.pick(1, 3)}, {d.x(), d.index({2, 2})}}; }},
      {"gather_elements",
       [](Dice& d) -> Case { return {GatherElements{d.pick(1, 3)}, {d.x(), d.index(d.sizes)}}; }},
      {"gather_nd",
       [](Dice& d) -> Case {
         return {GatherND{1}, {d.x(), d.index({d.sizes[0], 2, d.pick(1, 3)})}};
       }},
      {"scatter_elements",
       [](Dice& d) -> Case {
         return {ScatterElements{2, d.any_of<ScatterReduction>()},
                 {d.x(), d.index(d.sizes), d.x()}};
       }},
      {"scatter_nd",
       [](Dice& d) -> Case {
         return {ScatterND{d.any_of<ScatterReduction>()},
                 {d.of({3, 2}), d.index({2, 1}), d.of({2, 2})}};
       }},
      {"matmul", [](Dice& d) -> Case { return {MatMul{}, {d.x(), d.of({d.sizes[2], 2})}}; }},
      {"linear",
       [](Dice& d) -> Case { return {Linear{}, {d.x(), d.of({2, d.sizes[2]}), d.of({2})}}; }},
      {"conv",
       [](Dice& d) -> Case {
         return {Conv{{.strides = {d.pick(1, 2)}}}, {d.x(), d.of({2, d.sizes[1], 3}), d.of({2})}};
       }},
      {"conv_transpose",
       [](Dice& d) -> Case {
         return {ConvTranspose{{.strides = {2}}}, {d.x(), d.of({d.sizes[1], 2, 3})}};
       }},
      {"pool",
       [](Dice& d) -> Case {
         return {Pool{.kind = d.any_of<Pool::Kind>(),
                      .kernel = {3},
                      .indices = d.any_of<Pool::Indices>()},
                 {d.x()}};
       }},
      {"layer_norm",
       [](Dice& d) -> Case {
         return {LayerNorm{.axis = d.axis(), .statistics = d.coin()}, {d.x(), d.of({d.sizes[2]})}};
       }},
      {"batch_norm",
       [](Dice& d) -> Case {
         return {BatchNorm{}, {d.x(), d.of({d.sizes[1]}), {}, {}, d.of({d.sizes[1]})}};
       }},
      {"recurrent", recurrent_case},
  };
  return kMakers;
}

std::string outcome(const Op& op, const Tensors& operands, bool is_fake) {
  try {
    std::string out;
    for (const Tensor& result : dispatch(op, operands)) {
      EXPECT_EQ(result.is_fake(), is_fake);
      out += text(result.dtype(), result.sizes(), result.strides(), '+', result.storage_offset(),
                  result.device());
      for (const Tensor& operand : operands) {
        if (operand.defined() && !TensorAccess::is_list(operand))
          out += text(' ', result.is_alias_of(operand), result.overlaps(operand));
      }
    }
    return out;
  } catch (const Error& error) {
    return text("error ", static_cast<int>(error.kind()), ": ", error.what());
  }
}

TEST(Parity, EveryOpAgreesOnFakeAndRealTensors) {
  constexpr uint32_t kRounds = 200;
  for (const OpType* type : ops::all_types()) {
    ASSERT_TRUE(makers().contains(type->name)) << "add a case for " << type->name;
    uint32_t succeeded = 0;
    for (uint32_t seed = 0; seed < kRounds; ++seed) {
      Dice dice(seed);
      Case made = makers().at(type->name)(dice);
      ASSERT_EQ(made.op.name(), type->name);
      const std::string real = outcome(made.op, made.operands, false);
      FakeMode fake;
      for (Tensor& operand : made.operands) {
        if (operand.defined() && !TensorAccess::is_list(operand)) operand = fake.to_fake(operand);
      }
      ASSERT_EQ(outcome(made.op, made.operands, true), real) << type->name << ", seed " << seed;
      succeeded += real.starts_with("error") ? 0 : 1;
    }
    EXPECT_GT(succeeded, kRounds / 5) << type->name;
  }
}

}  // namespace
}  // namespace revenant::test
