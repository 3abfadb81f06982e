#include "revenant/tensor/ops/composite/einsum.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/term.h"

namespace revenant::ops {
namespace {

// The labels of one tensor's axes.
struct Subscripts {
  std::string labels;
  std::optional<size_t> ellipsis;  // How many labels stand before it.
};

struct Equation {
  std::vector<Subscripts> inputs;
  Subscripts output;
};

bool has(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

std::string labels_where(std::string_view labels, absl::FunctionRef<bool(char)> keeps) {
  std::string kept;
  std::ranges::copy_if(labels, std::back_inserter(kept), keeps);
  return kept;
}

Subscripts parse_subscripts(std::string_view word) {
  Subscripts parsed{std::string(word), {}};
  if (const size_t dots = word.find("..."); dots != std::string_view::npos) {
    parsed.ellipsis = dots;
    parsed.labels.erase(dots, 3);
  }
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(parsed.labels, is_letter) || parsed.labels.size() > kMaxRank)
    refuse("expected up to ", kMaxRank, " letters and one '...', but got ", quote(word));
  return parsed;
}

Equation parse(std::string written, size_t operand_count) {
  std::erase(written, ' ');
  const size_t arrow = written.find("->");
  const std::string_view left = std::string_view(written).substr(0, arrow);
  Equation equation;
  std::string all;
  bool has_ellipsis = false;
  for (size_t start = 0; start <= left.size();) {
    const size_t end = std::min(left.find(',', start), left.size());
    const Subscripts& input =
        equation.inputs.emplace_back(parse_subscripts(left.substr(start, end - start)));
    all += input.labels;
    has_ellipsis = has_ellipsis || input.ellipsis;
    start = end + 1;
  }
  if (equation.inputs.size() != operand_count) {
    refuse(quote(written), " has ", equation.inputs.size(), " operands, but got ", operand_count);
  }
  Subscripts& output = equation.output;
  if (arrow == std::string::npos) {
    output.labels = labels_where(all, [&](char c) { return all.find(c) == all.rfind(c); });
    std::ranges::sort(output.labels);
    if (has_ellipsis) output.ellipsis = 0;
    return equation;
  }
  output = parse_subscripts(written.substr(arrow + 2));
  for (const char label : output.labels) {
    if (!has(all, label) || std::ranges::count(output.labels, label) > 1)
      refuse("each label of the result of ", quote(written),
             " must be an operand's, and appear once");
  }
  if (has_ellipsis && !output.ellipsis)
    refuse("the result of ", quote(written), " needs '...' too");
  return equation;
}

// A tensor whose last axes have labels. Any axes before those are the ellipsis.
struct Labelled {
  Term value;
  std::string labels;

  int64_t axis_at(size_t index) const { return static_cast<int64_t>(index) - std::ssize(labels); }

  void move_to_end(size_t index) {
    value = value.move_axis(axis_at(index), -1);
    std::rotate(labels.begin() + static_cast<int64_t>(index),
                labels.begin() + static_cast<int64_t>(index) + 1, labels.end());
  }

  void arrange(std::string_view order) {
    // What is in order at the start can stay.
    size_t next = 0;
    for (const char label : labels) next += next < order.size() && label == order[next] ? 1 : 0;
    for (const char label : order.substr(next)) move_to_end(labels.find(label));
  }

  void take_diagonals() {
    for (size_t i = 0; i < labels.size();) {
      const char label = labels[i];
      if (labels.rfind(label) == i) {
        ++i;
        continue;
      }
      move_to_end(labels.rfind(label));
      move_to_end(i);
      const Term size = value.size(-1);
      value =
          value.reshape({value.sizes(0, -2), size * size}).gather(-1, size.range() * (size + 1));
      labels.pop_back();
    }
  }

  void sum_all_but(std::string_view kept) {
    Ints axes;
    for (size_t i = 0; i < labels.size(); ++i) {
      if (!has(kept, labels[i])) axes.push_back(axis_at(i));
    }
    if (!axes.empty()) value = value.reduce(ReduceKind::kSum, axes);
    labels = labels_where(labels, [&](char label) { return has(kept, label); });
  }

  // The sizes of `count` axes that have `later` axes after them.
  Term sizes(size_t count, size_t later) const {
    if (count == 0) return value.list(Ints{});
    const auto end = -static_cast<int64_t>(later);
    return value.sizes(end - static_cast<int64_t>(count), later == 0 ? INT64_MAX : end);
  }

