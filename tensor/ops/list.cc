#include "revenant/tensor/ops/list.h"

#include <vector>

#include "revenant/base/linking.h"
#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/composite/einsum.h"
#include "revenant/tensor/ops/composite/random.h"
#include "revenant/tensor/ops/composite/signals.h"

namespace revenant::ops {
namespace {

// Calls visit(List<...>{}) for each list of ops.
template <typename Visit>
void for_each_list(const Visit& visit) {
  visit(All{});
  visit(CompositeActivations{});
  visit(CompositeSignals{});
  visit(List<Einsum, Random>{});
}

}  // namespace

std::span<const OpType* const> all_types() {
  static const std::vector<const OpType*> kTypes = [] {
    std::vector<const OpType*> types;
    for_each_list([&]<typename... Structs>(List<Structs...> /*list*/) {
      (types.push_back(&kOpType<Structs>), ...);
    });
    return types;
  }();
  return kTypes;
}

const OpType* linked_type(std::string_view name) {
  const OpType* found = nullptr;
  for_each_list([&]<typename... Structs>(List<Structs...> /*list*/) {
    for (const OpType* type : {if_linked<&kOpType<Structs>>()...}) {
      if (type != nullptr && type->name == name) found = type;
    }
  });
  return found;
}

}  // namespace revenant::ops
