// Puts each node of an offline graph into a stage.
#include <algorithm>
#include <numeric>
#include <set>

#include "revenant/base/text.h"
#include "revenant/graph/loops.h"
#include "revenant/graph/streaming/pipeline.h"
#include "revenant/graph/streaming/spell_out.h"
#include "revenant/graph/streaming/tracks.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph::streaming {
namespace {

using enum Role::Kind;
using enum Stage::When;

std::vector<Reading> listed(const std::map<size_t, Reading>& readings) {
  std::vector<Reading> all;
  all.reserve(readings.size());
  for (const auto& [operand, reading] : readings) all.push_back(reading);
  return all;
}

bool is_elementwise(const Op& op) {
  return op.as<ops::Unary>() != nullptr || op.as<ops::Binary>() != nullptr ||
         op.as<ops::Where>() != nullptr || op.as<ops::Cast>() != nullptr;
}

class Converter {
 public:
  Converter(Offline& offline, const Passages& passages)
      : offline_(offline),
        passages_(passages),
        stages_(offline, passages),
        tracks_(offline, passages, stages_) {}

  Pipeline run() {
    stages_.add_stage(kOnce);
    stages_.add_stage(kRepeatedly);
    for (const Input& input : offline_.graph.inputs) add_input(input.value);
    for (size_t i = 0; i < passages_.nodes.size(); ++i) {
      stages_.set_node(offline_.graph.nodes[i]);
      note_layout(offline_.graph.nodes[i]);
      add_node(offline_.graph.nodes[i], passages_.nodes[i]);
    }
    for (const Output& output : offline_.graph.outputs) add_output(output);
    tracks_.write_queues();
    return stages_.finish();
  }

 private:
  // A value that a stage hands from each run to the next.
  struct Carried {
    size_t cell = 0;
    size_t first_writer = 0;
    Term value;
  };

  const Role& role(ValueId value) const { return passages_.role(value); }
  Dim frames_at(const Site& site) const { return stages_.ticks() * site.frames_per_tick; }

  void add_input(ValueId value) {
    Terminal input{{}, offline_.fact(value).meta};
    if (role(value).has_frames()) {
      input.port.index = tracks_.add_input(value);
      input.axis = role(value).line.axis;
    } else {
      input.port = {Port::Kind::kCell, stages_.add_cell(input.meta)};
      stages_.set_cell(value, input.port.index, Pipeline::kStartStage);
    }
    stages_.pipeline().inputs.push_back(std::move(input));
  }

  void add_output(const Output& output) {
    const ValueId value = output.value;
    const Node named{ops::Identity{}, {}, {}, {}, text("output ", quote(output.name))};
    stages_.set_node(named);
    std::vector<Terminal>& outputs = stages_.pipeline().outputs;
    if (!role(value).has_frames()) {
      outputs.push_back(
          {{Port::Kind::kCell, stages_.cell_of(value).first}, stages_.settled_meta(value)});
    } else if (const Timeline& line = role(value).line; !line.is_folded() && line.rate.frames > 0) {
      Shape sizes = tracks_.block_sizes(value, line.length);
      outputs.push_back({tracks_.port_of(value),
                         TensorMeta::dense(offline_.graph.value(value).dtype, std::move(sizes)),
                         line.axis, line.rate});
    } else {
      cannot_stream(named, "has time folded into a batch");
    }
  }

  void add_node(const Node& node, const Passage& passage) {
    switch (passage.kind) {
      case Passage::Kind::kNone:
        return add_once(node);
      case Passage::Kind::kCount:
        return add_count(node);
      case Passage::Kind::kEach:
      case Passage::Kind::kWindow:
        return add_window(node, passage.window);
      case Passage::Kind::kRegroup:
        return add_regroup(node, passage);
      case Passage::Kind::kExcerpt:
        return add_excerpt(node, passage.window);
      case Passage::Kind::kJoin:
        return add_join(node, passage.signal);
      case Passage::Kind::kScan:
        return add_scan(node);
    }
  }

  // The stage that has all the heads and tails among `values`, or else a new one.
  size_t stage_once(const ValueIds& values, Stage::When when) {
    std::vector<std::optional<size_t>> homes;
    for (const ValueId id : values) {
      if (role(id).kind != kFixed) homes.push_back(stages_.home(id));
    }
    if (homes.empty()) return Pipeline::kStartStage;
    const std::optional<size_t> first = homes[0];
    return first && std::ranges::count(homes, first) == std::ssize(homes) ? *first
                                                                          : stages_.add_stage(when);
  }

