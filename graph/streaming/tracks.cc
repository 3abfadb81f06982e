#include "revenant/graph/streaming/tracks.h"

#include "revenant/tensor/ops/views.h"

namespace revenant::graph::streaming {

size_t Tracks::add_input(ValueId value) {
  std::vector<Queue>& queues = stages_.pipeline().queues;
  const size_t queue = queues.size();
  queues.push_back({frames_meta(value, 1)});
  const size_t root = Pipeline::kRootStage;
  const Term frames =
      stages_.add_input(root, {Port::Kind::kFrames, queue}, frames_meta(value, stages_.ticks()));
  add(value, {root}, as_laid_out(frames, value, root, stages_.ticks()));
  tracks_.back().queue = queue;
  return queue;
}

void Tracks::add(ValueId value, const Site& site, Term frames) {
  views_[value] = {tracks_.size()};
  tracks_.push_back({site, value, frames});
}

void Tracks::add_view(ValueId value, const Reading& of) {
  const Reading whole = on_track(of);
  views_[value] = {view_of(of.value).track, whole.start, whole.stride};
}

size_t Tracks::add_queued(ValueId value, ValueId of) {
  const Track& plain = tracks_[plain_track(of)];
  add(value, plain.site, plain.frames);
  return queue_of(tracks_.back());
}

Tracks::View Tracks::view_of(ValueId value) {
  if (!views_.contains(value)) {
    const Site site = site_of_length(value);
    add(value, site, stages_.fetch(site.stage, value, stages_.ticks() * site.frames_per_tick));
  }
  return views_.at(value);
}

Reading Tracks::on_track(const Reading& reading) {
  const View view = view_of(reading.value);
  return {reading.value, view.start + reading.start * view.stride, reading.stride * view.stride,
          (reading.extent - 1) * view.stride + 1};
}

// A track that has the frames of `value`, and no others.
size_t Tracks::plain_track(ValueId value) {
  const View view = view_of(value);
  const std::optional<size_t>& queue = tracks_[view.track].queue;
  const auto is_padded = [](const Queue& held) { return held.head || held.tail; };
  if (view.start != 0 || view.stride != 1 ||
      (queue && is_padded(stages_.pipeline().queues[*queue]))) {
    const Reading all{value};
    const Site site = site_for({&all, 1}, value);
    add(value, site, read(site, all));
  }
  return views_.at(value).track;
}

size_t Tracks::queue_of(Track& track) {
  std::vector<Queue>& queues = stages_.pipeline().queues;
  if (!track.queue) {
    track.queue = queues.size();
    queues.push_back({frames_meta(track.value, 1), track.site.stage, track.site.frames_per_tick});
  }
  return *track.queue;
}

std::optional<Site> Tracks::site_in_step(std::span<const Reading> readings, ValueId result,
                                         int64_t factor) {
  std::optional<Site> site;
  bool keeps_up = false;
  for (const Reading& given : readings) {
    const Reading reading = on_track(given);
    const Track& track = tracks_[view_of(given.value).track];
    const Queue queue = track.queue ? stages_.pipeline().queues[*track.queue] : Queue();
    // How far the window of a tick ends before the tick's last frame.
    const int64_t lag = queue.prefix - (reading.start + reading.extent - reading.stride);
    if (queue.tail || queue.head.value_or(Pipeline::kStartStage) != Pipeline::kStartStage ||
        lag < 0 || track.site.frames_per_tick % reading.stride != 0)
      return std::nullopt;
    if (site && site->stage != track.site.stage) return std::nullopt;
    site = {track.site.stage, track.site.frames_per_tick / reading.stride};
    keeps_up |= lag < reading.stride;
  }
  if (!site || keeps_up) return site;
  // Delayed frames could be made ahead of the stage, unless there are no more than it has.
  const Role& role = passages_.role(result);
  const Dim most = Dim(offline_.time.name()) * site->frames_per_tick * factor;
  const bool has_all = site->stage == Pipeline::kRootStage &&
                       symbolic::lower_bound(most - role.line.length) >= -role.unread;
  return has_all ? site : std::nullopt;
}

Site Tracks::site_for(std::span<const Reading> readings, ValueId result, int64_t factor) {
  const std::optional<Site> site = site_in_step(readings, result, factor);
  return site ? *site : new_site(readings);
}

Site Tracks::new_site(std::span<const Reading> readings) {
  // The stages that make uniform values must come first.
  for (const Reading& reading : readings) view_of(reading.value);
  const Rate rate = passages_.role(readings[0].value).line.rate.times(1, readings[0].stride);
  return {stages_.add_stage(Stage::When::kRepeatedly, rate)};
}

Site Tracks::site_of_length(ValueId value) {
  const Role& role = passages_.role(value);
  const Timeline& line = role.line;
  if (!role.waits && line.rate.per == 1 &&
      line.length.same_as(Dim(offline_.time.name()) * line.rate.frames))
    return {Pipeline::kRootStage, line.rate.frames};
  const size_t stage = stages_.add_stage(Stage::When::kRepeatedly, line.rate);
  stages_.stage(stage).limit = line.length;
  return {stage};
}

Shape Tracks::block_sizes(ValueId value, const Dim& frames) {
  const Timeline& line = passages_.role(value).line;
  Shape sizes = offline_.sizes(value);
  sizes[line.axis] = 1;
  sizes = stages_.settle(sizes);
  sizes[line.axis] = line.places(frames);
  return sizes;
}

// A folded axis leaves two in its place: what came before time in it, and what came after.
TensorMeta Tracks::frames_meta(ValueId value, const Dim& frames) {
  const Timeline& line = passages_.role(value).line;
  Shape sizes = block_sizes(value, 1);
  const auto place = sizes.erase(sizes.begin() + static_cast<int64_t>(line.axis));
  if (line.is_folded()) sizes.insert(place, {line.outer, line.inner});
  sizes.insert(sizes.begin(), frames);
  return TensorMeta::dense(offline_.graph.value(value).dtype, std::move(sizes));
}

Term Tracks::time_first(Term block, ValueId value, size_t stage, const Dim& frames) {
  const Timeline& line = passages_.role(value).line;
  const auto axis = static_cast<int64_t>(line.axis);
  if (!line.is_folded()) return block.move_axis(axis, 0);
  Shape sizes = block_sizes(value, 1);
  sizes[line.axis] = line.inner;
  sizes.insert(sizes.begin() + axis, {line.outer, frames});
  return block.then(ops::Reshape{}, {stages_.dims(stage, sizes)}).move_axis(axis + 1, 0);
}

Term Tracks::as_laid_out(Term frames, ValueId value, size_t stage, const Dim& count) {
  const Timeline& line = passages_.role(value).line;
  const auto axis = static_cast<int64_t>(line.axis);
  if (!line.is_folded()) return frames.move_axis(0, axis);
  return frames.move_axis(0, axis + 1)
      .then(ops::Reshape{}, {stages_.dims(stage, block_sizes(value, count))});
}

Term Tracks::with_history(Track& track) {
  if (!track.with_history.is_present()) {
    const auto [stage, frames_per_tick] = track.site;
    const int64_t prefix = stages_.pipeline().queues[queue_of(track)].prefix;
    const Term history = stages_.add_input(
        stage, {Port::Kind::kHistory, queue_of(track), 0, frames_per_tick, prefix},
        frames_meta(track.value, prefix));
    track.with_history = history.concat(
        0, {time_first(track.frames, track.value, stage, stages_.ticks() * frames_per_tick)});
  }
  return track.with_history;
}

Term Tracks::read(const Site& site, const Reading& reading) {
  const View view = view_of(reading.value);
  const Reading whole = on_track(reading);
  Track& track = tracks_[view.track];
  const Dim later = stages_.ticks() * site.frames_per_tick - 1;
  const Dim span = later * whole.stride + whole.extent;
  const Dim count = later * reading.stride + reading.extent;
  const auto part = [&](Term frames, int64_t start) {
    return frames.slice(0, start, stages_.dims(site.stage, {span + start}), view.stride);
  };
  Term frames;
  if (track.site.stage != site.stage) {
    const Port port{Port::Kind::kFrames, queue_of(track), whole.start,
                    whole.stride * site.frames_per_tick,
                    (site.frames_per_tick - 1) * whole.stride + whole.extent};
    frames = stages_.add_input(site.stage, port, frames_meta(reading.value, span));
    if (view.stride != 1) frames = part(frames, 0);
  } else if (track.queue && stages_.pipeline().queues[*track.queue].prefix > 0) {
    frames = part(with_history(track), whole.start);
  } else if (whole.start == 0 && view.stride == 1 && whole.extent == whole.stride) {
    return track.frames;
  } else {
    const Dim made = stages_.ticks() * track.site.frames_per_tick;
    frames = part(time_first(track.frames, track.value, site.stage, made), whole.start);
  }
  return as_laid_out(frames, reading.value, site.stage, count);
}

Term Tracks::read_once(size_t stage, ValueId value, const Dim& start, int64_t count) {
  const View view = view_of(value);
  const int64_t extent = std::max<int64_t>((count - 1) * view.stride + 1, 0);
  const Port port{Port::Kind::kFrames, queue_of(tracks_[view.track]),
                  view.start + start * view.stride, 1, extent};
  const Term frames = stages_.add_input(stage, port, frames_meta(value, extent));
  return as_laid_out(frames.slice(0, 0, extent, view.stride), value, stage, count);
}

Port Tracks::port_of(ValueId value) {
  if (view_of(value).stride != 1) plain_track(value);
  const View view = view_of(value);
  return {Port::Kind::kFrames, queue_of(tracks_[view.track]), view.start};
}

void Tracks::write_queues() {
  for (const Track& track : tracks_) {
    if (!track.queue) continue;
    const Queue& queue = stages_.pipeline().queues[*track.queue];
    if (!queue.writer) continue;
    const auto [stage, frames_per_tick] = track.site;
    const bool looks_back = track.with_history.is_present();
    stages_.add_output(
        stage, {Port::Kind::kFrames, *track.queue, looks_back ? 0 : queue.prefix, frames_per_tick},
        looks_back
            ? track.with_history
            : time_first(track.frames, track.value, stage, stages_.ticks() * frames_per_tick));
  }
}

}  // namespace revenant::graph::streaming
