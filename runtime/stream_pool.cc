#include "revenant/runtime/stream_pool.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "revenant/graph/interface.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/model_access.h"
#include "revenant/runtime/stepper.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {
namespace {

// For a model whose batch is fixed. It bounds the room kept for states that are not yet committed.
constexpr size_t kMostInTurn = 64;

Shape sizes_at(const Shape& sizes, int64_t batch) {
  Shape fixed;
  for (const Dim& size : sizes)
    fixed.push_back(symbolic::substitute(size, [&](const auto& /*symbol*/) { return Dim(batch); }));
  return fixed;
}

// A state with an initial value has one stream's sizes. Its declaration tells where the batch goes.
Tensors batched_states(const graph::Graph& graph, const std::vector<InputSpec>& inputs) {
  Tensors states = runtime::initial_states(graph);
  std::vector<symbolic::Symbol> symbols;
  for (const InputSpec& input : inputs) {
    for (const Dim& size : input.sizes()) symbolic::collect_symbols(size, symbols);
  }
  for (size_t i = 0; !symbols.empty() && i < states.size(); ++i) {
    const std::optional<Shape>& declared = graph.value(graph.states[i].value).sizes;
    if (!states[i].defined() || !declared) continue;
    Shape sizes = states[i].sizes();
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if ((*declared)[axis].is_symbolic() && sizes[axis] == 1)
        sizes[axis] =
            Dim(symbols[0].name, {.max = symbols[0].range.max, .example = symbols[0].range.max});
    }
    states[i] = empty(sizes, states[i].dtype(), kMeta);
  }
  return states;
}

// Where one state lies in a stream's memory, and in a batch: `rows` runs of `row_bytes`.
struct StateLayout {
  TensorMeta single;
  size_t offset = 0;
  size_t rows = 1;
  size_t row_bytes = 0;
};

struct Stream {
  uint32_t generation = 0;  // Odd while it is open.
  bool is_listed = false;
  std::vector<std::byte> state = {};
};

template <typename T>
bool all_finite(const std::byte* data, int64_t count) {
  return std::all_of(reinterpret_cast<const T*>(data), reinterpret_cast<const T*>(data) + count,
                     [](T value) { return std::isfinite(value); });
}

}  // namespace

struct StreamPool::Body {
  Body(Model shared, const std::vector<InputSpec>& inputs)
      : model(std::move(shared)),
        stepper(ModelAccess::planner(model), inputs, batched_states(graph, inputs)) {
    for (size_t i = 0; i < graph.states.size(); ++i)
      add_state(graph.states[i], stepper.states()[i]);
    for (const StateLayout& layout : layouts) {
      for (std::vector<void*>* pointers : {&batch_states, &next_states}) {
        pointers->push_back(TensorAccess::data(
            scratch.emplace_back(zeros({layout.rows * layout.row_bytes * most}, kUInt8))));
      }
    }
    turn_states = batch_states;
    turn_next_states = next_states;
    turn_inputs.resize(graph.inputs.size());
    turn_outputs.resize(graph.outputs.size());
    if (most > 1 && is_batched) check_rows_are_independent(inputs);
  }

  void add_state(const graph::State& state, const TensorMeta& batched) {
    StateLayout layout{TensorMeta::dense(batched.dtype, sizes_at(batched.sizes, 1)),
                       (initial.size() + 7) / 8 * 8};
    const auto axis = std::ranges::find_if(batched.sizes, &Dim::is_symbolic);
    if (is_batched &&
        (axis == batched.sizes.end() ||
         !batched.numel().same_as(layout.single.numel() * stepper.symbol().value()))) {
      refuse("StreamPool: state ", quote(state.name), " is ", batched,
             ", which has no batch axis. Give fixed sizes, and the streams run in turn.");
    }
    const auto bytes = static_cast<size_t>(layout.single.nbytes().value());
    if (is_batched && bytes > 0)
      layout.rows = static_cast<size_t>(product({batched.sizes.begin(), axis}).value());
    layout.row_bytes = bytes / layout.rows;
    initial.resize(layout.offset + bytes);
    if (state.initial.defined()) view(initial, layout).copy_(state.initial);
    layouts.push_back(std::move(layout));
  }

