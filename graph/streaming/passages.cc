#include "revenant/graph/streaming/passages.h"

#include <algorithm>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/graph/loops.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph::streaming {
namespace {

using enum Role::Kind;
using enum Passage::Kind;

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (a.same_as(b)) return 1;
  if (b.same_as(0)) return std::nullopt;
  Dim quotient = a / b;
  return (quotient * b).same_as(a) ? std::optional(std::move(quotient)) : std::nullopt;
}

// Follows one node.
class Follower {
 public:
  Follower(Offline& offline, Passages& passages, const Node& node)
      : offline_(offline), passages_(passages), node_(node), read_(values_read(node)) {}

  Passage follow() {
    check_lengths_are_not_data();
    const auto signal = find_operand(kSignal);
    lead_ = signal ? signal : find_operand(kUniform);
    for (const ValueId id : captured_values(node_)) {
      if (role(id).has_frames()) refuse_node("reads the whole signal at each of its steps");
    }
    if (!lead_) return without_frames();
    line_ = role(node_.operands[*lead_]).line;
    if (!node_.blocks.empty()) return loop();
    const std::optional<AxisRule> rule = offline_.rule(node_, {*lead_, line_.axis});
    if (!rule) refuse_node("is not known to treat all frames alike");
    switch (rule->kind) {
      case AxisRule::Kind::kIndependent:
        return each(*rule);
      case AxisRule::Kind::kSpread:
        if (!rule->window.start.same_as(0) || rule->window.stride * rule->window.taps != 1) break;
        return each(*rule);
      case AxisRule::Kind::kWindowed:
        return window(*rule);
      case AxisRule::Kind::kRegrouped:
        return regroup();
      case AxisRule::Kind::kJoined:
        return join();
      case AxisRule::Kind::kScanned:
        return scan(*rule);
      case AxisRule::Kind::kMixed:
        refuse_node(node_.op.as<ops::Recurrent>() != nullptr
                        ? "is bidirectional, and so needs the whole signal"
                        : "mixes all frames, and so needs the whole signal");
      default:
        break;
    }
    refuse_node("may take frames from anywhere in the signal");
  }

 private:
  [[noreturn]] void refuse_node(std::string_view reason) const { cannot_stream(node_, reason); }
  Role& role(ValueId value) { return passages_.role(value); }

