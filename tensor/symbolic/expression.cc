#include "revenant/tensor/symbolic/expression.h"

#include <algorithm>
#include <atomic>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/algebra.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::symbolic {
namespace {

constexpr std::string_view kFreshPrefix = "_u";

Dim entry_of(const std::shared_ptr<const Table>& table, const Dim& index) {
  if (index.is_symbolic()) {
    Atom atom;
    atom.kind = Atom::Kind::kEntry;
    atom.left = index;
    atom.table = table;
    return make_atom(std::move(atom));
  }
  if (index < 0 || index >= table->entries.size())
    refuse("a size is known only below ", table->entries.size(), ", but is needed at ", index);
  return table->entries[static_cast<size_t>(index.value())];
}

// What `function`, which is not a symbol, gives for other arguments.
Dim reapply(const Atom& function, const Dim& left, const Dim& right) {
  return function.table ? entry_of(function.table, left) : apply(function.kind, left, right);
}

template <typename Lookup>
std::optional<int64_t> evaluate_with(const Dim& dim, const Lookup& lookup);

template <typename Lookup>
std::optional<int64_t> evaluate_atom(const Atom& atom, const Lookup& lookup) {
  if (atom.kind == Atom::Kind::kSymbol) return lookup(atom.symbol);
  const std::optional<int64_t> left = evaluate_with(atom.left, lookup);
  const std::optional<int64_t> right = evaluate_with(atom.right, lookup);
  if (!left || !right) return std::nullopt;
  return reapply(atom, *left, *right).value();
}

template <typename Lookup>
std::optional<int64_t> evaluate_with(const Dim& dim, const Lookup& lookup) {
  if (!dim.is_symbolic()) return dim.value();
  Dim total = 0;
  for (const Term& term : Polynomial::of(dim).terms) {
    Dim part = term.coefficient;
    for (const auto& factor : term.factors) {
      const std::optional<int64_t> value = evaluate_atom(*factor, lookup);
      if (!value) return std::nullopt;
      part *= *value;
    }
    total += part;
  }
  return total.value();
}

}  // namespace

const Symbol* as_symbol(const Dim& dim) {
  if (!dim.is_symbolic()) return nullptr;
  const std::vector<Term>& terms = Polynomial::of(dim).terms;
  if (terms.size() != 1 || terms[0].coefficient != 1 || terms[0].factors.size() != 1)
    return nullptr;
  const Atom& atom = *terms[0].factors[0];
  return atom.kind == Atom::Kind::kSymbol ? &atom.symbol : nullptr;
}

void collect_symbols(const Dim& dim, std::vector<Symbol>& symbols) {
  if (!dim.is_symbolic()) return;
  for (const Term& term : Polynomial::of(dim).terms) {
    for (const auto& factor : term.factors) {
      collect_symbols(factor->left, symbols);
      collect_symbols(factor->right, symbols);
      if (factor->kind == Atom::Kind::kSymbol &&
          std::ranges::find(symbols, factor->symbol.name, &Symbol::name) == symbols.end()) {
        symbols.push_back(factor->symbol);
      }
    }
  }
}

std::optional<int64_t> evaluate(const Dim& dim, const Bindings& bindings) {
  return evaluate_with(dim, [&](const Symbol& symbol) {
    const auto found = bindings.find(symbol.name);
    return found == bindings.end() ? std::nullopt : std::optional(found->second);
  });
}

std::optional<int64_t> example_of(const Dim& dim) {
  return evaluate_with(dim, [](const Symbol& symbol) { return symbol.range.example; });
}

Dim substitute(const Dim& dim, const std::function<Dim(const Symbol&)>& replacement) {
  if (!dim.is_symbolic()) return dim;
  Dim total = 0;
  for (const Term& term : Polynomial::of(dim).terms) {
    Dim part = term.coefficient;
    for (const auto& factor : term.factors) {
      part *= factor->kind == Atom::Kind::kSymbol
                  ? replacement(factor->symbol)
                  : reapply(*factor, substitute(factor->left, replacement),
                            substitute(factor->right, replacement));
    }
    total += part;
  }
  return total;
}

Dim tabulated(std::vector<int64_t> entries, const Dim& index) {
  static std::atomic<uint64_t> table_count = 0;
  const auto [lowest, highest] = std::ranges::minmax(entries);
  return entry_of(std::make_shared<const Table>(std::move(entries), lowest, highest, table_count++),
                  index);
}

Dim fresh_symbol(int64_t min) {
  // Within a scope the numbers start at zero, so the same trace always gives the same file.
  thread_local int64_t unscoped_count = 0;
  GuardScope* scope = GuardScope::current();
  return Dim(scope != nullptr ? text(kFreshPrefix, scope->next_fresh_number())
                              : text(kFreshPrefix, '_', unscoped_count++),
             {.min = min});
}

bool is_fresh(const Symbol& symbol) { return symbol.name.starts_with(kFreshPrefix); }

}  // namespace revenant::symbolic
