#include <array>
#include <numbers>

#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/fourier.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using enum ops::UnaryKind;

ValueIds dft(NodeReader& node) {
  const Term x = node.term(0);
  const ops::Dft op{node.flag("inverse"), node.flag("onesided")};
  Term axis = node.opset() >= 20 ? node.optional_term(2) : x.list({node.axis(1)});
  if (!axis.is_present()) axis = x.list({-2});
  Term length = node.optional_term(1);
  if (!length.is_present()) {
    length = x.sizes().gather(0, axis);
    if (op.inverse && op.onesided) length = (length - 1) * 2;
  }
  return {x.then(op, {length, axis}).id};
}

// Nothing unless the input is a constant.
std::optional<int64_t> known_count(NodeReader& node, size_t index) {
  const Tensor value = node.constant_input(index);
  return value.defined() && value.numel() == 1 ? std::optional(value.item<int64_t>())
                                               : std::nullopt;
}

ValueIds stft(NodeReader& node) {
  const Term given = node.term(0);
  // Exporters leave out the last axis of a real signal.
  const Term x = given.reshape({given.sizes(0, 2), given.count(2)});
  const Term window = node.optional_term(2);
  Term length = node.optional_term(3);
  std::optional<int64_t> known_length = known_count(node, 3);
  if (length.is_present()) {
    length = length.to(kInt64).flat();
  } else if (window.is_present()) {
    length = window.size(0);
    const std::optional<Shape>& sizes = node.sizes(window.id);
    if (sizes && sizes->size() == 1 && !sizes->front().is_symbolic())
      known_length = sizes->front().value();
  } else {
    length = x.size(1);
  }
  const std::optional<int64_t> known_step = known_count(node, 1);
  Term frames;
  if (known_step && known_length) {
    frames = x.then(ops::Unfold{1, *known_length, *known_step}).move_axis(3, 2);
  } else {
    const Term step = node.term(1).to(kInt64).flat();
    const Term starts = ((x.size(1) - length) / step + 1).range() * step;
    frames = x.gather(1, starts.unsqueeze({1}) + length.range());
  }
  if (window.is_present()) frames = frames * window.reshape({length, 1});
  return {frames.then(ops::Dft{false, node.flag("onesided", true)}, {length, x.list({2})}).id};
}

// a0 - a1 cos(w) + a2 cos(2 w), as w goes round once.
ValueIds cosine_window(NodeReader& node, double a0, double a1, double a2) {
  const Term size = node.term(0).to(kInt64).reshape({1});
  const Term period = (node.flag("periodic", true) ? size : size - 1).to(kFloat64);
  const Term w = size.range().to(kFloat64) * (2 * std::numbers::pi) / period;
  // By the sine, so that the export runs on ONNX Runtime, which has no cosine in float64.
  const auto cosine = [](Term angle) { return (angle + std::numbers::pi / 2).apply(kSin); };
  const Term y = a0 - a1 * cosine(w) + a2 * cosine(w * 2);
  return {y.to(dtype_attribute(node, "output_datatype", kFloat32)).id};
}

ValueIds hann_window(NodeReader& node) { return cosine_window(node, 0.5, 0.5, 0); }
ValueIds hamming_window(NodeReader& node) { return cosine_window(node, 25.0 / 46, 21.0 / 46, 0); }
ValueIds blackman_window(NodeReader& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

// Triangles whose corners are evenly spaced in mels, and rounded down to whole bins.
ValueIds mel_weight_matrix(NodeReader& node) {
  constexpr double kBreakHertz = 700;
  const auto number = [&](size_t index) { return node.term(index).to(kFloat64).reshape({1}); };
  // Mels are proportional to this.
  const auto pitch = [&](size_t index) { return (1 + number(index) / kBreakHertz).apply(kLog); };
  const Term count = node.term(0).to(kInt64).reshape({1}) + 2;
  const Term pitches =
      pitch(3) + count.range().to(kFloat64) * ((pitch(4) - pitch(3)) / count.to(kFloat64));
  const Term corners =
      ((number(1) + 1) * (kBreakHertz * (pitches.apply(kExp) - 1)) / number(2)).apply(kFloor);
  const Term low = corners.slice(0, 0, -2);
  const Term peak = corners.slice(0, 1, -1);
  const Term high = corners.slice(0, 2, INT64_MAX);
  const Term bins =
      (node.term(1).to(kInt64).reshape({1}) / 2 + 1).range().to(kFloat64).unsqueeze({1});
  const Term slopes =
      (bins < peak).choose((bins - low) / (peak - low), (high - bins) / (high - peak));
  const Term y = equal(bins, peak).choose(1, slopes.apply(kRelu));
  const DType dtype = dtype_attribute(node, "output_datatype", kFloat32);
  node.set_output_dtype(0, dtype);
  return {y.to(dtype).id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BlackmanWindow", blackman_window},
    {"DFT", dft},
    {"HammingWindow", hamming_window},
    {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix},
    {"STFT", stft},
});

}  // namespace

Operators signal_operators() { return kOperators; }

}  // namespace revenant::onnx
