// Convolutions through cuDNN. A transposed one is the gradient of a plain one by its input.
#include <optional>

#include "revenant/cuda/descriptors.h"
#include "revenant/cuda/gemm.h"
#include "revenant/cuda/ops.h"

namespace revenant::cuda {
namespace {

// One spatial axis becomes two, since cuDNN takes no fewer.
ConvConfig widened(ConvConfig config) {
  if (config.pads.size() > 1) return config;
  for (Axes* sizes : {&config.x, &config.weight, &config.y}) sizes->insert(sizes->begin() + 2, 1);
  config.pads.insert(config.pads.begin(), 0);
  config.strides.insert(config.strides.begin(), 1);
  config.dilations.insert(config.dilations.begin(), 1);
  return config;
}

// Only direct sums are tried: the FFT and Winograd algorithms round differently. The second of each
// pair is for when cuDNN declines the first.
constexpr std::array kForward{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                              CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
constexpr std::array kBackward{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                               CUDNN_CONVOLUTION_BWD_DATA_ALGO_0};

// A thread's descriptors, which each call sets again.
class Convolution {
 public:
  static const Convolution& of(const ConvConfig& given) {
    thread_local Convolution own;
    const ConvConfig config = widened(given);
    own.dtype_ = config.dtype;
    describe_tensor(own.x_.get(), config.dtype, config.x);
    describe_tensor(own.y_.get(), config.dtype, config.y);
    describe_filter(own.filter_.get(), config.dtype, config.weight);
    describe_convolution(own.conv_.get(), config);
    return own;
  }

  // The most that any of the algorithms wants.
  template <typename Algorithms>
  size_t most_workspace(Context& context, const Algorithms& algorithms) const {
    size_t most = 0;
    for (const auto algorithm : algorithms)
      most = std::max(most, workspace(context, algorithm).value_or(0));
    return Scratch::room_for(most);
  }

  // With kForward it computes y from x, and with kBackward the gradient of x from that of y.
  template <typename Algorithms>
  void run(const Call& call, const Algorithms& algorithms, void* out, const void* in) const {
    cudnnStatus_t status = CUDNN_STATUS_NOT_SUPPORTED;
    for (const auto algorithm : algorithms) {
      const std::optional<size_t> bytes = workspace(call.context, algorithm);
      if (!bytes || (!call.scratch.has(*bytes) && algorithm != algorithms.back())) continue;
      call.scratch.lend([&] { status = attempt(call, algorithm, out, in, *bytes); });
      if (!is_not_supported(status)) break;
    }
    check(status, name_of(algorithms[0]));
  }

 private:
  static const char* name_of(cudnnConvolutionFwdAlgo_t /*algorithm*/) {
    return dnn_api().cudnnConvolutionForward.name;
  }
  static const char* name_of(cudnnConvolutionBwdDataAlgo_t /*algorithm*/) {
    return dnn_api().cudnnConvolutionBackwardData.name;
  }

  // Nothing if cuDNN declines.
  template <typename Query, typename... Arguments>
  static std::optional<size_t> ask(const Query& query, Arguments... arguments) {
    size_t bytes = 0;
    const cudnnStatus_t status = query.unchecked(arguments..., &bytes);
    if (is_not_supported(status)) return std::nullopt;
    check(status, query.name);
    return bytes;
  }
  std::optional<size_t> workspace(Context& context, cudnnConvolutionFwdAlgo_t algorithm) const {
    return ask(dnn_api().cudnnGetConvolutionForwardWorkspaceSize, context.dnn(), x_.get(),
               filter_.get(), conv_.get(), y_.get(), algorithm);
  }
  std::optional<size_t> workspace(Context& context, cudnnConvolutionBwdDataAlgo_t algorithm) const {
    return ask(dnn_api().cudnnGetConvolutionBackwardDataWorkspaceSize, context.dnn(), filter_.get(),
               y_.get(), conv_.get(), x_.get(), algorithm);
  }

  cudnnStatus_t attempt(const Call& call, cudnnConvolutionFwdAlgo_t algorithm, void* y,
                        const void* x, size_t bytes) const {
    return dnn_api().cudnnConvolutionForward.unchecked(
        call.context.dnn(), one_of(dtype_), x_.get(), x, filter_.get(), call.operands[1].data,
        conv_.get(), algorithm, call.scratch.take(bytes), bytes, zero_of(dtype_), y_.get(), y);
  }
  cudnnStatus_t attempt(const Call& call, cudnnConvolutionBwdDataAlgo_t algorithm, void* x,
                        const void* y, size_t bytes) const {
    return dnn_api().cudnnConvolutionBackwardData.unchecked(
        call.context.dnn(), one_of(dtype_), filter_.get(), call.operands[1].data, y_.get(), y,
        conv_.get(), algorithm, call.scratch.take(bytes), bytes, zero_of(dtype_), x_.get(), x);
  }

  DType dtype_ = kFloat32;
  Descriptor<cudnnTensorDescriptor_t> x_ = blank_tensor_descriptor();
  Descriptor<cudnnTensorDescriptor_t> y_ = blank_tensor_descriptor();
  Descriptor<cudnnFilterDescriptor_t> filter_ = blank_filter_descriptor();
  Descriptor<cudnnConvolutionDescriptor_t> conv_ = blank_convolution_descriptor();
};

// How cuDNN is given an op. Where it cannot pad or crop as asked, its x lies in scratch memory.
struct Arrangement {
  ConvConfig config;
  size_t spanned_bytes;  // Of an x that has all that the windows span.
  Axes shifts = {};      // From the op's input to its result, on the side where that x is.
  bool is_direct = false;
};

// A convolution with no padding, in which x is exactly what the windows of y span.
Arrangement unpadded(const ops::Window& window, int64_t groups, const View& x, const View& weight,
                     const View& y, bool tf32) {
  const auto sizes_of = [](const View& view) { return Axes(view.sizes.begin(), view.sizes.end()); };
  ConvConfig config{x.dtype, sizes_of(x), sizes_of(weight), sizes_of(y), Axes(x.rank() - 2),
                    {},      {},          groups,           tf32};
  for (size_t i = 0; i < config.pads.size(); ++i) {
    config.strides.push_back(window.stride(i));
    config.dilations.push_back(window.dilation(i));
    config.x[i + 2] = (y.sizes[i + 2] - 1) * window.stride(i) +
                      (config.weight[i + 2] - 1) * window.dilation(i) + 1;
  }
  return {config, bytes_of(count_of(config.x), x.dtype)};
}

// Makes `out` zeros with `x` laid over them, moved by `shifts` along the spatial axes.
void overlay(Context& context, const View& out, const View& x, const Axes& shifts) {
  Axes sizes(out.sizes.begin(), out.sizes.end());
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

Arrangement arrange(const ops::Conv& op, Views operands, const View& y, bool tf32) {
  const View& x = operands[0];
  Arrangement way = unpadded(op.window, op.groups, x, operands[1], y, tf32);
  way.is_direct = true;
  for (size_t i = 0; i < way.config.pads.size(); ++i) {
    const int64_t taps = way.config.weight[i + 2];
    const int64_t before = op.window.pad_before(i, x.sizes[i + 2], y.sizes[i + 2], taps);
    way.shifts.push_back(before);
    way.is_direct &=
        before < taps && before == op.window.pad_after(i, x.sizes[i + 2], y.sizes[i + 2], taps);
  }
  if (way.is_direct) {
    way.config.x.assign(x.sizes.begin(), x.sizes.end());
    way.config.pads = way.shifts;
  }
  return way;
}

Arrangement arrange(const ops::ConvTranspose& op, Views operands, const View& y, bool tf32) {
  const View& x = operands[0];
  Arrangement way = unpadded(op.window, op.groups, y, operands[1], x, tf32);
  for (size_t i = 0; i < way.config.pads.size(); ++i) {
    way.shifts.push_back(
        -op.crop_before(i, x.sizes[i + 2], y.sizes[i + 2], way.config.weight[i + 2]));
  }
  way.is_direct = way.shifts == way.config.pads && std::ranges::equal(way.config.x, y.sizes);
  return way;
}

template <typename Struct>
void convolve(const Struct& op, const Call& call) {
  const View& x = call.operands[0];
  const View& y = call.results[0];
  const Arrangement way = arrange(op, call.operands, y, call.tf32);
  const Axes strides = dense_strides(way.config.x);
  const View spanned{call.scratch.take(way.is_direct ? 0 : way.spanned_bytes), way.config.x,
                     strides, x.dtype, true};
  if constexpr (std::is_same_v<Struct, ops::Conv>) {
    if (!way.is_direct) overlay(call.context, spanned, x, way.shifts);
    Convolution::of(way.config).run(call, kForward, y.data, way.is_direct ? x.data : spanned.data);
  } else {
    Convolution::of(way.config).run(call, kBackward, way.is_direct ? y.data : spanned.data, x.data);
    if (!way.is_direct) overlay(call.context, y, spanned, way.shifts);
  }
}

template <typename Struct>
void convolve_and_finish(const Struct& op, const Call& call) {
  const View& y = call.results[0];
  if (call.operands[0].numel() == 0) {
    call.context.zero(y.data, bytes_of(y));
  } else {
    convolve(op, call);
  }
  finish_result(call, y.rank() - 2);
}

template <typename Struct, typename Algorithms>
size_t scratch_bytes(const Struct& op, const Algorithms& algorithms, const KernelRequest& request) {
  if (request.operands[0].numel() == 0) return 0;
  const Arrangement way = arrange(op, request.operands, request.results[0], takes_tf32(request));
  const DeviceScope scope(request.device);
  // A smaller input may be padded differently.
  return Scratch::room_for(way.is_direct && !request.resizable ? 0 : way.spanned_bytes) +
         Convolution::of(way.config).most_workspace(scope.context(), algorithms);
}

}  // namespace

void run(const ops::Conv& op, const Call& call) { convolve_and_finish(op, call); }
void run(const ops::ConvTranspose& op, const Call& call) { convolve_and_finish(op, call); }

size_t scratch_for(const ops::Conv& op, const KernelRequest& request) {
  return scratch_bytes(op, kForward, request);
}
size_t scratch_for(const ops::ConvTranspose& op, const KernelRequest& request) {
  return scratch_bytes(op, kBackward, request);
}

}  // namespace revenant::cuda
