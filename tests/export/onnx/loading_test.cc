// A model's interface and its data, and what is refused.
#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/export/onnx/format/file.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/program_access.h"
#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string refusal_of(const std::string& graph, int opset = 20) {
  return error_of([&] { load_text(graph, opset); });
}

std::string shape_of(const TensorInfo& info) { return text(info.sizes.value()); }

// y = x + w, with a large w that counts up.
Program adder() {
  std::string values = "0";
  for (int i = 1; i < 1000; ++i) values += text(",", i);
  return load_text("g (float[1000] x) => (float[1000] y) <float[1000] w = {" + values +
                   "}> { y = Add(x, w) }");
}

std::string with_external_data(const std::string& location) {
  return model_bytes(R"(g (float[2] x) => (float y) <float[2] w = ["location": ")" + location +
                     R"(", "offset": "4"]> { y = Add(x, w) })");
}

std::string three_floats() {
  const std::vector<float> values{1, 2, 3};
  return {reinterpret_cast<const char*>(values.data()), sizeof(float) * values.size()};
}

TEST(Interface, InferenceOverridesADeclaredOutputShape) {
  const Program program =
      load_text("g (float[batch,3] x) => (float[1,7,7] y) { y = Transpose(x) }");
  EXPECT_EQ(shape_of(program.outputs()[0]), "[3, batch]");
}

TEST(Interface, ADeclarationFillsInWhatInferenceCannotTell) {
  const Program program = load_text(R"(
    g (float[batch,3] x, int64 n) => (float[batch,1] ranked, int64[steps] named, int64[7] open)
      <int64 one = {1}> {
      ranked = Squeeze(x)
      named = Range(one, n, one)
      open = Range(n, one, one)
    })");
  EXPECT_EQ(shape_of(program.outputs()[0]), "[batch, 1]");
  EXPECT_EQ(shape_of(round_trip(program).outputs()[1]), "[steps]");
  EXPECT_TRUE(program.outputs()[2].sizes.value()[0].is_symbolic());
  expect_results(program, {ones({1, 3}), longs({2}, {})},
                 {ones({3}), longs({1}, {1}), longs({}, {0})});
}

TEST(Interface, ABranchThatCannotRunAtTheseSizesIsRuledOut) {
  const Program program = load_text(R"(
    g (float[n] x, bool c) => (float[?] y) <bool yes = {1}, int64[2] square = {2,2}> {
      y = If(c) <else_branch = e () => (float x) {}, then_branch = t () => (float a) {
        a = If(yes) <then_branch = u () => (float b) { b = Reshape(x, square) },
                     else_branch = v () => (float x) {}>
      }>
    })");
  EXPECT_EQ(shape_of(program.with_sizes({{"x", {3}}}).outputs()[0]), "[3]");
}

TEST(Interface, OnlyInputsThatShareARealNameShareASize) {
  const Program program = load_text(R"(
    g (float[n,n,None] a, float[n,?,None] b) => (float y) { y = Shape(a) })");
  expect_results(program, {zeros({2, 3, 4}), zeros({2, 5, 6})}, {longs({2, 3, 4}, {3})});
  EXPECT_THAT(error_of([&] { run(program, {zeros({2, 3, 4}), zeros({9, 5, 6})}); }),
              AllOf(HasSubstr("'b'"), HasSubstr("9")));
}

TEST(Interface, AnInitialiserThatIsAlsoAnInputIsADefault) {
  const std::string graph = "g (float[1] x, float[1] w = {5}) => (float y) { y = Add(x, w) }";
  for (const Program& program : {load_text(graph), round_trip(load_text(graph))}) {
    EXPECT_EQ(program.inputs().size(), 1);
    EXPECT_EQ(graph_of(program).weights.at(0).kind, graph::Weight::Kind::kDefaultInput);
    expect_close(run(program, {ones({1})})[0], full({1}, 6));
  }
  EXPECT_EQ(graph_of(load_bytes(model_bytes(graph, 9, 3))).weights.at(0).kind,
            graph::Weight::Kind::kParameter);
}

TEST(Interface, NodesNeedNotBeSorted) {
  const Program program = load_text(R"(
    g (float[1] x, bool c) => (float y) {
      y = If(c) <then_branch = t () => (float a) { a = Neg(late) }, else_branch = e () => (float x) {}>
      late = Add(twice, x)
      twice = Add(x, x)
    })");
  expect_results(program, {ones({1}), ones({}, kBool)}, {full({1}, -3)});
}

TEST(Data, LargeWeightsAreReadFromEitherField) {
  expect_results(adder(), {ones({1000})}, {counting({1000}) + 1});
}

