// For tests that call the CPU's kernels directly, and so link none of them.
#include "revenant/cpu/linking.h"

namespace {

const bool kIsLinked = (revenant::cpu::link_all_kernels(), true);

}  // namespace
