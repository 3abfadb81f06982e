#include "revenant/tests/export/nam/files.h"
#include "revenant/tests/export/nam/reference.h"

namespace revenant::nam_test {
namespace {

using enum ErrorKind;
using test::error_of;
using test::says;

// One edit that spoils a good file.
struct Damage {
  const char* amp;
  const char* old;
  const char* with;
  const char* message;
};

void expect_refusals(ErrorKind kind, std::initializer_list<Damage> damages) {
  const test::Scratch scratch;
  for (const Damage& damage : damages) {
    const std::string file = edited(file_of(amp(damage.amp)), damage.old, damage.with);
    try {
      load_model(scratch.write("bad.nam", file));
      ADD_FAILURE() << "no error for " << damage.with;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), says("bad.nam: ", damage.message));
      EXPECT_EQ(error.kind(), kind) << error.what();
    }
  }
}

TEST(NamErrors, NameTheFieldAndWhatItShouldBe) {
  expect_refusals(
      kFormat,
      {{"plain", R"("version")", R"("v")",
        "version: expected a version from '0.5.0' to '0.7.x', but found no such field"},
       {"plain", R"("architecture")", R"("a")", "architecture: expected one of 'WaveNet', 'LSTM'"},
       {"plain", R"("config")", R"("c")", "config: expected an object, but found no such field"},
       {"plain", R"("weights")", R"("w")", "weights: expected a list of numbers"},
       {"plain", R"("weights": [)", R"("weights": [0, "1", )",
        "weights[1]: expected a number that float32 can hold, but found the text '1'"},
       {"plain", R"("weights": [)", R"("weights": [1e39, )", "weights[0]: expected a number that"},
       {"plain", ": 100", ": 0", "sample_rate: expected a positive number, but found 0"},
       {"plain", ": 100", R"(: "48000")", "sample_rate: expected a number, but found the text"},
       {"plain", "{", R"({"metadata": {"loudness": "loud"},)", "metadata.loudness: expected a"},
       {"plain", "{", R"({"metadata": [],)", "metadata: expected an object, but found a list of 0"},
       {"plain", R"("channels": 4)", R"("channels": 2.5)",
        "config.layers[0].channels: expected a whole number of at least 1, but found 2.5"},
       {"plain", "[1, 2]", "[1, -2]", "config.layers[0].dilations[1]: expected a whole number"},
       {"plain", "[1, 2]", "[]", "dilations: expected a list of at least 1, but found a list of 0"},
       {"plain", "true", "1", "config.layers[0].head_bias: expected true or false, but found 1"},
       {"plain", R"("gated": false)", R"("kernel_sizes": [3, 3])", "but found both"},
       {"plain", R"("gated": false)", R"("head1x1_post_film": {})",
        "head1x1_post_film: it is active, but the convolution that it follows is not"},
       {"lstm", R"("hidden_size")", R"("hidden")", "config.hidden_size: expected a whole number"},
       {"leaky_bounds", "-0.2", "0.5", "activation: min_val is 0.5, above max_val, 0.4"},
       {"container", "1.0,", "0.5,", "config.submodels[1].max_value: expected more than 0.5"},
       {"container", R"("channels": 4)", R"("channels": null)",
        "config.submodels[1].model.config.layers[0].channels: expected"}});
}

