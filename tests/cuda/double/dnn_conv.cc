// cuDNN's convolutions, as plain sums.
#include <functional>
#include <numeric>

#include "revenant/tests/cuda/double/dnn.h"

struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  std::vector<int> pads, strides, dilations;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace revenant::cuda::testing {
namespace {

constexpr size_t kWorkspace = 100;

int64_t volume(const cudnnTensorStruct& tensor, int first_axis) {
  return std::accumulate(tensor.sizes.begin() + first_axis, tensor.sizes.end(), int64_t{1},
                         std::multiplies());
}

struct Problem {
  cudnnTensorStruct x;
  cudnnFilterStruct w;
  cudnnConvolutionStruct conv;
  cudnnTensorStruct y;

  cudnnStatus_t workspace(bool is_fast, size_t* bytes) const {
    const size_t rank = conv.pads.size() + 2;
    require(x.sizes.size() == rank && w.sizes.size() == rank && y.sizes.size() == rank,
            "the ranks agree");
    require(x.type == conv.type && w.type == conv.type && y.type == conv.type, "the types agree");
    require(x.sizes[0] == y.sizes[0] && x.sizes[1] == w.sizes[1] * conv.groups &&
                y.sizes[1] == w.sizes[0] && w.sizes[0] % conv.groups == 0,
            "the channels agree");
    for (size_t i = 0; i < conv.pads.size(); ++i) {
      const int slack =
          x.sizes[i + 2] + 2 * conv.pads[i] - ((w.sizes[i + 2] - 1) * conv.dilations[i] + 1);
      require(slack >= 0 && y.sizes[i + 2] == 1 + slack / conv.strides[i],
              "y has the output's sizes");
    }
    *bytes = kWorkspace;
    return is_fast && control().settings.declines_fast_algorithms ? CUDNN_STATUS_NOT_SUPPORTED_SHAPE
                                                                  : CUDNN_STATUS_SUCCESS;
  }

  // Where in a plane of x an output's tap lies, or -1 in the padding.
  int64_t place_of(int64_t output, int64_t tap) const {
    int64_t place = 0;
    int64_t stride = 1;
    for (size_t i = conv.pads.size(); i-- > 0; stride *= x.sizes[i + 2]) {
      const int64_t at = output % y.sizes[i + 2] * conv.strides[i] +
                         tap % w.sizes[i + 2] * conv.dilations[i] - conv.pads[i];
      if (at < 0 || at >= x.sizes[i + 2]) return -1;
      place += at * stride;
      output /= y.sizes[i + 2];
      tap /= w.sizes[i + 2];
    }
    return place;
  }

  // Computes y from x, or the gradient of x from that of y.
  void run(bool is_forward, const void* in, const void* weight, void* out) const {
    const bool is_double = conv.type == CUDNN_DATA_DOUBLE;
    const int64_t inputs = volume(x, 2);
    const int64_t outputs = volume(y, 2);
    const int64_t taps = volume(w, 2);
    std::vector<double> sums(volume(is_forward ? y : x, 0));
    for (int64_t pair = 0; pair < outputs * taps; ++pair) {
      const int64_t place = place_of(pair / taps, pair % taps);
      for (int64_t plane = 0; place >= 0 && plane < int64_t{y.sizes[0]} * y.sizes[1]; ++plane) {
        const int64_t filter = plane % y.sizes[1];
        const int64_t first =
            plane / y.sizes[1] * x.sizes[1] + filter / (y.sizes[1] / conv.groups) * w.sizes[1];
        for (int64_t channel = 0; channel < w.sizes[1]; ++channel) {
          const int64_t in_x = (first + channel) * inputs + place;
          const int64_t in_y = plane * outputs + pair / taps;
          sums[is_forward ? in_y : in_x] +=
              Floats{in, is_double}[is_forward ? in_x : in_y] *
              Floats{weight, is_double}[(filter * w.sizes[1] + channel) * taps + pair % taps];
        }
      }
    }
    for (int64_t i = 0; i < std::ssize(sums); ++i) Floats{out, is_double}.set(i, sums[i]);
  }

  void queue(cudnnHandle_t handle, bool is_fast, const void* alpha, const void* beta, void* space,
             size_t given, const std::function<void(const Problem&)>& work) const {
    size_t needed = 0;
    require_plain_scaling(alpha, beta, conv.type == CUDNN_DATA_DOUBLE);
    require(workspace(is_fast, &needed) == CUDNN_STATUS_SUCCESS, "the algorithm is supported");
    handle->queue([=, problem = *this] {
      use_workspace(space, given, needed);
      note_math(problem.conv.type, problem.conv.math);
      work(problem);
    });
  }
};

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) {
  return serve(__func__, kRefused, [&] { create(filter); });
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  return serve(__func__, kRefused, [&] { destroy(filter); });
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[]) {
  return serve(__func__, kRefused, [&] {
    require(format == CUDNN_TENSOR_NCHW, "a filter is row-major");
    *filter = {{type, {sizes, sizes + rank}}};
    require(volume(*filter, 0) > 0, "a filter is not empty");
  });
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* conv) {
  return serve(__func__, kRefused, [&] { create(conv); });
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t conv) {
  return serve(__func__, kRefused, [&] { destroy(conv); });
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t conv, int axes,
                                              const int pads[], const int strides[],
                                              const int dilations[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  return serve(__func__, kRefused, [&] {
    require((axes == 2 || axes == 3) && mode == CUDNN_CROSS_CORRELATION,
            "it correlates over 2 or 3 axes");
    *conv = {{pads, pads + axes}, {strides, strides + axes}, {dilations, dilations + axes}, type};
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t conv, int groups) {
  return serve(__func__, kRefused, [&] { conv->groups = groups; });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t conv, cudnnMathType_t math) {
  return serve(__func__, kRefused, [&] { conv->math = math; });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  return serve(__func__, kRefused, [&] {
    return Problem{*x, *w, *conv, *y}.workspace(
        algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, bytes);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t* bytes) {
  return serve(__func__, kRefused, [&] {
    return Problem{*x, *w, *conv, *y}.workspace(algorithm != CUDNN_CONVOLUTION_BWD_DATA_ALGO_0,
                                                bytes);
  });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_tensor, const void* x,
                                      cudnnFilterDescriptor_t filter, const void* w,
                                      cudnnConvolutionDescriptor_t conv,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_tensor, void* y) {
  return serve(__func__, kRefused, [&] {
    const Problem problem{*x_tensor, *filter, *conv, *y_tensor};
    problem.queue(handle, algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, alpha, beta,
                  workspace, bytes, [=](const Problem& kept) { kept.run(true, x, w, y); });
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t filter, const void* w,
                                           cudnnTensorDescriptor_t y_tensor, const void* y,
                                           cudnnConvolutionDescriptor_t conv,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x_tensor, void* x) {
  return serve(__func__, kRefused, [&] {
    const Problem problem{*x_tensor, *filter, *conv, *y_tensor};
    problem.queue(handle, algorithm != CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, alpha, beta, workspace,
                  bytes, [=](const Problem& kept) { kept.run(false, y, w, x); });
  });
}

}  // extern "C"

}  // namespace revenant::cuda::testing
