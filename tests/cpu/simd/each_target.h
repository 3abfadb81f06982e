#pragma once

#include <cstdint>
#include <string>

#include "gtest/gtest.h"
#include "revenant/cpu/simd/targets.h"

#include "hwy/targets.h"

namespace revenant::cpu {

// A fixture whose tests run once for each Highway target that is built and that this CPU supports.
class EachTarget : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace revenant::cpu

// Runs the tests of a suite derived from EachTarget.
#define REVENANT_TEST_EACH_TARGET(Suite)                                      \
  INSTANTIATE_TEST_SUITE_P(                                                   \
      Targets, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
      [](const auto& test) { return std::string(hwy::TargetName(test.param)); })