TEST(NamErrors, FindPartsThatDoNotFit) {
  expect_refusals(
      kFormat,
      {{"lstm", R"("weights": [)", R"("weights": [0, )",
        "weights: expected the 70 numbers that this LSTM's config needs, but found a list of 71"},
       {"lstm", R"("hidden_size": 3)", R"("hidden_size": 1000)", "expected the 4011001 numbers"},
       {"linear", ": 9", ": 20", "expected the 21 numbers that this Linear's config needs"},
       {"convnet", "false", "true", "expected the 85 numbers that this ConvNet's config needs"},
       {"plain", "[1, 2]", "[1, 2, 4]", "numbers that this WaveNet's config needs"},
       {"lstm", R"("input_size": 1)", R"("input_size": 2)",
        "config.input_size: expected 1, the channels of the input, but found 2"},
       {"two_arrays", R"("input_size": 4)", R"("input_size": 3)",
        "config.layers[1].input_size: expected 4, the channels of the array before, but found 3"},
       {"two_arrays", R"("head_size": 2)", R"("head_size": 1)",
        "config.layers[1]: expected layers that give the head 1 channels"},
       {"plain", R"("condition_size": 1)", R"("condition_size": 2)", "channels of the condition"},
       {"per_layer", "[4, 1, 2]", "[4, 1]",
        "kernel_sizes: expected a list of 3, one for each dilation, but found a list of 2"},
       {"depthwise", R"("groups_input": 4)", R"("groups_input": 3)",
        "groups_input: expected a divisor of both the 4 channels in and the 4 out, but found 3"},
       {"slopes", "0.1, ", "", "negative_slopes: expected one slope, or one for each of the 4"},
       {"stereo_with_head", R"({"in_channels": 2)", R"({"in_channels": 3)",
        "config.head.in_channels: expected 2"},
       {"linear_condition", R"("bias": true)", R"("bias": true, "in_channels": 2)",
        "config.condition_dsp.config.in_channels: expected 1, as in the model around it"},
       {"lstm_condition", ": 100", ": 200",
        "config.condition_dsp.sample_rate: expected 200, the rate of the model around it"}});
}

TEST(NamErrors, SayWhatIsSupported) {
  expect_refusals(kUnsupported,
                  {{"plain", "0.7.0", "0.8.0", "to '0.7.x', but found the text '0.8.0'"},
                   {"plain", "0.7.0", "0.4.9", "version: expected"},
                   {"plain", "0.7.0", "0.7.", "version: expected"},
                   {"plain", "WaveNet", "CatLSTM", "'SlimmableContainer', but found the text"},
                   {"plain", "Tanh", "\\u001b[2J", "activation: expected one of 'Tanh'"},
                   {"gated", R"("gated")", R"("mixed")", "'none', 'gated', 'blended', but found"},
                   {"slimmable", "slice_", "", "method: expected 'slice_channels_uniform'"}});
}

TEST(NamErrors, RefuseWhatIsTooLarge) {
  expect_refusals(
      kLimit,
      {{"plain", R"("channels": 4)", R"("channels": 1e30)", "past the limit of 4096 channels"},
       {"plain", R"("channels": 4)", R"("channels": 4096)", "limit of 16777216 weights"},
       {"lstm", R"("hidden_size": 3)", R"("hidden_size": 4096)", "limit of 16777216 weights"},
       {"lstm", R"("num_layers": 1)", R"("num_layers": 1025)", "limit of 1024 layers"},
       {"lstm", ": 100", ": 1e300", "sample_rate: expected at most 2000000 samples a second"},
       {"linear", ": 9", ": 9223372036854775807", "config.receptive_field: 9223372036854775807 is"},
       {"plain", "[1, 2]", "[300000, 300000]", "1200001 is past the limit of 1048576 frames"},
       {"convnet", R"(3, "dilations": [1, 2)", R"(99, "dilations": [1, 999999)", "past values"}});

  Amp nested = amp("plain");
  for (int depth = 1; depth < 5; ++depth) {
    EXPECT_NO_THROW(load_text(file_of(nested)));
    nested.inner = std::vector<Amp>{nested};
  }
  EXPECT_THAT(error_of([&] { load_text(file_of(nested)); }), says("4 models within each other"));
}

TEST(NamErrors, TellCutOffFilesAndOtherJson) {
  const std::string file = file_of(amp("lstm"));
  for (size_t length = 1; length < file.size(); length += 7)
    EXPECT_THAT(error_of([&] { load_text(file.substr(0, length)); }), says("cut off"));
  for (const char* other : {"[1, 2]", R"({"weights": [1]})"})
    EXPECT_THAT(error_of([&] { load_text(other); }), says("lacks a .nam file's 'version'"));
}

}  // namespace
}  // namespace revenant::nam_test
