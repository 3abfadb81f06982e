#include "revenant/tensor/cpu/kernels.h"
#include "revenant/tensor/text.h"

namespace revenant::cpu {

KernelPtr prepare(const ops::MatMul&, const KernelRequest&) {
  fail(ErrorKind::kUnsupported, "matmul: the CPU has no kernel for it yet");
}

KernelPtr prepare(const ops::Linear&, const KernelRequest&) {
  fail(ErrorKind::kUnsupported, "linear: the CPU has no kernel for it yet");
}

KernelPtr prepare(const ops::Recurrent&, const KernelRequest&) {
  fail(ErrorKind::kUnsupported, "recurrent: the CPU has no kernel for it yet");
}

}  // namespace revenant::cpu