  static Tensor view(std::vector<std::byte>& memory, const StateLayout& layout) {
    return from_blob(memory.data() + layout.offset, layout.single.sizes, layout.single.dtype);
  }

  void check_rows_are_independent(const std::vector<InputSpec>& specs) {
    // Integers start from 0, which suits an index, or else from 1, which suits a divisor.
    if (try_poisoned_row(specs, 0) || try_poisoned_row(specs, 1)) return;
    refuse(
        "StreamPool: trial steps on made-up inputs failed, so it is not known whether this model "
        "mixes the rows of a batch. Give fixed sizes, and the streams run in turn.");
  }

  // Runs a batch of two, once with NaN throughout the second row: the first must not notice.
  // False if it cannot be run.
  bool try_poisoned_row(const std::vector<InputSpec>& specs, float lowest) {
    std::array<std::vector<std::byte>, 2> first_states;
    std::array<Tensors, 2> outputs;
    for (size_t round = 0; round < 2; ++round) {
      Generator generator;
      Tensors inputs;
      for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const graph::Value& declared = graph.value(graph.inputs[i].value);
        const Shape& sizes = specs.empty() ? declared.sizes.value() : specs[i].sizes();
        Tensor input = specs.empty() ? Tensor() : specs[i].example();
        if (!input.defined())
          input = generator.uniform(sizes_at(sizes, 2), lowest, lowest + 1).to(declared.dtype);
        const auto axis = std::ranges::find_if(sizes, &Dim::is_symbolic);
        if (round == 1 && axis != sizes.end())
          select(input, axis - sizes.begin(), -1)
              .fill_(is_floating_point(declared.dtype) ? NAN : lowest + 1);
        inputs.push_back(input.contiguous());
      }
      if (!probe(inputs, first_states[round], outputs[round])) return false;
    }
    // Half of each output is the first row's.
    const auto has_clean_row = [](const Tensor& clean, const Tensor& poisoned) {
      return sum(logical_or(eq(clean, poisoned), ne(clean, clean))).item<int64_t>() * 2 >=
             clean.numel();
    };
    if (first_states[0] != first_states[1] ||
        !std::ranges::equal(outputs[0], outputs[1], has_clean_row)) {
      refuse(
          "StreamPool: this model mixes the rows of a batch, so one stream would reach another. "
          "Give fixed sizes, and the streams run in turn.");
    }
    return true;
  }

  // False if these made-up inputs cannot be run.
  bool probe(const Tensors& inputs, std::vector<std::byte>& first_state, Tensors& outputs) {
    std::vector<InputBuffer> input_buffers;
    std::vector<OutputBuffer> output_buffers;
    for (const Tensor& input : inputs)
      input_buffers.emplace_back(input.data_ptr(), input.numel().value(), input.dtype());
    for (const TensorMeta& result :
         std::span(stepper.largest_results()).first(graph.outputs.size())) {
      output_buffers.emplace_back(
          outputs.emplace_back(zeros({result.numel()}, result.dtype)).data_ptr(),
          result.numel().value(), result.dtype);
    }
    const std::array<StreamId, 2> pair = {open(), open()};
    const bool has_run = step_batch(pair, input_buffers, output_buffers) == Status::kOk;
    first_state = find(pair[0])->state;
    for (size_t i = 0; has_run && i < outputs.size(); ++i)
      outputs[i] = narrow(outputs[i], 0, 0, product(to_shape(stepper.output_sizes(i))));
    for (const StreamId stream : pair) close(stream);
    return has_run;
  }

  StreamId open() {
    if (closed.empty()) {
      closed.push_back(static_cast<uint32_t>(streams.size()));
      streams.emplace_back();
    }
    const uint32_t index = closed.back();
    streams[index].state = initial;
    closed.pop_back();
    return StreamId{uint64_t{++streams[index].generation} << 32U | index};
  }

  void close(StreamId id) {
    Stream& stream = get(id);
    closed.push_back(static_cast<uint32_t>(id));
    stream = {stream.generation + 1};
  }

  Stream* find(StreamId id) {
    const auto index = static_cast<uint32_t>(id);
    const uint64_t generation = static_cast<uint64_t>(id) >> 32U;
    return index < streams.size() && streams[index].generation == generation && generation % 2 == 1
               ? &streams[index]
               : nullptr;
  }

  Stream& get(StreamId id) {
    if (Stream* stream = find(id)) return *stream;
    refuse("StreamPool: stream ", static_cast<uint64_t>(id), " is not open");
  }

  bool are_open_and_distinct(std::span<const StreamId> ids) {
    size_t count = 0;
    while (count < ids.size() && find(ids[count]) != nullptr &&
           !std::exchange(find(ids[count])->is_listed, true))
      ++count;
    for (const StreamId id : ids.first(count)) find(id)->is_listed = false;
    return count == ids.size();
  }

  // Copies between the streams' own memory and a batch.
  void exchange(std::span<const StreamId> ids, std::span<void* const> batch, bool is_to_batch) {
    for (size_t i = 0; i < layouts.size(); ++i) {
      const StateLayout& layout = layouts[i];
      for (size_t member = 0; member < ids.size() && layout.row_bytes > 0; ++member) {
        std::byte* own = find(ids[member])->state.data() + layout.offset;
        for (size_t row = 0; row < layout.rows; ++row, own += layout.row_bytes) {
          std::byte* shared =
              static_cast<std::byte*>(batch[i]) + (row * ids.size() + member) * layout.row_bytes;
          std::memcpy(is_to_batch ? shared : own, is_to_batch ? own : shared, layout.row_bytes);
        }
      }
    }
  }

  Status step_batch(std::span<const StreamId> ids, std::span<const InputBuffer> inputs,
                    std::span<const OutputBuffer> outputs) {
    Status status = stepper.accept(inputs, outputs);
    if (status != Status::kOk) return status;
    if (stepper.length() != std::ssize(ids)) return Status::kBadSize;
    exchange(ids, batch_states, true);
    status = stepper.run(inputs, outputs, batch_states, next_states, false);
    if (status == Status::kOk) exchange(ids, next_states, false);
    return status;
  }

  Status step_in_turn(std::span<const StreamId> ids, std::span<const InputBuffer> inputs,
                      std::span<const OutputBuffer> outputs) {
    if (inputs.size() != turn_inputs.size() || outputs.size() != turn_outputs.size())
      return Status::kBadBuffers;
    for (size_t member = 0; member < ids.size(); ++member) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const size_t count = inputs[i].count / ids.size();
        if (inputs[i].count % ids.size() != 0) return Status::kBadSize;
        turn_inputs[i] = {static_cast<const std::byte*>(inputs[i].data) +
                              member * count * element_size(inputs[i].dtype),
                          count, inputs[i].dtype};
      }
      for (size_t i = 0; i < outputs.size(); ++i) {
        const auto count = static_cast<size_t>(stepper.largest_results()[i].numel().value());
        if (outputs[i].count < count * ids.size()) return Status::kBadBuffers;
        turn_outputs[i] = {static_cast<std::byte*>(outputs[i].data) +
                               member * count * element_size(outputs[i].dtype),
                           count, outputs[i].dtype};
      }
      for (size_t i = 0; i < layouts.size(); ++i) {
        turn_states[i] = find(ids[member])->state.data() + layouts[i].offset;
        turn_next_states[i] =
            static_cast<std::byte*>(next_states[i]) + member * layouts[i].row_bytes;
      }
      Status status = stepper.accept(turn_inputs, turn_outputs);
      if (status == Status::kOk)
        status = stepper.run(turn_inputs, turn_outputs, turn_states, turn_next_states, false);
      if (status != Status::kOk) return status;
    }
    exchange(ids, next_states, false);
    return Status::kOk;
  }

  Model model;
  const graph::Graph& graph = model.program().graph();
  runtime::Stepper stepper;
  bool is_batched = stepper.symbol().has_value();
  size_t most = is_batched ? static_cast<size_t>(stepper.length()) : kMostInTurn;
  std::vector<StateLayout> layouts;
  std::vector<std::byte> initial;
  std::vector<Stream> streams;
  std::vector<uint32_t> closed;
  Tensors scratch;
  std::vector<void*> batch_states;
  std::vector<void*> next_states;
  // One stream's share, when streams run in turn.
  std::vector<void*> turn_states;
  std::vector<void*> turn_next_states;
  std::vector<InputBuffer> turn_inputs;
  std::vector<OutputBuffer> turn_outputs;
};

