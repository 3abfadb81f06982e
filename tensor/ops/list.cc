#include "revenant/tensor/ops/list.h"

#include <vector>

#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/composite/einsum.h"
#include "revenant/tensor/ops/composite/random.h"
#include "revenant/tensor/ops/composite/signals.h"

namespace revenant::ops {
namespace {

template <typename... Structs>
void append(List<Structs...> /*list*/, std::vector<const OpType*>& types) {
  (types.push_back(&kOpType<Structs>), ...);
}

}  // namespace

std::span<const OpType* const> all_types() {
  static const std::vector<const OpType*> kTypes = [] {
    std::vector<const OpType*> types;
    append(All{}, types);
    append(CompositeActivations{}, types);
    append(CompositeSignals{}, types);
    append(List<Einsum, Random>{}, types);
    return types;
  }();
  return kTypes;
}

}  // namespace revenant::ops
