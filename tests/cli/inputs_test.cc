// Inputs that come in another dtype than the model takes.
#include <cmath>

#include "command.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"

namespace revenant::test {
namespace {

class Inputs : public Command {
 protected:
  // Saves a model that gives back its input.
  void model_takes(DType dtype) const {
    save(trace([](const Tensor& x) { return x.clone(); }, {Input("x", {Dim("n")}, dtype)}),
         files / "m.rvn");
  }

  // Gives the notes.
  std::string expect_read_as(const std::string& name, const Tensor& expected) const {
    model_takes(expected.dtype());
    const std::string notes = done("run @m.rvn --outputs @out.npz --inputs @" + name).err;
    expect_file("out.npz", {{"output", expected}}, 0);
    return notes;
  }

  std::string refusal(const Tensor& given, DType dtype) const {
    model_takes(dtype);
    write("in.npz", {{"x", given}});
    return refused("run @m.rvn --outputs @out.npz --inputs @in.npz");
  }
};

TEST_F(Inputs, AreConvertedWithANote) {
  write("in.npy", {{"", tensor<double>({0.1, -INFINITY, NAN})}});
  EXPECT_THAT(expect_read_as("in.npy", tensor<float>({0.1F, -INFINITY, NAN})),
              says("in.npy", "float64", "converted to float32"));
  EXPECT_THAT(done("bench @m.rvn --inputs @in.npy --seconds 0.01").err, says("converted"));
  files.write("in.json", R"({"x": [1, -16777216]})");
  for (const DType dtype : {kFloat32, kFloat64, kInt32}) {
    EXPECT_THAT(expect_read_as("in.json", tensor({1, -16777216}).to(dtype)), says("'x' is int64"));
  }
  write("in.npz", {{"x", tensor({0.F, 1.F})}});
  expect_read_as("in.npz", tensor<int64_t>({0, 1}));
  expect_read_as("in.npz", tensor({false, true}));
}

TEST_F(Inputs, AreRefusedIfANumberWouldChange) {
  EXPECT_THAT(refusal(tensor<int64_t>({1, 16777217}), kFloat32),
              says("in.npz", "'x'", "float32", "element 1", "16777217 would become 16777216"));
  EXPECT_THAT(refusal(tensor<int64_t>({INT64_MAX}), kFloat64), says("9223372036854775807"));
  EXPECT_THAT(refusal(tensor<int64_t>({int64_t{1} << 31}), kInt32), says("2147483648"));
  EXPECT_THAT(refusal(tensor({-1}), kUInt8), says("-1"));
  EXPECT_THAT(refusal(tensor({2}), kBool), says("bool"));
  EXPECT_THAT(refusal(tensor<double>({1e39}), kFloat32), says("inf"));
  for (const double value : {2.5, 0x1p63, double{NAN}}) {
    EXPECT_THAT(refusal(tensor<double>({value}), kInt64), says("int64"));
  }
}

TEST_F(Inputs, OnlyJsonAndNumpyMayMixUpIntegersAndFloats) {
  write("in.safetensors", {{"x", tensor<int64_t>({1, 2})}});
  expect_read_as("in.safetensors", tensor<int32_t>({1, 2}));
  model_takes(kFloat32);
  EXPECT_THAT(refused("run @m.rvn --outputs @out.npz --inputs @in.safetensors"),
              says("in.safetensors", "'x'", "float32", "int64"));
}

TEST_F(Inputs, JsonNumbersAreRoundedOnlyToTheModelsDtype) {
  files.write("in.json", R"({"x": [0.1, 16777217]})");
  EXPECT_EQ(expect_read_as("in.json", tensor<double>({0.1, 16777217})), "");
  files.write("in.json", R"({"x": [16777217.0]})");
  expect_read_as("in.json", tensor<int64_t>({16777217}));
  files.write("in.json", R"({"x": [1e39]})");
  model_takes(kFloat32);
  EXPECT_THAT(refused("run @m.rvn --outputs @out.npz --inputs @in.json"), says("inf"));
}

TEST_F(Inputs, StatesAndFixedInputsAreConvertedToo) {
  const auto forward = [](const Tensor& x, const Tensor& h) { return x + h; };
  save(trace(forward, {Input("x", {1}), Input("h", {1})}), files / "m.rvn");
  write("x.npy", {{"", tensor<double>({2})}});
  done("convert @m.rvn @fixed.rvn --state output=h --fix x=@x.npy");
  files.write("in.json", R"({"h": [3]})");
  done("run @fixed.rvn --inputs @in.json --outputs @out.npz");
  expect_file("out.npz", {{"output", tensor({5.F})}}, 0);
}

}  // namespace
}  // namespace revenant::test
