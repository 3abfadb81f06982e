// Conv and ConvTranspose: picks a method from the sizes.
#include "revenant/tensor/cpu/conv/plain.h"
#include "revenant/tensor/cpu/elements.h"
#include "revenant/tensor/cpu/kernels.h"
#include "revenant/tensor/cpu/planned_kernel.h"

namespace revenant::cpu {
namespace {

template <typename T, typename Struct>
struct PlainRecipe {
  ConvGeometry plan(Views operands, Views results) const {
    return geometry_of(op, operands, results[0]);
  }
  void run(const ConvGeometry& geometry, const KernelCall& call) const {
    convolve_plainly(geometry, std::is_same_v<Struct, ops::ConvTranspose>, activation,
                     tensors_of<T>(call));
  }

  Struct op;
  FusedActivation activation;
};

template <typename Struct>
KernelPtr prepare_plain(const Struct& op, const KernelRequest& request) {
  return for_float_type(request.operands[0].dtype, [&]<typename T>(T) {
    return planned_kernel(PlainRecipe<T, Struct>{op, request.activation}, request);
  });
}

}  // namespace

KernelPtr prepare(const ops::Conv& op, const KernelRequest& request) {
  return prepare_plain(op, request);
}

KernelPtr prepare(const ops::ConvTranspose& op, const KernelRequest& request) {
  return prepare_plain(op, request);
}

}  // namespace revenant::cpu
