#include "revenant/nn/flatten.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/nn/module_access.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/registry.h"

namespace revenant::nn {
namespace {

FlatLayout layout_of(const ops::Recurrent& op, const Tensors& parameters) {
  Metas metas;
  for (const Tensor& parameter : parameters) metas.push_back(meta_of(parameter));
  const Device device = parameters[0].device();
  return parameters[0].is_fake() ? FlatLayout::dense(metas)
                                 : kernels_for(device).flat_layout(op, metas, device);
}

void check_alike(const Module& module, const Tensors& parameters) {
  std::vector<std::string> fake;
  std::vector<std::string> real;
  if (std::ranges::any_of(parameters, [&](const Tensor& other) {
        return other.is_fake() != parameters[0].is_fake();
      })) {
    for (const auto& [name, tensor] : module.named_parameters())
      (tensor.is_fake() ? fake : real).push_back(name);
    fail(ErrorKind::kFake, "flatten_parameters: the parameters must be all real or all fake, but ",
         quote_all(fake), " are fake and ", quote_all(real), " are real");
  }
  for (const Tensor& other : parameters) {
    if (other.dtype() != parameters[0].dtype() || other.device() != parameters[0].device()) {
      refuse("flatten_parameters: expected one dtype and device, but got ", parameters[0].dtype(),
             " on ", parameters[0].device(), " and ", other.dtype(), " on ", other.device());
    }
  }
}

bool lies_as(const FlatLayout& layout, const Tensors& parameters) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].is_alias_of(parameters[0]) || !parameters[i].is_contiguous() ||
        parameters[i].storage_offset() != layout.offsets[i]) {
      return false;
    }
  }
  return true;
}

// Whether moving the parameters would part them from each other, or from another module's view.
// A copy of a handle elsewhere is no obstacle: it moves along.
bool is_tied(const Module& module, const Tensors& parameters) {
  const std::vector<Slot> family = ModuleAccess::family_slots(module);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    const auto overlaps = [&](const Tensor& other) {
      return other.defined() && parameter.overlaps(other);
    };
    if (std::ranges::any_of(std::span(parameters).first(i), overlaps) ||
        std::ranges::any_of(family, [&](const Slot& slot) {
          return overlaps(*slot.tensor) && handle_of(*slot.tensor) != handle_of(parameter);
        })) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool needs_flattening(const Module& module, const ops::Recurrent& op, const Tensors& parameters) {
  check_alike(module, parameters);
  // A graph names parameters and holds no layout, and tracing leaves the module untouched.
  return !is_tracing() && !lies_as(layout_of(op, parameters), parameters) &&
         !is_tied(module, parameters);
}

void flatten(const ops::Recurrent& op, const Tensors& parameters) {
  const Tensor& first = parameters[0];
  std::optional<RealMode> real;
  if (!first.is_fake()) real.emplace();
  const FlatLayout layout = layout_of(op, parameters);
  // Made from a parameter, so that it is fake exactly when they are.
  const Tensor element(first.storage(), first.dtype(), {}, {}, first.storage_offset());
  const Tensor flat = full({layout.size}, element, first.dtype(), first.device()).zero_();
  Tensors views;
  for (size_t i = 0; i < parameters.size(); ++i) {
    views
        .emplace_back(flat.storage(), flat.dtype(), parameters[i].sizes(), Shape{},
                      layout.offsets[i])
        .copy_(parameters[i]);
  }
  for (size_t i = 0; i < parameters.size(); ++i) parameters[i].set_data(views[i]);
}

}  // namespace revenant::nn
