#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "revenant/tensor/functions.h"

namespace revenant::test {

// Same dtype and sizes, and values within `tolerance` times the largest expected magnitude, or 1.
testing::AssertionResult close(const Tensor& got, const Tensor& expected, double tolerance = 2e-5);
testing::AssertionResult close(const Tensors& got, const Tensors& expected,
                               double tolerance = 2e-5);

// `action` throws an Error whose message has all of `words`.
testing::AssertionResult refuses(const std::function<void()>& action,
                                 std::initializer_list<std::string_view> words);

// `whole` has all of `words`.
testing::AssertionResult says(const std::string& whole,
                              std::initializer_list<std::string_view> words);

// A path in the test's scratch folder.
std::string scratch_path(const std::string& name);

}  // namespace revenant::test
