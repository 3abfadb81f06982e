#include "revenant/runtime/plan/replay.h"

#include <algorithm>
#include <utility>

#include "revenant/base/text.h"
#include "revenant/runtime/plan/regular_indices.h"
#include "revenant/runtime/plan/routine.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::plan {
namespace {

using graph::Fact;
using graph::Node;

// A larger constant that is made from smaller ones is cheaper to make at each step than to keep.
constexpr int64_t kMostFolded = int64_t{1} << 18;

std::string spelled(const Op& op) {
  std::string out(op.name());
  for (const Attribute& attribute : op.attributes())
    out += text(' ', attribute.name, '=', to_string(attribute.value));
  return out;
}

// Exporters often repeat a small op a few nodes later.
const Call* find_repeat(const Draft& draft, const Call& call) {
  constexpr size_t kLookBack = 8;
  const std::vector<Call>& calls = draft.calls;
  const auto is_same = [&](const Ref& a, const Ref& b) {
    if (a.same_as(b)) return true;
    const Tensor first = draft.constant(a);
    const Tensor second = draft.constant(b);
    if (!first.defined() || !second.defined() || !a.meta.same_layout(b.meta)) return false;
    return first.is_same(second) ||
           (a.meta.dtype == kInt64 && a.meta.numel() <= kMaxRank && first.device() == kCpu &&
            same_shape(values_of(first), values_of(second)));
  };
  for (const Call& earlier : std::span(calls).last(std::min(calls.size(), kLookBack))) {
    if (earlier.kind == CallKind::kKernel && &earlier.op.type() == &call.op.type() &&
        std::ranges::equal(earlier.operands, call.operands, is_same) &&
        spelled(earlier.op) == spelled(call.op)) {
      return &earlier;
    }
  }
  return nullptr;
}

bool is_square(const Node& node, const Fact& exponent) {
  const auto* binary = node.op.as<ops::Binary>();
  return binary != nullptr && binary->kind == ops::Binary::Kind::kPow &&
         exponent.constant.defined() && exponent.meta.numel() == 1 &&
         exponent.constant.item<double>() == 2;
}

}  // namespace

Known Replay::add_input(DType dtype, const Shape& sizes, bool on_host) {
  Ref ref = draft_.add_buffer(dtype, sizes, Buffer::Kind::kInput, on_host, slot_count_++);
  return {{std::move(ref.meta)}, ref.buffer};
}

void Replay::add_output(ValueId id) {
  const Ref value = locate(id);
  const Ref output = draft_.add_buffer(value.meta.dtype, value.meta.sizes, Buffer::Kind::kOutput,
                                       false, slot_count_++);
  draft_.calls.push_back(Draft::copy(value, output, nullptr));
}

std::shared_ptr<const Routine> Replay::finish() {
  remove_dead_calls(draft_);
  forward_copies(draft_);
  if (draft_.context.is_cpu() && draft_.context.kernels.fuses()) {
    fuse_layer_norms(draft_);
    fuse_epilogues(draft_);
    fuse_elementwise(draft_);
  }
  legalize_strides(draft_);
  forward_copies(draft_);
  place_producers(draft_);
  return assemble(std::move(draft_));
}

void Replay::run(const std::vector<Node>& nodes) {
  for (const Node& node : nodes) {
    try {
      const bool waits = std::ranges::any_of(
          node.operands, [&](ValueId id) { return id != kAbsent && state_.at(id).is_deferred; });
      if (waits) {
        defer(node);
      } else if (Outcome obstacle = node.blocks.empty() ? plan_op(node) : plan_control(node)) {
        if (!first_obstacle_) first_obstacle_ = std::move(obstacle);
        defer(node);
      }
    } catch (const Error& error) {
      graph::rethrow_at(node, error);
    }
  }
}

void Replay::defer(Node node) {
  for (const ValueId id : node.results) state_.at(id) = {.is_deferred = true};
  deferred_.push_back(std::move(node));
}

void Replay::define(ValueId id, const Ref& ref) { state_.at(id) = {{ref.meta}, ref.buffer}; }

// Work on weights is done once for all plans.
std::vector<Fact> Replay::apply(const Op& op, std::span<const Fact* const> operands) {
  const bool is_constant = std::ranges::all_of(
      operands, [](const Fact* fact) { return fact == nullptr || fact->constant.defined(); });
  const bool reads_weights = std::ranges::any_of(operands, [](const Fact* fact) {
    return fact != nullptr && is_floating_point(fact->meta.dtype);
  });
  std::vector<Fact> results;
  if (!is_constant || !reads_weights || op.signature().is_meta_only)
    return graph::apply(op, operands, kMostFolded);
  std::string recipe = spelled(op);
  Tensors sources;
  for (const Fact* fact : operands) {
    const bool by_value = fact != nullptr && fact->meta.values;
    if (by_value) recipe += text(fact->meta, *fact->meta.values);
    sources.push_back(fact == nullptr || by_value ? Tensor() : fact->constant);
  }
  const Tensors folded = draft_.derived(recipe, sources, [&] {
    Tensors constants;
    for (const Fact& result : graph::apply(op, operands, kMostFolded))
      constants.push_back(result.constant);
    return constants;
  });
  if (!folded[0].defined()) return graph::apply(op, operands, kMostFolded);
  std::ranges::transform(folded, std::back_inserter(results),
                         [](const Tensor& constant) { return Fact::of(constant); });
  return results;
}