  // Fixed and uniform values are made by each stage that reads them.
  void add_once(const Node& node) {
    const Role::Kind kind = role(node.results[0]).kind;
    if (kind != kHead && kind != kTail) return;
    const size_t stage = stage_once(values_read(node), kind == kHead ? kOnce : kAtEnd);
    const std::vector<Term> results = stages_.copy_node(stage, node, {});
    for (size_t i = 0; i < results.size(); ++i)
      stages_.set_home(node.results[i], stage, results[i]);
  }

  void add_excerpt(const Node& node, const AxisWindow& window) {
    const ValueId x = node.operands[0];
    const ValueId result = node.results[0];
    if (role(result).kind == kFixed) return;
    const size_t stage = stages_.add_stage(role(result).kind == kHead ? kOnce : kAtEnd);
    if (role(x).kind == kUniform)
      return stages_.set_home(result, stage, stages_.fetch(stage, result));
    const Term frames = tracks_.read_once(stage, x, window.start, window.taps);
    const auto axis = static_cast<int64_t>(role(x).line.axis);
    stages_.set_home(result, stage,
                     window.stride > 0 ? frames.slice(axis, 0, INT64_MAX, window.stride)
                                       : frames.slice(axis, -1, INT64_MIN, window.stride));
  }

  void add_count(const Node& node) {
    const Site site = tracks_.site_of_length(node.results[0]);
    const auto operand = [&](size_t index) {
      return stages_.settle(offline_.fact(node.operands[index]).meta.values.value())[0];
    };
    const Dim step = operand(2);
    const Carried first = carry(site.stage, TensorMeta::dense(kInt64, {1}), Pipeline::kStartStage,
                                stages_.dims(Pipeline::kStartStage, {operand(0)}));
    const Term span = stages_.dims(site.stage, {frames_at(site) * step});
    hand_on(site.stage, first, first.value + span);
    const Term offsets =
        span.list({0}).then(ops::Arange{}, {span, stages_.dims(site.stage, {step})});
    tracks_.add(node.results[0], site, first.value + offsets);
  }

  // The operands that must come from tracks. Uniform ones need not, beside a signal.
  std::map<size_t, Reading> readings_of(const Node& node, const AxisWindow& window) const {
    const auto is_signal = [&](ValueId id) { return id != kAbsent && role(id).kind == kSignal; };
    const Role::Kind wanted = std::ranges::any_of(node.operands, is_signal) ? kSignal : kUniform;
    std::map<size_t, Reading> readings;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (node.operands[i] != kAbsent && role(node.operands[i]).kind == wanted)
        readings[i] = {node.operands[i], window.start.value(), window.stride, window.extent()};
    }
    return readings;
  }

  // A node that waits for a head must not hold back the stage that the head comes from.
  Site site_for(const Node& node, const std::map<size_t, Reading>& readings) {
    const std::vector<Reading> all = listed(readings);
    const ValueId result = *std::ranges::find_if(node.results, [&](ValueId id) {
      return role(id).has_frames() || id == node.results.back();
    });
    const auto waits = [&](ValueId id) { return role(id).kind == kHead || role(id).waits; };
    const bool is_apart =
        !role(result).has_frames() || std::ranges::any_of(values_read(node), waits);
    return is_apart ? tracks_.new_site(all) : tracks_.site_for(all, result);
  }

  std::map<size_t, Term> read_all(const Site& site, const std::map<size_t, Reading>& readings) {
    std::map<size_t, Term> blocks;
    for (const auto& [index, reading] : readings) blocks[index] = tracks_.read(site, reading);
    return blocks;
  }

