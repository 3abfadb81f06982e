// Converters write `for t in range(n)` as a while loop over a counter that it carries. tf2onnx also
// compares in floats, which is taken as exact: it is for any count below 2^24.
#include <algorithm>
#include <cmath>
#include <map>

#include "revenant/graph/passes/loop_body.h"
#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph {
namespace {

using enum ops::Binary::Kind;

constexpr int kDeepestSearch = 12;
// A constant up to this is a counter's start or a length. Longer loops stay under the budget.
constexpr int64_t kLargestCount = int64_t{1} << 16;

// Holds while iteration + offset < limit. Before the loop, the iteration counts as -1.
struct Comparison {
  int64_t offset;
  ValueId limit;
};

class LoopCounter {
 public:
  explicit LoopCounter(const LoopBody& body) : body_(body), node_(body.node) {
    counters_[body.block.inputs[LoopLayout::kIteration]] = 0;
    for (size_t i = 0; i < body.layout.carried; ++i) {
      const ValueId input = body.layout.carried_inputs(body.block.inputs)[i];
      const std::optional<int64_t> start = number(body.layout.carried_inputs(node_.operands)[i]);
      if (!start || !is_index(input)) continue;
      counters_[input] = *start;
      if (offset_of(body.layout.carried_outputs(body.block.outputs)[i], input) != *start + 1)
        counters_.erase(input);
    }
  }

  std::optional<Patch> run() {
    const ValueId first_condition = node_.operands[LoopLayout::kCondition];
    const ValueId next_condition = body_.block.outputs[LoopLayout::kNextCondition];
    if (!collect(next_condition, during_, 0) || (first_condition == kAbsent && !during_.empty()) ||
        (first_condition != kAbsent && !collect(first_condition, before_, 0)))
      return std::nullopt;
    const ValueId count = node_.operands[LoopLayout::kTripCount];
    // PyTorch gives a while loop the largest count there is.
    const std::optional<Ints> given = body_.integers(count);
    has_count_ = count != kAbsent &&
                 (during_.empty() || !given || given->size() != 1 || given->front() < INT32_MAX);
    if (!has_count_ && during_.empty()) return std::nullopt;
    const auto is_from_sizes = [&](const Comparison& each) { return follows_sizes(each.limit, 0); };
    const bool is_scan = steps_through_tensor() && (!has_count_ || follows_sizes(count, 0)) &&
                         std::ranges::all_of(during_, is_from_sizes) &&
                         std::ranges::all_of(before_, is_from_sizes);
    if (!is_scan && during_.empty()) return std::nullopt;
    return rebuild(is_scan);
  }

 private:
  bool is_index(ValueId id) const { return internal::info_of(body_.graph.dtype(id)).is_index; }

  const Node* producer(ValueId id) const {
    return body_.is_outer(id) ? body_.graph.producer(id) : body_.maker(id);
  }

  // A small whole constant with no axes.
  std::optional<int64_t> number(ValueId id) const {
    const Tensor value = body_.constant(id);
    if (!value.defined() || value.dim() != 0) return std::nullopt;
    const auto real = value.item<double>();
    if (!(std::abs(real) <= kLargestCount) || real != std::trunc(real)) return std::nullopt;
    return static_cast<int64_t>(real);
  }

  // The integer that a value was converted from, or else the value.
  ValueId before_casts(ValueId id) const {
    for (const Node* cast = producer(id); cast != nullptr; cast = producer(id)) {
      const DType dtype = body_.graph.dtype(id);
      if (cast->op.as<ops::Cast>() == nullptr || !is_index(cast->operands[0]) ||
          (!is_index(id) && dtype != kFloat32 && dtype != kFloat64))
        break;
      id = cast->operands[0];
    }
    return id;
  }

  // How far a value is ahead of the iteration, if it is a counter plus constants. If `only` is
  // given, it must be that counter.
  std::optional<int64_t> offset_of(ValueId id, ValueId only = kAbsent) const {
    int64_t offset = 0;
    for (int depth = 0; depth < kDeepestSearch; ++depth) {
      id = before_casts(id);
      if (const auto found = counters_.find(id); found != counters_.end())
        return only == kAbsent || only == id ? std::optional(offset + found->second) : std::nullopt;
      const Node* sum = body_.maker(id);
      if (!is(sum, kAdd)) break;
      const size_t side = number(sum->operands[0]) ? 0 : 1;
      const std::optional<int64_t> term = number(sum->operands[side]);
      if (!term) break;
      offset += *term;
      id = sum->operands[1 - side];
    }
    return std::nullopt;
  }

  // False unless the condition is true, or is comparisons joined by "and".
  bool collect(ValueId condition, std::vector<Comparison>& found, int depth) const {
    if (body_.graph.dtype(condition) != kBool) return false;
    const Tensor known = body_.constant(condition);
    if (known.defined()) return known.numel() == 1 && known.item<bool>();
    if (condition == body_.block.inputs[LoopLayout::kCondition]) return true;
    const Node* test = producer(condition);
    // A condition has one element, whatever its sizes.
    if (test != nullptr && test->op.as<ops::Reshape>() != nullptr && depth < kDeepestSearch / 2)
      return collect(test->operands[0], found, depth + 1);
    if (is(test, kAnd) && depth < kDeepestSearch / 2)
      return collect(test->operands[0], found, depth + 1) &&
             collect(test->operands[1], found, depth + 1);
    if (!is(test, kLess) && !is(test, kGreater)) return false;
    const size_t lesser = is(test, kLess) ? 0 : 1;
    const bool is_first = &found == &before_;
    const std::optional<int64_t> offset =
        is_first ? number(test->operands[lesser]) : offset_of(test->operands[lesser]);
    const ValueId limit = before_casts(test->operands[1 - lesser]);
    if (!offset || !body_.is_outer(limit) || (!is_index(limit) && !number(limit))) return false;
    found.push_back({*offset + (is_first ? 1 : 0), limit});
    return true;
  }