  std::optional<size_t> find_operand(Role::Kind kind) {
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      if (node_.operands[i] != kAbsent && role(node_.operands[i]).kind == kind) return i;
    }
    return std::nullopt;
  }

  bool reads(Role::Kind kind) {
    return std::ranges::any_of(read_, [&](ValueId id) { return role(id).kind == kind; });
  }

  bool waits() {
    return reads(kHead) || std::ranges::any_of(read_, [&](ValueId id) { return role(id).waits; });
  }

  void check_lengths_are_not_data() {
    const auto check = [&](const Shape& values) {
      if (std::ranges::any_of(values,
                              [&](const Dim& size) { return !offline_.time.settled(size); }))
        refuse_node("computes with the whole signal's length");
    };
    const auto check_value = [&](ValueId id) {
      if (id != kAbsent) check(offline_.fact(id).meta.values.value_or(Shape{}));
    };
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      if (!node_.op.signature().is_host(i)) check_value(node_.operands[i]);
    }
    std::ranges::for_each(captured_values(node_), check_value);
    for (const Block& block : node_.blocks) {
      for_each_node(block.nodes, [&](const Node& inner) {
        if (const auto* sizes = inner.op.as<ops::Sizes>()) check(sizes->values);
      });
    }
  }

  // Gives a result its frames. Its other sizes must not depend on the length.
  void set(size_t result, Role::Kind kind, Timeline line) {
    const ValueId id = node_.results[result];
    if (offline_.time_axis(id) != line.axis)
      refuse_node("pairs every frame with every other, and so needs the whole signal");
    if (!line.is_folded()) line.length = offline_.sizes(id)[line.axis];
    if (kind == kSignal && offline_.time.rate(line.length) != line.rate)
      refuse_node(text("gives ", line.length, " frames, which do not keep pace with the signal"));
    passages_.hop = std::lcm(passages_.hop, line.rate.per);
    if (passages_.hop > Time::kLongestPeriod)
      refuse_node(text("makes the hop longer than ", Time::kLongestPeriod, " frames"));
    role(id).kind = kind;
    role(id).line = std::move(line);
  }

  void check_no_tail() {
    if (reads(kTail)) refuse_node("gives every frame something that is known only at the end");
  }

  // A signal that is made from nothing has the rate of its length.
  Timeline own_line(size_t axis) const {
    const Dim length = offline_.sizes(node_.results[0])[axis];
    return {axis, length, offline_.time.rate(length).value_or(Rate{0, 1})};
  }

  Passage without_frames() {
    const std::optional<size_t> axis = offline_.time_axis(node_.results[0]);
    if (!axis) {
      const Role::Kind early = reads(kHead) ? kHead : kFixed;
      for (const ValueId id : node_.results) {
        offline_.settle(offline_.sizes(id), node_);
        role(id).kind = reads(kTail) ? kTail : early;
      }
      return {};
    }
    check_no_tail();
    if (node_.op.as<ops::Arange>() != nullptr) {
      set(0, kSignal, own_line(0));
      return {kCount};
    }
    // Its source may be one frame long only for long signals, so the rule cannot tell.
    const Shape source = node_.operands.empty()
                             ? Shape()
                             : offline_.settle(offline_.sizes(node_.operands[0]), node_);
    const size_t added = offline_.sizes(node_.results[0]).size() - source.size();
    const bool repeats =
        node_.op.as<ops::Full>() != nullptr ||
        ((node_.op.as<ops::Expand>() != nullptr || node_.op.as<ops::Tile>() != nullptr) &&
         (*axis < added || source[*axis - added].same_as(1)));
    if (!repeats) refuse_node("makes a value from the whole signal's length");
    set(0, kUniform, own_line(*axis));
    role(node_.results[0]).waits = waits();
    return {};
  }

  // Exactly the operands at `places` must have frames, and keep them alike.
  void check_tied(const std::vector<AxisOf>& places) {
    check_no_tail();
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      if (node_.operands[i] == kAbsent) continue;
      const Role& operand = role(node_.operands[i]);
      const auto place = std::ranges::find(places, i, &AxisOf::tensor);
      if (place != places.end() && !operand.has_frames()) {
        const Dim size = offline_.sizes(node_.operands[i])[place->axis];
        if (offline_.time.settled(size).value_or(0).same_as(1)) continue;
        refuse_node(text("pairs the frames with ", size, " places that do not stream"));
      }
      if (!operand.has_frames()) continue;
      if (place == places.end() || place->axis != operand.line.axis)
        refuse_node("pairs every frame with every other, and so needs the whole signal");
      if (operand.kind == kSignal &&
          (!operand.line.outer.same_as(line_.outer) || !operand.line.inner.same_as(line_.inner) ||
           operand.line.rate != line_.rate))
        refuse_node(
            "pairs values that keep their frames in different orders or at different rates");
    }
  }

  void set_results(const AxisRule& rule, Role::Kind kind, bool others_are_states = false) {
    for (size_t i = 0; i < node_.results.size(); ++i) {
      const auto place = std::ranges::find(rule.results, i, &AxisOf::tensor);
      Timeline line = line_;
      if (place != rule.results.end()) {
        line.axis = place->axis;
        set(i, kind, std::move(line));
      } else if (others_are_states) {
        role(node_.results[i]).kind = kTail;
      } else if (role(node_.results[i]).is_used) {
        refuse_node("has a result that counts over the whole signal");
      }
    }
  }

  Passage each(const AxisRule& rule) {
    check_tied(rule.operands);
    if (reads(kSignal)) {
      set_results(rule, kSignal);
      return {kEach};
    }
    set_results(rule, kUniform);
    for (const ValueId id : node_.results) role(id).waits = waits();
    return {};
  }

  void check_unfolded() const {
    if (line_.is_folded() || line_.rate.frames == 0)
      refuse_node("reaches along an axis in which time is folded with a batch");
  }

  Passage window(const AxisRule& rule) {
    check_unfolded();
    check_tied(rule.operands);
    AxisWindow window = rule.window;
    const Dim count = offline_.sizes(node_.results[0])[line_.axis];
    if (node_.op.as<ops::Slice>() != nullptr && !offline_.time.grows(count))
      return excerpt(window, count);
    if (window.stride < 0) refuse_node("reverses time");
    const std::optional<Dim> start = offline_.time.settled(window.start);
    if (!start || start->is_symbolic() || *start < 0)
      refuse_node(text("starts at ", window.start, ", which depends on the whole signal's length"));
    // A signal too short for any frame may start anywhere.
    offline_.require({(window.start - *start) * count, symbolic::Relation::kEqual, 0});
    window.start = *start;
    line_.rate = line_.rate.times(1, window.stride);
    set_results(rule, kSignal);
    return {kWindow, window};
  }

  // Its window runs forwards over all the frames, with the slice's step as its stride.
  Passage excerpt(const AxisWindow& sliced, const Dim& frames) {
    const Dim count = offline_.settle(frames, node_);
    if (count.is_symbolic()) refuse_node(text("takes ", count, " frames, which is not a number"));
    const int64_t span = std::max<int64_t>((count.value() - 1) * std::abs(sliced.stride) + 1, 0);
    AxisWindow window{sliced.stride > 0 ? sliced.start : sliced.start - span + 1, sliced.stride,
                      span};
    Role& result = role(node_.results[0]);
    if (!reads(kSignal)) {
      result.kind = waits() ? kHead : kFixed;
    } else if (!offline_.time.grows(window.start)) {
      window.start = offline_.settle(window.start, node_);
      result.kind = kHead;
    } else if (offline_.time.rate(window.start) == line_.rate &&
               offline_.time.never_falls(window.start)) {
      result.kind = kTail;
    } else {
      refuse_node(text("starts at ", window.start, ", which is near neither end of the signal"));
    }
    return {kExcerpt, window};
  }

  // The elements before a frame, and those within one, must part as they did.
  Passage regroup() {
    const std::optional<size_t> axis = offline_.time_axis(node_.results[0]);
    if (!axis || line_.rate.frames == 0) refuse_node("regroups the frames by the signal's length");
    const auto around = [&](ValueId id, size_t time_axis) {
      const std::span<const Dim> sizes = offline_.sizes(id);
      return std::pair(offline_.settle(product(sizes.first(time_axis)), node_),
                       offline_.settle(product(sizes.subspan(time_axis + 1)), node_));
    };
    const auto [before, within] = around(node_.operands[0], line_.axis);
    const auto [new_before, new_within] = around(node_.results[0], *axis);
    const Dim frame = within * line_.inner;
    const std::optional<Dim> outer = exact_quotient(before * line_.outer, new_before);
    const std::optional<Dim> more = exact_quotient(frame, new_within);
    const std::optional<Dim> fewer = exact_quotient(new_within, frame);
    Rate factor{0, 1};
    if (more) {
      factor.frames = more->is_symbolic() ? 1 : more->value();
    } else if (fewer && !fewer->is_symbolic()) {
      factor = {1, fewer->value()};
    } else if (!frame.is_symbolic() && !new_within.is_symbolic()) {
      factor = Rate().times(frame.value(), new_within.value());
    }
    if (!outer || factor.frames == 0 || factor.per == 0)
      refuse_node("regroups the frames by the signal's length");
    offline_.require({line_.length % factor.per, symbolic::Relation::kEqual, 0});
    set(0, kSignal,
        {*axis, line_.length / factor.per * factor.frames,
         line_.rate.times(factor.frames, factor.per), *outer,
         more && more->is_symbolic() ? *more : 1});
    return {kRegroup, {0, factor.per, factor.per}, factor.frames};
  }

  Passage join() {
    check_unfolded();
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      const Role& part = role(node_.operands[i]);
      if (i != lead_ && part.has_frames()) refuse_node("puts one whole signal after another");
      if (i < lead_ && part.kind == kTail) refuse_node("puts the signal's end before its start");
    }
    set(0, kSignal, line_);
    return {.kind = kJoin, .signal = lead_.value()};
  }

  Passage scan(const AxisRule& rule) {
    check_unfolded();
    if (rule.window.stride < 0) refuse_node("runs backwards from the signal's end");
    check_tied(rule.operands);
    if (node_.op.as<ops::Recurrent>() != nullptr &&
        node_.operands.size() > ops::Recurrent::kLengths &&
        node_.operands[ops::Recurrent::kLengths] != kAbsent)
      refuse_node("takes the lengths of its sequences");
    set_results(rule, kSignal, true);
    return {kScan};
  }

  Passage loop() {
    if (node_.op.as<Scan>() == nullptr) refuse_node("is a loop or branch around the whole signal");
    const LoopLayout layout = LoopLayout::of(node_);
    if (lead_ < layout.first_sequence() || line_.axis != 0)
      refuse_node("carries the whole signal from step to step");
    AxisRule rule;
    for (size_t i = layout.first_sequence(); i < node_.operands.size(); ++i)
      rule.operands.push_back({i, 0});
    for (size_t i = layout.carried; i < node_.results.size(); ++i) rule.results.push_back({i, 0});
    return scan(rule);
  }

  Offline& offline_;
  Passages& passages_;
  const Node& node_;
  ValueIds read_;
  std::optional<size_t> lead_;  // The operand whose frames the others must match.
  Timeline line_;
};

void follow_input(const Offline& offline, const Input& input, Role& role) {
  const Shape& sizes = offline.sizes(input.value);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!offline.time.occurs_in(sizes[axis])) continue;
    if (role.has_frames() || symbolic::as_symbol(sizes[axis]) == nullptr) {
      fail(ErrorKind::kUnsupported, "input ", quote(input.name), " has the sizes ", sizes,
           ", but can stream only with one axis of exactly ", quote(offline.time.name()));
    }
    role = {kSignal, {axis, sizes[axis]}};
  }
}

}  // namespace

Passages find_passages(Offline& offline) {
  const Graph& graph = offline.graph;
  Passages passages{std::vector<Role>(graph.values.size()), {}};
  for (const Input& input : graph.inputs) follow_input(offline, input, passages.role(input.value));
  for (const Output& output : graph.outputs) passages.role(output.value).is_used = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : values_read(node)) passages.role(id).is_used = true;
  }
  for (const Node& node : graph.nodes)
    passages.nodes.push_back(Follower(offline, passages, node).follow());
  return passages;
}

}  // namespace revenant::graph::streaming