  void add_results(const Node& node, const Site& site, const std::vector<Term>& results) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (role(node.results[i]).has_frames()) tracks_.add(node.results[i], site, results[i]);
    }
  }

  void add_window(const Node& node, const AxisWindow& window) {
    const std::map<size_t, Reading> readings = readings_of(node, window);
    const Timeline& line = role(node.results[0]).line;
    const bool is_view = node.op.as<ops::Identity>() != nullptr ||
                         (node.op.as<ops::Slice>() != nullptr && slices_only(node, line.axis));
    if (is_view) return tracks_.add_view(node.results[0], readings.at(0));
    const Site site = site_for(node, readings);
    std::map<size_t, Term> operands = read_all(site, readings);
    const Dim places = line.places(frames_at(site));
    if (!is_elementwise(node.op) || !time_first_.contains(node.results[0]))
      return add_results(node, site, stages_.copy_node(site.stage, node, operands, places));
    const auto axis = static_cast<int64_t>(line.axis);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!operands.contains(i)) operands[i] = stages_.fetch(site.stage, node.operands[i], places);
      const size_t rank = offline_.sizes(node.operands[i]).size();
      Ints added(offline_.sizes(node.results[0]).size() - rank);
      std::iota(added.begin(), added.end(), 0);
      if (rank > 0) operands[i] = operands[i].unsqueeze(added).move_axis(axis, 0);
    }
    add_results(node, site, {stages_.copy_node(site.stage, node, operands)[0].move_axis(0, axis)});
  }

  // What a product makes has time first in memory. Elementwise ops keep it so for the next one.
  void note_layout(const Node& node) {
    const auto* moved = node.op.as<ops::MoveAxis>();
    const bool keeps_layout = is_elementwise(node.op) || node.op.as<ops::Identity>() != nullptr ||
                              node.op.as<ops::Slice>() != nullptr ||
                              node.op.as<ops::Split>() != nullptr;
    const auto has_time_first = [&](ValueId id) { return time_first_.contains(id); };
    if (moved != nullptr ? moved->from == 0 && role(node.operands[0]).kind == kSignal &&
                               role(node.operands[0]).line.axis == 0
                         : keeps_layout && std::ranges::any_of(node.operands, has_time_first))
      time_first_.insert(node.results.begin(), node.results.end());
  }

  // spell_out() leaves each slice with time alone, or without it.
  bool slices_only(const Node& node, size_t axis) const {
    const Shape& axes = offline_.fact(node.operands[3]).meta.values.value();
    return wrap_axis(axes[0].value(), std::ssize(offline_.sizes(node.operands[0]))) == axis;
  }

  void add_regroup(const Node& node, const Passage& passage) {
    const Reading reading{node.operands[0], 0, passage.window.stride, passage.window.taps};
    Site site = tracks_.site_for({&reading, 1}, node.results[0], passage.factor);
    const Term block = tracks_.read(site, reading);
    site.frames_per_tick *= passage.factor;
    const Shape sizes = tracks_.block_sizes(node.results[0], frames_at(site));
    tracks_.add(node.results[0], site,
                block.then(ops::Reshape{}, {stages_.dims(site.stage, sizes)}));
  }

  void write_margin(const Node& node, size_t stage, const ValueIds& parts, const Port& port) {
    ValueIds blocks;
    for (const ValueId id : parts) blocks.push_back(stages_.fetch(stage, id).id);
    Builder& out = stages_.builder(stage);
    const Term joined{&out, out.add(node.op, std::move(blocks))};
    stages_.add_output(stage, port,
                       tracks_.time_first(joined, node.results[0], stage, port.extent));
  }

  void add_join(const Node& node, size_t signal) {
    const ValueId x = node.operands[signal];
    const ValueId result = node.results[0];
    const size_t axis = role(x).line.axis;
    const int64_t prefix = joined_frames(offline_, node, axis, 0, signal);
    const int64_t suffix = joined_frames(offline_, node, axis, signal + 1, node.operands.size());
    const bool has_tail = suffix > role(result).unread;
    if (prefix == 0 && !has_tail) return tracks_.add_view(result, {x});
    const size_t index = tracks_.add_queued(result, x);
    Queue queue = stages_.pipeline().queues[index];
    const auto middle = node.operands.begin() + static_cast<int64_t>(signal);
    if (prefix > 0) {
      const ValueIds parts(node.operands.begin(), middle);
      queue.head = stage_once(parts, kOnce);
      queue.prefix = prefix;
      write_margin(node, *queue.head, parts, {Port::Kind::kFrames, index, 0, 1, prefix});
    }
    if (has_tail) {
      queue.tail = stages_.add_stage(kAtEnd);
      queue.suffix = suffix;
      queue.length = max(role(x).line.length, 0);
      write_margin(node, *queue.tail, {middle + 1, node.operands.end()},
                   {Port::Kind::kFrames, index, queue.length + prefix, 1, suffix});
    }
    stages_.pipeline().queues[index] = std::move(queue);
  }

  Carried carry(size_t stage, const TensorMeta& meta, size_t first_writer, Term initial) {
    const Port port{Port::Kind::kCell, stages_.add_cell(meta)};
    stages_.add_output(first_writer, port, initial);
    stages_.stage(stage).after.push_back(first_writer);
    return {port.index, first_writer, stages_.add_input(stage, port, meta)};
  }

  // It starts as `initial`, or as zeros if that is absent.
  Carried carry(size_t stage, const TensorMeta& meta, ValueId initial) {
    const size_t start = Pipeline::kStartStage;
    if (initial != kAbsent) {
      const size_t writer = stages_.home(initial).value_or(start);
      return carry(stage, meta, writer, stages_.fetch(writer, initial));
    }
    const Term sizes = stages_.dims(start, meta.sizes);
    const Term zero{sizes.out, sizes.out->scalar(0, meta.dtype)};
    return carry(stage, meta, start, zero.then(ops::Full{}, {sizes}));
  }

  void hand_on(size_t stage, const Carried& carried, Term next) {
    stages_.add_output(stage, {Port::Kind::kNextCell, carried.cell}, next);
  }

  // A float32 total would stop growing after some millions of frames.
  void add_running_sum(const Node& node, const Site& site, Term block) {
    const ValueId result = node.results[0];
    const DType wide = is_floating_point(block.dtype()) ? kFloat64 : block.dtype();
    const Carried total =
        carry(site.stage, TensorMeta::dense(wide, tracks_.block_sizes(result, 1)), kAbsent);
    const Term terms = block.to(wide);
    const auto axis = static_cast<int64_t>(role(result).line.axis);
    hand_on(site.stage, total, total.value + terms.reduce(ops::ReduceKind::kSum, {axis}, true));
    const Term sums = terms.then(node.op, {terms.list({axis})});
    tracks_.add(result, site, (total.value + sums).to(block.dtype()));
  }

  void add_scan(const Node& node) {
    const std::map<size_t, Reading> readings = readings_of(node, {});
    Site site = {};
    // A last state is right only if the stage stops at the signal's last frame.
    if (std::ranges::any_of(
            node.results, [&](ValueId id) { return role(id).kind == kTail && role(id).is_used; })) {
      site = tracks_.new_site(listed(readings));
      stages_.stage(site.stage).limit = role(readings.begin()->second.value).line.length;
    } else {
      site = site_for(node, readings);
    }
    std::map<size_t, Term> operands = read_all(site, readings);
    if (node.op.as<ops::CumSum>() != nullptr) return add_running_sum(node, site, operands.at(0));
    // A recurrent layer's states and a scan's are at the same places in its operands and results.
    std::map<size_t, Carried> states;
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (role(node.results[i]).has_frames()) continue;
      states[i] = carry(site.stage, stages_.settled_meta(node.results[i]),
                        i < node.operands.size() ? node.operands[i] : kAbsent);
      operands[i] = states[i].value;
    }
    const std::vector<Term> results =
        stages_.copy_node(site.stage, node, operands, frames_at(site));
    for (const auto& [i, state] : states) {
      hand_on(site.stage, state, results[i]);
      stages_.set_cell(node.results[i], state.cell, state.first_writer);
    }
    add_results(node, site, results);
  }

  Offline& offline_;
  const Passages& passages_;
  StageSet stages_;
  Tracks tracks_;
  std::set<ValueId> time_first_;
};

