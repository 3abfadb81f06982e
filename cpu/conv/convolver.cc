#include "revenant/cpu/conv/convolver.h"

#include <algorithm>
#include <cmath>

#include "revenant/base/thread_pool.h"
#include "revenant/cpu/conv/row_tiles.h"

namespace revenant::cpu {
namespace {

// From the first tap that meets the input at some output, to the last. Smaller inputs need no more.
IndexRange live_taps(const WindowAxis& axis) {
  const int64_t first = axis.taps_inside(axis.out - 1).first;
  const int64_t end = axis.taps_inside(0).end;
  return {first, std::max(first, end)};
}

bool is_empty(const ConvGeometry& geometry) {
  return geometry.batch == 0 || geometry.out_channels == 0 || geometry.in_channels == 0 ||
         std::ranges::any_of(geometry.axes, [](const WindowAxis& axis) {
           return axis.out == 0 || axis.taps == 0 || axis.in == 0;
         });
}

// Whether a padded copy would be mostly zeros that no window meets.
bool is_sparse(const ConvGeometry& geometry) {
  double padded = 1;
  double inputs = 1;
  double windows = 1;
  for (const WindowAxis& axis : geometry.axes) {
    padded *= static_cast<double>(axis.extent());
    inputs *= static_cast<double>(axis.in);
    windows *= static_cast<double>(axis.out) * static_cast<double>(axis.taps);
  }
  return padded > 8 * (inputs + windows) + 4096;
}

// Compares estimates of the two methods' times, counted in vector multiplications.
bool prefers_direct(const ConvGeometry& geometry, bool constant_weights) {
  const WindowAxes& axes = geometry.axes;
  if (axes[2].stride > kMaxDirectStride) return false;
  const auto lanes = static_cast<double>(row_kernels().lanes);
  const auto depth = static_cast<double>(geometry.depth());
  const auto channels = static_cast<double>(geometry.out_channels);
  const auto row = static_cast<double>(axes[2].out * (axes[2].taps == 1 ? axes[1].out : 1));
  const auto positions = static_cast<double>(geometry.positions());
  // Unpacked weights that outgrow the first cache are slower to read.
  const double uncached = depth * channels > 8192 ? 1.2 : 1;
  // Each sum waits for its previous addition, so a tile of fewer than eight is no quicker.
  const double sums = channels * std::ceil(row / lanes);
  const double tile = geometry.groups > 1 ? sums : std::max(sums, 8.0);
  const double direct = positions / row * tile * (depth + 4) * uncached;
  const double copies = 8 / lanes * positions * (depth + channels) + 200;
  const double packing = constant_weights ? 0 : depth * channels;
  return direct < positions * (depth + 4) * std::ceil(channels / lanes) + copies + packing;
}

// Whether the channels of a depthwise convolution fill vectors better than its rows do.
bool prefers_depthwise(const ConvGeometry& geometry) {
  if (geometry.in_channels != 1 || geometry.out_channels != 1 || geometry.groups < 4) return false;
  const WindowAxis& row = geometry.axes[2];
  const int64_t lanes = row_kernels().lanes;
  return row.stride > kMaxDirectStride || geometry.x_channel == 1 ||
         row.out < std::min(geometry.groups, lanes) * 3 / 4;
}

std::unique_ptr<ConvMethod> best_method(const ConvGeometry& geometry,
                                        const KernelRequest& request) {
  const bool constant_weights = request.operands[1].data != nullptr;
  if (constant_weights && prefers_depthwise(geometry)) return depthwise_method(geometry, request);
  return prefers_direct(geometry, constant_weights) ? direct_method(geometry, request.activation)
                                                    : product_method(geometry, request);
}

}  // namespace

Convolver::Convolver(const ConvGeometry& geometry, const KernelRequest& request, bool fixed_padding)
    : activation_(request.activation), fixed_padding_(fixed_padding && !is_empty(geometry)) {
  for (size_t i = 0; i < 3; ++i) {
    live_taps_[i] = live_taps(geometry.axes[i]);
    one_output_[i] = geometry.axes[i].out == 1;
  }
  whole_ = simplified(geometry);
  if (is_empty(whole_) || is_sparse(whole_)) return;
  choose_piece();
  method_ = best_method(piece(whole_, 0, 0), request);
  scratch_floats_ = method_->scratch_floats();
  if (!one_piece_) threads_ = request.threads;
}

ConvGeometry Convolver::simplified(ConvGeometry geometry) const {
  for (size_t i = 0; i < 3 && fixed_padding_; ++i) {
    WindowAxis& axis = geometry.axes[i];
    geometry.w_first += live_taps_[i].first * axis.w_step;
    axis.pad -= live_taps_[i].first * axis.dilation;
    axis.taps = live_taps_[i].size();
    if (!one_output_[i]) continue;
    // One window: its taps are all the input that there is.
    geometry.x_first -= axis.pad * axis.x_step;
    axis.in = axis.taps_inside(0).end;
    axis.x_step *= axis.dilation;
    axis.stride = axis.dilation = 1;
    axis.pad = 0;
  }
  // Axes with one output go outermost, which leaves the longest rows.
  const WindowAxes axes = geometry.axes;
  size_t next = 0;
  for (const bool single : {true, false}) {
    for (size_t i = 0; i < 3; ++i) {
      if (one_output_[i] == single) geometry.axes[next++] = axes[i];
    }
  }
  return geometry;
}

void Convolver::choose_piece() {
  // A piece's inputs and outputs fit the second cache, unless it would then be too short to repay
  // reading the weights.
  constexpr int64_t kPieceFloats = int64_t{32} * 1024;
  constexpr int64_t kLeastPositions = 192;
  constexpr int64_t kWholeTiles = 48;
  const int64_t channels = whole_.groups * (whole_.in_channels + whole_.out_channels);
  const int64_t positions =
      std::max(kLeastPositions, kPieceFloats / std::max(channels, whole_.depth()));
  const int64_t per_item = volume(whole_.axes, &WindowAxis::out);
  while (cut_axis_ < 2 && whole_.axes[cut_axis_].out == 1) ++cut_axis_;
  const int64_t length = whole_.axes[cut_axis_].out;
  piece_items_ = std::clamp<int64_t>(positions / per_item, 1, whole_.batch);
  piece_length_ = divide_up(length, divide_up(per_item, positions));
  if (cut_axis_ == 2) piece_length_ = divide_up(piece_length_, kWholeTiles) * kWholeTiles;
  one_piece_ = piece_items_ == whole_.batch && piece_length_ >= length;
}

ConvGeometry Convolver::piece(ConvGeometry whole, int64_t item, int64_t position) const {
  whole.batch = std::min(piece_items_, whole.batch - item);
  whole.x_first += item * whole.x_item;
  WindowAxis& axis = whole.axes[cut_axis_];
  whole.y_first += item * whole.y_item + position * axis.y_step;
  axis.out = std::min(piece_length_, axis.out - position);
  axis.pad -= position * axis.stride;
  return whole;
}

void Convolver::run(const KernelCall& call) const {
  if (!one_piece_) return run_pieces(whole_, call);
  method_->run(nullptr, tensors_of<float>(call), reinterpret_cast<float*>(call.scratch));
}

void Convolver::run(const ConvGeometry& geometry, const KernelCall& call) const {
  run_pieces(simplified(geometry), call);
}

void Convolver::run_pieces(const ConvGeometry& whole, const KernelCall& call) const {
  const ConvTensors<float> tensors = tensors_of<float>(call);
  // An empty convolution reads no weight, so it does not matter if they were packed.
  if (!method_ || is_empty(whole)) return convolve_plainly(whole, false, activation_, tensors);
  const int64_t cuts = divide_up(whole.axes[cut_axis_].out, piece_length_);
  const int64_t count = divide_up(whole.batch, piece_items_) * cuts;
  const auto run_piece = [&](int64_t index, int worker) {
    const ConvGeometry part =
        piece(whole, index / cuts * piece_items_, index % cuts * piece_length_);
    method_->run(&part, tensors, reinterpret_cast<float*>(call.scratch) + worker * scratch_floats_);
  };
  if (count > 1 && call.pool != nullptr && call.pool->size() <= threads_) {
    return call.pool->parallel_for(count, run_piece);
  }
  for (int64_t index = 0; index < count; ++index) run_piece(index, 0);
}

}  // namespace revenant::cpu
