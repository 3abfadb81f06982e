// The kernel of Dft. A real signal of even length is transformed as a complex one of half that.
#include <algorithm>
#include <cstring>

#include "revenant/cpu/elements.h"
#include "revenant/cpu/fourier/transform.h"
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
      : op_(op),
        axis_(axis_of(request)),
        length_(length_of(request)),
        is_halved_(op.onesided && length_ % 2 == 0) {
    tables_ = request.packed_value<Tables>({"dft", {length_, sizeof(T), is_halved_, op.inverse}},
                                           {}, [&] { return make_tables(); });
    // A whole number of cache lines, with room for a half spectrum's last bin.
    array_size_ = (tables_->transform.room() + 3 * kFourierSlack) / kFourierSlack * kFourierSlack;
  }

  size_t scratch_bytes() const override {
    return static_cast<size_t>(4 * array_size_ + kFourierSlack) * sizeof(T);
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
    // Unused lanes are computed too, and what other kernels left there could be slow to multiply.
    std::memset(call.scratch, 0, scratch_bytes());
    T* first = reinterpret_cast<T*>(call.scratch) + kFourierSlack;
    const Parts<T> data{first, first + array_size_};
    for (int64_t i = 0; i < outer; ++i) {
      for (int64_t j = 0; j < inner; ++j)
        transform(line_of(x, i, j), line_of(y, i, j), data, data + 2 * array_size_);
    }
  }

 private:
  struct Tables {
    ComplexTransform<T> transform;
    Table<T> untangling;
  };

  static size_t axis_of(const KernelRequest& request) {
    return wrap_axis(integer_at(request.operands[Dft::kAxis], 0),
                     static_cast<int64_t>(request.operands[0].rank()));
  }
  static int64_t length_of(const KernelRequest& request) {
    return integer_at(request.operands[Dft::kLength], 0);
  }

  Tables make_tables() const {
    const int64_t half = length_ / 2;
    Tables tables{ComplexTransform<T>(is_halved_ ? half : length_),
                  Table<T>(is_halved_ ? half + 1 : 0)};
    // A quarter turn more than the roots of the whole length.
    for (int64_t k = 0; is_halved_ && k <= half; ++k)
      tables.untangling.set_root(k, (op_.inverse ? 1 : -1) * (4 * k + length_), 4 * length_);
    return tables;
  }

  const FourierPasses<T>& passes() const { return tables_->transform.passes(); }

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
    if (is_halved_)
      return op_.inverse ? to_signal(x, y, data, spare) : to_spectrum(x, y, data, spare);
    read(x, length_, data);
    if (op_.onesided && op_.inverse) {
      data.im[0] = 0;
      for (int64_t k = 1; 2 * k < length_; ++k) {
        data.re[length_ - k] = data.re[k];
        data.im[length_ - k] = -data.im[k];
      }
    }
    tables_->transform.run(op_.inverse ? data.swapped() : data, spare);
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
    tables_->transform.run(data, spare);
    data.re[half] = data.re[0];
    data.im[half] = data.im[0];
    passes().untangle(half, T{0.5}, tables_->untangling.parts(), data, spare);
    // Rounding must not give these a sign, which would turn their phase by 2 pi.
    spare.im[0] = spare.im[half] = 0;
    write(spare, 1, y);
  }

  void to_signal(const Line<T>& x, const Line<T>& y, Parts<T> data, Parts<T> spare) const {
    const int64_t half = length_ / 2;
    read(x, half + 1, spare);
    spare.im[0] = spare.im[half] = 0;
    passes().untangle(half, 1 / static_cast<T>(length_), tables_->untangling.parts(), spare, data);
    tables_->transform.run(data.swapped(), spare);
    if (y.stride == 1) return passes().interleave(half, data, 1, y.data);
    for (int64_t i = 0; i < length_; ++i)
      y.data[i * y.stride] = (i % 2 == 0 ? data.re : data.im)[i / 2];
  }

  Dft op_;
  size_t axis_;
  int64_t length_;
  bool is_halved_;
  int64_t array_size_ = 0;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace

KernelPtr prepare(const Dft& op, const KernelRequest& request) {
  if (request.operands[0].dtype == kFloat64)
    return std::make_unique<DftKernel<double>>(op, request);
  return std::make_unique<DftKernel<float>>(op, request);
}

}  // namespace revenant::cpu
