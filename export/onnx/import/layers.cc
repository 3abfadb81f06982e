#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/composite/einsum.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/normalization.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/ops/windows.h"

namespace revenant::onnx {
namespace {

using enum ops::Unary::Kind;
using enum ops::Binary::Kind;
using ReduceKind = ops::Reduce::Kind;

ValueIds matmul(NodeReader& node) {
  return {node.add(ops::MatMul{}, {node.input(0), node.input(1)})};
}

ValueId scaled(NodeReader& node, ValueId x, double factor) {
  if (factor == 1) return x;
  if (!is_floating_point(node.dtype(x)) && factor != std::trunc(factor)) {
    fail(ErrorKind::kUnsupported, "Gemm on integers with a fractional alpha or beta");
  }
  return node.apply_number(kMul, x, factor);
}

// Whether `c` is known to have one element for each column of the product.
bool is_bias_of(const NodeReader& node, ValueId c, ValueId b, bool b_is_transposed) {
  const std::optional<Shape>& bias = node.sizes(c);
  const std::optional<Shape>& weight = node.sizes(b);
  return bias && weight && bias->size() == 1 && weight->size() == 2 &&
         bias->front().same_as((*weight)[b_is_transposed ? 0 : 1]);
}

ValueIds gemm(NodeReader& node) {
  const auto transposed = [&](ValueId x) { return node.add(ops::Permute{{1, 0}}, {x}); };
  const ValueId a = node.flag("transA") ? transposed(node.input(0)) : node.input(0);
  const ValueId b = node.input(1);
  const bool b_is_transposed = node.flag("transB");
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  const ValueId given = node.optional_input(2);
  const ValueId c = beta == 0 ? kAbsent : given;

  const bool is_float = is_floating_point(node.dtype(a));
  if (is_float && alpha == 1 && beta == 1 && c != kAbsent &&
      is_bias_of(node, c, b, b_is_transposed)) {
    return {node.add(ops::Linear{}, {a, b_is_transposed ? b : transposed(b), c})};
  }
  ValueId y = is_float && b_is_transposed
                  ? node.add(ops::Linear{}, {a, b})
                  : node.add(ops::MatMul{}, {a, b_is_transposed ? transposed(b) : b});
  y = scaled(node, y, alpha);
  return {c == kAbsent ? y : node.apply(kAdd, y, scaled(node, c, beta))};
}

enum class AutoPad : uint8_t { kNotSet, kSameUpper, kSameLower, kValid };
constexpr auto kAutoPads = std::to_array<EnumName>({
    {AutoPad::kNotSet, "NOTSET"},
    {AutoPad::kSameUpper, "SAME_UPPER"},
    {AutoPad::kSameLower, "SAME_LOWER"},
    {AutoPad::kValid, "VALID"},
});

// `x`, through a view that fails unless the axes from `first` on have the given sizes.
ValueId with_checked_sizes(NodeReader& node, ValueId x, size_t first, const Ints& sizes) {
  const std::optional<Shape> known = node.sizes(x);
  if (known && known->size() == first + sizes.size() &&
      same_shape(std::span(*known).subspan(first), to_shape(sizes))) {
    return x;
  }
  if (known && std::ranges::none_of(*known, &Dim::is_symbolic)) {
    bad_format("kernel_shape is ", sizes, ", but the weight is ", *known);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    x = node.add(ops::Split{static_cast<int64_t>(first + i), 1}, {x, node.list({sizes[i]})});
  }
  return x;
}

ValueIds conv_operands(NodeReader& node) {
  const Ints kernel = node.ints("kernel_shape");
  const ValueId x = node.input(0);
  const ValueId weight = node.input(1);
  return {x, kernel.empty() ? weight : with_checked_sizes(node, weight, 2, kernel),
          node.optional_input(2)};
}

ValueIds conv(NodeReader& node) {
  const ops::Conv op{window_of(node), node.integer("group", 1)};
  return {node.add(op, conv_operands(node))};
}

ValueIds conv_transpose(NodeReader& node) {
  ops::ConvTranspose op{window_of(node), node.integer("group", 1), node.ints("output_padding"),
                        node.ints("output_shape")};
  // Some writers put the batch and the channels before the spatial sizes.
  const std::optional<Shape>& weight = node.sizes(node.input(1));
  const size_t rank = weight ? weight->size() : node.ints("kernel_shape").size() + 2;
  if (rank > 2 && op.output_sizes.size() == rank) {
    op.output_sizes.erase(op.output_sizes.begin(), op.output_sizes.begin() + 2);
  }
  if (!op.output_sizes.empty()) op.window.pads.clear();  // ONNX says that they are then ignored.
  return {node.add(op, conv_operands(node))};
}

ops::Pool pool_of(NodeReader& node, ops::Pool::Kind kind) {
  const Ints& kernel = node.required<Ints>("kernel_shape");
  if (kernel.empty()) bad_format("kernel_shape is empty");
  return {kind, kernel, window_of(node), node.flag("ceil_mode")};
}

ValueIds average_pool(NodeReader& node) {
  ops::Pool op = pool_of(node, ops::Pool::Kind::kAverage);
  op.count_include_pad = node.flag("count_include_pad");
  return {node.add(op, {node.input(0)})};
}

ValueIds max_pool(NodeReader& node) {
  ops::Pool op = pool_of(node, ops::Pool::Kind::kMax);
  const bool column_major = node.flag("storage_order");
  if (!node.wants_output(1)) return {node.add(op, {node.input(0)})};
  op.indices = column_major ? ops::Pool::Indices::kColumnMajor : ops::Pool::Indices::kRowMajor;
  return node.add_many(op, {node.input(0)}, 2);
}

template <ops::Pool::Kind kKind>
ValueIds global_pool(NodeReader& node) {
  return {node.add(ops::Pool{kKind}, {node.input(0)})};
}

double epsilon_of(NodeReader& node) { return node.real("epsilon", 1e-5F); }

// The dtype of the statistics. They are computed in the input's dtype, which is never narrower
// than the default.
DType stash_type_of(NodeReader& node) {
  const int64_t code = node.integer("stash_type", code_of(kFloat32));
  const std::optional<DType> dtype = dtype_from_code(code);
  if (dtype != kFloat32 && dtype != kFloat64) {
    fail(ErrorKind::kUnsupported, "dtype ", type_name(code), " as a stash_type");
  }
  return *dtype;
}

ValueIds layer_norm(NodeReader& node) {
  const DType stash_type = stash_type_of(node);
  const ops::LayerNorm op{node.integer("axis", -1), epsilon_of(node),
                          node.wants_output(1) || node.wants_output(2)};
  ValueIds results = node.add_many(op, {node.input(0), node.input(1), node.optional_input(2)},
                                   op.statistics ? 3 : 1);
  for (size_t i = 1; i < results.size(); ++i) {
    results[i] = node.cast(results[i], stash_type);
    node.set_output_dtype(i, stash_type);
  }
  return results;
}

ValueIds rms_norm(NodeReader& node) {
  stash_type_of(node);
  const ValueId x = node.input(0);
  const ValueId rows = node.add(ops::Flatten{node.integer("axis", -1)}, {x});
  const ValueId power = node.add(ops::Reduce{ReduceKind::kMean, true},
                                 {node.apply(kMul, rows, rows), node.list({1})});
  const ValueId norm = node.apply(kSqrt, node.apply_number(kAdd, power, epsilon_of(node)));
  const ValueId y =
      node.add(ops::Reshape{}, {node.apply(kDiv, rows, norm), node.add(ops::ShapeOf{}, {x})});
  const ValueId scale = node.input(1);
  node.set_output_dtype(0, node.given_dtype(1));
  return {node.apply(kMul, node.cast(y, node.dtype(scale)), scale)};
}

ValueIds instance_norm(NodeReader& node) {
  const ValueId normal = node.add(ops::LayerNorm{2, epsilon_of(node)}, {node.input(0)});
  return {node.add(ops::BatchNorm{}, {normal, node.input(1), node.input(2)})};
}

// The scale and bias were per group until opset 21, and are per channel since.
ValueIds group_norm(NodeReader& node) {
  stash_type_of(node);
  const ValueId x = node.input(0);
  const int64_t groups = node.required<int64_t>("num_groups");
  if (groups < 1) bad_format("num_groups must be positive, not ", groups);
  const auto affine = [&](ValueId y) {
    return node.add(ops::BatchNorm{}, {y, node.input(1), node.input(2)});
  };
  ValueId y = node.add(ops::Reshape{true}, {x, node.list({0, groups, -1})});
  y = node.add(ops::LayerNorm{2, epsilon_of(node)}, {y});
  if (node.opset() < 21) y = affine(y);
  y = node.add(ops::Reshape{}, {y, node.add(ops::ShapeOf{}, {x})});
  return {node.opset() < 21 ? y : affine(y)};
}

// Normalises by the batch's own statistics, and gives the running ones after them.
ValueIds train_batch_norm(NodeReader& node, const ops::BatchNorm& op, const ValueIds& in,
                          double momentum) {
  const ValueId rows = node.add(ops::Reshape{true}, {in[0], node.list({0, 0, -1})});
  const auto average = [&](ValueId x) {
    return node.add(ops::Reduce{ReduceKind::kMean}, {x, node.list({0, 2})});
  };
  const auto updated = [&](ValueId running, ValueId current) {
    const ValueId kept = node.apply_number(kMul, running, momentum);
    return node.apply(kAdd, kept, node.apply_number(kMul, current, 1 - momentum));
  };
  const ValueId mean = average(rows);
  const ValueId centred =
      node.apply(kSub, rows, node.add(ops::Unsqueeze{}, {mean, node.list({1})}));
  const ValueId variance = average(node.apply(kMul, centred, centred));
  return {node.add(op, {in[0], in[1], in[2], mean, variance}), updated(in[3], mean),
          updated(in[4], variance)};
}

ValueIds batch_norm(NodeReader& node) {
  ValueIds in{node.input(0)};
  for (size_t i = 1; i < 5; ++i) in.push_back(node.cast(node.input(i), node.dtype(in[0])));
  const ops::BatchNorm op{epsilon_of(node)};
  const double momentum = node.real("momentum", 0.9F);
  if (!node.flag("spatial", true))
    fail(ErrorKind::kUnsupported, "BatchNormalization with spatial=0");
  if (node.opset() < 14 && node.wants_output(1)) {
    fail(ErrorKind::kUnsupported, "BatchNormalization in training mode before opset 14");
  }
  for (const size_t statistic : {1, 2}) node.set_output_dtype(statistic, node.given_dtype(3));
  if (node.flag("training_mode")) return train_batch_norm(node, op, in, momentum);
  return {node.add(op, in)};
}

// The sum of each window. An average would not count what ceil_mode adds beyond the padding.
Term window_sums(NodeReader& node, Term x) {
  ops::Pool op = pool_of(node, ops::Pool::Kind::kAverage);
  op.count_include_pad = true;
  double taps = 1;
  for (const int64_t size : op.kernel) taps *= static_cast<double>(size);
  const Term means = x.then(op);
  const size_t axes = op.kernel.size();
  if (!std::exchange(op.ceil_mode, false) || op.window.strides.size() != axes ||
      op.window.padding != ops::Window::Padding::kExplicit)
    return means * taps;
  op.window.pads.resize(2 * axes);
  for (size_t axis = 0; axis < axes; ++axis)
    op.window.pads[axes + axis] =
        (Dim(op.window.pads[axes + axis]) + op.window.strides[axis] - 1).value();
  return x.then(op).then(ops::Slice{}, {x.list(Ints(axes + 2, 0)), means.sizes()}) * taps;
}

template <bool kIsGlobal>
ValueIds lp_pool(NodeReader& node) {
  const auto p = static_cast<double>(node.count("p", 2));
  const Term x = node.term(0).apply(kAbs).apply(kPow, p);
  const Term sums = kIsGlobal
                        ? x.then(ops::Pool{ops::Pool::Kind::kAverage}) * x.count(2).to(x.dtype())
                        : window_sums(node, x);
  return {sums.apply(kPow, 1 / p).id};
}

ValueIds lp_normalization(NodeReader& node) {
  const Term x = node.term(0);
  const int64_t p = node.count("p", 2);
  if (p > 2) bad_format("p must be 1 or 2, not ", p);
  const Ints axes{node.axis(-1)};
  const Term norm = p == 1 ? x.apply(kAbs).reduce(ReduceKind::kSum, axes, true)
                           : x.reduce(ReduceKind::kL2, axes, true);
  return {equal(norm, 0).choose(0, x / norm).id};
}

ValueIds mean_variance_normalization(NodeReader& node) {
  const Term x = node.term(0);
  const Ints axes = node.ints("axes").empty() ? Ints{0, 2, 3} : node.ints("axes");
  const Term centred = x - x.reduce(ReduceKind::kMean, axes, true);
  const Term variance = (centred * centred).reduce(ReduceKind::kMean, axes, true);
  return {(centred / (variance.apply(kSqrt) + 1e-9)).id};
}

ValueIds local_response_normalization(NodeReader& node) {
  const Term x = node.term(0);
  const int64_t size = node.count("size");
  const Term power = (x * x)
                         .pad(1, (size - 1) / 2, size / 2, 0)
                         .then(ops::Unfold{1, size})
                         .reduce(ReduceKind::kMean, {-1});
  const Term base = power * node.real("alpha", 1e-4F) + node.real("bias", 1);
  return {(x / base.apply(kPow, node.real("beta", 0.75))).id};
}

ValueIds einsum(NodeReader& node) {
  const ops::Einsum op{node.required<std::string>("equation")};
  op.check_equation(node.operands().size());
  return {node.add(op, node.inputs())};
}

// Gaussian elimination with partial pivoting, one column at each step of a Scan.
ValueIds determinant(NodeReader& node) {
  const Term x = node.term(0);
  const Term rows = x.size(-1).range();
  // The first reshape refuses a matrix that is not square.
  const NodeReader::Terms start{x.reshape({x.sizes(0, -2), x.size(-1), x.size(-1)}),
                                x.number(1).expand({x.sizes(0, -2)})};
  const auto eliminate = [&](const NodeReader::Terms& in) -> NodeReader::Terms {
    const Term k = in[2];
    const Term best = (rows >= k)
                          .choose(in[0].gather(-1, k).apply(kAbs), -1)
                          .then(ops::ArgReduce{true, -1, true});
    const Term order = equal(rows, k).choose(best, equal(rows, best).choose(k, rows));
    const Term a =
        in[0].then(ops::GatherElements{-2}, {order.unsqueeze({-1}).expand({in[0].sizes()})});
    const Term pivot_row = a.gather(-2, k);
    const Term pivot = pivot_row.gather(-1, k).unsqueeze({-1});
    const Term factors = ((rows <= k) | equal(pivot, 0)).choose(0, a.gather(-1, k) / pivot);
    return {a - factors.unsqueeze({-1}) * pivot_row.unsqueeze({-2}),
            in[1] * equal(best, k).choose(pivot, pivot.apply(kNeg)).squeeze(-1)};
  };
  return {node.scan(start, {rows}, eliminate)[1].id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", average_pool, "1 to 3 spatial axes"},
    {"BatchNormalization", batch_norm, "Training mode only from opset 14"},
    {"Conv", conv, "1 to 3 spatial axes"},
    {"ConvTranspose", conv_transpose, "1 to 3 spatial axes"},
    {"Det", determinant},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"GlobalAveragePool", global_pool<ops::Pool::Kind::kAverage>},
    {"GlobalLpPool", lp_pool<true>},
    {"GlobalMaxPool", global_pool<ops::Pool::Kind::kMax>},
    {"GroupNormalization", group_norm},
    {"InstanceNormalization", instance_norm},
    {"LRN", local_response_normalization},
    {"LayerNormalization", layer_norm, "Computed in float32, or in float64 for such input"},
    {"LpNormalization", lp_normalization},
    {"LpPool", lp_pool<false>, "1 to 3 spatial axes"},
    {"MatMul", matmul},
    {"MaxPool", max_pool, "1 to 3 spatial axes"},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", rms_norm},
    {"SimplifiedLayerNormalization", rms_norm, "ONNX Runtime's name for `RMSNormalization`"},
});

}  // namespace

ops::Window window_of(NodeReader& node) {
  ops::Window window{node.ints("strides"), node.ints("dilations"), node.ints("pads")};
  const AutoPad mode = node.choice("auto_pad", kAutoPads, AutoPad::kNotSet);
  if (mode == AutoPad::kNotSet) return window;
  if (std::ranges::any_of(window.pads, [](int64_t pad) { return pad != 0; })) {
    bad_format("has both auto_pad and pads ", window.pads);
  }
  window.pads.clear();
  if (mode == AutoPad::kSameUpper) window.padding = ops::Window::Padding::kSameUpper;
  if (mode == AutoPad::kSameLower) window.padding = ops::Window::Padding::kSameLower;
  return window;
}

Operators layer_operators() { return kOperators; }

}  // namespace revenant::onnx
