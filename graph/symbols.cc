#include "revenant/graph/symbols.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::graph {

using symbolic::require_at_least;
using symbolic::require_equal;
using symbolic::Symbol;

std::vector<Symbol> symbols_read(const Graph& graph) {
  std::vector<Symbol> symbols;
  for (const symbolic::Guard& guard : graph.guards) {
    symbolic::collect_symbols(guard.left, symbols);
    symbolic::collect_symbols(guard.right, symbols);
  }
  for_each_node(graph.nodes, [&](const Node& node) {
    if (const auto* sizes = node.op.as<ops::Sizes>()) {
      for (const Dim& dim : sizes->values) symbolic::collect_symbols(dim, symbols);
    }
  });
  return symbols;
}

bool uses_fresh_symbols(const Graph& graph) {
  return std::ranges::any_of(symbols_read(graph), symbolic::is_fresh);
}

void Binder::bind(std::string_view role, const std::string& name, ValueId value, DType dtype,
                  const Shape& sizes) {
  const Value& declared = graph_->value(value);
  const auto refuse_input = [&](const std::string& detail) {
    const std::string expected =
        declared.sizes ? text(declared.dtype, *declared.sizes) : text(declared.dtype);
    fail(ErrorKind::kGuard, role, ' ', quote(name), ": expected ", printable(expected),
         ", but got ", dtype, sizes, detail);
  };
  if (dtype != declared.dtype) refuse_input("");
  if (!declared.sizes) return;
  if (sizes.size() != declared.sizes->size()) {
    refuse_input(text(" (", sizes.size(), " axes instead of ", declared.sizes->size(), ")"));
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim& wanted = (*declared.sizes)[axis];
    const Place place{role, &name, axis};
    if (const Symbol* symbol = symbolic::as_symbol(wanted)) {
      bind_symbol(*symbol, sizes[axis], place);
    } else if (wanted.is_symbolic()) {
      derived_.emplace_back(wanted, Binding{sizes[axis], place});
    } else if (!require_equal(sizes[axis], wanted)) {
      refuse_input(text(" (axis ", axis, " is ", sizes[axis], " instead of ", wanted, ")"));
    }
  }
}

void Binder::bind_symbol(const Symbol& symbol, const Dim& size, const Place& place) {
  const auto [found, is_new] = bindings_.try_emplace(symbol.name, size, place);
  const auto refuse_size = [&](const std::string& expected) {
    fail(ErrorKind::kGuard, describe(place), " is ", size, ", but ", printable(symbol.name),
         expected);
  };
  if (!is_new && !require_equal(size, found->second.size)) {
    refuse_size(text(" is ", found->second.size, " from ", describe(found->second.place)));
  }
  if (!require_at_least(size, symbol.range.min))
    refuse_size(text(" must be at least ", symbol.range.min));
  if (!require_at_least(symbol.range.max, size))
    refuse_size(text(" must be at most ", symbol.range.max));
}

void Binder::bind_result(ValueId value, const Shape& sizes) {
  const std::optional<Shape>& declared = graph_->value(value).sizes;
  if (!declared || declared->size() != sizes.size()) return;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Symbol* symbol = symbolic::as_symbol((*declared)[axis]);
    if (symbol == nullptr || !symbolic::is_fresh(*symbol)) continue;
    Binding& binding = bindings_[symbol->name];
    if (binding.place.name == nullptr) binding.size = sizes[axis];
  }
}

void Binder::check() const {
  for (const auto& [wanted, given] : derived_) {
    if (!is_bound(wanted) || require_equal(given.size, resolve(wanted))) continue;
    fail(ErrorKind::kGuard, describe(given.place), " is ", given.size, ", but must be ",
         printable(text(wanted)), ", where ", describe_symbols({wanted}));
  }
  for (const symbolic::Guard& guard : graph_->guards) {
    if (!is_bound(guard.left) || !is_bound(guard.right) ||
        symbolic::require({resolve(guard.left), guard.relation, resolve(guard.right)})) {
      continue;
    }
    fail(ErrorKind::kGuard, "the program was exported for ", printable(text(guard)), ", but ",
         describe_symbols({guard.left, guard.right}));
  }
}

bool Binder::is_bound(const Dim& dim) const {
  std::vector<Symbol> symbols;
  symbolic::collect_symbols(dim, symbols);
  return std::ranges::all_of(symbols,
                             [&](const Symbol& symbol) { return bindings_.contains(symbol.name); });
}

Dim Binder::resolve(const Dim& dim) const {
  return symbolic::substitute(dim, [&](const Symbol& symbol) {
    const auto found = bindings_.find(symbol.name);
    return found == bindings_.end() ? Dim(symbol.name, symbol.range) : found->second.size;
  });
}

Shape Binder::resolve(const Shape& dims) const {
  Shape resolved;
  resolved.reserve(dims.size());
  for (const Dim& dim : dims) resolved.push_back(resolve(dim));
  return resolved;
}

std::string Binder::describe(const Place& place) {
  if (place.name == nullptr) return "a size that depends on data";
  return text("axis ", place.axis, " of ", place.role, ' ', quote(*place.name));
}

std::string Binder::describe_symbols(std::initializer_list<Dim> dims) const {
  std::vector<Symbol> symbols;
  for (const Dim& dim : dims) symbolic::collect_symbols(dim, symbols);
  std::string out;
  for (const Symbol& symbol : symbols) {
    const Binding& binding = bindings_.at(symbol.name);
    out += text(out.empty() ? "" : " and ", printable(symbol.name), " is ", binding.size, " (",
                describe(binding.place), ")");
  }
  return out.empty() ? "that does not hold" : out;
}

namespace {

void substitute(std::vector<Node>& nodes, const Binder& binder) {
  for (Node& node : nodes) {
    if (const auto* sizes = node.op.as<ops::Sizes>())
      node.op = ops::Sizes{binder.resolve(sizes->values)};
    for (Block& block : node.blocks) substitute(block.nodes, binder);
  }
}

}  // namespace

void substitute(Graph& graph, const Binder& binder) {
  binder.check();
  substitute(graph.nodes, binder);
  for (Value& value : graph.values) {
    if (value.sizes) value.sizes = binder.resolve(*value.sizes);
  }
  for (symbolic::Guard& guard : graph.guards) {
    guard = {binder.resolve(guard.left), guard.relation, binder.resolve(guard.right)};
  }
  std::erase_if(graph.guards, [](const auto& guard) {
    return !guard.left.is_symbolic() && !guard.right.is_symbolic();
  });
}

}  // namespace revenant::graph
