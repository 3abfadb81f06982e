#pragma once

#include <memory>

#include "revenant/cpu/conv/method.h"

namespace revenant::cpu {

// A float32 convolution that is not transposed. It drops the taps that only ever meet padding,
// picks a method from the sizes, and gives it pieces that fit the cache.
class Convolver {
 public:
  // `fixed_padding` says that the taps, and the padding before each axis, are the same at every
  // size.
  Convolver(const ConvGeometry& geometry, const KernelRequest& request, bool fixed_padding);

  // At the sizes that it was made for.
  void run(const KernelCall& call) const;
  // At those or smaller ones.
  void run(const ConvGeometry& geometry, const KernelCall& call) const;

  size_t scratch_bytes() const { return scratch_floats_ * threads_ * sizeof(float); }
  bool reads_weights() const { return !method_ || method_->reads_weights(); }

 private:
  ConvGeometry simplified(ConvGeometry geometry) const;
  void choose_piece();
  ConvGeometry piece(ConvGeometry whole, int64_t item, int64_t position) const;
  void run_pieces(const ConvGeometry& whole, const KernelCall& call) const;

  FusedActivation activation_;
  bool fixed_padding_;
  std::array<IndexRange, 3> live_taps_;
  std::array<bool, 3> one_output_;
  ConvGeometry whole_;
  // A piece has so many items, and so many outputs along one axis.
  int64_t piece_items_ = 0;
  size_t cut_axis_ = 0;
  int64_t piece_length_ = 0;
  bool one_piece_ = false;
  int threads_ = 1;
  int64_t scratch_floats_ = 0;          // For each thread.
  std::unique_ptr<ConvMethod> method_;  // Null where only plain loops will do.
};

}  // namespace revenant::cpu
