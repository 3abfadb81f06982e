// Convolution and pooling, over [batch, channels, 1 to 3 spatial axes].
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// How a window slides. An empty list means ones, or no padding.
struct Window {
  // kSameUpper and kSameLower pad so that out = ceil(in / stride); the odd unit goes after or
  // before.
  enum class Padding : uint8_t { kExplicit, kSameUpper, kSameLower };
  Ints strides = {};
  Ints dilations = {};
  Ints pads = {};  // Every spatial axis's count before, then every one's count after.
  Padding padding = Padding::kExplicit;

  int64_t stride(size_t axis) const { return strides.empty() ? 1 : strides[axis]; }
  int64_t dilation(size_t axis) const { return dilations.empty() ? 1 : dilations[axis]; }
  // The padding of a spatial axis, given its input, output and kernel sizes.
  int64_t pad_before(size_t axis, int64_t in, int64_t out, int64_t kernel) const;
  int64_t pad_after(size_t axis, int64_t in, int64_t out, int64_t kernel) const;
  void fields(FieldVisitor& visit) {
    visit("strides", strides);
    visit("dilations", dilations);
    visit("pads", pads);
    visit("padding", padding);
  }
};
EnumNames enum_names(Window::Padding);

// (x, weight [out, in / groups, kernel...], bias [out]?), on float32 or float64.
struct Conv {
  static constexpr std::string_view kName = "conv";
  static constexpr Signature kSignature{2, 3};
  Window window = {};
  int64_t groups = 1;

  void fields(FieldVisitor& visit) {
    window.fields(visit);
    visit("groups", groups);
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
};

// (x, weight [in, out / groups, kernel...], bias [out]?), on float32 or float64.
// Input i and tap k add to output i * stride + k * dilation - crop_before.
struct ConvTranspose {
  static constexpr std::string_view kName = "conv_transpose";
  static constexpr Signature kSignature{2, 3};
  Window window = {};
  int64_t groups = 1;
  Ints output_padding = {};
  Ints output_sizes = {};  // Spatial sizes; if given, they decide the padding.

  // May be negative.
  int64_t crop_before(size_t axis, int64_t in, int64_t out, int64_t kernel) const;
  void fields(FieldVisitor& visit) {
    window.fields(visit);
    visit("groups", groups);
    visit("output_padding", output_padding);
    visit("output_sizes", output_sizes);
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
};

// (x) -> (values, int64 indices if asked for). Max takes any arithmetic dtype and passes NaN on;
// average takes floats.
struct Pool {
  enum class Kind : uint8_t { kMax, kAverage };
  // Indices count over all of x, with its spatial axes in row-major or column-major order.
  enum class Indices : uint8_t { kNone, kRowMajor, kColumnMajor };
  static constexpr std::string_view kName = "pool";
  static constexpr Signature kSignature{};
  Kind kind = Kind::kMax;
  Ints kernel = {};  // Empty: each whole spatial axis, however many there are.
  Window window = {};
  bool ceil_mode = false;
  bool count_include_pad = false;  // What ceil_mode adds beyond the padding never counts.
  Indices indices = Indices::kNone;

  // The padding of a spatial axis. Unlike a convolution's, "same" padding is negative where the
  // windows do not reach the end of the input, which moves them towards its middle.
  int64_t pad_before(size_t axis, int64_t in, int64_t out) const;
  int64_t pad_after(size_t axis, int64_t in, int64_t out) const;
  void fields(FieldVisitor& visit) {
    visit("kind", kind);
    visit("kernel", kernel);
    window.fields(visit);
    visit("ceil_mode", ceil_mode);
    visit("count_include_pad", count_include_pad);
    visit("indices", indices);
  }
  std::string_view label() const { return kind == Kind::kMax ? "max_pool" : "avg_pool"; }
  DType result_dtype(std::span<const DType> in, size_t result) const {
    return result == 0 ? in[0] : kInt64;
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};
EnumNames enum_names(Pool::Kind);
EnumNames enum_names(Pool::Indices);

}  // namespace revenant::ops
