// cuDNN's descriptors, which it checks without a GPU.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <span>

#include "revenant/cuda/nvidia.h"
#include "revenant/tensor/meta.h"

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
  Ints x, weight, y;
  Ints pads, strides, dilations;
  int64_t groups = 1;
  bool tf32 = false;

  auto operator<=>(const ConvConfig&) const = default;
};

// With no sizes, for cuDNN to fill in.
Descriptor<cudnnTensorDescriptor_t> blank_tensor_descriptor();
// A contiguous tensor.
Descriptor<cudnnTensorDescriptor_t> describe_tensor(DType dtype, const Ints& sizes);
Descriptor<cudnnFilterDescriptor_t> describe_filter(DType dtype, const Ints& sizes);
Descriptor<cudnnConvolutionDescriptor_t> describe_convolution(const ConvConfig& config);
Descriptor<cudnnRNNDescriptor_t> describe_rnn(const RnnConfig& config, cudnnRNNAlgo_t algorithm);
// Padded sequences, with zeros past each one's length.
Descriptor<cudnnRNNDataDescriptor_t> describe_sequences(DType dtype, bool batch_first,
                                                        int64_t steps, const Ints& lengths,
                                                        int64_t features);

// This thread's Value(key, arguments...), made on first use. Valid until the next is asked for.
template <typename Value, typename Key, typename... Arguments>
Value& cached(const Key& key, Arguments&... arguments) {
  constexpr size_t kMostEntries = 256;
  thread_local std::map<Key, Value> entries;
  if (entries.size() == kMostEntries && !entries.contains(key)) entries.clear();
  return entries.try_emplace(key, key, arguments...).first->second;
}

}  // namespace revenant::cuda
