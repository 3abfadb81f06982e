// Models written in ONNX's text syntax, and ways to run and compare them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "revenant/export/onnx/onnx.h"
#include "revenant/tensor/functions.h"

namespace revenant::onnx_test {

// The serialised model for a graph, and any functions after it. It may use the domain "local".
std::string model_bytes(const std::string& graph, int opset = 20, int ir_version = 9);
// `values` and `indices` are tensors in the same syntax.
std::string with_sparse_initializer(const std::string& bytes, const std::string& values,
                                    const std::string& indices, const std::vector<int64_t>& sizes);
// The model once protobuf has parsed it, dropped the fields that ONNX lacks, and serialised it.
std::string rewritten_by_protobuf(const std::string& bytes);
Program load_bytes(const std::string& bytes, const OnnxOptions& options = {});
Program load_text(const std::string& graph, int opset = 20);

// A fresh path in a folder of the running test's own.
std::filesystem::path scratch(const std::string& name);
void write_file(const std::filesystem::path& path, const std::string& bytes);

// The program after save_onnx and load_onnx.
Program round_trip(const Program& program);
Tensors run(const Program& program, const Tensors& inputs);

// Relative to the largest expected magnitude, or to 1. A tolerance of 0 means the dtype's usual
// one.
void expect_close(const Tensor& got, const Tensor& expected, double tolerance = 0);
// The program, and its export loaded again, both give `expected`.
void expect_results(const Program& program, const Tensors& inputs, const Tensors& expected);
// The message of the Error that `job` throws. Fails the test if it throws none.
std::string error_of(const std::function<void()>& job);

// How many nodes of `op_type` the program's export has, outside its subgraphs.
size_t exported_count(const Program& program, const std::string& op_type);

// The program with each of these inputs fixed to random values of its declared sizes.
Program with_random_constants(Program program, const std::vector<std::string>& inputs);
// The ops of the plan for these inputs, between spaces. Checks its results against the
// interpreter's.
std::string checked_plan(const Program& program, const Tensors& inputs, double tolerance = 0);

inline Tensor floats(const std::vector<float>& values, const Shape& sizes) {
  return tensor(values, sizes);
}
inline Tensor longs(const std::vector<int64_t>& values, const Shape& sizes) {
  return tensor(values, sizes);
}
// 0, 1, 2... as float32.
inline Tensor counting(const Shape& sizes) {
  return reshape(arange(empty(sizes).numel()).to(kFloat32), sizes);
}

}  // namespace revenant::onnx_test
