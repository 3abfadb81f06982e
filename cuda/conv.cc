// Convolutions through cuDNN. A transposed one is the gradient of a plain one by its input.
#include "revenant/cuda/descriptors.h"
#include "revenant/cuda/gemm.h"
#include "revenant/cuda/ops.h"

namespace revenant::cuda {
namespace {

// One spatial axis becomes two, since cuDNN takes no fewer.
ConvConfig widened(ConvConfig config) {
  if (config.pads.size() > 1) return config;
  for (Ints* sizes : {&config.x, &config.weight, &config.y}) sizes->insert(sizes->begin() + 2, 1);
  config.pads.insert(config.pads.begin(), 0);
  config.strides.insert(config.strides.begin(), 1);
  config.dilations.insert(config.dilations.begin(), 1);
  return config;
}

// Only direct sums are tried: the FFT and Winograd algorithms round differently.
class Convolution {
 public:
  explicit Convolution(const ConvConfig& config)
      : dtype_(config.dtype),
        x_(describe_tensor(dtype_, config.x)),
        y_(describe_tensor(dtype_, config.y)),
        filter_(describe_filter(dtype_, config.weight)),
        conv_(describe_convolution(config)) {}

  void forward(Context& context, void* y, const void* x, const void* weight) {
    const DnnApi& api = dnn_api();
    const auto attempt = [&](cudnnConvolutionFwdAlgo_t algorithm) {
      size_t bytes = 0;
      const cudnnStatus_t status = api.cudnnGetConvolutionForwardWorkspaceSize.unchecked(
          context.dnn(), x_.get(), filter_.get(), conv_.get(), y_.get(), algorithm, &bytes);
      if (is_not_supported(status)) return status;
      check(status, api.cudnnGetConvolutionForwardWorkspaceSize.name);
      return api.cudnnConvolutionForward.unchecked(
          context.dnn(), one_of(dtype_), x_.get(), x, filter_.get(), weight, conv_.get(), algorithm,
          context.workspace(bytes), bytes, zero_of(dtype_), y_.get(), y);
    };
    check(with_fallback(attempt, forward_, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM),
          api.cudnnConvolutionForward.name);
  }

  void backward(Context& context, void* x, const void* y, const void* weight) {
    const DnnApi& api = dnn_api();
    const auto attempt = [&](cudnnConvolutionBwdDataAlgo_t algorithm) {
      size_t bytes = 0;
      const cudnnStatus_t status = api.cudnnGetConvolutionBackwardDataWorkspaceSize.unchecked(
          context.dnn(), filter_.get(), y_.get(), conv_.get(), x_.get(), algorithm, &bytes);
      if (is_not_supported(status)) return status;
      check(status, api.cudnnGetConvolutionBackwardDataWorkspaceSize.name);
      return api.cudnnConvolutionBackwardData.unchecked(
          context.dnn(), one_of(dtype_), filter_.get(), weight, y_.get(), y, conv_.get(), algorithm,
          context.workspace(bytes), bytes, zero_of(dtype_), x_.get(), x);
    };
    check(with_fallback(attempt, backward_, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0),
          api.cudnnConvolutionBackwardData.name);
  }

 private:
  // Tries `algorithm`, and replaces it for good if cuDNN declines it.
  template <typename Attempt, typename Algorithm>
  static cudnnStatus_t with_fallback(const Attempt& attempt, Algorithm& algorithm,
                                     Algorithm fallback) {
    const cudnnStatus_t status = attempt(algorithm);
    if (!is_not_supported(status) || algorithm == fallback) return status;
    algorithm = fallback;
    return attempt(algorithm);
  }

