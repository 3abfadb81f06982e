#include "revenant/tests/export/onnx/support.h"

#include <algorithm>
#include <fstream>

#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"

namespace revenant::onnx_test {

Program load_bytes(const std::string& bytes, const OnnxOptions& options) {
  return load_onnx(std::as_bytes(std::span(bytes)), options);
}

Program load_text(const std::string& graph, int opset) {
  return load_bytes(model_bytes(graph, opset));
}

std::filesystem::path scratch(const std::string& name) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const auto path =
      std::filesystem::path(testing::TempDir()) / test.test_suite_name() / test.name() / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);
  return path;
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

Program round_trip(const Program& program) {
  const std::filesystem::path path = scratch("round_trip.onnx");
  save_onnx(program, path);
  return load_onnx(path);
}

Tensors run(const Program& program, const Tensors& inputs) {
  return Interpreter(program).run(inputs);
}

void expect_close(const Tensor& got, const Tensor& expected, double tolerance) {
  ASSERT_EQ(to_string(got.dtype()), to_string(expected.dtype()));
  ASSERT_EQ(got.sizes(), expected.sizes());
  if (expected.numel() == 0) return;
  if (tolerance == 0) tolerance = got.dtype() == kFloat64 ? 1e-11 : 1e-5;
  const double scale = std::max(1.0, amax(abs(expected.to(kFloat64))).item<double>());
  EXPECT_LE(max_abs_difference(got, expected),
            is_floating_point(got.dtype()) ? tolerance * scale : 0)
      << got << "\nexpected\n"
      << expected;
}

void expect_results(const Program& program, const Tensors& inputs, const Tensors& expected) {
  for (const bool is_exported : {false, true}) {
    SCOPED_TRACE(is_exported ? "after export" : "as it is");
    const Tensors results = run(is_exported ? round_trip(program) : program, inputs);
    ASSERT_EQ(results.size(), expected.size());
    for (size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE("output " + std::to_string(i));
      expect_close(results[i], expected[i]);
    }
  }
}

std::string error_of(const std::function<void()>& job) {
  try {
    job();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "no Error was thrown";
  return {};
}

size_t exported_count(const Program& program, const std::string& op_type) {
  return static_cast<size_t>(std::ranges::count(onnx::export_model(program).graph.nodes, op_type,
                                                &onnx::NodeDef::op_type));
}

Program with_random_constants(Program program, const std::vector<std::string>& inputs) {
  for (const TensorInfo& info : program.inputs()) {
    if (std::ranges::count(inputs, info.name) == 0) continue;
    const Shape sizes = info.sizes.value();
    const Tensor values =
        is_floating_point(info.dtype) ? randn(sizes) * 0.5 : randint(-128, 128, sizes);
    program = program.with_fixed_input(info.name, values.to(info.dtype));
  }
  return program;
}

std::string checked_plan(const Program& program, const Tensors& inputs, double tolerance) {
  Session session{Model(program)};
  const Tensors results = session.run(inputs);
  const Tensors expected = Interpreter(program).run(inputs);
  for (size_t i = 0; i < expected.size(); ++i) expect_close(results[i], expected[i], tolerance);
  std::string ops = " ";
  for (const CallInfo& call : session.plan_info().calls) ops += call.op + " ";
  return ops;
}

}  // namespace revenant::onnx_test
