#pragma once

#include <optional>

#include "revenant/cpu/conv/placed_copy.h"

namespace revenant::cpu {

// The copies between one group's tensors and buffers whose innermost axis is the channel. Each is
// left out if strides can stand in for it.
class ChannelsLast {
 public:
  // The input is copied if it is padded, or if `turn` asks for it.
  ChannelsLast(const ConvGeometry& geometry, bool turn);

  // The sizes of the buffers.
  static int64_t input_floats(const ConvGeometry& geometry);
  static int64_t output_floats(const ConvGeometry& geometry);

  // The strides of the input that read() gives: between windows, between taps, between channels.
  const Loop<1>& positions() const { return positions_; }
  const Loop<1>& taps() const { return taps_; }
  int64_t channel_stride() const { return channel_stride_; }
  // Between the rows of sums.
  int64_t row_stride() const { return row_stride_; }

  // Zeroes the padding, once for all groups.
  void clear(float* buffer) const;
  // The first window.
  const float* read(const float* x, float* buffer) const;
  // Where the sums go, one row for each position.
  float* sums(float* y, float* buffer) const { return output_ ? buffer : y; }
  // Takes the sums to the result.
  void write(float* y, const float* buffer) const {
    if (output_) output_->run(y, buffer);
  }

 private:
  void plan_input(ConvGeometry& geometry);
  void plan_output(const ConvGeometry& geometry);

  int64_t x_origin_ = 0;
  int64_t zeros_ = 0;
  int64_t channel_stride_;
  int64_t row_stride_ = 0;
  Loop<1> positions_;
  Loop<1> taps_;
  std::optional<PlacedCopy> input_;
  std::optional<PlacedCopy> output_;
};

}  // namespace revenant::cpu