  DType dtype_;
  Descriptor<cudnnTensorDescriptor_t> x_;
  Descriptor<cudnnTensorDescriptor_t> y_;
  Descriptor<cudnnFilterDescriptor_t> filter_;
  Descriptor<cudnnConvolutionDescriptor_t> conv_;
  cudnnConvolutionFwdAlgo_t forward_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  cudnnConvolutionBwdDataAlgo_t backward_ = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
};

// A convolution with no padding, in which x is exactly what the windows of y span.
ConvConfig unpadded(const Call& call, const ops::Window& window, int64_t groups, const View& x,
                    const View& y) {
  const auto sizes_of = [](const View& view) { return Ints(view.sizes.begin(), view.sizes.end()); };
  ConvConfig config{
      x.dtype, sizes_of(x), sizes_of(call.operands[1]), sizes_of(y), Ints(x.rank() - 2), {}, {},
      groups,  call.tf32};
  for (size_t i = 0; i < config.pads.size(); ++i) {
    config.strides.push_back(window.stride(i));
    config.dilations.push_back(window.dilation(i));
    config.x[i + 2] = (y.sizes[i + 2] - 1) * window.stride(i) +
                      (config.weight[i + 2] - 1) * window.dilation(i) + 1;
  }
  return config;
}

// Makes `out` zeros with `x` laid over them, moved by `shifts` along the spatial axes.
void overlay(Context& context, const View& out, const View& x, const Ints& shifts) {
  Ints sizes(out.sizes.begin(), out.sizes.end());
  View to = out;
  View from = x;
  for (size_t axis = 2; axis < sizes.size(); ++axis) {
    const int64_t shift = shifts[axis - 2];
    const int64_t first = std::max<int64_t>(shift, 0);
    sizes[axis] = std::max<int64_t>(std::min(out.sizes[axis], x.sizes[axis] + shift) - first, 0);
    to.data = advance(to.data, first * out.strides[axis], out.dtype);
    from.data = advance(from.data, (first - shift) * x.strides[axis], x.dtype);
  }
  to.sizes = from.sizes = sizes;
  if (to.numel() < out.numel()) context.zero(out.data, bytes_of(out));
  copy_view(context, to, from);
}

void convolve(const ops::Conv& op, const Call& call) {
  const View& x = call.operands[0];
  const View& y = call.results[0];
  ConvConfig config = unpadded(call, op.window, op.groups, x, y);
  Ints before;
  bool cudnn_can_pad = true;
  for (size_t i = 0; i < config.pads.size(); ++i) {
    const int64_t taps = config.weight[i + 2];
    before.push_back(op.window.pad_before(i, x.sizes[i + 2], y.sizes[i + 2], taps));
    cudnn_can_pad &= before[i] < taps &&
                     before[i] == op.window.pad_after(i, x.sizes[i + 2], y.sizes[i + 2], taps);
  }
  Buffer padded;
  if (cudnn_can_pad) {
    config.x.assign(x.sizes.begin(), x.sizes.end());
    config.pads = before;
  } else {
    padded = call.context.buffer(bytes_of(count_of(config.x), x.dtype));
    overlay(call.context, {padded.get(), config.x, dense_strides(config.x), x.dtype, true}, x,
            before);
  }
  cached<Convolution>(widened(config))
      .forward(call.context, y.data, padded ? padded.get() : x.data, call.operands[1].data);
}

void convolve(const ops::ConvTranspose& op, const Call& call) {
  const View& x = call.operands[0];
  const View& y = call.results[0];
  const ConvConfig config = unpadded(call, op.window, op.groups, y, x);
  Ints shifts;
  for (size_t i = 0; i < config.pads.size(); ++i) {
    shifts.push_back(-op.crop_before(i, x.sizes[i + 2], y.sizes[i + 2], config.weight[i + 2]));
  }
  const bool is_whole = shifts == config.pads && std::ranges::equal(config.x, y.sizes);
  const Buffer whole = call.context.buffer(is_whole ? 0 : bytes_of(count_of(config.x), x.dtype));
  cached<Convolution>(widened(config))
      .backward(call.context, is_whole ? y.data : whole.get(), x.data, call.operands[1].data);
  if (!is_whole)
    overlay(call.context, y, {whole.get(), config.x, dense_strides(config.x), x.dtype, true},
            shifts);
}

template <typename Struct>
void convolve_with_bias(const Struct& op, const Call& call) {
  const View& y = call.results[0];
  if (call.operands[0].numel() == 0) {
    call.context.zero(y.data, bytes_of(y));
  } else {
    convolve(op, call);
  }
  add_bias(call, y.rank() - 2);
}

}  // namespace

void run(const ops::Conv& op, const Call& call) { convolve_with_bias(op, call); }
void run(const ops::ConvTranspose& op, const Call& call) { convolve_with_bias(op, call); }

}  // namespace revenant::cuda
