#include "revenant/graph/streaming/timetable.h"

#include <algorithm>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/algebra.h"

namespace revenant::graph::streaming {
namespace {

using enum Stage::When;

constexpr int64_t kLongestStart = int64_t{1} << 22;

void raise(int64_t& most, int64_t value) { most = std::max(most, value); }

}  // namespace

Timetable::Timetable(const Pipeline& pipeline)
    : pipeline_(pipeline),
      readers_(pipeline.queues.size()),
      waits_(pipeline.stages.size()),
      bindings_{{pipeline.time.name(), 0}} {
  for (size_t stage = 0; stage < pipeline.stages.size(); ++stage) {
    for (const Port& port : pipeline.stages[stage].inputs) {
      if (port.is_queue()) readers_[port.index].push_back({stage, &port});
      if (port.kind == Port::Kind::kFrames) waits_[stage].push_back(&port);
    }
  }
  find_horizon();
  find_lookahead();
}

int64_t Timetable::evaluate(const Dim& size, int64_t frames) const {
  if (!size.is_symbolic()) return size.value();
  if (symbolic::as_symbol(size) != nullptr) return frames;
  bindings_.begin()->second = frames;
  return std::max<int64_t>(symbolic::evaluate(size, bindings_).value(), 0);
}

int64_t Timetable::written(const Queue& queue, const Moment& now) const {
  return queue.prefix +
         (queue.writer ? now.ticks[*queue.writer] * queue.frames_per_tick : now.frames);
}

// Until the end, a queue with a tail shows only frames that the tail will not replace.
int64_t Timetable::readable(const Queue& queue, const Moment& now) const {
  if (queue.head && now.ticks[*queue.head] == 0) return 0;
  if (!queue.tail) return written(queue, now);
  const int64_t certain = queue.prefix + evaluate(queue.length, now.frames);
  return now.ticks[*queue.tail] > 0 ? certain + queue.suffix
                                    : std::min(written(queue, now), certain);
}

int64_t Timetable::ticks_of(size_t index, const Moment& now) const {
  const Stage& stage = pipeline_.stages[index];
  if (now.frames == 0 || (stage.when == kAtEnd && !now.has_ended)) return 0;
  int64_t ticks = stage.when == kRepeatedly ? INT64_MAX : 1;
  if (stage.limit) ticks = evaluate(*stage.limit, now.frames);
  for (const size_t earlier : stage.after) {
    if (now.ticks[earlier] == 0) return 0;
  }
  for (const Port* port : waits_[index]) {
    const int64_t spare = readable(pipeline_.queues[port->index], now) -
                          evaluate(port->start, now.frames) - port->extent;
    if (spare < 0) return 0;
    ticks = std::min(ticks, port->stride == 1 ? spare + 1 : spare / port->stride + 1);
  }
  // A tail must follow the signal's last frame.
  for (size_t i = 0; stage.when == kAtEnd && i < stage.outputs.size(); ++i) {
    const Port& port = stage.outputs[i];
    if (port.is_queue() &&
        written(pipeline_.queues[port.index], now) < evaluate(port.start, now.frames))
      return 0;
  }
  return ticks;
}

Moment Timetable::at(int64_t frames, bool has_ended, std::span<int64_t> ticks) const {
  const Moment now{frames, has_ended, ticks};
  for (size_t stage = 0; stage < ticks.size(); ++stage) ticks[stage] = ticks_of(stage, now);
  return now;
}

int64_t Timetable::end(size_t index, const Moment& now) const {
  const Queue& queue = pipeline_.queues[index];
  return queue.tail ? std::max(written(queue, now), readable(queue, now)) : written(queue, now);
}

int64_t Timetable::oldest(size_t queue, const Moment& now,
                          std::span<const int64_t> delivered) const {
  int64_t first = readable(pipeline_.queues[queue], now);
  for (const auto& [stage, port] : readers_[queue]) {
    if (pipeline_.stages[stage].when == kRepeatedly || now.ticks[stage] == 0)
      first = std::min(first, evaluate(port->start, now.frames) + now.ticks[stage] * port->stride);
  }
  for (size_t i = 0; i < pipeline_.outputs.size(); ++i) {
    const Port& port = pipeline_.outputs[i].port;
    if (port.is_queue() && port.index == queue)
      first = std::min(first, port.start.value() + delivered[i]);
  }
  return first;
}

int64_t Timetable::skipped(size_t output) const {
  const Rate& rate = pipeline_.outputs[output].rate;
  return pipeline_.warm_up / rate.per * rate.frames;
}

int64_t Timetable::ready(size_t index, const Moment& now) const {
  const Terminal& output = pipeline_.outputs[index];
  if (!output.axis) return 0;
  const int64_t made =
      readable(pipeline_.queues[output.port.index], now) - output.port.start.value();
  return std::clamp<int64_t>(made, 0, evaluate(output.meta.sizes[*output.axis], now.frames));
}

int64_t Timetable::due(size_t output, int64_t frames) const {
  const Rate& rate = pipeline_.outputs[output].rate;
  const int64_t scaled = (frames - lookahead_) * rate.frames;
  return rate.per == 1 ? scaled : -symbolic::floor_divide(-scaled, rate.per);
}

bool Timetable::is_complete(const Moment& now) const {
  for (size_t i = 0; i < pipeline_.stages.size(); ++i) {
    const Stage& stage = pipeline_.stages[i];
    const int64_t needed =
        stage.when == kRepeatedly ? evaluate(stage.limit.value_or(0), now.frames) : 1;
    if (now.ticks[i] < needed) return false;
  }
  for (size_t i = 0; i < pipeline_.outputs.size(); ++i) {
    const Terminal& output = pipeline_.outputs[i];
    if (output.axis && ready(i, now) < evaluate(output.meta.sizes[*output.axis], now.frames))
      return false;
  }
  return true;
}

// Whether all goes on from here at the pace that it has in the long run.
bool Timetable::is_steady(int64_t frames, int64_t cycle) const {
  const int64_t gap = cycle * (Time::kFar / cycle);
  const auto gain = [&](const Rate& rate) { return gap / rate.per * rate.frames; };
  Ints early_ticks(pipeline_.stages.size());
  Ints late_ticks = early_ticks;
  const Moment early = at(frames, false, early_ticks);
  const Moment late = at(frames + gap, false, late_ticks);
  for (size_t i = 0; i < early_ticks.size(); ++i) {
    const Stage& stage = pipeline_.stages[i];
    if (late_ticks[i] - early_ticks[i] != (stage.when == kRepeatedly ? gain(stage.rate) : 0))
      return false;
  }
  for (size_t i = 0; i < pipeline_.outputs.size(); ++i) {
    const Terminal& output = pipeline_.outputs[i];
    if (output.axis && ready(i, late) - ready(i, early) != gain(output.rate)) return false;
  }
  const auto backlog = [&](size_t queue, const Moment& now) {
    Ints delivered;
    for (size_t i = 0; i < pipeline_.outputs.size(); ++i) delivered.push_back(ready(i, now));
    return end(queue, now) - oldest(queue, now, delivered);
  };
  for (size_t queue = 0; queue < pipeline_.queues.size(); ++queue) {
    if (backlog(queue, early) != backlog(queue, late)) return false;
  }
  return true;
}

void Timetable::find_horizon() {
  int64_t cycle = pipeline_.hop;
  const auto include = [&](const Dim& size) {
    cycle = std::min(std::lcm(cycle, pipeline_.time.period(size)), 2 * kLongestStart);
  };
  for (const Stage& stage : pipeline_.stages) {
    include(stage.limit.value_or(0));
    for (const Port& port : stage.inputs) include(port.start);
  }
  for (const Queue& queue : pipeline_.queues) include(queue.length);
  for (const Terminal& output : pipeline_.outputs)
    std::ranges::for_each(output.meta.sizes, include);
  for (int64_t start = cycle; start <= kLongestStart; start *= 2) {
    horizon_ = start + 2 * cycle;
    if (is_steady(start, cycle)) return;
  }
  fail(ErrorKind::kLimit, "the program holds back more than ", kLongestStart,
       " frames, so it cannot stream");
}

void Timetable::find_lookahead() {
  Ints ticks(pipeline_.stages.size());
  for (int64_t frames = 1; frames <= horizon_; ++frames) {
    const Moment now = at(pipeline_.warm_up + frames, false, ticks);
    for (size_t i = 0; i < pipeline_.outputs.size(); ++i) {
      const Terminal& output = pipeline_.outputs[i];
      const int64_t given = std::max(ready(i, now), skipped(i));
      if (output.axis) raise(lookahead_, now.frames - given * output.rate.per / output.rate.frames);
    }
  }
}

// Every count only rises with the frames, so a coarse grid of starts bounds those between.
Room Timetable::room(int64_t block) const {
  constexpr int64_t kGridPoints = 512;
  const int64_t last = horizon_ + lookahead_;
  const int64_t spacing = 1 + last / kGridPoints;
  const Ints by_queue(pipeline_.queues.size());
  Room room{by_queue, by_queue, Ints(pipeline_.stages.size()), Ints(pipeline_.outputs.size())};
  Ints ticks_before = room.stage_ticks;
  Ints ticks = room.stage_ticks;
  Ints delivered = room.output_frames;
  for (int64_t frames = 0; frames <= last + spacing; frames += spacing) {
    const Moment before = at(frames, false, ticks_before);
    for (size_t i = 0; i < delivered.size(); ++i)
      delivered[i] = std::clamp<int64_t>(due(i, frames), 0, ready(i, before));
    for (const bool ends : {false, true}) {
      const Moment after = at(frames + spacing - 1 + (ends ? 0 : block), ends, ticks);
      for (size_t queue = 0; queue < by_queue.size(); ++queue) {
        const int64_t first = oldest(queue, before, delivered);
        raise(room.queue_frames[queue], end(queue, after) - first);
        raise(room.kept_frames[queue], end(queue, before) - first);
      }
      for (size_t i = 0; i < ticks.size(); ++i)
        raise(room.stage_ticks[i], ticks[i] - ticks_before[i]);
      for (size_t i = 0; i < delivered.size(); ++i)
        raise(room.output_frames[i], ready(i, after) - delivered[i]);
    }
  }
  return room;
}

}  // namespace revenant::graph::streaming