  // With the last `columns` axes merged into one, and the `rows` axes before them into another.
  Term as_matrices(size_t rows, size_t columns) const {
    if (rows == 1 && columns == 1) return value;
    const auto merged = [&](size_t count, size_t later) {
      return sizes(count, later).reduce(ReduceKind::kProd, {}, true);
    };
    const auto last = static_cast<int64_t>(rows + columns);
    return value.reshape(
        {value.sizes(0, last == 0 ? INT64_MAX : -last), merged(rows, columns), merged(columns, 0)});
  }
};

Labelled labelled(Term value, const Subscripts& subscripts) {
  Labelled operand{value, subscripts.labels};
  if (const std::optional<size_t>& before = subscripts.ellipsis) {
    for (size_t i = 0; i < *before; ++i) operand.value = operand.value.move_axis(0, -1);
    std::ranges::rotate(operand.labels, operand.labels.begin() + static_cast<int64_t>(*before));
  } else if (!operand.labels.empty()) {
    // This changes nothing, but refuses another rank.
    Ints order(operand.labels.size());
    std::iota(order.begin(), order.end(), 0);
    operand.value = value.permute(order);
  }
  operand.take_diagonals();
  return operand;
}

// Sums over the labels that are not `needed` later.
Labelled multiply(Labelled a, Labelled b, const std::string& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const std::string shared = labels_where(a.labels, [&](char c) { return has(b.labels, c); });
  const std::string batch = labels_where(shared, [&](char c) { return has(needed, c); });
  const std::string summed = labels_where(shared, [&](char c) { return !has(needed, c); });
  const std::string rows = labels_where(a.labels, [&](char c) { return !has(shared, c); });
  const std::string columns = labels_where(b.labels, [&](char c) { return !has(shared, c); });
  a.arrange(batch + rows + summed);
  b.arrange(batch + columns + summed);
  if (!summed.empty()) {  // One of them may have size 1 there.
    a.value = a.value.expand({b.sizes(summed.size(), 0)});
    b.value = b.value.expand({a.sizes(summed.size(), 0)});
  }
  const Term left = a.as_matrices(rows.size(), summed.size());
  const Term right = b.as_matrices(columns.size(), summed.size()).move_axis(-1, -2);
  const Term y = summed.empty() ? left * right : left.matmul(right);
  return {y.reshape({y.sizes(0, -2), a.sizes(rows.size(), summed.size()),
                     b.sizes(columns.size(), summed.size())}),
          batch + rows + columns};
}

}  // namespace

void Einsum::check_equation(size_t operand_count) const { parse(equation, operand_count); }

Metas Einsum::infer(Operands in) const {
  const Equation parsed = parse(equation, in.size());
  std::map<char, Shape> size_of;  // Each holds one size, so that it can be broadcast.
  Shape ellipsis;
  for (size_t i = 0; i < in.size(); ++i) {
    const auto& [labels, before] = parsed.inputs[i];
    check_number(in[i]);
    check_same_dtype(in[0], in[i]);
    const int64_t unnamed = in[i].rank() - std::ssize(labels);
    if (unnamed < 0 || (unnamed > 0 && !before))
      refuse("operand ", i, " is ", in[i], ", but has ", labels.size(), " labels in ",
             quote(equation));
    Shape sizes = in[i].sizes;
    const auto first = sizes.begin() + static_cast<int64_t>(before.value_or(0));
    ellipsis = broadcast_shapes(ellipsis, {first, first + unnamed});
    sizes.erase(first, first + unnamed);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (sizes[axis] != sizes[labels.find(labels[axis])])
        refuse("the axes of ", in[i], " that share a label must have one size");
      size_of[labels[axis]] = broadcast_shapes(size_of[labels[axis]], {sizes[axis]});
    }
  }
  Shape sizes;
  for (const char label : parsed.output.labels) sizes.push_back(size_of[label][0]);
  sizes.insert(sizes.begin() + static_cast<int64_t>(parsed.output.ellipsis.value_or(0)),
               ellipsis.begin(), ellipsis.end());
  return dense_result(in[0].dtype, std::move(sizes));
}

ValueIds Einsum::decompose(Composer& out, const ValueIds& in) const {
  const Equation parsed = parse(equation, in.size());
  if (std::ranges::count(in, kAbsent) > 0) refuse("einsum: an operand is absent");
  const std::string& wanted = parsed.output.labels;
  Labelled result = labelled({&out, in[0]}, parsed.inputs[0]);
  for (size_t i = 1; i < in.size(); ++i) {
    std::string needed = wanted;
    for (const Subscripts& later : std::span(parsed.inputs).subspan(i + 1)) needed += later.labels;
    result = multiply(std::move(result), labelled({&out, in[i]}, parsed.inputs[i]), needed);
  }
  result.sum_all_but(wanted);
  const size_t before = parsed.output.ellipsis.value_or(0);
  result.arrange(wanted.substr(before) + wanted.substr(0, before));
  for (size_t i = 0; i < before; ++i) result.value = result.value.move_axis(-1, 0);
  return {result.value.id};
}

}  // namespace revenant::ops
