#include "revenant/runtime/stream_layout.h"

#include <algorithm>

#include "revenant/base/addressable.h"
#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/graph/symbols.h"
#include "revenant/runtime/model_access.h"

namespace revenant::runtime {
namespace {

using graph::streaming::Terminal;

constexpr int64_t kLongestBlock = int64_t{1} << 24;

std::pair<int64_t, int64_t> block_range(const Dim& size, const std::string& input) {
  const int64_t longest = symbolic::upper_bound(size);
  if ((size.is_symbolic() && symbolic::as_symbol(size) == nullptr) || longest < 1 ||
      longest > kLongestBlock) {
    refuse(
        "prepare: the axis of time in input ", quote(input), " needs a length from 1 to ",
        kLongestBlock,
        ", or a maximum as in Dim(\"time\", {.max = 512}), RVN_UP_TO(512) or {upTo: 512}, but is ",
        size);
  }
  return {std::max<int64_t>(symbolic::lower_bound(size), 0), longest};
}

// Checks the inputs as if they were a whole signal of any length.
symbolic::Bindings bind_symbols(const StagedModel& model, const Metas& inputs) {
  const symbolic::GuardScope scope;
  graph::Binder binder(model.graph);
  std::vector<symbolic::Symbol> symbols;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Terminal& declared = model.pipeline.inputs[i];
    Shape sizes = inputs[i].sizes;
    if (declared.axis) sizes[*declared.axis] = declared.meta.sizes[*declared.axis];
    const graph::Input& input = model.graph.inputs[i];
    binder.bind("input", input.name, input.value, inputs[i].dtype, sizes);
    for (const Dim& size : declared.meta.sizes) symbolic::collect_symbols(size, symbols);
  }
  binder.check();
  symbolic::Bindings bindings;
  for (const symbolic::Symbol& symbol : symbols) {
    if (symbol.name != model.pipeline.time.name())
      bindings[symbol.name] = binder.resolve(Dim(symbol.name)).value();
  }
  return bindings;
}

StreamLayout::Buffer buffer_of(const Terminal& end, Shape sizes) {
  if (end.axis) sizes[*end.axis] = 1;
  const auto elements = static_cast<size_t>(product(sizes).value());
  const auto rows =
      static_cast<size_t>(product(std::span(sizes).first(end.axis.value_or(0))).value());
  return {end.meta.dtype, to_ints(sizes), rows,
          elements / std::max<size_t>(rows, 1) * element_size(end.meta.dtype), elements};
}

}  // namespace

BlockSizes BlockSizes::of(const StagedModel& model, const std::vector<InputSpec>& specs) {
  const std::vector<graph::Input>& inputs = model.graph.inputs;
  if (!specs.empty() && specs.size() != inputs.size()) {
    refuse("prepare: expected ", inputs.size(), " inputs (", quote_all(graph::names_of(inputs)),
           "), but got ", specs.size());
  }
  BlockSizes block{.inputs = {}, .is_real_time = true};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [port, declared, axis, rate] = model.pipeline.inputs[i];
    Shape sizes = specs.empty() ? declared.sizes : InputSpecAccess::sizes(specs[i]);
    if (declared.sizes.empty() && product(sizes).same_as(1)) sizes.clear();
    if (sizes.size() != declared.sizes.size())
      fail(ErrorKind::kGuard, "input ", quote(inputs[i].name), ": expected ", declared,
           ", but got ", sizes);
    if (axis) {
      const auto range = block_range(std::exchange(sizes[*axis], 1), inputs[i].name);
      if (block.longest > 0 && range != std::pair(block.shortest, block.longest))
        refuse("prepare: input ", quote(inputs[i].name), " must have as many frames as the others");
      std::tie(block.shortest, block.longest) = range;
    }
    if (std::ranges::any_of(sizes, &Dim::is_symbolic))
      refuse("prepare: only time may vary in a streaming program, but input ",
             quote(inputs[i].name), " has other symbols. Give their sizes.");
    const Tensor example = specs.empty() ? Tensor() : InputSpecAccess::example(specs[i]);
    block.inputs.push_back(
        TensorMeta::dense(example.defined() ? example.dtype() : declared.dtype, sizes));
  }
  return block;
}

StreamLayout::StreamLayout(const StagedModel& model, BlockSizes sizes)
    : block(std::move(sizes)),
      symbols(bind_symbols(model, block.inputs)),
      room(graph::streaming::Timetable(model.timetable).room(block.longest)) {
  constexpr int64_t kAlignment = 64;
  // Moving a queue's frames costs little once this many bytes have come since the last time.
  constexpr int64_t kSpareBytes = 2048;
  const auto add = [&](const TensorMeta& symbolic_frame, int64_t frames, int64_t kept) {
    const TensorMeta frame = TensorMeta::dense(symbolic_frame.dtype, resolve(symbolic_frame.sizes));
    const int64_t frame_bytes = frame.nbytes().value();
    if (kept > 0) frames += std::max(kept, kSpareBytes / std::max<int64_t>(frame_bytes, 1));
    Region region{frame, static_cast<size_t>(frame_bytes), bytes, frames};
    const Dim end = Dim(bytes) + frame.nbytes() * frames;
    bytes = addressable_bytes(((end + (kAlignment - 1)) / kAlignment * kAlignment).value());
    return region;
  };
  const graph::streaming::Pipeline& pipeline = model.pipeline;
  for (size_t i = 0; i < pipeline.queues.size(); ++i)
    queues.push_back(add(pipeline.queues[i].frame, room.queue_frames[i], room.kept_frames[i]));
  for (const TensorMeta& cell : pipeline.cells) cells.push_back(add(cell, 2, 0));
  const int64_t budget = model.planners[0].options().memory_bytes;
  if (std::cmp_greater(bytes, budget))
    fail(ErrorKind::kLimit, "a stream needs ", bytes, " bytes, but the budget is ", budget);
  for (const Terminal& input : pipeline.inputs)
    inputs.push_back(buffer_of(input, resolve(input.meta.sizes)));
  for (const Terminal& output : pipeline.outputs)
    outputs.push_back(buffer_of(output, resolve(output.meta.sizes)));
}

Shape StreamLayout::resolve(const Shape& sizes) const {
  Shape resolved;
  for (const Dim& size : sizes) {
    resolved.push_back(symbolic::substitute(size, [&](const symbolic::Symbol& symbol) {
      const auto found = symbols.find(symbol.name);
      return found == symbols.end() ? Dim(symbol.name, symbol.range) : Dim(found->second);
    }));
  }
  return resolved;
}

}  // namespace revenant::runtime