TEST(Data, FakeWeightsKeepTheirSizesAndCannotBeSaved) {
  const auto path = scratch("model.onnx");
  save_onnx(adder(), path);
  const Program program = load_onnx(path, {.weights = false});
  EXPECT_THAT(program.missing_weights(), ElementsAre("w"));
  EXPECT_EQ(program.parameter_bytes(), 4000);
  EXPECT_THAT(error_of([&] { save_onnx(program, path); }), HasSubstr("lacks 'w'"));
  EXPECT_EQ(load_onnx(path).missing_weights().size(), 0);
}

TEST(Data, AFileThatChangesDuringTheLoadIsAnError) {
  const auto path = scratch("model.onnx");
  save_onnx(adder(), path);
  const InputFile file(path);
  std::filesystem::resize_file(path, 0);
  EXPECT_THAT(error_of([&] { onnx::read_model(file, {}, false); }), HasSubstr("cut short"));
}

TEST(Data, HalfPrecisionWeightsCanBeCast) {
  // 0x3C00 and 0xC000.
  expect_results(
      load_text("g () => (float y) <float16[2] w = {15360, 49152}> { y = Cast<to=1>(w) }"), {},
      {floats({1, -2}, {2})});
}

TEST(Data, ASparseInitialiserIsMadeDense) {
  const auto expect_dense = [](const std::string& indices) {
    const std::string bytes = with_sparse_initializer(
        model_bytes("g () => (float y) { y = Identity(w) }"), "float[2] w {5, 7}", indices, {2, 2});
    expect_results(load_bytes(bytes), {}, {floats({0, 5, 7, 0}, {2, 2})});
  };
  expect_dense("int64[2] {1, 2}");
  expect_dense("int64[2,2] {0, 1, 1, 0}");
  EXPECT_THAT(error_of([&] { expect_dense("int64[2] {1, 4}"); }), HasSubstr("index 4"));
  EXPECT_THAT(error_of([&] { expect_dense("int64[1] {1}"); }), HasSubstr("its 2 values"));
}

TEST(ExternalData, IsWrittenPastTheLimitAndReadBack) {
  const auto path = scratch("model.onnx");
  onnx::write_model(onnx::export_model(adder()), path, 3999);
  EXPECT_LT(std::filesystem::file_size(path), 1000);
  EXPECT_EQ(std::filesystem::file_size(path.string() + ".data"), 4000);
  expect_close(run(load_onnx(path), {zeros({1000})})[0], counting({1000}));
}

TEST(ExternalData, MayLieBelowTheModel) {
  write_file(scratch("below/w.data"), three_floats());
  const auto path = scratch("model.onnx");
  write_file(path, with_external_data("below/w.data"));
  expect_results(load_onnx(path), {zeros({2})}, {floats({2, 3}, {2})});
  EXPECT_THAT(error_of([] { load_bytes(with_external_data("below/w.data")); }),
              HasSubstr("load the model by its path"));
}

// As in the Hugging Face cache, whose files are links to blobs with other names.
TEST(ExternalData, MayBeALinkToWhereTheModelReallyIs) {
  namespace fs = std::filesystem;
  write_file(scratch("blobs/1a"), with_external_data("w.data"));
  write_file(scratch("blobs/2b"), three_floats());
  write_file(scratch("elsewhere/3c"), three_floats());
  const auto path = scratch("snapshot/model.onnx");
  const auto data = scratch("snapshot/w.data");
  fs::create_directories(path.parent_path());
  fs::create_symlink("../blobs/1a", path);
  const auto expect_loads = [&] {
    expect_close(run(load_onnx(path), {zeros({2})})[0], floats({2, 3}, {2}));
    fs::remove(data);
  };
  fs::create_symlink("../blobs/2b", data);
  expect_loads();
  write_file(data, three_floats());
  expect_loads();
  write_file(scratch("blobs/w.data"), three_floats());
  expect_loads();
  fs::create_symlink("../elsewhere/3c", data);
  EXPECT_THAT(error_of([&] { load_onnx(path); }),
              AllOf(HasSubstr("elsewhere/3c"), HasSubstr("beside or below"), HasSubstr("blobs'")));
}

TEST(ExternalData, MayNotLieElsewhereOrBeCutOff) {
  const auto outside = scratch("w.data");
  const auto path = scratch("inner/model.onnx");
  write_file(outside, three_floats());
  write_file(scratch("inner/short.data"), "12345678");
  std::filesystem::create_symlink(outside, scratch("inner/link.data"));
  for (const auto& [location, cause] :
       std::vector<std::pair<std::string, std::string>>{{"../w.data", "beside or below"},
                                                        {outside, "beside or below"},
                                                        {"link.data", "beside or below"},
                                                        {"absent.data", "cannot be opened"},
                                                        {"short.data", "cut off"}}) {
    write_file(path, with_external_data(location));
    EXPECT_THAT(error_of([&] { load_onnx(path); }),
                AllOf(HasSubstr("model.onnx"), HasSubstr(location), HasSubstr(cause)));
  }
}

