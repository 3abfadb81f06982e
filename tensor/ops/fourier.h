// The discrete Fourier transform. A complex number is a last axis of size 2.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (x [..., 1 or 2], length, axis) -> [..., 2]: ONNX's DFT, on floats. x is cut or padded with zeros
// to `length` along `axis`. The inverse divides by the length.
struct Dft {
  enum Operand : uint8_t { kSignal = 0, kLength = 1, kAxis = 2 };
  static constexpr std::string_view kName = "dft";
  static constexpr Signature kSignature{
      .required = 3, .most = 3, .host_operands = 0b110, .number_operands = 0b110};
  static constexpr int64_t kMaxLength = int64_t{1} << 24;
  bool inverse = false;
  // The signal is real, so its spectrum has only length / 2 + 1 bins. The inverse gives [..., 1].
  bool onesided = false;

  void fields(FieldVisitor& visit) {
    visit("inverse", inverse);
    visit("onesided", onesided);
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
  // A product with a matrix of cosines.
  ValueIds decompose_at(Composer& out, const ValueIds& ids, Operands in) const;
};

}  // namespace revenant::ops
