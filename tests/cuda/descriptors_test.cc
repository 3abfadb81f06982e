// The real cuDNN checks our descriptors. It needs no GPU for that.
#include "revenant/cuda/descriptors.h"

#include "gtest/gtest.h"
#include "revenant/base/error.h"

namespace revenant::cuda {
namespace {

class RealCudnn : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      dnn_api();
    } catch (const Error& error) {
      // A function that the installed library lacks is a failure; a missing library is not.
      ASSERT_NE(std::string(error.what()).find("is missing"), std::string::npos) << error.what();
      GTEST_SKIP() << error.what();
    }
  }
};

void describe_module(const RnnConfig& config) {
  describe_rnn(config, CUDNN_RNN_ALGO_STANDARD);
  for (const bool batch_first : {false, true}) {
    describe_sequences(config.dtype, batch_first, 6, {6, 6, 6}, config.features);
    describe_sequences(config.dtype, batch_first, 6, {2, 5, 1}, config.out * config.directions);
  }
  describe_tensor(config.dtype, {config.layers * config.directions, 3, config.out});
  if (config.dtype == kFloat32 && config.has_bias && config.out == config.hidden &&
      config.hidden <= 192) {
    describe_rnn(config, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H);
  }
}

TEST_F(RealCudnn, AcceptsEveryModuleConfiguration) {
  for (const cudnnRNNMode_t mode : {CUDNN_RNN_TANH, CUDNN_RNN_RELU, CUDNN_GRU, CUDNN_LSTM}) {
    for (const int64_t hidden : {1, 5, 192, 1024}) {
      for (int flags = 0; flags < 64; ++flags) {
        const auto has = [&](int bit) { return (flags >> bit & 1) != 0; };
        if (has(0) && (mode != CUDNN_LSTM || hidden == 1)) continue;
        const RnnConfig config{mode,
                               has(1) ? kFloat64 : kFloat32,
                               7,
                               hidden,
                               has(0) ? 3 : hidden,
                               has(2) ? 3 : 1,
                               has(3) ? 2 : 1,
                               has(4),
                               has(5)};
        EXPECT_NO_THROW(describe_module(config))
            << "mode " << mode << ", hidden " << hidden << ", flags " << flags;
      }
    }
  }
}

TEST_F(RealCudnn, AcceptsConvolutions) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const size_t axes : {2, 3}) {
      for (const bool tf32 : {false, true}) {
        const Ints sizes(axes + 2, 4);
        EXPECT_NO_THROW(describe_tensor(dtype, sizes));
        EXPECT_NO_THROW(describe_filter(dtype, sizes));
        EXPECT_NO_THROW(describe_convolution(
            {dtype, sizes, sizes, sizes, Ints(axes, 1), Ints(axes, 2), Ints(axes, 3), 2, tf32}));
      }
    }
  }
}

TEST_F(RealCudnn, RefusesWhatTheBackendWorksAround) {
  EXPECT_NO_THROW(describe_sequences(kFloat32, false, kMaxCudnnSteps, {kMaxCudnnSteps}, 1));
  EXPECT_THROW(describe_sequences(kFloat32, false, kMaxCudnnSteps + 1, {kMaxCudnnSteps + 1}, 1),
               Error);
  EXPECT_THROW(describe_sequences(kFloat32, false, 0, {0}, 1), Error);
  EXPECT_THROW(describe_sequences(kFloat32, false, 3, {}, 1), Error);
  EXPECT_THROW(describe_rnn({.mode = CUDNN_LSTM, .hidden = 2, .out = 3}, CUDNN_RNN_ALGO_STANDARD),
               Error);
}

TEST_F(RealCudnn, AcceptsALargeBatch) {
  EXPECT_NO_THROW(describe_sequences(kFloat32, true, 2, Ints(100000, 2), 4));
}

TEST_F(RealCudnn, TheOtherLibrariesHaveEveryFunctionThatIsCalled) {
  EXPECT_NO_THROW(runtime_api());
  EXPECT_NO_THROW(blas_api());
}

}  // namespace
}  // namespace revenant::cuda
