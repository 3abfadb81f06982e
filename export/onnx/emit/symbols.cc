#include "revenant/export/onnx/emit/symbols.h"

#include <algorithm>

#include "revenant/base/text.h"

namespace revenant::onnx {
namespace {

// ONNX has no assertion, but every runtime refuses an index that is out of range.
std::string fail_if(Builder& builder, const std::string& broken, const std::string& condition) {
  const std::string index = builder.add("Squeeze", {builder.cast(broken, kBool, kInt64)});
  std::string zero = builder.add("Gather", {builder.list({0}), index});
  builder.current().nodes.back().name = builder.unique_name("the model requires " + condition);
  return zero;
}

}  // namespace

void Symbols::learn(const std::string& name, const Shape& sizes) {
  for (int64_t axis = 0; const Dim& size : sizes) {
    if (const symbolic::Symbol* symbol = symbolic::as_symbol(size)) {
      sources_.try_emplace(symbol->name, Source{name, axis});
    }
    ++axis;
  }
}

std::string Symbols::compute(Builder& builder, const Shape& sizes) {
  if (std::ranges::none_of(sizes, &Dim::is_symbolic)) return builder.list(to_ints(sizes));
  Names parts;
  for (const Dim& size : sizes) parts.push_back(compute_dim(builder, size));
  return builder.concat(parts);
}

std::string Symbols::compute_dim(Builder& builder, const Dim& dim) {
  if (!dim.is_symbolic()) return builder.list({dim.value()});
  std::string sum;
  for (const symbolic::Term& term : symbolic::Polynomial::of(dim).terms) {
    const std::string value = compute_term(builder, term);
    sum = sum.empty() ? value : builder.add("Add", {sum, value});
  }
  return sum;
}

std::string Symbols::compute_term(Builder& builder, const symbolic::Term& term) {
  std::string product;
  if (term.coefficient != 1 || term.factors.empty()) product = builder.list({term.coefficient});
  for (const auto& atom : term.factors) {
    if (!computed_.contains(atom->spelling)) {
      computed_.emplace(atom->spelling, compute_atom(builder, *atom));
    }
    const std::string& factor = computed_.at(atom->spelling);
    product = product.empty() ? factor : builder.add("Mul", {product, factor});
  }
  return product;
}

std::string Symbols::compute_atom(Builder& builder, const symbolic::Atom& atom) {
  using Kind = symbolic::Atom::Kind;
  if (atom.kind == Kind::kSymbol) {
    const auto source = sources_.find(atom.symbol.name);
    if (source == sources_.end()) {
      fail(ErrorKind::kUnsupported, "the size ", quote(atom.symbol.name),
           " is not that of any axis, so an ONNX model cannot compute it");
    }
    return builder.shape(source->second.tensor, source->second.axis, source->second.axis + 1);
  }
  std::string left = compute_dim(builder, atom.left);
  const std::string right = compute_dim(builder, atom.right);
  if (atom.kind != Kind::kFloorDiv) {
    return builder.add(atom.kind == Kind::kMin ? "Min" : "Max", {left, right});
  }
  // Div truncates, which rounds down only when nothing is negative.
  if (symbolic::lower_bound(atom.left) < 0 || symbolic::lower_bound(atom.right) < 0) {
    left = builder.add("Sub", {left, builder.add("Mod", {left, right})});
  }
  return builder.add("Div", {left, right});
}

std::string Symbols::check(Builder& builder, const symbolic::Guard& guard) {
  const Names sides{compute_dim(builder, guard.left), compute_dim(builder, guard.right)};
  std::string broken =
      builder.add(guard.relation == symbolic::Relation::kAtLeast ? "Less" : "Equal", sides);
  if (guard.relation == symbolic::Relation::kEqual) broken = builder.add("Not", {broken});
  return fail_if(builder, broken, to_string(guard));
}

std::string Symbols::check_axis(Builder& builder, const std::string& name, int64_t axis,
                                const Dim& size) {
  const std::string equal =
      builder.add("Equal", {builder.shape(name, axis, axis + 1), compute_dim(builder, size)});
  return fail_if(builder, builder.add("Not", {equal}),
                 text("that axis ", axis, " of ", name, " is ", size));
}

std::string refuse_negative(Builder& builder, const std::string& indices, DType dtype) {
  const std::string wide = builder.cast(indices, dtype, kInt64);
  const std::string is_negative = builder.add("Less", {wide, builder.integer(0)});
  return builder.add("Where", {is_negative, builder.integer(INT64_MAX), wide});
}

}  // namespace revenant::onnx
