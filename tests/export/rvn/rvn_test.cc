#include "revenant/export/rvn.h"

#include <cmath>

#include "revenant/export/rvn/format.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/graph/builder.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tests/export/rvn/example.h"
#include "revenant/weights/safetensors.h"

namespace revenant::test {
namespace {

using graph::Weight;

std::string saved(const Program& program, const SaveOptions& options = {}) {
  const Scratch scratch;
  save(program, scratch / "model.rvn", options);
  return read_file(scratch / "model.rvn");
}

Program loaded(const std::string& bytes, const LoadOptions& options = {}) {
  const Scratch scratch;
  return load(scratch.write("model.rvn", bytes), options);
}

std::string example_bytes() {
  Everything module;
  return saved(trace_everything(module));
}

// A program that only holds tensors.
Program holding(const NamedTensors& tensors) {
  graph::Builder builder;
  for (const auto& [name, tensor] : tensors)
    builder.weight(tensor, Weight::Kind::kParameter, {name});
  return make_program(builder.finish());
}

safetensors::Header header_of(const std::string& bytes) {
  return safetensors::read_header(InputFile(bytes_of(bytes)));
}

// The file with a metadata value edited, and a checksum to match.
std::string edited(const std::string& bytes, const std::string& from, const std::string& to,
                   const char* key = rvn::kGraphKey) {
  safetensors::Header header = header_of(bytes);
  std::string& value = header.metadata.at(key);
  value.replace(value.find(from), from.size(), to);
  header.metadata[rvn::kChecksumKey] = rvn::checksum_text(crc32c(header.metadata[rvn::kGraphKey]));
  return safetensors::encode_header(header, rvn::kAlignment) + bytes.substr(header.data_start);
}

void expect_everything(const Program& program) {
  Everything eager;
  Interpreter interpreter(program);
  for (const Tensor& x : {counting({4, 1, 1}), -counting({2, 1, 1}), counting({7, 1, 1}) / 8}) {
    const Tensors expected = eager.forward(x);
    const Tensors actual = interpreter.run({x});
    EXPECT_LT(max_abs_difference(actual[0], expected[0]), 1e-5);
    EXPECT_EQ(spelled(actual[1]), spelled(expected[1]));
  }
  EXPECT_THAT(error_of([&] { interpreter.run({ones({1, 1, 1})}); }), says("time"));
  EXPECT_THAT(error_of([&] { interpreter.run({ones({101, 1, 1})}); }), says("100"));
  EXPECT_EQ(symbolic::example_of(program.inputs()[0].sizes.value()[0]), 3);
  EXPECT_TRUE(
      at(program.state_dict(), "tied.weight").is_same(at(program.state_dict(), "head.weight")));
  EXPECT_EQ(program.metadata().at("sample_rate"), "16000");
}

TEST(Rvn, KeepsEverythingAndIsDeterministic) {
  Everything module;
  const Program program = trace_everything(module).to(kCuda);
  const std::string bytes = saved(program);
  EXPECT_EQ(to_string(loaded(bytes)), to_string(program));
  EXPECT_EQ(loaded(bytes).device(), kCuda);
  EXPECT_EQ(saved(loaded(bytes)), bytes);
  EXPECT_EQ(example_bytes(), example_bytes());
  expect_everything(loaded(bytes).to(kCpu));
}

// Never write this file again: it stands for those that users hold.
TEST(Rvn, OpensVersion1) { expect_everything(load("tests/export/rvn/testdata/version_1.rvn")); }

TEST(Rvn, AProgramOwesNothingToItsFileOnceLoaded) {
  const Scratch scratch;
  const Program program = load(scratch.write("m.rvn", saved(holding({{"w", ones({100'000})}}))));
  for (const std::string& bytes : {saved(holding({{"w", zeros({100'000})}})), std::string()}) {
    scratch.write("m.rvn", bytes);
    EXPECT_EQ(sum(at(program.state_dict(), "w")).item<float>(), 100'000);
  }
}

TEST(Rvn, TakesItsWeightsLater) {
  Everything module;
  const Program program = trace_everything(module);
  for (const Program& bare :
       {loaded(saved(program, {.weights = false})), loaded(saved(program), {.weights = false})}) {
    EXPECT_EQ(bare.missing_weights(), names_of(program.state_dict()));
    EXPECT_THAT(error_of([&] { return Interpreter(bare); }), says("gru.weight_ih_l0"));
    const Program partial =
        loaded(saved(bare.with_weights({{"head.bias", module.head.bias}}, {.strict = false})));
    EXPECT_EQ(partial.missing_weights().size(), bare.missing_weights().size() - 1);
    expect_everything(partial.with_weights(module.state_dict()));
  }
}

TEST(Rvn, SavesAHugeFakeModelInAFewBytes) {
  const FakeMode fake;
  nn::LSTM lstm(60'000, 60'000);
  const std::string bytes = saved(trace(lstm, {Input("x", {Dim("time"), 1, 60'000})}));
  EXPECT_LT(bytes.size(), 2000);
  EXPECT_GT(loaded(bytes).parameter_bytes(), int64_t{100} << 30);
}

TEST(Rvn, WritesSharedBytesOnceAndUnusedOnesNever) {
  const Tensor big = counting({1000, 1000});
  const Tensor rows = slice(big, 0, 500, 502);
  const Tensor backwards(big.storage(), kFloat32, {3}, {-1}, 7);
  const NamedTensors tensors = {{"rows", rows},
                                {"turned", transpose(rows, 0, 1)},
                                {"column", select(slice(big, 0, 600), 1, 3)},
                                {"backwards", backwards},
                                {"repeated", expand(slice(select(big, 0, 9), 0, 0, 2), {500, 2})},
                                {"equal", rows.clone()},
                                {"empty", zeros({0, 2})},
                                {"flags", tensor({true, false})}};
  const std::string bytes = saved(holding(tensors));
  EXPECT_LT(bytes.size() - header_of(bytes).data_start, 8000 + 1600 + 8000 + 4 * 64);
  const NamedTensors back = loaded(bytes).state_dict();
  EXPECT_EQ(spelled(back), spelled(tensors));
  EXPECT_TRUE(at(back, "rows").overlaps(at(back, "turned")));
  EXPECT_TRUE(at(back, "rows").is_alias_of(at(back, "column")));
  EXPECT_FALSE(at(back, "rows").is_alias_of(at(back, "equal")));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(at(back, "column").data_ptr()) % 64, 0);
}

TEST(Rvn, OwesNothingToWhereFlatWeightsLay) {
  const auto flat = [](int64_t a, int64_t b) {
    const Tensor storage = randn({100});
    return holding(
        {{"a", narrow(storage, 0, a, 3).fill_(1)}, {"b", narrow(storage, 0, b, 5).fill_(2)}});
  };
  EXPECT_EQ(saved(flat(0, 3)), saved(flat(61, 7)));
}

TEST(Rvn, SpellsEveryNumber) {
  for (const double alpha : {HUGE_VAL, -HUGE_VAL, std::nan(""), 0.1, 5e-324, 1e300}) {
    graph::Builder builder;
    builder.add(ops::Unary{ops::Unary::Kind::kElu, alpha}, {builder.input("x", {})});
    const Program back = loaded(saved(make_program(builder.finish())));
    EXPECT_THAT(graph_of(back).nodes[0].op.as<ops::Unary>()->alpha,
                testing::NanSensitiveDoubleEq(alpha));
  }
}

TEST(Rvn, LoadsFromMemoryInPlaceOrUnaligned) {
  const std::string shifted = "." + example_bytes();
  expect_everything(load(bytes_of(shifted).subspan(1)));
  const std::string bytes = saved(holding({{"w", ones({2})}}));
  EXPECT_EQ(load(bytes_of(bytes)).state_dict()[0].second.data_ptr(),
            bytes.data() + header_of(bytes).data_start);
}

TEST(Rvn, CanReplaceTheFileThatItCameFrom) {
  const Scratch scratch;
  const Program program = load(scratch.write("model.rvn", example_bytes()));
  save(program, scratch / "model.rvn");
  save(holding({}), scratch / "model.rvn");
  expect_everything(program);
}

TEST(Rvn, RefusesWhatItDoesNotKnow) {
  const std::string bytes = example_bytes();
  const auto failure = [&](const std::string& from, const std::string& to,
                           const char* key = rvn::kGraphKey) {
    return error_of([&] { loaded(edited(bytes, from, to, key)); });
  };
  EXPECT_THAT(failure("1", "3", rvn::kVersionKey), says("model.rvn", "version 3", "newer"));
  EXPECT_THAT(failure("\"scan\"", "\"warble\""), says("'warble'", "unknown"));
  EXPECT_THAT(failure("\"scan\"", "\"fused\""), says("'fused'"));
  EXPECT_THAT(failure("\"cell\"", "\"trill\""), says("recurrent", "'trill'"));
  EXPECT_THAT(failure("\"cell\":\"gru\"", "\"cell\":\"mgu\""), says("'mgu'", "lstm"));
  EXPECT_THAT(failure("\"value\":0", "\"value\":4294967296"), says("no value"));
  EXPECT_THAT(failure("\"symbols\":{\"", "\"symbols\":{\"x"), says("not declared"));
  EXPECT_THAT(error_of([&] { loaded(safetensors::encode_header({}, 8)); }),
              says("not a .rvn model"));
}

TEST(Rvn, FindsDamageInAnyByteThatMatters) {
  const std::string bytes = example_bytes();
  const std::string printed = to_string(load(bytes_of(bytes)));
  const uint64_t data_start = header_of(bytes).data_start;
  for (size_t place = 0; place < bytes.size(); place += 3) {
    std::string damaged = bytes;
    damaged[place] ^= 1;
    const bool is_refused = error_of([&] { load(bytes_of(damaged)); }) != "(no error)";
    // An entry's dtype and shape, which the loader has no use for, may differ.
    if (!is_refused && place < data_start && to_string(load(bytes_of(damaged))) == printed)
      continue;
    EXPECT_TRUE(is_refused) << place;
  }
}

TEST(Rvn, SurvivesGraphsThatAreWrongButChecksummed) {
  const std::string bytes = example_bytes();
  const std::string graph = header_of(bytes).metadata.at(rvn::kGraphKey);
  int refused = 0;
  for (size_t place = 0; place < graph.size(); ++place) {
    if (graph[place] < '0' || graph[place] > '9') continue;
    const std::string number = place % 2 == 0 ? "-7" : "9223372036854775807";
    const std::string wrong =
        edited(bytes, graph, graph.substr(0, place) + number + graph.substr(place + 1));
    refused += error_of([&] { load(bytes_of(wrong)); }) != "(no error)" ? 1 : 0;
  }
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace revenant::test
