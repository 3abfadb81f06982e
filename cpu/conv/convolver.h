#pragma once

#include <memory>

#include "revenant/base/addressable.h"
#include "revenant/cpu/conv/method.h"
#include "revenant/cpu/conv/region.h"

namespace revenant::cpu {

// Work on a convolution's result that is done piece by piece, while each is in the cache.
class PieceFinisher {
 public:
  struct Piece {
    float* data;   // Dense, and free to overwrite.
    float* spare;  // As large.
    RegionNumbers first;
    RegionNumbers sizes;
    AxisOrder order;
  };

  // Along each spatial axis, a piece starts at a multiple of this.
  virtual std::array<int64_t, 3> granule() const = 0;
  // It writes the call's result.
  virtual void finish(const Piece& piece, const KernelCall& call, int worker) const = 0;

 protected:
  ~PieceFinisher() = default;
};

// A float32 convolution that is not transposed. It drops the taps that only ever meet padding,
// picks a method from the sizes, and gives it pieces that fit the cache.
class Convolver {
 public:
  // `fixed_padding` says that the taps, and the padding before each axis, are the same at every
  // size.
  Convolver(const ConvGeometry& geometry, const KernelRequest& request, bool fixed_padding,
            const PieceFinisher* finisher = nullptr);

  // At the sizes that it was made for.
  void run(const KernelCall& call) const;
  // At those or smaller ones.
  void run(const ConvGeometry& geometry, const KernelCall& call) const;
  // The same in two halves, of which the first depends only on sizes. `loops` is plain memory, and
  // its size keeps the alignment of what follows.
  size_t loop_bytes() const;
  void fit(const ConvGeometry& geometry, std::byte* loops) const;
  void run_fitted(const std::byte* loops, const KernelCall& call) const;

  // The largest that the finisher gets, without its data.
  PieceFinisher::Piece largest_piece() const;
  WeightPrecision precision() const { return precision_; }
  int threads() const { return threads_; }
  size_t scratch_bytes() const {
    return addressable_bytes(scratch_floats_ * threads_ * int64_t{sizeof(float)});
  }
  bool reads_weights() const { return !method_ || method_->reads_weights(); }

 private:
  ConvGeometry simplified(ConvGeometry geometry) const;
  void run_pieces(const ConvGeometry& whole, const KernelCall& call) const;
  void choose_piece(int64_t positions, const Tilings& tilings);
  ConvGeometry piece(ConvGeometry whole, const RegionNumbers& first) const;
  RegionNumbers in_given_order(const RegionNumbers& numbers) const;
  void run_piece(const ConvGeometry& whole, const RegionNumbers& first, const KernelCall& call,
                 int worker) const;

  FusedActivation activation_;
  bool fixed_padding_;
  const PieceFinisher* finisher_;
  std::array<IndexRange, 3> live_taps_;
  std::array<bool, 3> one_output_;
  std::array<size_t, 3> given_axes_;  // Where each axis of whole_ is in the given geometry.
  ConvGeometry whole_;
  RegionNumbers piece_sizes_;
  AxisOrder piece_order_;
  WeightPrecision precision_ = WeightPrecision::kFloat32;
  bool one_piece_ = false;
  int threads_ = 1;
  int64_t buffer_floats_ = 0;           // Of each of the finisher's two.
  int64_t scratch_floats_ = 0;          // For each thread.
  std::unique_ptr<ConvMethod> method_;  // Null where only plain loops will do.
};

}  // namespace revenant::cpu
