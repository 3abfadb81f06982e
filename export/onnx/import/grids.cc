#include "revenant/export/onnx/import/grids.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/interpolation.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/resize.h"

namespace revenant::onnx {
namespace {

using enum ops::UnaryKind;
using Mode = ops::Resize::Mode;

// The neighbours of a point multiply with each axis.
constexpr int64_t kMostAxes = 3;

enum class Padding : uint8_t { kZeros, kBorder, kReflection };

struct Sampler {
  Mode mode = Mode::kLinear;
  Padding padding = Padding::kZeros;
  bool aligns_corners = false;

  struct Tap {
    Term place;
    Term weight;
  };

  // x [batch, channels, ...] at points, which have a [batch, count] coordinate for each spatial
  // axis.
  Term sample(Term x, const std::vector<Term>& coordinates) const {
    std::vector<Tap> taps{{x.list({0}), x.number(1)}};
    for (int64_t axis = 2; const Term coordinate : coordinates) {
      const Term size = x.size(axis++);
      const std::vector<Tap> own = taps_along(coordinate, size.to(x.dtype()));
      std::vector<Tap> combined;
      for (const Tap& outer : taps) {
        for (const Tap& inner : own)
          combined.push_back({outer.place * size + inner.place, outer.weight * inner.weight});
      }
      taps = std::move(combined);
    }
    const Term flat = x.reshape({x.sizes(0, 2), x.count(2)});
    Term sum;
    for (const Tap& tap : taps) {
      const Term places = tap.place.unsqueeze({1}).expand({1, x.size(1), 1});
      const Term part = flat.then(ops::GatherElements{2}, {places}) * tap.weight.unsqueeze({1});
      sum = sum.is_present() ? sum + part : part;
    }
    return sum;
  }

 private:
  // Brings back a coordinate that lies beyond the image's edges.
  Term padded(Term coordinate, Term size) const {
    if (padding == Padding::kZeros) return coordinate;
    const double low = aligns_corners ? 0 : -0.5;
    const Term span = aligns_corners ? (size - 1).apply(ops::BinaryKind::kMaximum, 0x1p-8) : size;
    const Term inward = padding == Padding::kBorder
                            ? coordinate.clamp(0, size - 1)
                            : low + span - ((coordinate - low) % (span * 2) - span).apply(kAbs);
    return ((coordinate < low) | (coordinate > low + span)).choose(inward, coordinate);
  }