  bool follows_sizes(ValueId id, int depth) const {
    if (const Tensor value = body_.constant(id); value.defined())
      return value.numel() != 1 || std::abs(value.item<double>()) <= kLargestCount;
    const Node* maker = body_.graph.producer(id);
    if (maker == nullptr || !maker->blocks.empty() || ++searched_ > kLargestCount ||
        depth > kDeepestSearch)
      return false;
    if (maker->op.signature().is_meta_only) return true;
    for (size_t i = 0; i < maker->operands.size(); ++i) {
      const ValueId operand = maker->operands[i];
      const bool is_bound = maker->op.signature().is_host(i) && body_.constant(operand).defined();
      if (operand != kAbsent && !is_bound && !follows_sizes(operand, depth + 1)) return false;
    }
    return true;
  }

  bool steps_through_tensor() const {
    return std::ranges::any_of(body_.block.nodes, [&](const Node& inner) {
      return inner.op.as<ops::Gather>() != nullptr && body_.is_outer(inner.operands[0]) &&
             offset_of(inner.operands[1]);
    });
  }

  // Written so that it simplifies to the length itself, where that is what the loop means.
  Term trip_count(Copier& copier) const {
    const auto as_count = [&](ValueId id) { return copier.term(id).to(kInt64).reshape({}); };
    const auto allowed_by = [&](const Comparison& each) {
      return as_count(each.limit) + (1 - each.offset);
    };
    Term trips = has_count_ ? as_count(node_.operands[LoopLayout::kTripCount]) : Term();
    for (const Comparison& each : during_) {
      // The first iteration is run before this is tested, unless a test before the loop implies it.
      const bool is_tested_first = std::ranges::any_of(before_, [&](const Comparison& first) {
        return first.limit == each.limit && first.offset >= each.offset;
      });
      const Term allowed = is_tested_first ? allowed_by(each) : allowed_by(each).apply(kMaximum, 1);
      trips = trips.is_present() ? trips.apply(kMinimum, allowed) : allowed;
    }
    for (const Comparison& first : before_) {
      const bool is_repeated = std::ranges::any_of(during_, [&](const Comparison& each) {
        return first.limit == each.limit && first.offset == each.offset;
      });
      if (!is_repeated) trips = trips * allowed_by(first).clamp(0, 1);
    }
    return trips.apply(kMaximum, 0);
  }

  Patch rebuild(bool is_scan) const {
    Patch patch;
    Copier copier(body_.graph, patch);
    const Block& old = body_.block;
    const Term trips = trip_count(copier);
    const ValueId always = patch.builder.scalar(1, kBool);
    ValueIds operands = copier.get(body_.layout.carried_inputs(node_.operands));
    Block block = patch.builder.block([&](Block& made) {
      const ValueId iteration = patch.builder.declare({kInt64});
      if (!is_scan) made.inputs = {iteration, patch.builder.declare({kBool})};
      for (const ValueId id : body_.layout.carried_inputs(old.inputs)) copier.add_input(made, id);
      if (is_scan) made.inputs.push_back(iteration);
      copier.set(old.inputs[LoopLayout::kCondition], always);
      for (const auto& [counter, start] : counters_) {
        const Term value = Term{&patch.builder, iteration}.to(body_.graph.dtype(counter));
        copier.set(counter, (start == 0 ? value : value + start).id);
      }
      for (const Node& inner : old.nodes) copier.copy(inner);
      made.outputs =
          copier.get(std::span(old.outputs).subspan(body_.layout.first_carried_output()));
      if (!is_scan) made.outputs.insert(made.outputs.begin(), always);
    });
    if (is_scan) {
      operands.push_back(trips.range().id);
      patch.results = copier.add_loop(Scan{static_cast<int64_t>(body_.layout.carried)}, operands,
                                      std::move(block), 0);
    } else {
      operands.insert(operands.begin(), {trips.id, always});
      patch.results =
          copier.add_loop(Loop{}, operands, std::move(block), body_.layout.first_carried_output());
    }
    return patch;
  }

  const LoopBody& body_;
  const Node& node_;
  std::map<ValueId, int64_t> counters_;  // The block's inputs that count up by 1, and their starts.
  std::vector<Comparison> before_;
  std::vector<Comparison> during_;
  bool has_count_ = false;
  mutable int64_t searched_ = 0;
};

}  // namespace

std::optional<Patch> count_loop(const GraphView& graph, const Node& node) {
  if (node.op.as<Loop>() == nullptr) return std::nullopt;
  const LoopBody body(graph, node);
  return LoopCounter(body).run();
}

}  // namespace revenant::graph
