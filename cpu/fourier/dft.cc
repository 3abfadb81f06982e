// The kernel of Dft.
#include <algorithm>

#include "revenant/cpu/elements.h"
#include "revenant/cpu/fourier/real_transform.h"
#include "revenant/cpu/kernels.h"

namespace revenant::cpu {
namespace {

using ops::Dft;

// The numbers along the axis at one place of the other axes. Each has `parts` elements side by
// side.
template <typename T>
struct Line {
  T* data;
  int64_t count;
  int64_t stride;
  int64_t parts;
};

template <typename T>
class DftKernel final : public Kernel {
 public:
  DftKernel(const Dft& op, const KernelRequest& request)
      : op_(op), axis_(axis_of(request)), length_(length_of(request)) {
    if (op.onesided && length_ % 2 == 0) {
      real_ = request.packed_value<RealTransform<T>>(
          {"real dft", {length_, sizeof(T), op.inverse}}, {},
          [&] { return RealTransform<T>(length_, op.inverse); });
      complex_ = {real_, &real_->of_pairs()};
    } else {
      complex_ = request.packed_value<ComplexTransform<T>>(
          {"dft", {length_, sizeof(T)}}, {}, [&] { return ComplexTransform<T>(length_); });
    }
  }

  size_t scratch_bytes() const override {
    return FourierArrays<T>::elements(complex_->room()) * sizeof(T);
  }

  void run(const KernelCall& call) const override {
    const View& x = call.operands[Dft::kSignal];
    const View& y = call.results[0];
    int64_t outer = 1;
    int64_t inner = 1;
    for (size_t axis = 0; axis + 1 < x.rank(); ++axis) {
      if (axis != axis_) (axis < axis_ ? outer : inner) *= x.sizes[axis];
    }
    const auto line_of = [&](const View& view, int64_t i, int64_t j) {
      const int64_t count = view.sizes[axis_];
      const int64_t parts = view.sizes.back();
      return Line<T>{view.as<T>() + (i * count * inner + j) * parts, count, inner * parts, parts};
    };
    const FourierArrays<T> arrays(reinterpret_cast<T*>(call.scratch), complex_->room());
    for (int64_t i = 0; i < outer; ++i) {
      for (int64_t j = 0; j < inner; ++j)
        transform(line_of(x, i, j), line_of(y, i, j), arrays.data, arrays.spare);
    }
  }

 private:
  static size_t axis_of(const KernelRequest& request) {
    return wrap_axis(integer_at(request.operands[Dft::kAxis], 0),
                     static_cast<int64_t>(request.operands[0].rank()));
  }
  static int64_t length_of(const KernelRequest& request) {
    return integer_at(request.operands[Dft::kLength], 0);
  }

  const FourierPasses<T>& passes() const { return complex_->passes(); }

  // `count` numbers, of which those that the line lacks are zero.
  void read(const Line<T>& line, int64_t count, Parts<T> to) const {
    const int64_t given = std::min(line.count, count);
    if (line.parts == 2 && line.stride == 2) {
      passes().separate(given, line.data, to);
    } else {
      for (int64_t i = 0; i < given; ++i) {
        to.re[i] = line.data[i * line.stride];
        to.im[i] = line.parts == 2 ? line.data[i * line.stride + 1] : 0;
      }
    }
    std::fill(to.re + given, to.re + count, 0);
    std::fill(to.im + given, to.im + count, 0);
  }

  void write(Parts<T> from, T scale, const Line<T>& line) const {
    if (line.parts == 2 && line.stride == 2)
      return passes().interleave(line.count, from, scale, line.data);
    for (int64_t i = 0; i < line.count; ++i) {
      line.data[i * line.stride] = from.re[i] * scale;
      if (line.parts == 2) line.data[i * line.stride + 1] = from.im[i] * scale;
    }
  }

  void transform(const Line<T>& x, const Line<T>& y, Parts<T> data, Parts<T> spare) const {
    if (real_) return op_.inverse ? to_signal(x, y, data, spare) : to_spectrum(x, y, data, spare);
    read(x, length_, data);
    if (op_.onesided && op_.inverse) {
      data.im[0] = 0;
      for (int64_t k = 1; 2 * k < length_; ++k) {
        data.re[length_ - k] = data.re[k];
        data.im[length_ - k] = -data.im[k];
      }
    }
    complex_->run(op_.inverse ? data.swapped() : data, spare);
    write(data, op_.inverse ? 1 / static_cast<T>(length_) : 1, y);
  }

  void to_spectrum(const Line<T>& x, const Line<T>& y, Parts<T> data, Parts<T> spare) const {
    const int64_t half = length_ / 2;
    if (x.stride == 1 && x.count >= length_) {
      passes().separate(half, x.data, data);
    } else {
      for (int64_t i = 0; i < length_; ++i)
        (i % 2 == 0 ? data.re : data.im)[i / 2] = i < x.count ? x.data[i * x.stride] : 0;
    }
    real_->to_spectrum(data, spare);
    write(spare, 1, y);
  }

  void to_signal(const Line<T>& x, const Line<T>& y, Parts<T> data, Parts<T> spare) const {
    const int64_t half = length_ / 2;
    read(x, half + 1, spare);
    real_->to_signal(spare, data);
    if (y.stride == 1) return passes().interleave(half, data, 1, y.data);
    for (int64_t i = 0; i < length_; ++i)
      y.data[i * y.stride] = (i % 2 == 0 ? data.re : data.im)[i / 2];
  }

  Dft op_;
  size_t axis_;
  int64_t length_;
  std::shared_ptr<const RealTransform<T>> real_;  // Null unless the signal is real and even.
  std::shared_ptr<const ComplexTransform<T>> complex_;
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const Dft& op, const KernelRequest& request) {
  if (request.operands[0].dtype == kFloat64)
    return std::make_unique<DftKernel<double>>(op, request);
  return std::make_unique<DftKernel<float>>(op, request);
}

}  // namespace revenant::cpu
