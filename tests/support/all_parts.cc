// Tests make graphs and call ops in ways that no public function does, and so link nothing.
#include "revenant/runtime/parts.h"

namespace {

const bool kIsLinked = (revenant::parts::link_all(), true);

}  // namespace
