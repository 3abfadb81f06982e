// What the backend asks of NVIDIA's libraries, seen through the double. No GPU is involved.
#include "revenant/cuda/library.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/nn/layers.h"
#include "revenant/tests/cuda/on_double.h"

namespace revenant::cuda {
namespace {

using ::testing::HasSubstr;
using HostLogic = OnDouble;

constexpr Device kSecond{DeviceType::kCuda, 1};

struct Net : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(10, 3));
  nn::Conv1d& conv = add("conv", nn::Conv1d(3, 3, 3, {.padding = 1}));
  nn::LSTM& lstm = add("lstm", nn::LSTM(3, 4, {.num_layers = 2, .batch_first = true}));
  nn::Linear& head = add("head", nn::Linear(4, 2));

  Tensor forward(const Tensor& tokens) {
    return head(lstm(transpose(conv(transpose(embed(tokens), 1, 2)), 1, 2)).output);
  }
};

// Runs a new Net eagerly, and compares it with the CPU.
void check_net(Device device = kCuda) {
  Net net;
  const Tensor tokens = randint(0, 10, {2, 50});
  const Tensor expected = net.forward(tokens);
  net.to(device);
  expect_same(net.forward(tokens.to(device)), expected);
}

TEST_F(HostLogic, FlatParametersLieAtCudnnsOffsetsAndAreNeverCopied) {
  nn::LSTM lstm(3, 4, {.num_layers = 2});
  lstm.to(kCuda);
  std::vector<int64_t> offsets;
  for (const auto& [name, parameter] : lstm.named_parameters())
    offsets.push_back(parameter.storage_offset().value());
  EXPECT_THAT(offsets, ::testing::ElementsAre(0, 48, 240, 256, 112, 176, 272, 288));

  const Tensor x = randn({5, 2, 3}, kFloat32, kCuda);
  lstm(x);
  auto calls = calls_of([&] {
    lstm.flatten_parameters();
    lstm(x);
  });
  EXPECT_EQ(control().last_weight_space, lstm.get_parameter("weight_ih_l0").data_ptr());
  EXPECT_EQ(calls["cudaMallocFromPoolAsync"], 4) << "the results, and the workspace";
  for (const char* call : {"cudaMemcpyAsync", "cudaLaunchKernel", "cudaStreamSynchronize",
                           "cudnnSetRNNDescriptor_v8", "cudnnSetRNNDataDescriptor", "tf32"}) {
    EXPECT_EQ(calls[call], 0) << call;
  }
}

TEST_F(HostLogic, ScatteredWeightsWarnOnce) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, which has not warned yet.
  const auto run_twice = [] {
    nn::GRU gru(4, 4);
    gru.get_parameter("weight_hh_l0") = gru.get_parameter("weight_ih_l0");
    gru.to(kCuda);
    for (int i = 0; i < 2; ++i) gru(randn({5, 2, 4}, kFloat32, kCuda));
    std::_Exit(0);
  };
  EXPECT_EXIT(run_twice(), ::testing::ExitedWithCode(0),
              "^revenant: warning: [^\n]*flatten_parameters[^\n]*\n$");
}

TEST_F(HostLogic, FakeAndRealAgreeOnWhetherToFlatten) {
  const auto is_flat = [](bool tied) {
    nn::GRU gru(4, 4);
    if (tied) gru.get_parameter("weight_hh_l0") = gru.get_parameter("weight_ih_l0");
    gru.to(kCuda);
    return gru.get_parameter("bias_hh_l0").is_alias_of(gru.get_parameter("weight_ih_l0"));
  };
  for (const bool tied : {false, true}) {
    EXPECT_EQ(is_flat(tied), !tied);
    const FakeMode fake;
    EXPECT_EQ(is_flat(tied), !tied);
  }
}

TEST_F(HostLogic, NoWeightLayoutIsAssumed) {
  control().settings.interleaves_gates = true;
  on_new_thread([] { check_net(); });
}

