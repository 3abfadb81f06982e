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

void try_sequences(DType dtype, bool batch_first, int64_t steps, const std::vector<int>& lengths,
                   int64_t features) {
  describe_sequences(blank_sequence_descriptor().get(), dtype, batch_first, steps, lengths,
                     features);
}

void try_tensor(DType dtype, const Axes& sizes) {
  describe_tensor(blank_tensor_descriptor().get(), dtype, sizes);
}

void describe_module(const RnnConfig& config) {
  describe_rnn(config, CUDNN_RNN_ALGO_STANDARD);
  for (const bool batch_first : {false, true}) {
    try_sequences(config.dtype, batch_first, 6, {6, 6, 6}, config.features);
    try_sequences(config.dtype, batch_first, 6, {2, 5, 1}, config.out * config.directions);
  }
  try_tensor(config.dtype, {config.layers * config.directions, 3, config.out});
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
        const Axes sizes(axes + 2, 4);
        EXPECT_NO_THROW(try_tensor(dtype, sizes));
        EXPECT_NO_THROW(describe_filter(blank_filter_descriptor().get(), dtype, sizes));
        EXPECT_NO_THROW(describe_convolution(
            blank_convolution_descriptor().get(),
            {dtype, sizes, sizes, sizes, Axes(axes, 1), Axes(axes, 2), Axes(axes, 3), 2, tf32}));
      }
    }
  }
}

TEST_F(RealCudnn, RefusesWhatTheBackendWorksAround) {
  EXPECT_NO_THROW(try_sequences(kFloat32, false, kMaxCudnnSteps, {kMaxCudnnSteps}, 1));
  EXPECT_THROW(try_sequences(kFloat32, false, kMaxCudnnSteps + 1, {kMaxCudnnSteps + 1}, 1), Error);
  EXPECT_THROW(try_sequences(kFloat32, false, 0, {0}, 1), Error);
  EXPECT_THROW(try_sequences(kFloat32, false, 3, {}, 1), Error);
  EXPECT_THROW(describe_rnn({.mode = CUDNN_LSTM, .hidden = 2, .out = 3}, CUDNN_RNN_ALGO_STANDARD),
               Error);
}

TEST_F(RealCudnn, AcceptsALargeBatch) {
  EXPECT_NO_THROW(try_sequences(kFloat32, true, 2, std::vector<int>(100000, 2), 4));
}

TEST_F(RealCudnn, TheOtherLibrariesHaveEveryFunctionThatIsCalled) {
  EXPECT_NO_THROW(runtime_api());
  EXPECT_NO_THROW(blas_api());
}

}  // namespace
}  // namespace revenant::cuda