Outcome Replay::plan_op(const Node& node) {
  if (Outcome obstacle = check_sizes_are_known(node)) return obstacle;
  std::vector<const Fact*> operands;
  for (const ValueId id : node.operands)
    operands.push_back(id == kAbsent ? nullptr : &state_.at(id).fact);
  const auto* sizes = node.op.as<ops::Sizes>();
  std::vector<Fact> results;
  try {
    results = apply(sizes != nullptr ? ops::Sizes{state_.binder.resolve(sizes->values)} : node.op,
                    operands);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kSymbolic) throw;
    if (pin_host_operand(node)) return plan_op(node);
    return Obstacle{text(name_of(node), " needs a number where it has a size that varies (",
                         error.what(), ")")};
  }
  graph::check_result_count(node, results.size());
  const std::optional<size_t> step = note_length_function(node, results);
  add_op(node, std::move(results));
  for (size_t i = 0; step && i < node.results.size(); ++i) {
    state_.at(node.results[i]).function = {*step, i};
    tabulate_if_decisive(node.results[i]);
  }
  return std::nullopt;
}

Outcome Replay::check_sizes_are_known(const Node& node) {
  const auto depends_on_data = [&] {
    return Obstacle{text("the sizes that ", name_of(node), " gives depend on data")};
  };
  const auto is_bound = [&](const Dim& size) { return state_.binder.is_bound(size); };
  if (const auto* sizes = node.op.as<ops::Sizes>())
    return std::ranges::all_of(sizes->values, is_bound) ? Outcome() : depends_on_data();
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i] == kAbsent || !node.op.signature().is_host(i)) continue;
    const Known& list = state_.at(node.operands[i]);
    if (list.fact.meta.values || list.fact.constant.defined()) continue;
    if (!list.function) return depends_on_data();
    return Obstacle{text("the sizes that ", name_of(node), " gives take over ",
                         LengthFunctions::kMostWork, " operations to work out for every length")};
  }
  return std::nullopt;
}

// An axis or a step must be a number. One that follows the length is fixed under a guard, so each
// of its values gets a plan. Such operands come last. False if none is left to fix.
bool Replay::pin_host_operand(const Node& node) {
  for (size_t i = node.operands.size(); i-- > 0;) {
    if (node.operands[i] == kAbsent || !node.op.signature().is_host(i)) continue;
    Known& list = state_.at(node.operands[i]);
    if (list.fact.constant.defined()) continue;
    Shape values = list.fact.meta.values.value();
    for (Dim& value : values) {
      const int64_t pinned = symbolic::example_of(value).value();
      symbolic::require_equal(std::exchange(value, pinned), pinned);
    }
    list = {Fact::of(tensor_of_values(list.fact.meta.dtype, list.fact.meta.sizes, values))};
    return true;
  }
  return false;
}

std::optional<size_t> Replay::note_length_function(const Node& node,
                                                   const std::vector<Fact>& results) {
  if (results[0].constant.defined() || results[0].meta.values) return std::nullopt;
  std::vector<LengthFunctions::Operand> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (node.operands[i] == kAbsent) continue;
    const Known& operand = state_.at(node.operands[i]);
    operands[i] = {&operand.fact, operand.function};
  }
  return state_.length_functions.note(node.op, operands, results);
}

void Replay::tabulate_if_decisive(ValueId id) {
  Known& known = state_.at(id);
  TensorMeta meta = TensorMeta::dense(known.fact.meta.dtype, known.fact.meta.sizes);
  if (!state_.decides[static_cast<size_t>(id)] || !graph::can_hold_values(meta)) return;
  meta.values = state_.length_functions.tabulate(known.function.value(),
                                                 static_cast<size_t>(meta.numel().value()));
  if (meta.values) known = {Fact::of(std::move(meta))};
}

void Replay::add_op(const Node& node, std::vector<Fact> results) {
  const TensorMeta& first = results[0].meta;
  if (results[0].constant.defined() || first.values || first.is_view) {
    for (size_t i = 0; i < results.size(); ++i) {
      const bool needs_memory = !results[i].constant.defined() && !results[i].meta.values;
      if (!needs_memory && !results[i].constant.defined()) {
        // Known values are laid out densely if they are ever needed in memory.
        std::optional<Shape> values = std::move(results[i].meta.values);
        results[i].meta = TensorMeta::dense(results[i].meta.dtype, results[i].meta.sizes);
        results[i].meta.values = std::move(values);
      }
      const size_t buffer = needs_memory ? buffer_of(state_.at(node.operands[0])) : Ref::kAbsent;
      state_.at(node.results[i]) = {std::move(results[i]), buffer};
    }
  } else if (node.op.only_moves()) {
    std::vector<const TensorMeta*> metas;
    for (const ValueId id : node.operands)
      metas.push_back(id != kAbsent ? &state_.at(id).fact.meta : nullptr);
    const Ref result = draft_.add_buffer(first.dtype, first.sizes);
    add_moves(node, node.op.moves(metas, result.meta), result);
  } else if (!try_indexed(node, first)) {
    add_kernel(node, results);
  }
}