  std::vector<Tap> taps_along(Term given, Term size) const {
    const Term coordinate = padded(mode == Mode::kNearest ? given.apply(kRound) : given, size);
    const int64_t reach = mode == Mode::kCubic ? 2 : 1;
    std::vector<Tap> taps;
    for (int64_t offset = 1 - reach; offset <= (mode == Mode::kNearest ? 0 : reach); ++offset) {
      const Term neighbour = coordinate.apply(kFloor) + offset;
      const Term distance = neighbour - coordinate;
      const Term weight =
          mode == Mode::kCubic ? ops::cubic_weight(distance, -0.75) : ops::linear_weight(distance);
      const Term place = padded(neighbour, size).apply(kRound);
      taps.push_back(
          {place.clamp(0, size - 1).to(kInt64), ((place >= 0) & (place < size)).choose(weight, 0)});
    }
    return taps;
  }
};

int64_t checked_axes(int64_t axes) {
  if (axes < 1 || axes > kMostAxes) fail(ErrorKind::kUnsupported, "sampling along ", axes, " axes");
  return axes;
}

// `x`, through a view that refuses another rank.
Term with_rank(Term x, int64_t rank) {
  Ints order(static_cast<size_t>(rank));
  std::iota(order.begin(), order.end(), 0);
  return x.permute(order);
}

// The places along one of `sizes`, broadcast to all of them, as a vector.
Term coordinates_along(Term sizes, int64_t axis, int64_t axes, Term places) {
  Ints later(static_cast<size_t>(axes - 1 - axis));
  std::iota(later.begin(), later.end(), 1);
  return places.unsqueeze(later).expand({sizes}).flat();
}

}  // namespace

ValueIds affine_grid(NodeReader& node) {
  const Term theta = node.term(0);
  const std::optional<Shape>& declared = node.sizes(node.input(1));
  const bool is_known = declared && declared->size() == 1 && !declared->front().is_symbolic();
  const int64_t axes = checked_axes(is_known ? declared->front().value() - 2 : 2);
  const Term sizes = node.term(1).slice(0, 2, INT64_MAX).reshape({axes});
  const bool aligns_corners = node.flag("align_corners");
  // The rows of homogeneous coordinates, the last axis first.
  ValueIds rows;
  for (int64_t axis = axes; axis-- > 0;) {
    const Term count = sizes.slice(0, axis, axis + 1);
    const Term size = count.to(theta.dtype());
    const Term steps = count.range().to(theta.dtype()) * 2;
    const Term places =
        aligns_corners ? (size > 1).choose(steps / (size - 1), 1) : (steps + 1) / size;
    rows.push_back(coordinates_along(sizes, axis, axes, places - 1).unsqueeze({0}).id);
  }
  const Term points = Term{&node, node.add(ops::Concat{}, rows)}.pad(0, 0, 1, 1);
  return {theta.matmul(points).move_axis(1, 2).reshape({theta.size(0), sizes, axes}).id};
}

ValueIds grid_sample(NodeReader& node) {
  static constexpr auto kModes = std::to_array<EnumName>({{Mode::kNearest, "nearest"},
                                                          {Mode::kLinear, "linear"},
                                                          {Mode::kLinear, "bilinear"},
                                                          {Mode::kCubic, "cubic"},
                                                          {Mode::kCubic, "bicubic"}});
  static constexpr auto kPaddings = std::to_array<EnumName>({{Padding::kZeros, "zeros"},
                                                             {Padding::kBorder, "border"},
                                                             {Padding::kReflection, "reflection"}});
  const Sampler sampler{node.choice("mode", kModes, Mode::kLinear),
                        node.choice("padding_mode", kPaddings, Padding::kZeros),
                        node.flag("align_corners")};
  int64_t axes = 2;
  for (const size_t input : {0, 1}) {
    if (const std::optional<Shape>& sizes = node.sizes(node.input(input)))
      axes = checked_axes(std::ssize(*sizes) - 2);
  }
  const Term x = with_rank(node.term(0), axes + 2);
  if (!is_floating_point(x.dtype())) fail(ErrorKind::kUnsupported, "GridSample of ", x.dtype());
  const Term grid = node.term(1).to(x.dtype());
  const Term points = grid.reshape({grid.size(0), grid.count(1, -1), axes});
  std::vector<Term> coordinates;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Term size = x.size(axis + 2).to(x.dtype());
    const Term from_edge = points.select(2, axes - 1 - axis) + 1;
    coordinates.push_back(sampler.aligns_corners ? from_edge / 2 * (size - 1)
                                                 : (from_edge * size - 1) / 2);
  }
  return {sampler.sample(x, coordinates).reshape({x.sizes(0, 2), grid.sizes(1, -1)}).id};
}

ValueIds deformable_conv(NodeReader& node) {
  const Term weight = node.term(1);
  const std::optional<Shape> declared = node.sizes(weight.id);
  const int64_t axes =
      checked_axes(declared ? std::ssize(*declared) - 2 : std::ssize(node.ints("kernel_shape")));
  node.ints("kernel_shape");
  const ops::Window window{node.ints("strides"), node.ints("dilations"), node.ints("pads")};
  const int64_t groups = node.count("group", 1);
  const int64_t offset_groups = node.count("offset_group", 1);
  const Term x = with_rank(node.term(0), axes + 2);
  // Only its sizes are used, but its rule also checks the options.
  const Term places = x.then(ops::Conv{window, groups}, {weight}).sizes(2);
  const auto entry = [](const Ints& values, int64_t axis, int64_t otherwise) {
    return axis < std::ssize(values) ? values[static_cast<size_t>(axis)] : otherwise;
  };
  const Term taps = weight.count(2);
  const Term count = places.reduce(ops::ReduceKind::kProd, {}, true);
  const Term rows = x.size(0) * offset_groups;
  const Term offsets = node.term(2).reshape({rows, taps, axes, count});
  std::vector<Term> coordinates;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Term tap = weight.size(axis + 2).range() * entry(window.dilations, axis, 1);
    const Term start = places.slice(0, axis, axis + 1).range() * entry(window.strides, axis, 1) -
                       entry(window.pads, axis, 0);
    const Term regular = coordinates_along(weight.sizes(2), axis, axes, tap).unsqueeze({1}) +
                         coordinates_along(places, axis, axes, start);
    coordinates.push_back(
        (offsets.select(2, axis) + regular.to(x.dtype())).reshape({rows, taps * count}));
  }
  Term columns =
      Sampler().sample(x.reshape({rows, x.size(1) / offset_groups, x.sizes(2)}), coordinates);
  if (const Term mask = node.optional_term(4); mask.is_present())
    columns = columns * mask.reshape({rows, 1, taps * count});
  Term y = weight.reshape({groups, weight.size(0) / groups, weight.count(1)})
               .matmul(columns.reshape({x.size(0), groups, weight.count(1), count}))
               .reshape({x.size(0), weight.size(0), places});
  if (const Term bias = node.optional_term(3); bias.is_present()) y = y + bias.along(1, y);
  return {y.id};
}

}  // namespace revenant::onnx
