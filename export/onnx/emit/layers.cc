#include <algorithm>

#include "revenant/export/onnx/emit/ops.h"

namespace revenant::onnx {
namespace {

using Padding = ops::Window::Padding;

void append_list(const char* name, const Ints& values, AttributeDefs& attributes) {
  if (!values.empty()) attributes.push_back({name, values});
}

AttributeDefs window_attributes(const ops::Window& window) {
  AttributeDefs attributes;
  append_list("strides", window.strides, attributes);
  append_list("dilations", window.dilations, attributes);
  if (window.padding == Padding::kExplicit) {
    append_list("pads", window.pads, attributes);
  } else {
    const char* mode = window.padding == Padding::kSameUpper ? "SAME_UPPER" : "SAME_LOWER";
    attributes.push_back({"auto_pad", std::string(mode)});
  }
  return attributes;
}

// ONNX Runtime refuses auto_pad with dilations. At stride 1 the padding follows from the kernel.
ops::Window with_explicit_pads(ops::Window window, const Ints& kernel) {
  const auto is_one = [](int64_t value) { return value == 1; };
  if (window.padding == Padding::kExplicit || kernel.empty() ||
      window.dilations.size() != kernel.size() || !std::ranges::all_of(window.strides, is_one)) {
    return window;
  }
  Ints pads(2 * kernel.size());
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    pads[axis] = window.pad_before(axis, 1, 1, kernel[axis]);
    pads[kernel.size() + axis] = window.pad_after(axis, 1, 1, kernel[axis]);
  }
  return {window.strides, window.dilations, pads};
}

// Empty unless the weight's spatial sizes are numbers.
Ints kernel_of(const NodeWriter& in) {
  Ints kernel;
  for (size_t axis = 2; const std::optional<Dim> size = in.size(1, axis); ++axis) {
    if (size->is_symbolic()) return {};
    kernel.push_back(size->value());
  }
  return kernel;
}

// `value`, repeated over the axes of operand 0 from `start` to `end`.
std::string filled(const NodeWriter& in, double value, int64_t start, int64_t end) {
  return in.out.add("Expand",
                    {in.out.scalar(value, in.dtype(0)), in.out.shape(in.operand(0), start, end)});
}

}  // namespace

Names emit(const ops::MatMul& /*op*/, const NodeWriter& in) {
  return {in.out.add("MatMul", in.operands())};
}

// The weight keeps its layout, so that a tied one is written once. Runtimes fold the Transpose.
Names emit(const ops::Linear& /*op*/, const NodeWriter& in) {
  if (in.rank(0) == 2) return {in.out.add("Gemm", in.operands(), {flag("transB", true)})};
  const std::string weight = in.out.transpose(in.operand(1), {1, 0});
  const std::string y = in.out.add("MatMul", {in.operand(0), weight});
  return {in.has(2) ? in.out.add("Add", {y, in.operand(2)}) : y};
}

AttributeDefs attributes_of(const ops::Conv& op, const NodeWriter& in) {
  const Ints kernel = kernel_of(in);
  AttributeDefs attributes = window_attributes(with_explicit_pads(op.window, kernel));
  append_list("kernel_shape", kernel, attributes);
  attributes.push_back({"group", op.groups});
  return attributes;
}

Names emit(const ops::Conv& op, const NodeWriter& in) {
  return {in.out.add("Conv", in.operands(), attributes_of(op, in))};
}

Names emit(const ops::ConvTranspose& op, const NodeWriter& in) {
  AttributeDefs attributes = window_attributes(op.window);
  append_list("kernel_shape", kernel_of(in), attributes);
  append_list("output_padding", op.output_padding, attributes);
  append_list("output_shape", op.output_sizes, attributes);
  attributes.push_back({"group", op.groups});
  return {in.out.add("ConvTranspose", in.operands(), attributes)};
}

Names emit(const ops::Pool& op, const NodeWriter& in) {
  const bool is_max = op.kind == ops::Pool::Kind::kMax;
  if (op.kernel.empty()) {
    return {in.out.add(is_max ? "GlobalMaxPool" : "GlobalAveragePool", in.operands())};
  }
  AttributeDefs attributes = window_attributes(with_explicit_pads(op.window, op.kernel));
  attributes.push_back({"kernel_shape", op.kernel});
  attributes.push_back(flag("ceil_mode", op.ceil_mode));
  attributes.push_back(is_max
                           ? flag("storage_order", op.indices == ops::Pool::Indices::kColumnMajor)
                           : flag("count_include_pad", op.count_include_pad));
  const DType given = in.dtype(0);
  const DType dtype = is_floating_point(given) || given == kUInt8 ? given : kFloat64;
  Names results = in.out.add_many(is_max ? "MaxPool" : "AveragePool", {in.operand_as(0, dtype)},
                                  attributes, in.node.results.size());
  results[0] = in.out.cast(results[0], dtype, given);
  return results;
}

Names emit(const ops::LayerNorm& op, const NodeWriter& in) {
  const std::string scale = in.has(1) ? in.operand(1) : filled(in, 1, op.axis, INT64_MAX);
  Names results = in.out.add_many("LayerNormalization", {in.operand(0), scale, in.operand(2)},
                                  {{"axis", op.axis}, {"epsilon", op.eps}}, in.node.results.size());
  for (size_t i = 1; i < results.size(); ++i) {
    results[i] = in.out.cast(results[i], kFloat32, in.dtype(0));
  }
  return results;
}

Names emit(const ops::BatchNorm& op, const NodeWriter& in) {
  Names inputs{in.operand(0)};
  for (const double neutral : {1.0, 0.0, 0.0, 1.0}) {
    const size_t index = inputs.size();
    inputs.push_back(in.has(index) ? in.operand(index) : filled(in, neutral, 1, 2));
  }
  return {in.out.add("BatchNormalization", inputs, {{"epsilon", in.has(4) ? op.eps : 0.0}})};
}

}  // namespace revenant::onnx
