// Every op must give the same metadata, aliasing and errors on fake tensors as on real ones.
#include "revenant/base/text.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/op_cases.h"

namespace revenant::test {
namespace {

std::string outcome(const Op& op, const Tensors& operands, bool is_fake) {
  try {
    std::string out;
    for (const Tensor& result : dispatch(op, operands)) {
      EXPECT_EQ(result.is_fake(), is_fake);
      out += text(result.dtype(), result.sizes(), result.strides(), '+', result.storage_offset(),
                  result.device());
      for (const Tensor& operand : operands) {
        if (operand.defined() && !is_list_operand(operand))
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
    ASSERT_TRUE(op_case(*type, 0)) << "add a case for " << type->name;
    uint32_t succeeded = 0;
    for (uint32_t seed = 0; seed < kRounds; ++seed) {
      OpCase made = op_case(*type, seed).value();
      ASSERT_EQ(made.op.name(), type->name);
      const std::string real = outcome(made.op, made.operands, false);
      FakeMode fake;
      for (Tensor& operand : made.operands) {
        if (operand.defined() && !is_list_operand(operand)) operand = fake.to_fake(operand);
      }
      ASSERT_EQ(outcome(made.op, made.operands, true), real) << type->name << ", seed " << seed;
      succeeded += real.starts_with("error") ? 0 : 1;
    }
    EXPECT_GT(succeeded, kRounds / 5) << type->name;
  }
}

}  // namespace
}  // namespace revenant::test
