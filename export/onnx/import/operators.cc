#include "revenant/export/onnx/import/operators.h"

#include <algorithm>

#include "revenant/base/text.h"

namespace revenant::onnx {

const std::vector<Operator>& all_operators() {
  static const std::vector<Operator> kOperators = [] {
    std::vector<Operator> all;
    for (const Operators family :
         {attention_operators(), elementwise_operators(), fused_operators(), layer_operators(),
          loss_operators(), quantized_operators(), recurrent_operators(), reduction_operators(),
          resampling_operators(), signal_operators()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    for (Operator& computing : all) computing.widens = true;
    for (const Operators family :
         {cast_operators(), control_operators(), random_operators(), rearranging_operators(),
          selection_operators(), sequence_operators(), shaping_operators()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    std::ranges::sort(all, {}, &Operator::name);
    return all;
  }();
  return kOperators;
}

const Operator* find_operator(std::string_view name) {
  const std::vector<Operator>& all = all_operators();
  const auto found = std::ranges::lower_bound(all, name, {}, &Operator::name);
  return found != all.end() && found->name == name ? &*found : nullptr;
}

std::string operator_table() {
  std::string table = "| Operator | Notes |\n|---|---|\n";
  for (const Operator& op : all_operators()) {
    table += text("| `", op.name, "` | ", op.note, op.note.empty() ? "|\n" : " |\n");
  }
  return table;
}

}  // namespace revenant::onnx
