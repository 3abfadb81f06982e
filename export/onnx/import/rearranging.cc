// Operators that put elements in other places.
#include <algorithm>
#include <array>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/composite/signals.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/movement.h"

namespace revenant::onnx {
namespace {

ValueIds depth_to_space(NodeReader& node) {
  enum class Order : uint8_t { kDepthFirst, kChannelFirst };
  static constexpr auto kOrders =
      std::to_array<EnumName>({{Order::kDepthFirst, "DCR"}, {Order::kChannelFirst, "CRD"}});
  const Term x = node.term(0);
  const int64_t block = node.count("blocksize");
  const Term channels = x.size(1) / (block * block);
  const Term blocks =
      node.choice("mode", kOrders, Order::kDepthFirst) == Order::kDepthFirst
          ? x.reshape({x.size(0), block, block, channels, x.sizes(2)}).permute({0, 3, 4, 1, 5, 2})
          : x.reshape({x.size(0), channels, block, block, x.sizes(2)}).permute({0, 1, 4, 2, 5, 3});
  return {blocks.reshape({x.size(0), channels, x.sizes(2) * block}).id};
}

ValueIds space_to_depth(NodeReader& node) {
  const Term x = node.term(0);
  const int64_t block = node.count("blocksize");
  const Term blocks =
      x.reshape({x.sizes(0, 2), x.size(2) / block, block, x.size(3) / block, block});
  return {blocks.permute({0, 3, 5, 1, 2, 4})
              .reshape({x.size(0), x.size(1) * (block * block), x.sizes(2) / block})
              .id};
}

ValueIds center_crop_pad(NodeReader& node) {
  const Term x = node.term(0);
  const Ints listed = node.ints("axes");
  const Term axes = listed.empty() ? Term() : x.list(listed);
  const Term added =
      node.term(1).to(kInt64) - (listed.empty() ? x.sizes() : x.sizes().gather(0, axes));
  const Term before = added / 2;
  return {x.then(ops::Pad{}, {x.list({before, added - before}), x.number(0), axes}).id};
}

ValueIds reverse_sequence(NodeReader& node) {
  const int64_t batch_axis = node.integer("batch_axis", 1);
  const int64_t time_axis = node.integer("time_axis", 0);
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1)
    bad_format("batch_axis and time_axis must be 0 and 1, but are ", batch_axis, " and ",
               time_axis);
  return {reverse_rows(node.term(0).move_axis(batch_axis, 0), node.term(1))
              .move_axis(0, batch_axis)
              .id};
}

ValueIds tensor_scatter(NodeReader& node) {
  enum class Mode : uint8_t { kLinear, kCircular };
  static constexpr auto kModes =
      std::to_array<EnumName>({{Mode::kLinear, "linear"}, {Mode::kCircular, "circular"}});
  const Term cache = node.term(0);
  const Term update = node.term(1);
  const int64_t axis = node.axis(-2);
  Term places = update.size(axis).range().along(axis, update);
  if (const Term starts = node.optional_term(2); starts.is_present())
    places = places + starts.along(0, update);
  if (node.choice("mode", kModes, Mode::kLinear) == Mode::kCircular)
    places = places % cache.size(axis);
  return {cache.then(ops::ScatterElements{axis}, {places.expand({update.sizes()}), update}).id};
}

ValueIds max_unpool(NodeReader& node) {
  const Term x = node.term(0);
  const Ints& kernel = node.required<Ints>("kernel_shape");
  const auto listed = [&](std::string_view name, size_t count, int64_t otherwise) {
    const Ints values = node.ints(name);
    if (!values.empty() && values.size() != count)
      bad_format(name, " needs ", count, " values, but is ", values);
    return x.list(values.empty() ? Ints(count, otherwise) : values);
  };
  const Term pads = listed("pads", 2 * kernel.size(), 0)
                        .reshape({2, kernel.size()})
                        .reduce(ops::ReduceKind::kSum, {0});
  const Term spatial =
      (x.sizes(2) - 1) * listed("strides", kernel.size(), 1) + x.list(kernel) - pads;
  const Term sizes = x.list({x.sizes(0, 2), spatial});
  const Term zeros = x.number(0).expand({sizes.reduce(ops::ReduceKind::kProd, {}, true)});
  const Term y =
      zeros.then(ops::ScatterElements{}, {node.term(1).flat(), x.flat()}).reshape({sizes});
  if (node.optional_input(2) == kAbsent) return {y.id};
  node.annotate(
      "whose output_shape must be what its kernel gives, as runtimes disagree on any other");
  return {y.reshape({node.term(2)}).id};
}

// Each spatial axis is an overlap-add of its own.
ValueIds column_to_image(NodeReader& node) {
  const Term x = node.term(0);
  const Term image = node.term(1);
  const Term block = node.term(2);
  const ops::Window window{node.ints("strides"), node.ints("dilations"), node.ints("pads")};
  size_t axes = std::max({window.strides.size(), window.dilations.size(), window.pads.size() / 2});
  for (const Term list : {image, block}) {
    const std::optional<Shape>& known = node.sizes(list.id);
    if (known && known->size() == 1 && !known->front().is_symbolic())
      axes = static_cast<size_t>(known->front().value());
  }
  if (axes == 0 || axes > kMaxRank / 2)
    fail(ErrorKind::kUnsupported, "Col2Im whose number of axes is not stated, or is over ",
         kMaxRank / 2);
  const auto listed = [&](Ints values, size_t count, int64_t least) {
    if (values.empty()) values.assign(count, least);
    if (values.size() != count || std::ranges::min(values) < least ||
        std::ranges::max(values) > INT32_MAX)
      bad_format("expected ", count, " strides, dilations or pads from ", least, " up, but got ",
                 values);
    return values;
  };
  const Ints strides = listed(window.strides, axes, 1);
  const Ints dilations = listed(window.dilations, axes, 1);
  const Ints pads = listed(window.pads, 2 * axes, 0);
  const Term padded = image + x.list(pads).reshape({2, axes}).reduce(ops::ReduceKind::kSum, {0});
  const Term frames = (padded - (block - 1) * x.list(dilations) - 1) / x.list(strides) + 1;
  // [batch, channels, taps of each axis, frames of each axis]. Each turn takes one of either kind,
  // and puts an axis of the image at the end.
  Term y = x.reshape(
      {x.size(0), x.size(1) / block.reduce(ops::ReduceKind::kProd, {}, true), block, frames});
  for (size_t axis = 0; axis < axes; ++axis) {
    y = y.move_axis(static_cast<int64_t>(2 + axes - axis), -1).move_axis(2, -1);
    if (const int64_t dilation = dilations[axis]; dilation > 1) {
      y = y.unsqueeze({-1})
              .pad(-1, 0, dilation - 1, 0)
              .reshape({y.sizes(0, -1), y.size(-1) * dilation})
              .slice(-1, 0, 1 - dilation);
    }
    y = y.then(ops::OverlapAdd{strides[axis]});
    y = y.pad(-1, 0, padded.slice(0, axis, axis + 1) - y.size(-1), 0)
            .slice(-1, pads[axis], image.slice(0, axis, axis + 1) + pads[axis]);
  }
  return {y.id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CenterCropPad", center_crop_pad},
    {"Col2Im", column_to_image},
    {"DepthToSpace", depth_to_space},
    {"MaxUnpool", max_unpool, "`output_shape` must be what the kernel gives"},
    {"ReverseSequence", reverse_sequence},
    {"SpaceToDepth", space_to_depth},
    {"TensorScatter", tensor_scatter},
});

}  // namespace

Term reverse_rows(Term x, Term lengths) {
  const Term times = x.size(1).range();
  const Term ends = lengths.to(kInt64).unsqueeze({1});
  return x.then(ops::GatherND{1}, {(times < ends).choose(ends - 1 - times, times).unsqueeze({2})});
}

Operators rearranging_operators() { return kOperators; }

}  // namespace revenant::onnx
