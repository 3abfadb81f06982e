// Files hold enums by name. A round trip would not notice two names that are swapped, so each table
// is compared with the enumerators themselves.
#include "revenant/tensor/enum_names.h"

#include <algorithm>
#include <map>

#include "revenant/base/text.h"
#include "revenant/export/onnx/format/enums.h"
#include "revenant/export/rvn/format.h"
#include "revenant/nn/recurrent.h"
#include "revenant/runtime/buffer.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/enums.h"

namespace revenant::test {
namespace {

// The same for "hard_swish" and "HardSwish".
std::string letters_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase(letters, '_');
  return letters;
}

// Each enumerator has one entry, which is named after it unless `irregular` gives another name.
template <typename Enum>
void expect_complete(EnumNames names = enum_names(Enum{}),
                     const std::map<Enum, std::string_view>& irregular = {}) {
  SCOPED_TRACE(text(names));
  EXPECT_EQ(names.size(), enumerators<Enum>().size());
  for (const auto& [value, identifier] : enumerators<Enum>()) {
    SCOPED_TRACE(identifier);
    const std::string_view name = name_in(names, value);
    if (irregular.contains(value)) {
      EXPECT_EQ(name, irregular.at(value));
    } else {
      EXPECT_EQ("k" + letters_of(name), letters_of(identifier));
    }
    EXPECT_TRUE(value_named(names, name) == EnumValue(value));
  }
}

TEST(EnumNames, OfOps) {
  expect_complete<DType>();
  expect_complete<ops::Unary::Kind>();
  expect_complete<ops::Binary::Kind>();
  expect_complete<ops::Reduce::Kind>();
  expect_complete<ops::ScatterReduction>();
  expect_complete<ops::Pad::Mode>();
  expect_complete<ops::Window::Padding>();
  expect_complete<ops::Pool::Kind>();
  expect_complete<ops::Pool::Indices>();
  expect_complete<ops::Resize::Mode>();
  expect_complete<ops::Resize::Coordinates>();
  expect_complete<ops::Resize::Rounding>();
  expect_complete<ops::Resize::Fit>();
  expect_complete<ops::Recurrent::Cell>();
  expect_complete<ops::Recurrent::Direction>();
  expect_complete<ops::Recurrent::GateOrder>();
  expect_complete<ops::Recurrent::Activation>();
}

TEST(EnumNames, InRvnFiles) {
  using enum symbolic::Relation;
  expect_complete<graph::Weight::Kind>(rvn::kWeightKinds);
  expect_complete<symbolic::Relation>(rvn::kRelations,
                                      {{kEqual, "=="}, {kNotEqual, "!="}, {kAtLeast, ">="}});
}

TEST(EnumNames, InOnnxFiles) {
  expect_complete<ops::Pad::Mode>(onnx::kPadModes);
  expect_complete<ops::ScatterReduction>(onnx::kScatterReductions,
                                         {{ops::ScatterReduction::kReplace, "none"}});
  expect_complete<ops::Recurrent::Direction>(onnx::kDirections);
  expect_complete<ops::Recurrent::Activation>(onnx::kActivations);
}

TEST(EnumNames, OfDevices) {
  for (const auto& [type, identifier] : enumerators<DeviceType>()) {
    const std::string name = lower_case(identifier.substr(1));
    EXPECT_TRUE(to_string(Device{type}).starts_with(name)) << name;
    EXPECT_EQ(parse_device(name).type, type) << name;
  }
}

TEST(EnumNames, LookupsOfWhatATableLacks) {
  static constexpr auto kNames = std::to_array<EnumName>({{kInt8, "int8"}, {kBool, "bool"}});
  EXPECT_FALSE(value_named(kNames, "int16"));
  EXPECT_TRUE(refuses([] { name_in(kNames, kInt16); }, {"[int8, bool]", "no name"}));
}

// Whether the values are numbered 0, 1, 2 and so on.
template <typename Enum>
bool count_from_zero(std::initializer_list<Enum> values) {
  int next = 0;
  return std::ranges::all_of(values, [&](Enum value) { return static_cast<int>(value) == next++; });
}

// Users may have stored these numbers.
TEST(PublicEnums, KeepTheirReleasedNumbers) {
  EXPECT_TRUE(count_from_zero(
      {kFloat32, kFloat64, kInt64, kInt32, kBool, kFloat16, kBFloat16, kInt16, kInt8, kUInt8}));
  EXPECT_TRUE(count_from_zero(
      {DeviceType::kCpu, DeviceType::kCuda, DeviceType::kMeta, DeviceType::kCustom}));
  EXPECT_TRUE(count_from_zero(
      {PadMode::kConstant, PadMode::kReflect, PadMode::kReplicate, PadMode::kCircular}));
  EXPECT_TRUE(count_from_zero({GeluApproximation::kNone, GeluApproximation::kTanh}));
  EXPECT_TRUE(count_from_zero({nn::Nonlinearity::kTanh, nn::Nonlinearity::kRelu}));
  EXPECT_TRUE(count_from_zero(
      {WeightPrecision::kFloat32, WeightPrecision::kBFloat16, WeightPrecision::kInt8}));
  EXPECT_TRUE(
      count_from_zero({Status::kOk, Status::kNotPrepared, Status::kBadBuffers, Status::kBadSize,
                       Status::kBadValue, Status::kBadStream, Status::kFailed}));
  EXPECT_TRUE(count_from_zero({ErrorKind::kArgument, ErrorKind::kFake, ErrorKind::kSymbolic,
                               ErrorKind::kGuard, ErrorKind::kUnsupported, ErrorKind::kFormat,
                               ErrorKind::kIo, ErrorKind::kDevice, ErrorKind::kLimit}));
}

}  // namespace
}  // namespace revenant::test
