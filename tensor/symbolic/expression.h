// Looking inside symbolic sizes. Internal.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "revenant/tensor/dim.h"

namespace revenant::symbolic {

struct Symbol {
  std::string name;
  DimRange range;
};

// A function that no formula gives, as its value at 0, 1, 2 and so on. Only plans make one, and no
// file holds one.
struct Table {
  std::vector<int64_t> entries;
  int64_t lowest = 0;
  int64_t highest = 0;
  uint64_t number = 0;  // No other table has it.
};

// What a polynomial cannot take apart: a symbol, a function of two sizes, or a table's entry at
// `left`.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMin, kMax, kEntry };
  Kind kind = Kind::kSymbol;
  Symbol symbol;
  Dim left;
  Dim right;
  // Atoms with equal spelling are equal, and sort by it.
  std::string spelling;
  std::shared_ptr<const Table> table = nullptr;
};

// coefficient * factors[0] * factors[1] * ...
struct Term {
  int64_t coefficient = 0;
  std::vector<std::shared_ptr<const Atom>> factors;
};

// A sum of terms in canonical order, so that equal polynomials have equal structure.
struct Polynomial {
  std::vector<Term> terms;

  // The terms of any size; none for zero.
  static std::vector<Term> terms_of(const Dim& dim);
  // The terms of a symbolic size, without a copy.
  static const Polynomial& of(const Dim& dim) { return *dim.expression_; }
  // Sorts and merges the terms. Gives a number when no atom is left.
  static Dim sum(std::vector<Term> terms);
};

// Values of symbols, by name.
using Bindings = std::map<std::string, int64_t, std::less<>>;

// The symbol that `dim` is, or null if it is anything else.
const Symbol* as_symbol(const Dim& dim);

// Adds the symbols in `dim` that `symbols` lacks.
void collect_symbols(const Dim& dim, std::vector<Symbol>& symbols);

// The value, or nothing if a symbol is unbound. Does not allocate.
std::optional<int64_t> evaluate(const Dim& dim, const Bindings& bindings);

// The value at the symbols' examples, or nothing if one has none.
std::optional<int64_t> example_of(const Dim& dim);

// `dim` with each symbol replaced by what `replacement` gives for it.
Dim substitute(const Dim& dim, const std::function<Dim(const Symbol&)>& replacement);

// Bounds that hold over the symbols' ranges. The extremes of int64_t mean "unbounded".
int64_t lower_bound(const Dim& dim);
int64_t upper_bound(const Dim& dim);

// The size entries[index]. Evaluating it throws where `index` is out of range.
Dim tabulated(std::vector<int64_t> entries, const Dim& index);

// A new symbol, for a size or value that only running can tell.
Dim fresh_symbol(int64_t min = 0);
bool is_fresh(const Symbol& symbol);

// Reads what to_string(Dim) writes. `symbol` gives the size that a name stands for.
Dim parse_dim(std::string_view source, const std::function<Dim(std::string_view)>& symbol);

}  // namespace revenant::symbolic
