// cuDNN's recurrent layers, from the equations in its reference.
#include <algorithm>
#include <array>
#include <cmath>

#include "revenant/tests/cuda/double/dnn.h"

struct cudnnRNNStruct {
  cudnnRNNAlgo_t algorithm;
  cudnnRNNMode_t mode;
  bool has_bias;
  int directions;
  cudnnDataType_t type;
  cudnnMathType_t math;
  int features, hidden, out, layers;
  bool is_padded;
};

struct cudnnRNNDataStruct {
  cudnnDataType_t type;
  bool batch_first;
  int steps, features;
  std::vector<int> lengths;
  double padding;

  int batch() const { return static_cast<int>(lengths.size()); }
  int64_t at(int64_t step, int64_t row) const {
    return (batch_first ? row * steps + step : step * batch() + row) * features;
  }
};

namespace revenant::cuda::testing {
namespace {

using Vector = std::vector<double>;

constexpr int kProjection = 8;

struct Layer {
  int64_t matrix = -1, bias = -1;
  int rows = 0, columns = 0;
};

// All matrices, then all biases, as in weights that real cuDNN laid out.
struct Layout {
  explicit Layout(const cudnnRNNStruct& rnn)
      : gates(rnn.mode == CUDNN_LSTM ? 4 : 1 + 2 * int{rnn.mode == CUDNN_GRU}),
        passes(int64_t{rnn.layers} * rnn.directions) {
    const auto place_bias = [&](Layer& layer) {
      if (rnn.has_bias && layer.bias < 0) layer.bias = take(layer.rows);
    };
    for (int pass = 0; pass < std::ssize(passes); ++pass) {
      const int features = pass < rnn.directions ? rnn.features : rnn.out * rnn.directions;
      for (int id = 0; id < 2 * gates; ++id) {
        const int columns = id < gates ? features : rnn.out;
        passes[pass][id] = {take(int64_t{rnn.hidden} * columns), -1, rnn.hidden, columns};
        if (control().settings.interleaves_gates) place_bias(passes[pass][id]);
      }
      if (rnn.out < rnn.hidden)
        passes[pass][kProjection] = {take(int64_t{rnn.out} * rnn.hidden), -1, rnn.out, rnn.hidden};
    }
    for (auto& pass : passes) std::for_each_n(pass.begin(), 2 * gates, place_bias);
    width = rnn.type == CUDNN_DATA_DOUBLE ? 8 : 4;
  }
  int64_t take(int64_t count) { return (elements += count) - count; }
  size_t bytes() const { return elements * width; }

  int gates;
  std::vector<std::array<Layer, kProjection + 1>> passes;
  int64_t elements = 0;
  int64_t width = 0;
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

struct Pass {
  const cudnnRNNStruct& rnn;
  const std::array<Layer, kProjection + 1>& layers;
  Floats weights;

  double apply(int id, int row, const Vector& x) const {
    const Layer& layer = layers[id];
    double sum = layer.bias < 0 ? 0 : weights[layer.bias + row];
    for (int i = 0; i < layer.columns; ++i)
      sum += weights[layer.matrix + int64_t{row} * layer.columns + i] * x[i];
    return sum;
  }

  double unit(int i, const Vector& x, const Vector& h, Vector& c) const {
    const auto both = [&](int gate, int gates) {
      return apply(gate, i, x) + apply(gates + gate, i, h);
    };
    if (rnn.mode == CUDNN_RNN_TANH) return std::tanh(both(0, 1));
    if (rnn.mode == CUDNN_RNN_RELU) return std::max(both(0, 1), 0.0);
    if (rnn.mode == CUDNN_GRU) {
      const double update = sigmoid(both(1, 3));
      return (1 - update) * std::tanh(apply(2, i, x) + sigmoid(both(0, 3)) * apply(5, i, h)) +
             update * h[i];
    }
    c[i] = sigmoid(both(1, 4)) * c[i] + sigmoid(both(0, 4)) * std::tanh(both(2, 4));
    return sigmoid(both(3, 4)) * std::tanh(c[i]);
  }

  void step(const Vector& x, Vector& h, Vector& c) const {
    Vector units(rnn.hidden);
    for (int i = 0; i < rnn.hidden; ++i) units[i] = unit(i, x, h, c);
    for (int i = 0; i < rnn.out; ++i)
      h[i] = rnn.out < rnn.hidden ? apply(kProjection, i, units) : units[i];
  }
};

Vector read_vector(Floats from, int64_t first, int size) {
  Vector values(size);
  for (int i = 0; from.data != nullptr && i < size; ++i) values[i] = from[first + i];
  return values;
}

void write_vector(Floats to, int64_t first, const Vector& values) {
  for (int i = 0; to.data != nullptr && i < std::ssize(values); ++i) to.set(first + i, values[i]);
}

struct Forward {
  cudnnRNNStruct rnn;
  cudnnRNNDataStruct x_data;
  cudnnRNNDataStruct y_data;
  Floats x, y, hx, hy, cx, cy, weights;
  Layout layout{rnn};

