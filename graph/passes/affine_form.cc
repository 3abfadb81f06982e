#include "revenant/graph/passes/affine_form.h"

#include <algorithm>
#include <numeric>

#include "revenant/graph/passes/matching.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph {
namespace {

using Form = std::optional<AffineForm>;

constexpr int kDeepestSearch = 8;

bool is_last_axis(int64_t axis) { return axis == 1 || axis == -1; }

Form with_bias(Form form, const Tensor& bias) {
  if (!form || !bias.defined() || bias.dim() > 2 || bias.dtype() != form->bias.dtype())
    return std::nullopt;
  if (bias.numel() != 1 && (bias.numel() != form->width() || bias.size(-1) != form->width()))
    return std::nullopt;
  form->bias = form->bias + reshape(bias, {-1});
  return form;
}

AffineForm columns(AffineForm form, int64_t start, int64_t end) {
  for (auto& [source, weight] : form.weights) weight = slice(weight, 0, start, end);
  form.bias = slice(form.bias, 0, start, end);
  return form;
}

class FormFinder {
 public:
  explicit FormFinder(const LoopBody& body) : body_(body) {}

  Form find(ValueId value, int depth) const {
    const Node* node = body_.maker(value);
    if (node == nullptr || depth > kDeepestSearch) return std::nullopt;
    if (node->op.as<ops::Linear>() != nullptr || node->op.as<ops::MatMul>() != nullptr)
      return of_product(*node);
    if (is(node, ops::Binary::Kind::kAdd)) return of_sum(*node, depth);
    if (node->op.as<ops::Split>() == nullptr && node->op.as<ops::Slice>() == nullptr)
      return std::nullopt;
    const Form whole = find(node->operands[0], depth + 1);
    if (!whole) return std::nullopt;
    return node->op.as<ops::Split>() != nullptr ? of_split(*node, value, *whole)
                                                : of_slice(*node, *whole);
  }

 private:
  Form of_product(const Node& node) const {
    Tensor weight = body_.constant(node.operands[1]);
    if (!weight.defined() || weight.dim() != 2 || !is_floating_point(weight.dtype()) ||
        weight.dtype() != body_.graph.dtype(node.operands[0]))
      return std::nullopt;
    if (node.op.as<ops::MatMul>() != nullptr) weight = transpose(weight, 0, 1);
    AffineForm form{{{node.operands[0], weight}}, zeros({weight.size(0)}, weight.dtype())};
    const ValueId bias = operand(node, 2);
    return bias == kAbsent ? form : with_bias(form, body_.constant(bias));
  }

  Form of_sum(const Node& node, int depth) const {
    for (const size_t side : {0, 1}) {
      const Tensor term = body_.constant(node.operands[side]);
      if (term.defined()) return with_bias(find(node.operands[1 - side], depth + 1), term);
    }
    Form a = find(node.operands[0], depth + 1);
    const Form b = a ? find(node.operands[1], depth + 1) : std::nullopt;
    if (!a || !b || a->width() != b->width()) return std::nullopt;
    for (const auto& [source, weight] : b->weights) {
      if (!a->weights.emplace(source, weight).second) return std::nullopt;
    }
    return with_bias(a, b->bias);
  }

  Form of_split(const Node& node, ValueId part, const AffineForm& whole) const {
    const int64_t count = std::ssize(node.results);
    const std::optional<Ints> widths = operand(node, 1) != kAbsent
                                           ? body_.integers(node.operands[1])
                                           : Ints(node.results.size(), whole.width() / count);
    const auto fits = [&](int64_t width) { return width >= 0 && width <= whole.width(); };
    if (!is_last_axis(node.op.as<ops::Split>()->axis) || !widths || std::ssize(*widths) != count ||
        !std::ranges::all_of(*widths, fits) ||
        std::accumulate(widths->begin(), widths->end(), int64_t{0}) != whole.width())
      return std::nullopt;
    const auto width =
        widths->begin() + (std::ranges::find(node.results, part) - node.results.begin());
    const int64_t start = std::accumulate(widths->begin(), width, int64_t{0});
    return columns(whole, start, start + *width);
  }

  Form of_slice(const Node& node, AffineForm form) const {
    const std::optional<Ints> starts = body_.integers(node.operands[1]);
    const std::optional<Ints> ends = body_.integers(node.operands[2]);
    if (!starts || !ends) return std::nullopt;
    Ints in_order(starts->size());
    std::iota(in_order.begin(), in_order.end(), 0);
    const Ints ones(starts->size(), 1);
    const std::optional<Ints> axes =
        operand(node, 3) != kAbsent ? body_.integers(node.operands[3]) : in_order;
    if (!axes || axes->size() != starts->size() || ends->size() != starts->size() ||
        (operand(node, 4) != kAbsent && body_.integers(node.operands[4]) != ones))
      return std::nullopt;
    for (size_t i = 0; i < axes->size(); ++i) {
      if (is_last_axis((*axes)[i])) {
        form = columns(form, (*starts)[i], (*ends)[i]);
      } else if ((*starts)[i] != 0 || (*ends)[i] < INT32_MAX) {
        return std::nullopt;
      }
    }
    return form;
  }

  const LoopBody& body_;
};

}  // namespace

std::optional<AffineForm> affine_form(const LoopBody& body, ValueId value) {
  return FormFinder(body).find(value, 0);
}

}  // namespace revenant::graph
