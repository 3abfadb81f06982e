#include "revenant/weights/parameter_pieces.h"

#include <algorithm>
#include <array>
#include <map>

#include "revenant/base/text.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"

namespace revenant {
namespace {

constexpr std::string_view kParametrizations = "parametrizations.";
constexpr std::string_view kDigits = "0123456789";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// "weights", "weight2" and "weight_ih_l10" do not extend "weight" and "weight_ih_l1".
bool continues_word(char last, char next) {
  return is_digit(next) || (is_letter(next) && !is_digit(last));
}

// Whether the two together name another layer or direction of a recurrent module.
bool names_another_pass(std::string_view parameter, std::string_view suffix) {
  const std::string_view stem = parameter.substr(0, parameter.find_last_not_of(kDigits) + 1);
  if (stem != parameter) return stem.ends_with("_l") && suffix.starts_with("_reverse");
  return (stem.ends_with("_ih") || stem.ends_with("_hh")) && suffix.starts_with("_l") &&
         suffix.find_first_of(kDigits) == 2;
}

// "MODULE.parametrizations.NAME.SUFFIX" is a piece of "MODULE.NAME".
std::optional<PieceName> split_parametrized(std::string_view name) {
  const size_t start = name.rfind(kParametrizations);
  if (start == std::string_view::npos) return std::nullopt;
  const std::string_view rest = name.substr(start + kParametrizations.size());
  const size_t dot = rest.find('.');
  if (dot == std::string_view::npos || dot + 1 == rest.size()) return std::nullopt;
  return PieceName{text(name.substr(0, start), rest.substr(0, dot)), text(rest.substr(dot + 1))};
}

// 16-bit floats have no arithmetic.
DType working_dtype(const Tensor& a, const Tensor& b) {
  return a.dtype() == kFloat64 || b.dtype() == kFloat64 ? kFloat64 : kFloat32;
}

Tensor pruned(const Tensor& original, const Tensor& mask) {
  if (!same_shape(original.sizes(), mask.sizes()))
    refuse("the mask is ", mask.sizes(), ", but must be ", original.sizes());
  if (original.is_fake()) return original;
  const DType dtype = working_dtype(original, mask);
  return original.to(dtype) * mask.to(dtype);
}

// The checkpoint does not record weight norm's `dim`, but the magnitude keeps only that axis.
Tensor weight_normed(const Tensor& direction, const Tensor& magnitude) {
  const bool is_scalar = magnitude.dim() == 0;
  bool fits = is_scalar || magnitude.dim() == direction.dim();
  std::vector<int64_t> normed_axes;
  for (int64_t axis = 0; fits && axis < direction.dim(); ++axis) {
    if (is_scalar || magnitude.size(axis) == 1) {
      normed_axes.push_back(axis);
    } else {
      fits = magnitude.size(axis) == direction.size(axis);
    }
  }
  if (!fits || std::ssize(normed_axes) + 1 < direction.dim()) {
    refuse("weight norm's magnitude is ", magnitude.sizes(),
           ", but must be one number, or one for each index along one axis of ", direction.sizes());
  }
  if (direction.is_fake()) return direction;
  const DType dtype = working_dtype(direction, magnitude);
  const Tensor v = direction.to(dtype);
  const Tensor length = normed_axes.empty() ? abs(v) : norm(v, normed_axes, true);
  return v * (magnitude.to(dtype) / length);
}

// A way to store a parameter as two pieces, of which the first has its shape.
struct Recipe {
  std::string_view first;
  std::string_view second;
  Tensor (*compute)(const Tensor& first, const Tensor& second);
};

constexpr std::array<Recipe, 3> kRecipes{{
    {"_orig", "_mask", pruned},
    {"_v", "_g", weight_normed},
    {"original1", "original0", weight_normed},
}};

// Takes pieces by suffix. A piece may itself be in pieces, as when weight norm's `_v` is pruned.
class Joiner {
 public:
  explicit Joiner(const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) {
      const auto [first, is_new] = left_.emplace(piece.suffix, &piece);
      if (!is_new) {
        refuse(quote(first->second->stored_name), " and ", quote(piece.stored_name),
               " stand for the same tensor");
      }
    }
  }

  // Undefined if the pieces do not give it.
  Tensor take(const std::string& suffix) {
    const auto found = left_.lower_bound(suffix);
    if (found == left_.end() || !found->first.starts_with(suffix)) return {};
    if (found->first == suffix) return left_.extract(found).mapped()->tensor;
    for (const Recipe& recipe : kRecipes) {
      const Tensor first = take(text(suffix, recipe.first));
      if (!first.defined()) continue;
      const Tensor second = take(text(suffix, recipe.second));
      if (second.defined() && is_floating_point(first.dtype()))
        return recipe.compute(first, second);
      is_spoilt_ = true;
      break;
    }
    return {};
  }

  bool used_all() const { return left_.empty() && !is_spoilt_; }

 private:
  std::map<std::string, const Piece*> left_;
  bool is_spoilt_ = false;  // A piece was taken, and then had no use.
};

}  // namespace

bool PieceName::is_known() const {
  return suffix.empty() || suffix == "original" ||
         std::ranges::any_of(kRecipes, [&](const Recipe& recipe) {
           return suffix == recipe.first || suffix.starts_with(text(recipe.first, '_'));
         });
}

std::optional<PieceName> split_piece_name(
    std::string_view name, const std::function<bool(std::string_view)>& is_parameter) {
  if (is_parameter(name)) return PieceName{std::string(name), ""};
  if (auto split = split_parametrized(name); split && is_parameter(split->parameter)) return split;
  for (size_t length = name.size(); length-- > 1;) {
    const std::string_view parameter = name.substr(0, length);
    if (continues_word(parameter.back(), name[length]) || !is_parameter(parameter)) continue;
    if (names_another_pass(parameter, name.substr(length))) break;
    return PieceName{std::string(parameter), std::string(name.substr(length))};
  }
  return std::nullopt;
}

Tensor join_pieces(const std::string& parameter, const std::vector<Piece>& pieces) {
  const RealMode real;
  try {
    Joiner joiner(pieces);
    Tensor joined = joiner.take("");
    if (joined.defined() && joiner.used_all()) return joined;
    fail(ErrorKind::kUnsupported,
         "only pruning (_orig and _mask) and weight norm (_g and _v, or original0 and original1) "
         "are understood. In PyTorch, remove the wrapper that made the others, and save again.");
  } catch (const Error& error) {
    std::vector<std::string> names;
    names.reserve(pieces.size());
    for (const Piece& piece : pieces) names.push_back(piece.stored_name);
    rethrow_in(text("cannot compute ", quote(parameter), " from ", quote_all(names)), error);
  }
}

}  // namespace revenant