  // Appends one pass's output to each step of `out`.
  void run_pass(int64_t index, int row, const std::vector<Vector>& in,
                std::vector<Vector>& out) const {
    const int64_t state = index * x_data.batch() + row;
    Vector h = read_vector(hx, state * rnn.out, rnn.out);
    Vector c = read_vector(cx, state * rnn.hidden, rnn.hidden);
    for (size_t i = 0; i < in.size(); ++i) {
      const size_t step = index % rnn.directions == 1 ? in.size() - 1 - i : i;
      Pass{rnn, layout.passes[index], weights}.step(in[step], h, c);
      out[step].insert(out[step].end(), h.begin(), h.end());
    }
    write_vector(hy, state * rnn.out, h);
    write_vector(cy, state * rnn.hidden, c);
  }

  void run_sequence(int row) const {
    std::vector<Vector> steps(x_data.lengths[row]);
    for (int step = 0; step < std::ssize(steps); ++step)
      steps[step] = read_vector(x, x_data.at(step, row), rnn.features);
    for (int layer = 0; layer < rnn.layers; ++layer) {
      std::vector<Vector> next(steps.size());
      for (int direction = 0; direction < rnn.directions; ++direction)
        run_pass(layer * rnn.directions + direction, row, steps, next);
      steps = std::move(next);
    }
    // Steps that no sequence reaches are left alone, which is the least that cuDNN might do.
    steps.resize(std::ranges::max(x_data.lengths), Vector(y_data.features, y_data.padding));
    for (int step = 0; step < std::ssize(steps); ++step)
      write_vector(y, y_data.at(step, row), steps[step]);
  }