TEST(Refusals, EverythingUnsupportedIsInOneList) {
  const std::string message = refusal_of(R"(
    g (float[2] x, uint16[2] wide, bool c) => (float y) {
      [first] a = Warble(x)
      b = Warble(a)
      [sum] d = Add(wide, wide)
      [odd] f = Relu<slope=2>(b)
      y = If(c) <then_branch = t () => (float r) { [inner] r = local.Trill(f) },
                 else_branch = u () => (float f) {}>
    })");
  EXPECT_THAT(message, HasSubstr("operator Warble: 2 uses, such as Warble 'first'"));
  EXPECT_THAT(message, HasSubstr("operator local.Trill: 1 use, in Trill 'inner'"));
  EXPECT_THAT(message, HasSubstr("dtype uint16: 1 use, in Add 'sum'"));
  EXPECT_THAT(message, HasSubstr("attribute 'slope' of Relu in opset 20: 1 use, in Relu 'odd'"));
}

TEST(Refusals, BadGraphsNameTheCause) {
  const auto with = [](const std::string& nodes) {
    return refusal_of("g (float[2] x) => (float y) { " + nodes + " }");
  };
  EXPECT_THAT(with("y = Relu(echo)  echo = Relu(y)"), HasSubstr("cycle"));
  EXPECT_THAT(with("y = Mul(x, gain)"), HasSubstr("reads 'gain', which nothing defines"));
  EXPECT_THAT(with("z = Relu(x)"), HasSubstr("nothing defines the output 'y'"));
  EXPECT_THAT(with("y = Relu(x)  y = Neg(x)"), HasSubstr("'y' is defined twice"));
  EXPECT_THAT(with("y = MatMul(x)"), HasSubstr("MatMul 'y': needs at least 2 inputs"));
  EXPECT_THAT(with("y, z = Relu(x)"), HasSubstr("gives 1 outputs, but has 2"));
  EXPECT_THAT(with("y = Concat(x, x)"), HasSubstr("'axis' is missing"));
  EXPECT_THAT(with("y = Flatten<axis=1.5>(x)"), HasSubstr("'axis' has the wrong type"));
  EXPECT_THAT(with("y = Constant<value=float[3] {1,2}>()"), HasSubstr("needs 3 values"));
  EXPECT_THAT(with("y = Gelu<approximate=\"fast\">(x)"), HasSubstr("[none, tanh], not 'fast'"));
}

TEST(Refusals, OpsetsOutsideTheRange) {
  const std::string graph = "g (float[2] x) => (float y) { y = Relu(x) }";
  EXPECT_THAT(refusal_of(graph, 6), HasSubstr("opset 6"));
  EXPECT_THAT(refusal_of(graph, 99), HasSubstr("opset 99"));
}

TEST(Refusals, NestingHasALimit) {
  const auto nested = [](size_t depth) {
    std::string body = "() => (bool c) {}";
    for (size_t level = 0; level < depth; ++level) {
      body =
          text(level + 1 == depth ? "(bool c)" : "()", " => (bool y) { y = If(c) <then_branch = t ",
               body, ", else_branch = e () => (bool c) {}> }");
    }
    return "g " + body;
  };
  expect_close(run(load_text(nested(graph::kMaxBlockDepth)), {ones({}, kBool)})[0],
               ones({}, kBool));
  EXPECT_THAT(refusal_of(nested(graph::kMaxBlockDepth + 1)), HasSubstr("nested over 64 deep"));
  EXPECT_THAT(refusal_of(nested(100)), HasSubstr("nested over 64 deep"));
  EXPECT_THAT(refusal_of(R"(g (float x) => (float y) { y = local.Again(x) }
                            <domain: "local"> Again (a) => (b) { b = local.Again(a) })"),
              HasSubstr("nested over 64 deep"));
}

TEST(Refusals, ADamagedFileIsAnErrorAndNothingWorse) {
  const std::string whole = model_bytes(R"(
    g (float[t,1,1] x, int64 n) => (float[?] y) <float[1,1,1] w = {1}, int64[1] flat = {-1}> {
      h = RNN<hidden_size=1>(x, w, w)
      y = Loop(n, , h) <body = b (i, c, v) => (c, next) { next = Reshape(v, flat) }>
    })");
  size_t refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THROW(load_bytes(whole.substr(0, std::min(at, whole.size() / 2))), Error);
    for (const int flip : {0x01, 0x08, 0x80}) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ flip);
      try {
        load_bytes(damaged);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, whole.size());
}

}  // namespace
}  // namespace revenant::onnx_test
