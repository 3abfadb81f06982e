#include "revenant/runtime/plan/passes/passes.h"

#include "revenant/base/linking.h"

namespace revenant::plan {

void run_passes(Draft& draft) {
  const auto run = [&](std::string_view name, void (*pass)(Draft&)) {
    if (pass == nullptr) return;  // The program was linked for models that have no use for it.
    pass(draft);
    if (after_each_pass != nullptr) after_each_pass(name, draft);
  };
  if (after_each_pass != nullptr) after_each_pass("lowered", draft);
  run("remove_dead_calls", remove_dead_calls);
  run("forward_copies", forward_copies);
  const Abilities& can = draft.context.abilities;
  if (can.starts_quickly) run("gather_one_hot", if_linked<&gather_one_hot>());
  if (can.has_plan_ops) run("embed_recurrent", if_linked<&embed_recurrent>());
  if (can.starts_quickly) run("crop_convolutions", if_linked<&crop_convolutions>());
  if (can.fuses_epilogues) run("fuse_epilogues", fuse_epilogues);
  if (can.has_plan_ops) run("fuse_narrow_products", if_linked<&fuse_narrow_products>());
  if (can.fuses_elementwise) run("fuse_elementwise", fuse_elementwise);
  if (can.has_plan_ops) {
    run("chain_convolutions", if_linked<&chain_convolutions>());
    run("put_channels_last", if_linked<&put_channels_last>());
  }
  run("legalize_strides", legalize_strides);
  // The copies that were just added may read other copies.
  run("forward_copies", forward_copies);
  run("place_producers", place_producers);
}

}  // namespace revenant::plan
