#include "revenant/export/nam/nam.h"

#include <cmath>

#include "revenant/graph/program_access.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tests/export/nam/files.h"
#include "revenant/tests/export/nam/reference.h"
#include "revenant/tests/support/checks.h"

namespace revenant::nam_test {
namespace {

using test::close;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Pair;

constexpr int64_t kFrames = 60;

// A loud signal, which reaches every part of each activation, after `silence` frames of zeros.
Audio signal_for(const Amp& amp, int64_t silence = 0) {
  Audio audio(input_channels(amp), std::vector<double>(silence));
  for (size_t c = 0; c < audio.size(); ++c) {
    for (int64_t t = 0; t < kFrames; ++t)
      audio[c].push_back(static_cast<float>(3 * std::sin(0.05 * t * t + c + 1)));
  }
  return audio;
}

// The last kFrames, with no channel axis if there is one channel.
Tensor to_tensor(const Audio& audio) {
  std::vector<float> values;
  for (const std::vector<double>& channel : audio)
    values.insert(values.end(), channel.end() - kFrames, channel.end());
  return tensor(values, audio.size() == 1 ? Shape{kFrames} : Shape{audio.size(), kFrames});
}

Program offline(const Program& program) {
  graph::Graph graph = graph_of(program);
  graph.streaming.reset();
  return make_program(std::move(graph));
}

Tensor stream(Session& session, const Tensor& input, int64_t block) {
  Tensors parts;
  for (int64_t start = 0; start < kFrames; start += block)
    parts.push_back(session.run({slice(input, -1, start, start + block)})[0]);
  parts.push_back(session.finish()[0]);
  return cat(parts, -1);
}

class EveryAmp : public testing::TestWithParam<size_t> {
 protected:
  const Amp& amp_ = amps()[GetParam()];
  const Tensor input_ = to_tensor(signal_for(amp_));
};

TEST_P(EveryAmp, HasTheGraphOfThePlainLoops) {
  const Played played = play(amp_, signal_for(amp_));
  const Program program = offline(load_text(played.file));
  EXPECT_TRUE(close(Interpreter(program).run({input_})[0], to_tensor(played.output)));
  EXPECT_TRUE(close(Session(Model(program)).run({input_})[0], to_tensor(played.output)));
}

TEST_P(EveryAmp, StreamsFromTheStateThatSilenceLeaves) {
  const Played played = play(amp_, signal_for(amp_, amp_.warm_up));
  const test::Scratch scratch;
  save(load_model(scratch.write("amp.nam", played.file)), scratch / "amp.rvn");
  for (const char* name : {"amp.nam", "amp.rvn"}) {
    const Program program = load_model(scratch / name);
    const std::optional<StreamingInfo> info = streaming_info(program);
    ASSERT_TRUE(info) << name;
    EXPECT_EQ(info->warm_up, amp_.warm_up);
    EXPECT_EQ(info->hop, 1);
    EXPECT_EQ(info->lookahead, 0);
    Session session{Model(program)};
    for (const int64_t block : {1, 13})
      EXPECT_TRUE(close(stream(session, input_, block), to_tensor(played.output))) << name << block;
  }
}

TEST_P(EveryAmp, HasItsWarmUpAndKeepsTheLength) {
  const Program program = load_text(file_of(amp_), {.weights = false});
  EXPECT_EQ(graph_of(program).streaming->warm_up, amp_.warm_up);
  EXPECT_EQ(graph_of(program).streaming->axis, input_.dim() - 1);
  EXPECT_EQ(to_string(program.outputs()[0].sizes->back()), "time");
}

INSTANTIATE_TEST_SUITE_P(Nam, EveryAmp, testing::Range(size_t{0}, amps().size()),
                         [](const auto& test) { return amps()[test.param].name; });

std::string with_metadata(const std::string& file, const std::string& members) {
  return edited(file, "{", R"({"metadata": {)" + members + "}, ");
}

TEST(Nam, NamesItsInputOutputAndParameters) {
  const Program mono = load_text(file_of(amp("lstm_condition")));
  EXPECT_EQ(text(mono.inputs()[0].name, *mono.inputs()[0].sizes), "input[time]");
  EXPECT_EQ(text(mono.outputs()[0].name, *mono.outputs()[0].sizes), "output[time]");
  EXPECT_THAT(test::names_of(mono.state_dict()),
              IsSupersetOf({"condition_dsp.lstm.weight_hh_l0", "arrays.0.layers.1.conv.weight",
                            "arrays.0.head.bias", "head_scale"}));
  const Program stereo = load_text(file_of(amp("stereo_with_head")));
  EXPECT_EQ(text(*stereo.inputs()[0].sizes, *stereo.outputs()[0].sizes), "[2, time][3, time]");
}

TEST(Nam, TakesItsWeightsLater) {
  const std::string file = file_of(amp("normalized_convnet"));
  const Program whole = offline(load_text(file));
  const Program bare = offline(load_text(file, {.weights = false}));
  EXPECT_EQ(bare.missing_weights(), test::names_of(whole.state_dict()));
  const Tensor x = randn({2, 9});
  EXPECT_TRUE(close(Interpreter(bare.with_weights(whole.state_dict())).run({x}),
                    Interpreter(whole).run({x})));
}

TEST(Nam, KeepsScalarMetadataAndLeavesTextAlone) {
  const std::string file = with_metadata(file_of(amp("linear")), R"(
      "loudness": -20.25, "input_level_dbu": 12.0, "output_level_dbu": null, "name": "007",
      "gear_make": "1e3 \u00dcber", "checked": true, "date": {"year": 2024}, "sample_rate": 1)");
  EXPECT_THAT(load_text(file).metadata(),
              ElementsAre(Pair("checked", "true"), Pair("gear_make", "1e3 \u00dcber"),
                          Pair("input_level_dbu", "12"), Pair("loudness", "-20.25"),
                          Pair("name", "007"), Pair("sample_rate", "100")));
}

TEST(Nam, SpellsTheSampleRateAndWarmsAnLstmForHalfOfIt) {
  const auto at_rate = [](const std::string& member) {
    const Program program =
        load_text(edited(file_of(amp("lstm")), R"("sample_rate": 100)", member));
    const auto rate = program.metadata().find("sample_rate");
    return text(rate == program.metadata().end() ? "none" : rate->second, ' ',
                graph_of(program).streaming->warm_up);
  };
  EXPECT_EQ(at_rate(R"("sample_rate": 48000.0)"), "48000 24000");
  EXPECT_EQ(at_rate(R"("sample_rate": 1e5)"), "100000 50000");
  EXPECT_EQ(at_rate(R"("sample_rate": 11025.5)"), "11025.5 5512");
  for (const char* none : {R"("sample_rate": -1)", R"("sample_rate": null)", R"("metadata": null)"})
    EXPECT_EQ(at_rate(none), "none 1");
}

TEST(Nam, AContainerFillsItsMetadataFromItsLargestModel) {
  std::string file = edited(file_of(amp("container")), R"("sample_rate": 100,)", "");
  file = edited(file, R"("architecture": "WaveNet")",
                R"("architecture": "WaveNet", "metadata": {"name": "inner", "loudness": -9})");
  EXPECT_THAT(
      load_text(with_metadata(file, R"("name": "outer")")).metadata(),
      ElementsAre(Pair("loudness", "-9"), Pair("name", "outer"), Pair("sample_rate", "100")));
}

TEST(Nam, ReadsTheSameModelHoweverItIsSpelled) {
  const std::string file = file_of(amp("plain"));
  const Tensor x = randn({20});
  const auto result = [&](const std::string& source) {
    return Interpreter(offline(load_text(source))).run({x});
  };
  std::string windows = "\xef\xbb\xbf\r\n";
  for (const char letter : file) windows += letter == '\n' ? "\r\n" : std::string(1, letter);
  for (const std::string& variant :
       {windows, edited(file, R"("channels": 4)", R"("channels": 4.0)"),
        edited(file, "0.7.0", "0.5.0"), edited(file, "0.7.0", "0.7.12"),
        edited(file, "{", R"({"notes": ")" + std::string(5000, 'x') + "\", ")}) {
    EXPECT_TRUE(nam::is_nam(InputFile(test::bytes_of(variant))));
    EXPECT_TRUE(close(result(variant), result(file), 0));
  }
}

TEST(Nam, IsNotOtherJson) {
  for (const char* other : {R"({"weights": [1, 2], "version": "1", "config": {}})",
                            R"({"architecture": "lstm", "state_dict": {"w": [1]}})",
                            R"(["architecture"])", "neither JSON nor a model"})
    EXPECT_FALSE(nam::is_nam(InputFile(test::bytes_of(other)))) << other;
}

}  // namespace
}  // namespace revenant::nam_test
