// What the files that implement symbolic sizes share.
#pragma once

#include <string>
#include <string_view>

#include "revenant/tensor/symbolic/expression.h"

namespace revenant::symbolic {

// Bounds on an expression, far above any real one, so that no file can make simplifying slow.
inline constexpr size_t kMaxTerms = 256;
inline constexpr size_t kMaxFactors = 64;
inline constexpr size_t kMaxSpelling = 2048;

// The size that is just this atom. Fills in its spelling.
Dim make_atom(Atom atom);

// What an atom of `kind` means for these arguments.
Dim apply(Atom::Kind kind, const Dim& left, const Dim& right);

// Division that rounds down. Throws on a zero divisor or overflow.
int64_t floor_divide(int64_t a, int64_t b);

bool is_name_letter(char letter);
std::string spell(const Atom& atom);

}  // namespace revenant::symbolic
