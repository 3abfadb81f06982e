#include "revenant/cpu/kernels.h"

#include "revenant/base/text.h"

namespace revenant::cpu {

void refuse_unlinked(std::string_view op) {
  fail(ErrorKind::kUnsupported, op,
       ": this program was linked without the kernel. That is a fault in Revenant; until it is "
       "mended, read the model with load().");
}

}  // namespace revenant::cpu