TEST_F(HostLogic, DeclinedAlgorithmsFallBack) {
  control().settings.declines_fast_algorithms = true;
  allow_approximate_gates(true);
  on_new_thread([] {
    EXPECT_EQ(calls_of([] { check_net(); })["cudnnRNNForward"], 2);
    EXPECT_EQ(calls_of([] { check_net(); })["cudnnRNNForward"], 1) << "the refusal is remembered";
    const Tensors in = {randn({1, 2, 5}), randn({2, 3, 2})};
    expect_same(conv_transpose(in[0].to(kCuda), in[1].to(kCuda)), conv_transpose(in[0], in[1]));
  });
}

TEST_F(HostLogic, ThePersistentAlgorithmRunsOnlyWithoutGatesOrIfAllowed) {
  const auto persistent_calls = [](auto layer) {
    layer.to(kCuda);
    return calls_of([&] { layer(randn({5, 2, 3}, kFloat32, kCuda)); })["persistent"];
  };
  EXPECT_EQ(persistent_calls(nn::LSTM(3, 4)), 0);
  EXPECT_EQ(persistent_calls(nn::RNN(3, 4, {.nonlinearity = nn::Nonlinearity::kRelu})), 1);
  allow_approximate_gates(true);
  EXPECT_EQ(persistent_calls(nn::LSTM(3, 4)), 1);
  EXPECT_EQ(persistent_calls(nn::LSTM(3, 193)), 0);
}

TEST_F(HostLogic, Tf32IsOffUnlessAskedFor) {
  EXPECT_EQ(calls_of([] { check_net(); })["tf32"], 0);
  allow_tf32(true);
  EXPECT_EQ(calls_of([] { check_net(); })["tf32"], 3);
  allow_tf32(false);
}

TEST_F(HostLogic, AStepMovesOnlyItsInputsAndOutputs) {
  Net net;
  Session session{Model(trace(net, {Input("tokens", {2, 50}, kInt64)}).to(kCuda))};
  session.prepare();
  const std::vector<int64_t> tokens(100, 1);
  std::vector<float> out(200);
  const auto step = [&] { ASSERT_EQ(session.step({tokens}, {out}), Status::kOk); };
  step();
  auto calls = calls_of(step);
  EXPECT_EQ(calls["copy to device"], 1);
  EXPECT_EQ(calls["copy to host"], 2) << "the output, and whether an index was bad";
  EXPECT_EQ(calls["cudaStreamSynchronize"], 1);
  EXPECT_EQ(calls["copy on device"], 0);
  EXPECT_EQ(calls["cudaMallocFromPoolAsync"], 0);
}

TEST_F(HostLogic, WorkFollowsTheThreadsStream) {
  on_new_thread([] {
    check_net();
    const Tensor before = ones({3}, kFloat32, kCuda);
    set_stream(stream(0));
    EXPECT_EQ(current_stream(), stream(0));
    EXPECT_EQ(current_stream(kSecond), nullptr);
    on_new_thread([] { EXPECT_EQ(current_stream(), nullptr); });
    expect_same(before + 1, full({3}, 2));
    check_net();
    EXPECT_EQ(control().last_stream, stream(0));
  });
}

TEST_F(HostLogic, APlanMadeOnOneStreamRunsOnAnother) {
  nn::Linear linear(3, 2);
  const Tensor x = randn({4, 3});
  const Model model(trace(linear, {Input("x", x)}).to(kCuda));
  on_new_thread([&] {
    set_stream(stream(0));
    Session(model).prepare();
  });
  on_new_thread([&] {
    set_stream(stream(1));
    expect_same(Session(model).run({x.to(kCuda)})[0], linear(x));
  });
}

TEST_F(HostLogic, OpsRunOnTheirOperandsDeviceAndKeepTheCurrentOne) {
  check_net(kSecond);
  EXPECT_EQ(current_device(), kCuda);
  set_device(kSecond);
  check_net(kCuda);
  EXPECT_EQ(current_device(), kSecond);
  set_device(kCuda);
  expect_same(ones({2}, kFloat32, kCuda).to(kSecond), ones({2}));
  EXPECT_THAT(error_of([] { ones({2}, kFloat32, {DeviceType::kCuda, 2}); }),
              HasSubstr("there is no cuda:2"));
}

