#include "revenant/cuda/descriptors.h"

#include <algorithm>
#include <climits>

#include "revenant/base/text.h"

namespace revenant::cuda {
namespace {

template <typename Handle>
Descriptor<Handle> create(const Function<cudnnStatus_t(Handle*)>& make,
                          const Function<cudnnStatus_t(Handle)>& destroy) {
  Handle handle = nullptr;
  make(&handle);
  return {handle, destroy.unchecked};
}

int narrow(int64_t size) {
  if (size > INT_MAX)
    fail(ErrorKind::kUnsupported, "cuDNN takes sizes up to ", INT_MAX, ", but this needs ", size);
  return static_cast<int>(size);
}

std::array<int, kernels::kMaxAxes> narrow_all(std::span<const int64_t> sizes) {
  std::array<int, kernels::kMaxAxes> narrowed{};
  std::ranges::transform(sizes, narrowed.begin(), narrow);
  return narrowed;
}

cudnnDataType_t data_type(DType dtype) {
  return dtype == kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

// The default lets cuDNN use TF32.
cudnnMathType_t math_type(DType dtype, bool tf32) {
  return dtype == kFloat32 && !tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

}  // namespace

Descriptor<cudnnTensorDescriptor_t> blank_tensor_descriptor() {
  return create(dnn_api().cudnnCreateTensorDescriptor, dnn_api().cudnnDestroyTensorDescriptor);
}

Descriptor<cudnnFilterDescriptor_t> blank_filter_descriptor() {
  return create(dnn_api().cudnnCreateFilterDescriptor, dnn_api().cudnnDestroyFilterDescriptor);
}

Descriptor<cudnnConvolutionDescriptor_t> blank_convolution_descriptor() {
  return create(dnn_api().cudnnCreateConvolutionDescriptor,
                dnn_api().cudnnDestroyConvolutionDescriptor);
}

Descriptor<cudnnRNNDataDescriptor_t> blank_sequence_descriptor() {
  return create(dnn_api().cudnnCreateRNNDataDescriptor, dnn_api().cudnnDestroyRNNDataDescriptor);
}

void describe_tensor(cudnnTensorDescriptor_t tensor, DType dtype, std::span<const int64_t> sizes) {
  dnn_api().cudnnSetTensorNdDescriptor(tensor, data_type(dtype), narrow(std::ssize(sizes)),
                                       narrow_all(sizes).data(),
                                       narrow_all(dense_strides(sizes)).data());
}

void describe_filter(cudnnFilterDescriptor_t filter, DType dtype, std::span<const int64_t> sizes) {
  dnn_api().cudnnSetFilterNdDescriptor(filter, data_type(dtype), CUDNN_TENSOR_NCHW,
                                       narrow(std::ssize(sizes)), narrow_all(sizes).data());
}

void describe_convolution(cudnnConvolutionDescriptor_t conv, const ConvConfig& config) {
  const DnnApi& api = dnn_api();
  api.cudnnSetConvolutionNdDescriptor(
      conv, narrow(std::ssize(config.pads)), narrow_all(config.pads).data(),
      narrow_all(config.strides).data(), narrow_all(config.dilations).data(),
      CUDNN_CROSS_CORRELATION, data_type(config.dtype));
  api.cudnnSetConvolutionGroupCount(conv, narrow(config.groups));
  api.cudnnSetConvolutionMathType(conv, math_type(config.dtype, config.tf32));
}

Descriptor<cudnnRNNDescriptor_t> describe_rnn(const RnnConfig& config, cudnnRNNAlgo_t algorithm) {
  const DnnApi& api = dnn_api();
  auto rnn = create(api.cudnnCreateRNNDescriptor, api.cudnnDestroyRNNDescriptor);
  // Without biases, cuDNN must read none: what lies beside such a layer's weights is not its own.
  api.cudnnSetRNNDescriptor_v8(rnn.get(), algorithm, config.mode,
                               config.has_bias ? CUDNN_RNN_DOUBLE_BIAS : CUDNN_RNN_NO_BIAS,
                               config.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                               CUDNN_LINEAR_INPUT, data_type(config.dtype), data_type(config.dtype),
                               math_type(config.dtype, config.tf32), narrow(config.features),
                               narrow(config.hidden), narrow(config.out), narrow(config.layers),
                               nullptr, CUDNN_RNN_PADDED_IO_ENABLED);
  return rnn;
}

void describe_sequences(cudnnRNNDataDescriptor_t data, DType dtype, bool batch_first, int64_t steps,
                        std::span<const int> lengths, int64_t features) {
  static double padding = 0;  // Its bytes are a float's zero too.
  dnn_api().cudnnSetRNNDataDescriptor(data, data_type(dtype),
                                      batch_first ? CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED
                                                  : CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
                                      narrow(steps), narrow(std::ssize(lengths)), narrow(features),
                                      lengths.data(), &padding);
}

}  // namespace revenant::cuda
