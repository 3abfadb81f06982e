#include "revenant/runtime/plan/runner.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "revenant/base/text.h"
#include "revenant/graph/loops.h"
#include "revenant/tensor/accessors.h"

namespace revenant::plan {
namespace {

std::byte* first_byte(const Storage& storage) {
  return storage.defined() ? data_of(storage) : nullptr;
}

bool is_empty(const View& view) {
  return std::ranges::any_of(view.sizes, [](int64_t size) { return size == 0; });
}

size_t bytes_of(const View& view) {
  return static_cast<size_t>(view.numel()) * element_size(view.dtype);
}

// Item `index` along the first axis of a dense tensor.
std::byte* item(const View& view, int64_t index) {
  return view.as<std::byte>() +
         bytes_of(view) / static_cast<size_t>(view.sizes[0]) * static_cast<size_t>(index);
}

void fill(const View& result, const int64_t* values) {
  for (int64_t i = 0; i < result.numel(); ++i) {
    if (result.dtype == kInt64) result.as<int64_t>()[i] = values[i];
    if (result.dtype == kInt32) result.as<int32_t>()[i] = static_cast<int32_t>(values[i]);
    if (result.dtype == kBool) result.as<bool>()[i] = values[i] != 0;
  }
}

}  // namespace

void finish_after(Queue& queue, absl::FunctionRef<void()> work) {
  queue.fault().clear();
  try {
    work();
  } catch (const std::exception&) {
    queue.wait();
    throw;
  }
  queue.wait();
}

[[gnu::cold]] Runner::Runner(const Routine& routine, const Options& options, Storage arena,
                             Queue& queue)
    : routine_(routine),
      options_(options),
      arena_(std::move(arena)),
      queue_(queue),
      numbers_(routine.numbers),
      views_(routine.places.size()),
      slots_(routine.slot_count) {
  if (routine.host_arena_bytes > 0) host_arena_ = Storage::allocate(routine.host_arena_bytes);
  for (size_t i = 0; i < views_.size(); ++i) {
    const Place& place = routine.places[i];
    if (place.base == Place::Base::kAbsent) continue;
    const std::span<const int64_t> numbers = std::span(numbers_).subspan(place.numbers + 1);
    views_[i] = {nullptr, numbers.first(place.rank), numbers.subspan(place.rank, place.rank),
                 place.dtype, true};
  }
  for (const Step& step : routine.steps) {
    const std::span<const View> views = std::span(views_).subspan(step.first_place);
    ready_.push_back({.kernel = nullptr,
                      .call = {views.first(step.operand_count),
                               views.subspan(step.operand_count, step.result_count),
                               first_byte(arena_), options.pool, nullptr, &queue.fault(), &queue},
                      .first_body = bodies_.size(),
                      .first_patch = patches_.size()});
    for (size_t i = step.first_place; i < step.end_place(); ++i) {
      const Place& place = routine.places[i];
      if (place.base == Place::Base::kSlot) patches_.push_back({&views_[i], place.position, 0});
    }
    for (const auto& body : step.bodies)
      bodies_.emplace_back(*body, options, Storage::allocate(body->arena_bytes, routine.device),
                           queue);
  }
  make_room_for_loops();
  if (routine.formulas.empty()) fit_stale_steps();
}

void Runner::make_room_for_loops() {
  const auto units = [](const Step& step) {
    constexpr size_t kUnit = sizeof(std::max_align_t);
    return step.kernel ? (step.kernel->loop_bytes() + kUnit - 1) / kUnit : 0;
  };
  size_t total = 0;
  for (const Step& step : routine_.steps) total += units(step);
  if (total == 0) return;
  // Zeroed, so that no step meets a page fault.
  loops_ = std::make_unique<std::max_align_t[]>(total);
  for (size_t i = 0, next = 0; i < ready_.size(); ++i) {
    const size_t count = units(routine_.steps[i]);
    if (count > 0) ready_[i].call.loops = ready_[i].loops = &loops_[next];
    next += count;
  }
}

void Runner::point_views(const Step& step, size_t patch) {
  for (size_t i = step.first_place; i < step.end_place(); ++i) {
    const Place& place = routine_.places[i];
    if (place.base == Place::Base::kAbsent) continue;
    int64_t offset = numbers_[place.numbers];
    // An empty view's offset may lie anywhere.
    if (offset != 0)
      offset = is_empty(views_[i]) ? 0 : offset * static_cast<int64_t>(element_size(place.dtype));
    if (place.base == Place::Base::kSlot) {
      patches_[patch++].byte_offset = offset;
    } else if (place.base == Place::Base::kConstant) {
      views_[i].data = place.constant + offset;
    } else {
      std::byte* arena = place.base == Place::Base::kArena
                             ? first_byte(arena_) + routine_.scratch_bytes
                             : first_byte(host_arena_);
      views_[i].data = arena + place.position + offset;
    }
  }
}

void Runner::fit_stale_steps() {
  for (size_t i = 0; i < ready_.size(); ++i) {
    Ready& ready = ready_[i];
    if (!ready.is_stale) continue;
    point_views(routine_.steps[i], ready.first_patch);
    ready.is_skipped = std::ranges::all_of(ready.call.results, is_empty);
    ready.kernel = ready.is_skipped ? nullptr : routine_.steps[i].kernel.get();
    if (ready.kernel != nullptr && ready.loops != nullptr)
      ready.kernel->fit_loops(ready.call.operands, ready.call.results, ready.loops);
    ready.is_stale = false;
  }
}

void Runner::resize(const symbolic::Bindings& bindings) {
  for (const Formula& formula : routine_.formulas) {
    const int64_t value = symbolic::evaluate(formula.expression, bindings).value();
    if (is_sized_ && numbers_[formula.entries.front()] == value) continue;
    for (const size_t entry : formula.entries) numbers_[entry] = value;
    for (const size_t step : formula.steps) ready_[step].is_stale = true;
  }
  is_sized_ = true;
  if (!routine_.formulas.empty()) fit_stale_steps();
  for (Runner& body : bodies_) body.resize(bindings);
}

bool Runner::run(bool is_profiling) {
  if (routine_.device == kCpu) return launch(is_profiling);
  finish_after(queue_, [&] { std::ignore = launch(is_profiling); });
  return !queue_.fault().is_set();
}

bool Runner::launch(bool is_profiling) {
  int64_t iterations_left = options_.loop_iterations;
  queue_.fault().clear();
  return run_steps(iterations_left, is_profiling);
}

bool Runner::run_steps(int64_t& iterations_left, bool is_profiling) {
  using Clock = std::chrono::steady_clock;
  for (const Patch& patch : patches_)
    patch.view->data = static_cast<std::byte*>(slots_[patch.slot]) + patch.byte_offset;
  Clock::time_point before = is_profiling ? Clock::now() : Clock::time_point();
  Fault& fault = queue_.fault();
  size_t index = 0;
  try {
    for (Ready& ready : ready_) {
      if (ready.kernel != nullptr) {
        ready.kernel->run(ready.call);
      } else if (!ready.is_skipped) {
        run_other(routine_.steps[index], ready, iterations_left);
      }
      if (is_profiling) {
        queue_.wait();
        const Clock::time_point now = Clock::now();
        ready.seconds += std::chrono::duration<double>(now - std::exchange(before, now)).count();
      }
      if (fault.is_set()) [[unlikely]] {
        // A wait tells of an earlier step's fault.
        const Step& step = routine_.steps[index];
        if (step.kind != CallKind::kTransfer) fault.add_origin(step.origin);
        return false;
      }
      ++index;
    }
  } catch (const Error& error) {
    const graph::Node* node = routine_.steps[index].node;
    if (node == nullptr) throw;
    graph::rethrow_at(*node, error);
  }
  return true;
}

void Runner::run_other(const Step& step, const Ready& ready, int64_t& iterations_left) {
  const View& result = ready.call.results[0];
  if (step.kind == CallKind::kFill) {
    fill(result, &numbers_[step.values]);
  } else if (step.kind == CallKind::kIf) {
    run_if(ready, iterations_left);
  } else if (step.kind != CallKind::kTransfer) {
    run_loop(step, ready, iterations_left);
  } else if (routine_.places[step.first_place + 1].on_host) {
    queue_.download(result.data, ready.call.operands[0].data, bytes_of(result));
    queue_.wait();
  } else {
    queue_.upload(result.data, ready.call.operands[0].data, bytes_of(result));
  }
}

void Runner::run_if(const Ready& ready, int64_t& iterations_left) {
  const Views operands = ready.call.operands;
  const Views results = ready.call.results;
  Runner& body = bodies_[ready.first_body + (*operands[0].as<uint8_t>() != 0 ? 0 : 1)];
  const auto outputs =
      std::ranges::transform(operands.begin() + 1, operands.end(), body.slots_.begin(), &View::data)
          .out;
  std::ranges::transform(results, outputs, &View::data);
  body.run_steps(iterations_left, false);
}

void Runner::run_loop(const Step& step, const Ready& ready, int64_t& iterations_left) {
  const Views operands = ready.call.operands;
  const Views results = ready.call.results;
  using graph::LoopLayout;
  const LoopLayout layout = LoopLayout::of(*step.node);
  const size_t block_inputs = step.node->operands.size();
  const size_t first_spare = step.node->results.size();
  Runner& body = bodies_[ready.first_body];
  const std::span<void*> inputs = body.slots().first(operands.size());
  const std::span<void*> outputs = body.slots().subspan(operands.size());
  const std::span<void*> carried = layout.carried_inputs(inputs);
  const std::span<void*> next = layout.carried_outputs(outputs);
  const std::span<void*> items = layout.items(outputs);
  std::ranges::transform(operands, inputs.begin(), &View::data);

  const View& first_sequence = operands[layout.first_sequence()];
  int64_t trips = layout.is_scan ? first_sequence.sizes[0] : INT64_MAX;
  int64_t index = 0;
  uint8_t goes_on = 1;
  if (!layout.is_scan) {
    if (const View& count = operands[LoopLayout::kTripCount]; count.present)
      trips = *count.as<int64_t>();
    if (const View& condition = operands[LoopLayout::kCondition]; condition.present)
      goes_on = *condition.as<uint8_t>();
    inputs[LoopLayout::kIteration] = &index;
    outputs[LoopLayout::kNextCondition] = &goes_on;
  }
  // A sequence that takes no memory could be of any length.
  const bool is_budgeted = !layout.is_scan || first_sequence.numel() == 0;
  for (; index < trips && goes_on != 0; ++index) {
    if (is_budgeted && --iterations_left < 0) {
      return queue_.fault().report(ErrorKind::kLimit, {"a loop has not ended within the budget of ",
                                                       options_.loop_iterations, " iterations"});
    }
    for (size_t i = layout.first_sequence(); i < block_inputs; ++i)
      inputs[i] = item(operands[i], index);
    for (size_t i = 0; i < next.size(); ++i)
      next[i] = results[index % 2 == 0 ? i : first_spare + i].data;
    for (size_t i = 0; i < items.size(); ++i) items[i] = item(results[layout.carried + i], index);
    const bool has_run = body.run_steps(iterations_left, false);
    // The next step changes what this one has sent from the host, such as its number.
    if (routine_.device != kCpu) queue_.finish_uploads();
    if (!has_run || queue_.fault().is_set()) return;
    std::ranges::copy(next, carried.begin());
  }
  for (size_t i = 0; i < layout.carried; ++i) {
    if (carried[i] != results[i].data)
      queue_.copy(results[i].data, carried[i], bytes_of(results[i]));
  }
}

[[gnu::cold]] std::vector<StepReport> Runner::describe() const {
  std::vector<StepReport> calls;
  for (size_t i = 0; i < ready_.size(); ++i) {
    const Step& step = routine_.steps[i];
    const View& result = ready_[i].call.results[0];
    std::string origin = step.node != nullptr ? step.node->origin : "";
    if (!step.purpose.empty())
      origin += origin.empty() ? step.purpose : text(" (", step.purpose, ")");
    calls.push_back({step.label, origin, text(result.dtype, result.sizes),
                     flops_of(step, ready_[i].call), ready_[i].seconds});
  }
  return calls;
}

}  // namespace revenant::plan