TEST_F(HostLogic, TheSourceOfAnUploadMayChangeAtOnce) {
  const Tensor x = ones({3});
  const Tensor lengths = tensor<int64_t>({2, 1});
  nn::GRU gru(3, 4);
  gru.to(kCuda);
  const Tensor copy = x.to(kCuda);
  x.fill_(2);
  gru(expand(copy, {2, 2, 3}), {}, lengths);
  lengths.fill_(0);
  expect_same(copy, ones({3}));
  EXPECT_THAT(control().violations, ::testing::IsEmpty());
}

TEST_F(HostLogic, EnableSaysWhatIsMissing) {
  const auto message_with = [](const testing::Settings& settings) {
    control().settings = settings;
    return error_of([] { enable(); });
  };
  EXPECT_THAT(message_with({.driver_version = 0}), HasSubstr("driver is not installed"));
  EXPECT_THAT(message_with({.driver_version = 12040}),
              HasSubstr("supports CUDA 12.4, but CUDA 13 is needed"));
  EXPECT_THAT(message_with({.devices = 0}), HasSubstr("the NVIDIA driver finds none"));
  EXPECT_THAT(message_with({.capability = 7}), HasSubstr("has compute capability 7.0"));
  EXPECT_THAT(error_of([] { enable(kCpu); }), HasSubstr("expected a cuda device"));
  EXPECT_THAT(error_of([] { Library("cuDNN 0", "libcudnn.so.0"); }),
              HasSubstr("cuDNN 0 is missing (libcudnn.so.0"));
}

TEST_F(HostLogic, EveryFailedCallIsNamedAndLeaksNothing) {
  check_net();  // Loads the kernels and makes the pool, once for the process.
  const size_t bytes = control().live_bytes;
  const int64_t objects = control().live_objects;
  for (const auto& [call, count] : calls_of([] { on_new_thread([] { check_net(); }); })) {
    const bool can_throw = call.starts_with("cu") && call.find("Destroy") == std::string::npos &&
                           call != "cudaFreeAsync";
    // A failed allocation is tried again, and is tested below.
    if (!can_throw || call == "cudaMallocFromPoolAsync") continue;
    on_new_thread([&] {
      control().settings.failing_call = call;
      const std::string message = error_of([] { check_net(); });
      // A refused query for the persistent algorithm only makes way for the standard one.
      if (call != "cudnnGetRNNTempSpaceSizes") {
        EXPECT_THAT(message, HasSubstr(call + " failed"));
      }
      check_net();
    });
    EXPECT_EQ(control().live_bytes, bytes) << call;
    EXPECT_EQ(control().live_objects, objects) << call;
  }
}

TEST_F(HostLogic, MemoryMayRunOutAtAnyPoint) {
  const size_t bytes = control().live_bytes;
  std::string message;
  for (size_t room = 0; message != "no error"; room += 200) {
    control().settings.capacity = bytes + room;
    on_new_thread([&] { message = error_of([] { check_net(); }); });
    ASSERT_THAT(message, ::testing::AnyOf(HasSubstr("out of memory"), "no error"));
    ASSERT_EQ(control().live_bytes, bytes);
  }
}

TEST_F(HostLogic, TheDoubleCatchesAStreamThatDidNotWait) {
  const Tensor x = ones({3}, kFloat32, kCuda);
  on_new_thread([&] {
    set_stream(stream(0));
    x.mul_(2);
  });
  EXPECT_THAT(error_of([&] { x.to(kCpu); }), HasSubstr("cudaMemcpyAsync failed"));
  EXPECT_THAT(std::exchange(control().violations, {}),
              ::testing::ElementsAre(HasSubstr("a stream waits")));
  on_new_thread([] {
    set_stream(stream(0));
    synchronize();
  });
}

}  // namespace
}  // namespace revenant::cuda
