// cuDNN's descriptors, which it checks without a GPU.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <span>

#include "revenant/cuda/launch.h"

namespace revenant::cuda {

// Owns a descriptor of type Handle.
template <typename Handle>
using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, cudnnStatus_t (*)(Handle)>;

// The longest sequence that cuDNN takes in one call.
inline constexpr int64_t kMaxCudnnSteps = 65535;

// What decides the weights and arithmetic of a stack of recurrent layers.
struct RnnConfig {
  cudnnRNNMode_t mode = CUDNN_RNN_TANH;
  DType dtype = kFloat32;
  int64_t features = 1;
  int64_t hidden = 1;
  int64_t out = 1;  // Below `hidden` if there is a projection, and equal to it otherwise.
  int64_t layers = 1;
  int64_t directions = 1;
  bool has_bias = true;
  bool tf32 = false;
  bool approximate_gates = false;

  auto operator<=>(const RnnConfig&) const = default;
};

// A convolution over two or three spatial axes, padded alike at both ends, from x to y.
struct ConvConfig {
  DType dtype = kFloat32;
  Axes x, weight, y;
  Axes pads, strides, dilations;
  int64_t groups = 1;
  bool tf32 = false;
};

// With no sizes yet. Setting one again takes no memory of ours.
Descriptor<cudnnTensorDescriptor_t> blank_tensor_descriptor();
Descriptor<cudnnFilterDescriptor_t> blank_filter_descriptor();
Descriptor<cudnnConvolutionDescriptor_t> blank_convolution_descriptor();
Descriptor<cudnnRNNDataDescriptor_t> blank_sequence_descriptor();

// A contiguous tensor.
void describe_tensor(cudnnTensorDescriptor_t tensor, DType dtype, std::span<const int64_t> sizes);
void describe_filter(cudnnFilterDescriptor_t filter, DType dtype, std::span<const int64_t> sizes);
void describe_convolution(cudnnConvolutionDescriptor_t conv, const ConvConfig& config);
// Padded sequences, with zeros past each one's length.
void describe_sequences(cudnnRNNDataDescriptor_t data, DType dtype, bool batch_first, int64_t steps,
                        std::span<const int> lengths, int64_t features);
Descriptor<cudnnRNNDescriptor_t> describe_rnn(const RnnConfig& config, cudnnRNNAlgo_t algorithm);

// What make() gave this thread for the key, or what it gives now. Valid until the next call.
template <typename Key, typename Make>
auto& cached(const Key& key, const Make& make) {
  constexpr size_t kMostEntries = 256;
  thread_local std::map<Key, decltype(make())> entries;
  if (const auto found = entries.find(key); found != entries.end()) return found->second;
  if (entries.size() == kMostEntries) entries.clear();
  return entries.emplace(key, make()).first->second;
}

}  // namespace revenant::cuda