StreamPool::StreamPool(Model model, const std::vector<InputSpec>& inputs) {
  if (model.program().device() != kCpu)
    fail(ErrorKind::kUnsupported, "StreamPool: expected a model on the CPU, but it is on ",
         model.program().device());
  const RealMode real;
  body_ = std::make_unique<Body>(std::move(model), inputs);
}

StreamPool::~StreamPool() = default;
StreamPool::StreamPool(StreamPool&&) noexcept = default;
StreamPool& StreamPool::operator=(StreamPool&&) noexcept = default;

StreamId StreamPool::open() { return body_->open(); }
void StreamPool::close(StreamId stream) { body_->close(stream); }
size_t StreamPool::size() const { return body_->streams.size() - body_->closed.size(); }
size_t StreamPool::max_batch() const { return body_->most; }
size_t StreamPool::bytes_per_stream() const { return body_->initial.size() + sizeof(Stream); }

Status StreamPool::step(std::span<const StreamId> streams, BufferList<InputBuffer> inputs,
                        BufferList<OutputBuffer> outputs) noexcept {
  if (!body_->are_open_and_distinct(streams)) return Status::kBadStream;
  if (streams.size() > body_->most) return Status::kBadSize;
  if (streams.empty()) return Status::kOk;
  return body_->is_batched ? body_->step_batch(streams, inputs, outputs)
                           : body_->step_in_turn(streams, inputs, outputs);
}

