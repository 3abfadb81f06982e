#include "revenant/cuda/descriptors.h"

#include <algorithm>
#include <climits>

#include "revenant/base/text.h"
#include "revenant/cuda/launch.h"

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

std::vector<int> narrow_all(const Ints& sizes) {
  std::vector<int> narrowed(sizes.size());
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

Descriptor<cudnnTensorDescriptor_t> describe_tensor(DType dtype, const Ints& sizes) {
  auto tensor = blank_tensor_descriptor();
  dnn_api().cudnnSetTensorNdDescriptor(tensor.get(), data_type(dtype), narrow(std::ssize(sizes)),
                                       narrow_all(sizes).data(),
                                       narrow_all(dense_strides(sizes)).data());
  return tensor;
}

Descriptor<cudnnFilterDescriptor_t> describe_filter(DType dtype, const Ints& sizes) {
  const DnnApi& api = dnn_api();
  auto filter = create(api.cudnnCreateFilterDescriptor, api.cudnnDestroyFilterDescriptor);
  api.cudnnSetFilterNdDescriptor(filter.get(), data_type(dtype), CUDNN_TENSOR_NCHW,
                                 narrow(std::ssize(sizes)), narrow_all(sizes).data());
  return filter;
}

Descriptor<cudnnConvolutionDescriptor_t> describe_convolution(const ConvConfig& config) {
  const DnnApi& api = dnn_api();
  auto conv = create(api.cudnnCreateConvolutionDescriptor, api.cudnnDestroyConvolutionDescriptor);
  api.cudnnSetConvolutionNdDescriptor(
      conv.get(), narrow(std::ssize(config.pads)), narrow_all(config.pads).data(),
      narrow_all(config.strides).data(), narrow_all(config.dilations).data(),
      CUDNN_CROSS_CORRELATION, data_type(config.dtype));
  api.cudnnSetConvolutionGroupCount(conv.get(), narrow(config.groups));
  api.cudnnSetConvolutionMathType(conv.get(), math_type(config.dtype, config.tf32));
  return conv;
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

Descriptor<cudnnRNNDataDescriptor_t> describe_sequences(DType dtype, bool batch_first,
                                                        int64_t steps, const Ints& lengths,
                                                        int64_t features) {
  static double padding = 0;  // Its bytes are a float's zero too.
  const DnnApi& api = dnn_api();
  auto data = create(api.cudnnCreateRNNDataDescriptor, api.cudnnDestroyRNNDataDescriptor);
  api.cudnnSetRNNDataDescriptor(data.get(), data_type(dtype),
                                batch_first ? CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED
                                            : CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
                                narrow(steps), narrow(std::ssize(lengths)), narrow(features),
                                narrow_all(lengths).data(), &padding);
  return data;
}

}  // namespace revenant::cuda
