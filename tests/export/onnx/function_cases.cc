#include "revenant/export/control_flow.h"
#include "revenant/export/trace.h"
#include "revenant/tensor/functions.h"
#include "revenant/tests/export/onnx/traced_cases.h"

namespace revenant::onnx_test {
namespace {

using Function = std::function<Tensors(const Tensor&)>;

// Whole numbers from -4 to 4 for dtypes that are not floats.
Tensor random_input(const Shape& sizes, DType dtype) {
  if (is_floating_point(dtype)) return randn(sizes, dtype) * 2;
  return randint(dtype == kBool ? 0 : -4, dtype == kBool ? 2 : 5, sizes).to(dtype);
}

// Traces a function of x[batch, 4, time].
NamedCase of_function(const std::string& name, const Function& function, DType dtype = kFloat32) {
  return {name, [=] {
            const Shape sizes{Dim("batch", {.min = 1}), 4, Dim("time", {.min = 6})};
            TracedCase result{trace(function, {Input("x", sizes, dtype)}), {}};
            for (const Shape& other : {Shape{1, 4, 6}, Shape{3, 4, 11}}) {
              const Tensor x = random_input(other, dtype);
              result.samples.push_back(sample_of(result.program, {x}, function(x)));
            }
            return result;
          }};
}

Tensors activations(const Tensor& x) {
  const Tensor positive = abs(x) + 0.5;
  return {exp(x),           log(positive),
          sqrt(positive),   reciprocal(positive),
          rsqrt(positive),  sin(x),
          sigmoid(x),       tanh(x),
          softplus(x),      silu(x),
          hardsigmoid(x),   hardswish(x),
          leaky_relu(x),    elu(x, 0.3),
          softmax(x, 1),    log_softmax(x, -1),
          mean(x, {0}),     norm(x, {1, 2}, true),
          pow(positive, x), prelu(x, tensor({0.1, 0.2, -0.3, 0.4}).to(x.dtype()))};
}

Tensors arithmetic(const Tensor& x) {
  const Tensor y = flip(x, {2});
  const Tensor divisor = where(eq(y, 0), ones_like(y), y);
  return {x - y,
          neg(x),
          abs(x),
          sign(x),
          relu(x),
          floor(x),
          ceil(x),
          round(x),
          pow(x, 2),
          remainder(x, divisor),
          clamp(x, 1, 3),
          topk(x, 2).values,
          topk(x, 2, 1, false).indices};
}

Tensors comparisons(const Tensor& x) {
  const Tensor y = flip(x, {1});
  return {x + y,
          x * y,
          maximum(x, y),
          minimum(x, y),
          eq(x, y),
          ne(x, y),
          x<y, x <= y, x>
              y,
          x >= y,
          where(x > y, x, y),
          sum(x, {2}),
          prod(x, {1}),
          cumsum(x, 1),
          amax(x, {0, 2}),
          amin(x),
          any(x, {1}),
          all(x, {1}),
          argmax(x, 2),
          argmin(x, 1, true),
          x.to(kFloat64),
          pad(x, {1, 2}),
          logical_or(x > y, logical_not(x < y))};
}

Tensors views(const Tensor& x) {
  const Dim batch = x.size(0);
  const Dim time = x.size(2);
  return {reshape(x, {batch * 2, -1}),
          flatten(x, 1),
          permute(x, {-1, 0, 1}),
          squeeze(unsqueeze(x, -1), 3),
          expand(slice(x, 1, 0, 1), {2, -1, 3, -1}),
          slice(x, 2, time / 2, -1),
          slice(x, 2, (3 - time) / 2),
          narrow(x, 2, 1, min(time - 2, 7)),
          select(x, 2, -1),
          unfold(x, 1, 2, 2),
          unfold(x, 2, 3, 2),
          split(x, {2, time - 2}, 2)[1],
          chunk(x, 3, 1)[1],
          stack({x, x.clone()}, 1),
          tile(x, {1, 2, batch}),
          pad(x, {2, -1}, PadMode::kConstant, 7),
          pad(x, {2, 3}, PadMode::kReflect),
          pad(x, {2, 3}, PadMode::kReplicate),
          pad(x, {2, 3}, PadMode::kCircular),
          arange(batch, time * batch, 2),
          full({batch, time % 4}, time),
          x};
}

Tensors indexing(const Tensor& x) {
  const Tensor index = argmax(x, 1, true);
  const Tensor written = x.clone();
  slice(written, 2, 1, kEnd, 2).mul_(3);
  select(transpose(written, 0, 1), 0, 2).fill_(9);
  return {gather(x, 1, index), scatter(x, 1, index, index.to(kFloat32)),
          index_select(x, 1, tensor<int64_t>({3, 0})), embedding(index, select(x, 0, 0)), written};
}

Function layers() {
  const Tensors w{randn({6, 2, 3}), randn({6}), randn({4, 3, 2}),
                  randn({5, 4}),    randn({5}), rand({4})};
  return [w](const Tensor& x) -> Tensors {
    const Tensor rows = transpose(x, 1, 2);
    return {conv(x, w[0], w[1], {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}),
            conv_transpose(x, w[2], {}, {.stride = 3, .padding = 1, .output_padding = 2}),
            max_pool(x, {3}, {.stride = 2, .padding = 1, .ceil_mode = true}),
            avg_pool(x, {2, 2}, {.padding = 1}),
            linear(rows, w[3], w[4]),
            linear(select(x, 2, 0), w[3]),
            matmul(x, rows),
            layer_norm(rows, {4}),
            layer_norm(rows, {4}, w[5], w[5]),
            batch_norm(x, w[5], w[5] + 1),
            batch_norm(x, w[5], w[5] + 1, w[5], w[5], 0.1),
            cos(x),
            erf(x),
            gelu(x),
            gelu(x, GeluApproximation::kTanh)};
  };
}

Tensors control_flow(const Tensor& x) {
  const Tensor chosen = cond(
      sum(x) > 0, [&] { return Tensors{reshape(x, {x.size(0) * 4, -1})}; },
      [&] { return Tensors{flatten(-x, 0, 1)}; })[0];
  const LoopValues sums =
      scan([](const Tensors& total,
              const Tensors& item) { return LoopValues{{total[0] + item[0]}, {total[0]}}; },
           {zeros({x.size(0), 4})}, {permute(x, {2, 0, 1})});
  const LoopValues grown =
      while_loop([](const Tensors& v) { return amax(v[0]) < 100; },
                 [](const Tensors& v) { return LoopValues{{v[0] * 2}, {amax(v[0])}}; }, {abs(x)});
  // Other runtimes lose the rank of what a loop carries.
  const LoopValues after_loop =
      scan([](const Tensors& total,
              const Tensors& item) { return LoopValues{{total[0] + sum(item[0])}, {}}; },
           {grown.carried[0]}, {x});
  return {after_loop.carried[0],
          chosen,
          sums.carried[0],
          sums.outputs[0],
          grown.carried[0],
          grown.outputs[0],
          arange(grown.outputs[0].size(0))};
}

// What the trace assumed must be checked, since each refused input would otherwise run.
TracedCase guards() {
  const auto function = [](const Tensor& x, const Tensor& pairs, const Tensor& index) {
    return Tensors{x.size(0) % 2 == 0 ? x * 2 : x, sum(pairs), embedding(index, ones({3, 1}))};
  };
  const Dim time("time", {.min = 2, .max = 8, .example = 4});
  TracedCase result{trace(function, {{"x", {time}}, {"pairs", {2 * time}}, {"index", {1}, kInt64}}),
                    {}};
  const auto add = [&](int64_t size, int64_t pairs, int64_t index, bool is_valid) {
    const Tensors in{randn({size}), randn({pairs}), tensor({index})};
    result.samples.push_back(
        sample_of(result.program, in, is_valid ? function(in[0], in[1], in[2]) : Tensors{}));
  };
  add(2, 4, 0, true);
  add(8, 16, 2, true);
  add(3, 6, 0, false);
  add(0, 0, 0, false);
  add(10, 20, 0, false);
  add(4, 7, 0, false);
  add(4, 8, -1, false);
  return result;
}

Tensors trigonometry(const Tensor& x) {
  const Tensor unit = tanh(x) * 0.9;
  return {asin(unit),
          acos(unit),
          atan(x),
          tan(unit),
          sinh(x),
          cosh(x),
          asinh(x),
          acosh(abs(x) + 1.5),
          atanh(unit),
          atan2(x, flip(x, {2})),
          bitwise_xor(x.to(kInt32), 5)};
}

Tensors signals(const Tensor& x) {
  const StftOptions options{.hop_length = 2, .window = hamming_window(4)};
  return {rfft(x, {.n = 8}),
          irfft(rfft(x, {.axis = 1, .norm = FftNorm::kOrtho}), {.n = 5, .axis = 1}),
          stft(x, 4, options), istft(stft(x, 4, options) * 0.5, 4, options)};
}

Tensors resampling(const Tensor& x) {
  return {interpolate(x, {.scale_factor = {2}}),
          interpolate(x, {.scale_factor = {1.5}, .mode = Interpolation::kLinear}),
          interpolate(x, {.size = {9}, .mode = Interpolation::kLinear, .align_corners = true}),
          interpolate(unsqueeze(x, 1), {.size = {7, 13}, .mode = Interpolation::kCubic}),
          adaptive_avg_pool(x, {4}),
          adaptive_max_pool(x, {1})};
}

Tensors contractions(const Tensor& x) {
  return {einsum("bit,bjt->jbi", {x, x}),
          einsum("...it,...jt,bjk", {x, x, x}),
          scaled_dot_product_attention(x, x, x, {.is_causal = true}),
          group_norm(x, 2),
          instance_norm(x),
          rms_norm(movedim(x, 1, -1), {4})};
}

Tensors quantized(const Tensor& x) {
  const Tensor scales = tensor({0.5F, 0.25F, 0.125F, 1.0F});
  const Tensor levels = quantize(x, scales, tensor<int8_t>({1, -2, 0, 3}), 1);
  const Tensor weight = tensor<uint8_t>({1, 200, 30, 4, 255, 0, 7, 128}, {2, 4});
  return {levels, dequantize(levels, scales, {}, 1),
          quantized_linear(movedim(x, 1, -1), weight, tensor({0.01F}), tensor<uint8_t>({100}),
                           tensor({1.0F, 2.0F}))};
}

Tensors seeded(const Tensor& x) {
  const Tensor seed = tensor<int64_t>({-7}, {}) * x.size(2);
  return {seeded_rand(seed, x.sizes()), seeded_randn(seed, {x.size(0), 3})};
}

Tensors narrow_arithmetic(const Tensor& x) {
  const Tensor bytes = (x * 10).to(kInt8);
  return {bytes * bytes, amax(bytes, {1}), where(x > 0, bytes, 0).to(kInt16) - 3};
}

}  // namespace

std::vector<NamedCase> function_cases() {
  std::vector<NamedCase> cases{of_function("views", views),
                               of_function("indexing", indexing),
                               {"layers", [] { return of_function("", layers()).make(); }},
                               of_function("control_flow", control_flow),
                               {"guards", guards},
                               of_function("trigonometry", trigonometry),
                               of_function("signals", signals),
                               of_function("resampling", resampling),
                               of_function("contractions", contractions),
                               of_function("quantized", quantized),
                               of_function("seeded", seeded),
                               of_function("narrow", narrow_arithmetic)};
  for (const DType dtype : {kFloat32, kFloat64, kInt64, kInt32, kUInt8, kBool}) {
    const std::string suffix = "_" + to_string(dtype);
    if (is_floating_point(dtype))
      cases.push_back(of_function("activations" + suffix, activations, dtype));
    if (dtype != kBool) cases.push_back(of_function("arithmetic" + suffix, arithmetic, dtype));
    cases.push_back(of_function("comparisons" + suffix, comparisons, dtype));
  }
  return cases;
}

}  // namespace revenant::onnx_test
