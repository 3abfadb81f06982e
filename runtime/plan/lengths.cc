#include "revenant/runtime/plan/lengths.h"

#include <algorithm>

namespace revenant::plan {

Lengths::Peak Lengths::peak(const Dim& size) {
  const int64_t at_example = symbolic::example_of(size).value();
  if (symbolic::upper_bound(size) <= at_example) return {at_example};
  const auto [entry, is_new] = searched_.try_emplace(to_string(size));
  if (is_new) entry->second = search(size, at_example);
  return entry->second;
}

Lengths::Peak Lengths::search(const Dim& size, int64_t at_example) {
  std::vector<symbolic::Symbol> symbols;
  symbolic::collect_symbols(size, symbols);
  const DimRange& range = symbols[0].range;
  symbolic::Bindings bindings = {{symbols[0].name, 0}};
  int64_t& length = bindings.begin()->second;
  if (!is_served_) {
    is_served_.emplace(static_cast<size_t>(range.max) + 1);
    for (length = range.min; length <= range.max; ++length) {
      (*is_served_)[static_cast<size_t>(length)] = std::ranges::all_of(
          guards_,
          [&](const symbolic::Guard& guard) { return symbolic::holds(guard, bindings) == true; });
    }
  }
  Peak found{at_example};
  for (length = range.max; length >= range.min; --length) {
    if (!(*is_served_)[static_cast<size_t>(length)]) continue;
    const int64_t value = symbolic::evaluate(size, bindings).value();
    if (value > found.value) found = {value, bindings};
  }
  return found;
}

}  // namespace revenant::plan