// Frames are released as soon as the signal so far is sure to have them.
void check_lengths_never_fall(const Pipeline& pipeline) {
  const auto check = [&](const Dim& length, const std::string& what) {
    if (!pipeline.time.never_falls(length))
      fail(
          ErrorKind::kUnsupported, what, " has ", length,
          " frames, which is not sure to grow with the signal alone, so the program cannot stream");
  };
  for (const Stage& stage : pipeline.stages) check(stage.limit.value_or(0), stage.cause);
  for (const Queue& queue : pipeline.queues) {
    if (queue.tail) check(queue.length, pipeline.stages[*queue.tail].cause);
  }
  for (const Terminal& output : pipeline.outputs) {
    if (output.axis) check(output.meta.sizes[*output.axis], "an output");
  }
}

}  // namespace

Pipeline convert(const Graph& graph) {
  const RealMode real;
  const int64_t warm_up = graph.streaming.value().warm_up;
  if (warm_up < 0 || warm_up > Streaming::kLongestWarmUp)
    refuse("warm_up must be from 0 to ", Streaming::kLongestWarmUp, ", but is ", warm_up);
  Offline offline(graph);
  const symbolic::GuardScope scope;
  spell_out(offline);
  Passages passages = find_passages(offline);
  count_unread_frames(offline, passages);
  Pipeline pipeline = Converter(offline, passages).run();
  const auto streams = [](const Terminal& terminal) { return terminal.axis.has_value(); };
  if (std::ranges::none_of(pipeline.outputs, streams))
    fail(ErrorKind::kUnsupported,
         "no output has an axis of time, so each needs the whole signal and the program cannot "
         "stream");
  if (warm_up > 0 && !std::ranges::all_of(pipeline.inputs, streams))
    refuse("warm_up needs every input to stream, as silence says nothing of the others");
  check_lengths_never_fall(pipeline);
  pipeline.guards = std::move(offline.guards);
  pipeline.longest = offline.longest;
  pipeline.hop = passages.hop;
  pipeline.warm_up = (warm_up + passages.hop - 1) / passages.hop * passages.hop;
  return pipeline;
}

}  // namespace revenant::graph::streaming