  void check(const cudnnTensorStruct& h, const cudnnTensorStruct* c) const {
    const int passes = rnn.layers * rnn.directions;
    require(rnn.is_padded, "unpacked data needs padded I/O");
    require(x_data.type == rnn.type && y_data.type == rnn.type &&
                x_data.batch_first == y_data.batch_first && x_data.steps == y_data.steps &&
                x_data.lengths == y_data.lengths,
            "x and y are laid out alike");
    require(x_data.features == rnn.features && y_data.features == rnn.out * rnn.directions,
            "x and y have the layer's sizes");
    require(std::ranges::min(x_data.lengths) > 0, "no sequence is empty");
    require(h == cudnnTensorStruct{rnn.type, {passes, x_data.batch(), rnn.out}},
            "h has the state's sizes");
    require(rnn.mode != CUDNN_LSTM ||
                *c == cudnnTensorStruct{rnn.type, {passes, x_data.batch(), rnn.hidden}},
            "c has the cell's sizes");
    require(x.data != y.data && hx.data != hy.data, "nothing is computed in place");
  }
};

size_t workspace_bytes(const cudnnRNNStruct& rnn, const cudnnRNNDataStruct& x) {
  return size_t{16} * rnn.hidden * x.batch() + x.steps;
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t* rnn) {
  return serve(__func__, kRefused, [&] { create(rnn); });
}

cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t rnn) {
  return serve(__func__, kRefused, [&] { destroy(rnn); });
}

cudnnStatus_t cudnnCreateRNNDataDescriptor(cudnnRNNDataDescriptor_t* data) {
  return serve(__func__, kRefused, [&] { create(data); });
}

cudnnStatus_t cudnnDestroyRNNDataDescriptor(cudnnRNNDataDescriptor_t data) {
  return serve(__func__, kRefused, [&] { destroy(data); });
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t algorithm,
                                       cudnnRNNMode_t mode, cudnnRNNBiasMode_t bias,
                                       cudnnDirectionMode_t direction, cudnnRNNInputMode_t input,
                                       cudnnDataType_t type, cudnnDataType_t precision,
                                       cudnnMathType_t math, int32_t features, int32_t hidden,
                                       int32_t out, int32_t layers,
                                       cudnnDropoutDescriptor_t /*dropout*/, uint32_t flags) {
  return serve(__func__, kRefused, [&] {
    require(features > 0 && out > 0 && layers > 0 &&
                (out == hidden || (out < hidden && mode == CUDNN_LSTM)),
            "the sizes are positive, and only an LSTM projects");
    require(input == CUDNN_LINEAR_INPUT && precision == type &&
                (bias == CUDNN_RNN_NO_BIAS || bias == CUDNN_RNN_DOUBLE_BIAS),
            "the options are ones that the double has");
    *rnn = {algorithm,
            mode,
            bias == CUDNN_RNN_DOUBLE_BIAS,
            direction == CUDNN_BIDIRECTIONAL ? 2 : 1,
            type,
            math,
            features,
            hidden,
            out,
            layers,
            flags == CUDNN_RNN_PADDED_IO_ENABLED};
  });
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t layout, int steps, int batch,
                                        int features, const int lengths[], void* fill) {
  return serve(__func__, kRefused, [&] {
    require(layout != CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
            "lengths in any order need an unpacked layout");
    require(steps > 0 && steps <= UINT16_MAX && batch > 0 && features > 0,
            "there are 1 to 65,535 steps, and no empty axis");
    require(std::all_of(lengths, lengths + batch,
                        [&](int length) { return length >= 0 && length <= steps; }),
            "a length is at most the steps");
    double padding = NAN;
    if (fill != nullptr)
      padding =
          type == CUDNN_DATA_DOUBLE ? *static_cast<double*>(fill) : *static_cast<float*>(fill);
    *data = {type,
             layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
             steps,
             features,
             {lengths, lengths + batch},
             padding};
  });
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                         size_t* bytes) {
  return serve(__func__, kRefused, [&] { *bytes = Layout(*rnn).bytes(); });
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                      int32_t pass, size_t bytes, const void* space, int32_t id,
                                      cudnnTensorDescriptor_t matrix, void** matrix_address,
                                      cudnnTensorDescriptor_t bias, void** bias_address) {
  return serve(__func__, kRefused, [&] {
    const Layout layout(*rnn);
    require(bytes >= layout.bytes() && is_device_pointer(space),
            "the weight space is large enough");
    require(pass >= 0 && pass < std::ssize(layout.passes) && id >= 0 && id <= kProjection &&
                layout.passes[pass][id].matrix >= 0,
            "the layer exists");
    const Layer& layer = layout.passes[pass][id];
    auto* first = static_cast<std::byte*>(const_cast<void*>(space));
    *matrix = {rnn->type, {1, layer.rows, layer.columns}};
    *matrix_address = first + layer.matrix * layout.width;
    *bias = {rnn->type, layer.bias < 0 ? std::vector<int>() : std::vector{1, layer.rows, 1}};
    *bias_address = layer.bias < 0 ? nullptr : first + layer.bias * layout.width;
  });
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t /*mode*/, cudnnRNNDataDescriptor_t x,
                                        size_t* work, size_t* reserve) {
  return serve(__func__, kRefused, [&] {
    *work = workspace_bytes(*rnn, *x);
    *reserve = 0;
  });
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                              cudnnForwardMode_t mode, const int32_t device_lengths[],
                              cudnnRNNDataDescriptor_t x_data, const void* x,
                              cudnnRNNDataDescriptor_t y_data, void* y, cudnnTensorDescriptor_t h,
                              const void* hx, void* hy, cudnnTensorDescriptor_t c, const void* cx,
                              void* cy, size_t weight_bytes, const void* weights, size_t work_bytes,
                              void* workspace, size_t reserve_bytes, void* /*reserve*/) {
  const cudnnStatus_t failure = CUDNN_STATUS_EXECUTION_FAILED;
  return serve(__func__, failure, [&] {
    const auto floats = [&](const void* data) {
      return Floats{data, rnn->type == CUDNN_DATA_DOUBLE};
    };
    const Forward forward{*rnn,       *x_data,    *y_data,    floats(x),  floats(y),
                          floats(hx), floats(hy), floats(cx), floats(cy), floats(weights)};
    forward.check(*h, c);
    require(mode == CUDNN_FWD_MODE_INFERENCE && reserve_bytes == 0 && device_lengths == nullptr,
            "inference takes no reserve space and no lengths on the device");
    require(
        weight_bytes >= forward.layout.bytes() && reinterpret_cast<uintptr_t>(weights) % 16 == 0,
        "the weight space is large enough, and aligned");
    if (rnn->algorithm != CUDNN_RNN_ALGO_STANDARD) {
      require(rnn->type == CUDNN_DATA_FLOAT && rnn->has_bias && rnn->out == rnn->hidden &&
                  std::ranges::min(x_data->lengths) == x_data->steps,
              "the persistent algorithm applies");
      if (control().settings.declines_fast_algorithms) return CUDNN_STATUS_NOT_SUPPORTED_LAYOUT;
      ++control().calls["persistent"];
    }
    handle->queue([=] {
      kernels::host_address(weights, 0, weight_bytes, false);
      use_workspace(workspace, work_bytes, workspace_bytes(forward.rnn, forward.x_data));
      note_math(forward.rnn.type, forward.rnn.math);
      control().last_weight_space = weights;
      for (int row = 0; row < forward.x_data.batch(); ++row) forward.run_sequence(row);
    });
    return CUDNN_STATUS_SUCCESS;
  });
}

}  // extern "C"

}  // namespace revenant::cuda::testing
