#include "revenant/export/onnx/import/problems.h"

#include "revenant/base/text.h"

namespace revenant::onnx {

void Problems::add(const std::string& what, const std::string& where) {
  Tally& tally = problems_[what];
  if (tally.count++ == 0) tally.where = where;
}

void Problems::throw_if_any() const {
  if (problems_.empty()) return;
  std::string message = "the model needs what Revenant does not support:";
  for (const auto& [what, tally] : problems_) {
    message += tally.count == 1
                   ? text("\n  ", what, ": 1 use, in ", tally.where)
                   : text("\n  ", what, ": ", tally.count, " uses, such as ", tally.where);
  }
  fail(ErrorKind::kUnsupported, message, "\ndocs/onnx.md lists the operators and dtypes that run.");
}

}  // namespace revenant::onnx
