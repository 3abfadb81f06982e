#include "revenant/tests/cuda/on_double.h"

#include "revenant/cuda/library.h"

namespace revenant::cuda {
namespace {

// Fails the run if the double is not in place, or if any test broke a precondition.
class DoubleEnvironment : public ::testing::Environment {
  void SetUp() override { ASSERT_THAT(device_name(), ::testing::HasSubstr("not a GPU")); }
  void TearDown() override { EXPECT_THAT(control().violations, ::testing::IsEmpty()); }
};
const ::testing::Environment* const kEnvironment =
    ::testing::AddGlobalTestEnvironment(new DoubleEnvironment);

}  // namespace

testing::Control& control() {
  static const auto kFind = reinterpret_cast<decltype(&revenant_double_control)>(
      Library("the double", "libcudart.so.13").find("revenant_double_control"));
  return *kFind();
}

Stream stream(size_t index) {
  static std::array<char, 2> streams;
  return reinterpret_cast<Stream>(&streams.at(index));
}

}  // namespace revenant::cuda