void Replay::add_moves(const Node& node, const Moves& moves, const Ref& result) {
  for (const Move& move : moves) {
    const size_t source = move.operand == Move::kFromResult
                              ? result.buffer
                              : locate(node.operands[move.operand]).buffer;
    draft_.calls.push_back(Draft::copy({source, move.from}, {result.buffer, move.to}, &node));
  }
  define(node.results[0], result);
}

bool Replay::try_indexed(const Node& node, const TensorMeta& result) {
  Known& x = state_.at(node.operands[0]);
  if (const auto* cast = node.op.as<ops::Cast>();
      cast != nullptr && cast->dtype == x.fact.meta.dtype) {
    define(node.results[0], {buffer_of(x), x.fact.meta});
    return true;
  }
  if (node.operands.size() < 2 || node.operands[1] == kAbsent) return false;
  const Tensor& indices = state_.at(node.operands[1]).fact.constant;
  const bool scatters = is_plain_scatter(node.op);
  std::optional<TensorMeta> part =
      indices.defined() ? indexed_part(node.op, scatters ? result : x.fact.meta, indices)
                        : std::nullopt;
  if (!part || (scatters && overlaps_itself(*part))) return false;
  part->values.reset();
  if (scatters) {
    add_moves(node, {{0, x.fact.meta, result}, {2, state_.at(node.operands[2]).fact.meta, *part}},
              draft_.add_buffer(result.dtype, result.sizes));
  } else {
    define(node.results[0], {buffer_of(x), *part});
  }
  return true;
}

void Replay::add_kernel(const Node& node, const std::vector<Fact>& results) {
  Call call{CallKind::kKernel, node.op, {}, {}, &node};
  for (size_t i = 0; i < node.operands.size(); ++i) {
    call.operands.push_back(node.operands[i] == kAbsent
                                ? Ref()
                                : locate(node.operands[i], node.op.signature().is_on_cpu(i)));
  }
  if (call.operands.size() == 2 && call.operands[1].present() &&
      is_square(node, state_.at(node.operands[1]).fact) &&
      same_shape(call.operands[0].meta.sizes, results[0].meta.sizes)) {
    call.op = ops::Binary{ops::Binary::Kind::kMul};
    call.operands[1] = call.operands[0];
  }
  const Call* repeat = find_repeat(draft_, call);
  for (size_t i = 0; i < results.size(); ++i) {
    call.results.push_back(repeat != nullptr
                               ? repeat->results[i]
                               : draft_.add_buffer(results[i].meta.dtype, results[i].meta.sizes));
    define(node.results[i], call.results.back());
  }
  if (repeat == nullptr) draft_.calls.push_back(std::move(call));
}

size_t Replay::buffer_of(Known& known) {
  if (known.buffer != Ref::kAbsent) return known.buffer;
  // Not remembered in `known`, which the replays of other blocks share.
  if (known.fact.constant.defined()) return draft_.add_constant(known.fact.constant, true).buffer;
  Ref filled =
      draft_.add_buffer(known.fact.meta.dtype, known.fact.meta.sizes, Buffer::Kind::kArena, true);
  filled.meta.values = known.fact.meta.values;
  draft_.calls.push_back({CallKind::kFill, ops::Sizes{}, {}, {filled}});
  return filled.buffer;
}

Ref Replay::locate(ValueId id, bool on_host) {
  Known& known = state_.at(id);
  Ref ref{buffer_of(known), known.fact.meta};
  ref.meta.values.reset();
  const Buffer buffer = draft_.buffers[ref.buffer];
  if (draft_.context.is_cpu() || buffer.on_host == on_host) return ref;
  // The whole buffer crosses, so that every view of it keeps its layout.
  const Dim count = buffer.nbytes / element_size(ref.meta.dtype);
  if (buffer.kind == Buffer::Kind::kConstant) {
    const Tensor whole(buffer.constant, ref.meta.dtype, {count});
    const auto upload = [&] { return Tensors{copy_to_device(whole, draft_.context.graph.device)}; };
    return {draft_.add_constant(draft_.derived("upload", {whole}, upload)[0]).buffer, ref.meta};
  }
  if (!transferred_.contains(ref.buffer)) {
    const Ref twin = draft_.add_buffer(ref.meta.dtype, {count}, Buffer::Kind::kArena, on_host);
    draft_.calls.push_back({CallKind::kTransfer, ops::Copy{}, {{ref.buffer, twin.meta}}, {twin}});
    transferred_[ref.buffer] = twin.buffer;
  }
  return {transferred_[ref.buffer], ref.meta};
}

}  // namespace revenant::plan
