#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// The plan's ops for `product`, of dequantised a and w. The interpreter computes it in floats.
std::string static_plan(const std::string& product, const Shape& x, const std::string& weight,
                        int axis) {
  const Program program =
      load_text("g (float[] x, int8[" + weight + R"(] bytes, float[4] b) => (float[] y)
      <float step = {0.03}, uint8 zero = {120}, float[4] steps = {0.01, 0.02, 0.005, 0.03}, int8[4] zeros = {1, -3, 0, 7}> {
    q = QuantizeLinear (x, step, zero)
    a = DequantizeLinear (q, step, zero)
    w = DequantizeLinear <axis = )" +
                std::to_string(axis) + "> (bytes, steps, zeros)  y = " + product + "}");
  return checked_plan(with_random_constants(program, {"bytes", "b"}), {randn(x)});
}

TEST(StaticQuantization, ProductsAreOfIntegers) {
  const auto of_integers = HasSubstr("quantized_matmul");
  EXPECT_THAT(static_plan("MatMul (a, w)", {2, 3, 5}, "5, 4", 1), of_integers);
  EXPECT_THAT(static_plan("Gemm (a, w, b)", {3, 5}, "5, 4", -1), of_integers);
  EXPECT_THAT(static_plan("Gemm <transB = 1> (a, w, b)", {3, 5}, "4, 5", 0), of_integers);
  EXPECT_THAT(static_plan("Conv <kernel_shape = [3], pads = [2, 1], dilations = [2]> (a, w, b)",
                          {2, 3, 9}, "4, 3, 3", 0),
              of_integers);
  EXPECT_THAT(static_plan("Conv <auto_pad = \"SAME_LOWER\", strides = [2, 3]> (a, w)", {1, 2, 6, 7},
                          "4, 2, 3, 2", 0),
              of_integers);
  EXPECT_THAT(static_plan("Conv <group = 2, pads = [1, 1]> (a, w, b)", {1, 200, 4}, "4, 100, 3", 0),
              of_integers);
  EXPECT_THAT(static_plan("Conv <group = 4, pads = [1, 1]> (a, w, b)", {1, 4, 4}, "4, 1, 3", 0),
              HasSubstr("conv"));
}

TEST(StaticQuantization, AScaleAlongTheSumStaysInFloats) {
  EXPECT_THAT(static_plan("MatMul (a, w)", {3, 4}, "4, 4", 0), Not(HasSubstr("quantized")));
  EXPECT_THAT(static_plan("Gemm <transB = 1> (a, w)", {3, 4}, "4, 4", 1),
              Not(HasSubstr("quantized")));
}

TEST(StaticQuantization, AnUnsupportedZeroPointIsNamed) {
  const std::string graph =
      R"(g (float[4] x) => (float[4] y) <float step = {0.1}, uint16 zero = {9}> {
    q = QuantizeLinear (x, step, zero)  y = DequantizeLinear (q, step, zero) })";
  EXPECT_THAT(error_of([&] { load_text(graph, 21); }), HasSubstr("dtype uint16"));
}

TEST(DynamicQuantization, BecomesOneCall) {
  const Program program = with_random_constants(load_text(R"(
    g (float[B, 9] x, int8[9, 5] w, float[5] steps) => (float[B, 5] y) <int8 w_zero = {3}> {
      q, scale, zero = DynamicQuantizeLinear (x)
      sums = MatMulInteger (q, w, zero, w_zero)
      wide = Cast <to = 1> (sums)
      both = Mul (scale, steps)
      y = Mul (wide, both)
    })"),
                                                {"w", "steps"});
  for (const Tensor& x : {randn({3, 9}), zeros({1, 9})})
    EXPECT_EQ(checked_plan(program, {x}), " quantized_matmul ");
}

TEST(HalfPrecision, EachNodeComputesInFloat32) {
  // The squares overflow in float16.
  const Program program = load_text("g (float16[2] x) => (float16[1] y) { y = ReduceL2 (x) }");
  expect_results(program, {floats({3000, 4000}, {2}).to(kFloat16)},
                 {floats({5000}, {1}).to(kFloat16)});
  EXPECT_THAT(checked_plan(program, {randn({2}).to(kFloat16)}),
              AllOf(HasSubstr("cast"), Not(HasSubstr("interpreted"))));
}

TEST(OrtFile, IsNamedForWhatItIs) {
  const std::filesystem::path path = scratch("model.ort");
  write_file(path, std::string("\x14\0\0\0ORTM", 8) + std::string(64, '\1'));
  EXPECT_THAT(error_of([&] { load_onnx(path); }), HasSubstr(".ort file"));
}

}  // namespace
}  // namespace revenant::onnx_test
