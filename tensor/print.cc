// Tensors as text.
#include <algorithm>
#include <array>
#include <cstdio>
#include <ostream>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/shaping.h"

namespace revenant {
namespace {

constexpr int64_t kMostShownWhole = 1000;
constexpr int64_t kEdgeItems = 3;

std::string spell_element(const Tensor& element) {
  if (element.dtype() == kBool) return text(element.item<bool>());
  if (!is_floating_point(element.dtype())) return text(element.item<int64_t>());
  std::array<char, 32> buffer{};
  const int length = std::snprintf(buffer.data(), buffer.size(), "%.5g", element.item<double>());
  return {buffer.data(), static_cast<size_t>(length)};
}

// Lays the elements out in two passes: the first only finds the column width.
class Printer {
 public:
  explicit Printer(bool shorten) : shorten_(shorten) {}

  std::string spell(const Tensor& tensor, size_t depth = 0) {
    if (tensor.dim() == 0) {
      const std::string element = spell_element(tensor);
      width_ = std::max(width_, element.size());
      return std::string(width_ - element.size(), ' ') + element;
    }
    const std::string separator =
        tensor.dim() == 1 ? ", "
                          : text(tensor.dim() == 2 ? ",\n" : ",\n\n", std::string(depth + 1, ' '));
    const int64_t count = tensor.size(0).value();
    std::string out = "[";
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) out += separator;
      if (shorten_ && i == kEdgeItems && count > 2 * kEdgeItems) {
        out += "..." + separator;
        i = count - kEdgeItems;
      }
      out += spell(select(tensor, 0, i), depth + 1);
    }
    return out + "]";
  }

 private:
  bool shorten_;
  size_t width_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  const std::string type = to_string(meta_of(tensor));
  if (tensor.is_fake()) return text("fake ", type, " on ", tensor.device());
  const std::string suffix = tensor.device() == kCpu ? type : text(type, " on ", tensor.device());
  if (tensor.numel() == 0) return "[] " + suffix;
  const RealMode real;
  const Tensor host = tensor.to(kCpu);
  Printer printer(host.numel() > kMostShownWhole);
  printer.spell(host);
  return text(printer.spell(host), ' ', suffix);
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace revenant