Status StreamPool::reset(StreamId stream) noexcept {
  Stream* found = body_->find(stream);
  if (found == nullptr) return Status::kBadStream;
  std::ranges::copy(body_->initial, found->state.begin());
  return Status::kOk;
}

bool StreamPool::is_finite(StreamId stream) const {
  const std::byte* state = body_->get(stream).state.data();
  return std::ranges::all_of(body_->layouts, [&](const StateLayout& layout) {
    const int64_t count = layout.single.numel().value();
    if (layout.single.dtype == kFloat64) return all_finite<double>(state + layout.offset, count);
    return layout.single.dtype != kFloat32 || all_finite<float>(state + layout.offset, count);
  });
}

NamedTensors StreamPool::state(StreamId stream) const {
  const RealMode real;
  Tensors views;
  for (const StateLayout& layout : body_->layouts)
    views.push_back(Body::view(body_->get(stream).state, layout));
  return runtime::copy_states(body_->graph, views);
}

void StreamPool::set_state(StreamId stream, const NamedTensors& state) {
  const RealMode real;
  std::vector<std::byte> staged = body_->get(stream).state;
  for (const auto& [name, tensor] : state) {
    const StateLayout& layout = body_->layouts[graph::index_of(body_->graph.states, "state", name)];
    if (tensor.dtype() != layout.single.dtype || !same_shape(tensor.sizes(), layout.single.sizes)) {
      refuse("state ", quote(name), ": expected ", layout.single, ", but got ",
             TensorAccess::meta(tensor));
    }
    Body::view(staged, layout).copy_(tensor);
  }
  body_->get(stream).state = std::move(staged);
}

}  // namespace revenant
