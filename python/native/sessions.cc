#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstring>
#include <memory>
#include <optional>

#include "revenant/base/text.h"
#include "revenant/base/thread_pool.h"
#include "revenant/cuda/cuda.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/program_access.h"
#include "revenant/python/native/sizes.h"
#include "revenant/python/native/tensors.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/cuda_paths.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant::python {
namespace {

// What a call needs to know of an input.
struct Port {
  std::string name;
  DType dtype;
  Access access;
  bool on_host;
};

std::vector<Port> ports_of(const Program& program) {
  const graph::Graph& graph = graph_of(program);
  std::vector<Port> ports;
  ports.reserve(graph.inputs.size());
  for (const graph::Input& input : graph.inputs) {
    ports.push_back({input.name, graph.value(input.value).dtype,
                     input.written == kAbsent ? Access::kRead : Access::kWrite, input.on_host});
  }
  return ports;
}

Tensors inputs_from(const std::vector<Port>& ports, const nb::tuple& arrays) {
  if (arrays.size() != ports.size())
    refuse("expected ", ports.size(), " inputs, but got ", arrays.size());
  Tensors inputs;
  inputs.reserve(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    Tensor input = tensor_from(arrays[i], port.name, port.dtype, port.access);
    // numpy has no bfloat16.
    const bool stands_in =
        port.dtype == kBFloat16 && input.dtype() == kFloat32 && port.access == Access::kRead;
    inputs.push_back(stands_in ? input.to(kBFloat16) : std::move(input));
  }
  return inputs;
}

// Converts what to_numpy() widened back again.
NamedTensors states_from(nb::handle pairs, const std::vector<TensorInfo>& declared) {
  NamedTensors states = named_tensors_from(pairs);
  for (auto& [name, tensor] : states) {
    const auto info = std::ranges::find(declared, name, &TensorInfo::name);
    if (info != declared.end() && info->dtype == kBFloat16 && tensor.dtype() == kFloat32)
      tensor = tensor.to(kBFloat16);
  }
  return states;
}

template <typename Buffer>
std::vector<Buffer> buffers_of(const Tensors& tensors) {
  std::vector<Buffer> buffers;
  buffers.reserve(tensors.size());
  for (const Tensor& tensor : tensors)
    buffers.emplace_back(data_of(tensor), tensor.numel().value(), tensor.dtype());
  return buffers;
}

WeightPrecision precision_from(const std::string& name) {
  if (name == "float32") return WeightPrecision::kFloat32;
  if (name == "bfloat16") return WeightPrecision::kBFloat16;
  if (name == "int8") return WeightPrecision::kInt8;
  refuse("precision: expected 'float32', 'bfloat16' or 'int8', but got ", quote(name));
}

CudaOptions cuda_options(std::optional<bool> tf32, std::optional<bool> approximate_gates,
                         const std::optional<std::vector<std::string>>& paths) {
  CudaOptions options{tf32, approximate_gates};
  if (paths) choose_cuda_paths(*paths, options);
  return options;
}

// A model, with the threads that it was lent.
struct SharedModel {
  SharedModel(const Program& program, const std::string& precision, int threads,
              const std::string& device_name, int64_t memory_bytes, int64_t loop_iterations,
              const CudaOptions& cuda)
      : device(parse_device(device_name)),
        ports(ports_of(program)),
        states(program.states()),
        pool(threads > 1 ? std::make_shared<ThreadPool>(threads) : nullptr),
        model(on_device(program), {.precision = precision_from(precision),
                                   .pool = pool.get(),
                                   .budget = {memory_bytes, loop_iterations},
                                   .cuda = cuda}) {}

  Program on_device(const Program& program) const {
    if (device.type == DeviceType::kCuda) cuda::enable(device);
    return program.device() == device ? program : program.to(device);
  }

  Device device;
  std::vector<Port> ports;
  std::vector<TensorInfo> states;
  std::shared_ptr<ThreadPool> pool;
  Model model;
};

// Calls release the GIL, so it cannot keep two threads from using one object at once. This does.
class Turn {
 public:
  Turn(std::atomic_flag& busy, const char* type) : busy_(busy) {
    if (busy.test_and_set(std::memory_order_acquire)) {
      refuse("this ", type,
             " is in use by another thread. Give each thread its own, on one Model.");
    }
  }
  ~Turn() { busy_.clear(std::memory_order_release); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::atomic_flag& busy_;
};

// Session::process on tensors. The first block fixes every size but its length.
class Processor {
 public:
  Processor(Session& session, const Program& program, const Tensors& first)
      : inputs_(program.inputs()), outputs_(program.outputs()) {
    if (std::optional<StreamingInfo> info = streaming_info(program)) info_ = std::move(*info);
    // Session::process splits longer blocks.
    const Dim time("time", {.max = std::max<int64_t>(512, info_.hop)});
    std::vector<InputSpec> specs(first.begin(), first.end());
    for (size_t i = 0; i < first.size(); ++i) {
      Shape sizes = first[i].sizes();
      if (const std::optional<int64_t> axis = info_.input_axes.at(i)) {
        if (*axis >= first[i].dim()) {
          fail(ErrorKind::kGuard, "input ", quote(inputs_[i].name), ": time is axis ", *axis,
               ", but got ", meta_of(first[i]));
        }
        sizes[*axis] = time;
        specs[i] = InputSpec(sizes);
      }
      inputs_[i].sizes = sizes;
    }
    session.prepare(specs);
    for (size_t i = 0; i < outputs_.size(); ++i)
      outputs_[i].sizes = to_shape(session.output_sizes(i));
  }

  Tensors process(Session& session, const Tensors& inputs) const {
    const int64_t frames = count_frames(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorMeta wanted = at_length(inputs_[i], info_.input_axes[i], frames);
      if (inputs[i].dtype() == wanted.dtype && same_shape(inputs[i].sizes(), wanted.sizes))
        continue;
      fail(ErrorKind::kGuard, "input ", quote(inputs_[i].name), ": expected ", wanted, ", but got ",
           meta_of(inputs[i]), ". From block to block, only the length may change.");
    }
    Tensors outputs;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      // At most, the block completes its whole hops and one that was begun before.
      const int64_t room = (frames / info_.hop + 1) * info_.frames_per_hop[i];
      const TensorMeta meta = at_length(outputs_[i], info_.output_axes[i], room);
      outputs.push_back(empty(meta.sizes, meta.dtype));
    }
    const Status status =
        session.process(buffers_of<InputBuffer>(inputs), buffers_of<OutputBuffer>(outputs));
    if (status == Status::kBadStream)
      refuse("process: this stream was begun with push. Call finish() or reset() first.");
    if (status != Status::kOk) refuse("process: ", session.last_error());
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = {outputs[i].storage(), outputs[i].dtype(), to_shape(session.output_sizes(i))};
    return outputs;
  }

 private:
  static TensorMeta at_length(const TensorInfo& port, std::optional<int64_t> axis, int64_t frames) {
    Shape sizes = port.sizes.value_or(Shape{});
    if (axis) sizes[*axis] = frames;
    return TensorMeta::dense(port.dtype, std::move(sizes));
  }

  int64_t count_frames(const Tensors& inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<int64_t> axis = info_.input_axes[i];
      if (axis && *axis < inputs[i].dim()) return inputs[i].size(*axis).value();
    }
    return 0;
  }

  StreamingInfo info_;
  // With the sizes that the session is prepared for.
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
};

class GuardedSession {
 public:
  explicit GuardedSession(const SharedModel& model) : shared_(model), session_(model.model) {}

  template <typename Use>
  auto with(const Use& use) {
    const Turn turn(busy_, "Session");
    return use(session_);
  }

  // Outputs stay on the GPU if an input came from there.
  nb::list run(const nb::tuple& arrays) {
    const Tensors given = inputs_from(shared_.ports, arrays);
    const Tensors outputs = with([&](Session& session) {
      const nb::gil_scoped_release unlocked;
      return session.run(shared_.device == kCpu ? given : placed(given));
    });
    stays_on_gpu_ = std::ranges::any_of(given, [](const Tensor& x) { return x.device() != kCpu; });
    return arrays_of(outputs, stays_on_gpu_);
  }

  // Its outputs go where those of the last run went.
  nb::list finish() {
    const Tensors outputs = with([](Session& session) {
      const nb::gil_scoped_release unlocked;
      return session.finish();
    });
    return arrays_of(outputs, stays_on_gpu_);
  }

  nb::list process(const nb::tuple& arrays) {
    Tensors inputs = inputs_from(shared_.ports, arrays);
    const Tensors outputs = with([&](Session& session) {
      const nb::gil_scoped_release unlocked;
      for (Tensor& input : inputs) input = input.to(kCpu).contiguous();
      if (!processor_) processor_.emplace(session, shared_.model.program(), inputs);
      return processor_->process(session, inputs);
    });
    return arrays_of(outputs, false);
  }

  void set_state(nb::handle pairs) {
    const NamedTensors states = states_from(pairs, shared_.states);
    with([&](Session& session) { session.set_state(states); });
  }

 private:
  static nb::list arrays_of(const Tensors& outputs, bool stays_on_gpu) {
    nb::list results;
    for (const Tensor& output : outputs)
      results.append(stays_on_gpu ? nb::cast(output).attr("lend")() : to_numpy(output));
    return results;
  }

  Tensors placed(Tensors inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      // A write to a copy would be lost, so the session must refuse such an input instead.
      if (!shared_.ports[i].on_host && shared_.ports[i].access == Access::kRead)
        inputs[i] = inputs[i].to(shared_.device);
    }
    return inputs;
  }

  SharedModel shared_;
  Session session_;
  std::optional<Processor> processor_;
  bool stays_on_gpu_ = false;
  std::atomic_flag busy_;
};

class GuardedPool {
 public:
  // Each spec is a tuple of sizes, or an example.
  GuardedPool(const SharedModel& model, const nb::list& specs)
      : shared_(model), pool_(model.model, specs_from(specs)) {
    const std::vector<TensorInfo> outputs = model.model.program().outputs();
    for (size_t i = 0; i < outputs.size(); ++i)
      staged_.push_back(empty(to_shape(pool_.output_sizes(i)), outputs[i].dtype));
  }

  template <typename Use>
  auto with(const Use& use) {
    const Turn turn(busy_, "StreamPool");
    return use(pool_);
  }

  nb::list step(const std::vector<uint64_t>& numbers, const nb::tuple& arrays,
                const nb::list& shapes) {
    Tensors inputs = inputs_from(shared_.ports, arrays);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = shared_.ports[i];
      const TensorMeta wanted = TensorMeta::dense(port.dtype, shape_from(shapes[i]));
      if (inputs[i].dtype() != port.dtype || !same_shape(inputs[i].sizes(), wanted.sizes) ||
          inputs[i].device() != kCpu) {
        fail(ErrorKind::kGuard, "input ", quote(port.name), ": expected ", wanted,
             " on the CPU for ", numbers.size(), " streams, but got ", meta_of(inputs[i]), " on ",
             inputs[i].device());
      }
      inputs[i] = inputs[i].contiguous();
    }
    const Tensors outputs = with([&](StreamPool& /*pool*/) {
      const nb::gil_scoped_release unlocked;
      return run(numbers, inputs);
    });
    nb::list results;
    for (const Tensor& output : outputs) results.append(to_numpy(output));
    return results;
  }

  void set_state(uint64_t stream, nb::handle pairs) {
    const NamedTensors states = states_from(pairs, shared_.states);
    with([&](StreamPool& pool) { pool.set_state(StreamId{stream}, states); });
  }

  void reset(uint64_t stream) {
    with([&](StreamPool& pool) { check(pool.reset(StreamId{stream})); });
  }

  nb::list finish(uint64_t stream) {
    const Tensors outputs = with([&](StreamPool& pool) {
      const nb::gil_scoped_release unlocked;
      return pool.finish(StreamId{stream});
    });
    nb::list results;
    for (const Tensor& output : outputs) results.append(to_numpy(output));
    return results;
  }

  std::vector<Ints> largest_output_sizes() const {
    std::vector<Ints> sizes;
    sizes.reserve(staged_.size());
    for (const Tensor& room : staged_) sizes.push_back(to_ints(room.sizes()));
    return sizes;
  }

 private:
  void check(Status status) const {
    if (status == Status::kOk) return;
    // A loop that passes its budget fails too, but only a GPU fails by itself.
    const ErrorKind failure = shared_.device == kCpu ? ErrorKind::kLimit : ErrorKind::kDevice;
    fail(status == Status::kFailed ? failure : ErrorKind::kArgument,
         "StreamPool: ", pool_.last_error());
  }

  std::vector<InputSpec> specs_from(const nb::list& specs) const {
    std::vector<InputSpec> inputs;
    for (size_t i = 0; i < specs.size(); ++i) {
      const Port& port = shared_.ports.at(i);
      inputs.push_back(nb::isinstance<nb::tuple>(specs[i])
                           ? InputSpec(shape_from(specs[i]))
                           : InputSpec(tensor_from(specs[i], port.name, port.dtype).clone()));
    }
    return inputs;
  }

  Tensors run(const std::vector<uint64_t>& numbers, const Tensors& inputs) {
    std::vector<StreamId> streams;
    streams.reserve(numbers.size());
    for (const uint64_t number : numbers) streams.push_back(StreamId{number});
    check(pool_.step(streams, buffers_of<InputBuffer>(inputs), buffers_of<OutputBuffer>(staged_)));
    Tensors outputs;
    for (size_t i = 0; i < staged_.size(); ++i) {
      outputs.push_back(
          Tensor(staged_[i].storage(), staged_[i].dtype(), to_shape(pool_.output_sizes(i)))
              .clone());
    }
    return outputs;
  }

  SharedModel shared_;
  StreamPool pool_;
  Tensors staged_;  // Room for the outputs of the largest step.
  std::atomic_flag busy_;
};

nb::tuple describe(const PlanInfo& plan) {
  nb::list calls;
  for (const CallInfo& call : plan.calls)
    calls.append(nb::make_tuple(call.op, call.origin, call.result, call.flops, call.seconds));
  return nb::make_tuple(calls, plan.arena_bytes, plan.state_bytes, plan.is_real_time);
}

// A method of the guarded object, as a function that takes its turn first.
template <typename Guarded, auto Method, typename... Arguments>
auto in_turn(Guarded& self, Arguments... arguments) {
  return self.with([&](auto& object) { return (object.*Method)(arguments...); });
}

void bind_session(nb::module_& module) {
  using Self = GuardedSession;
  nb::class_<Self>(module, "Session")
      .def(nb::init<const SharedModel&>())
      .def("run", &Self::run)
      .def("finish", &Self::finish)
      .def("process", &Self::process)
      .def("latency", in_turn<Self, &Session::latency>)
      .def("is_finite", in_turn<Self, &Session::is_finite>)
      .def("reset", in_turn<Self, &Session::reset>)
      .def("set_profiling", in_turn<Self, &Session::set_profiling, bool>)
      .def("state", [](Self& self) { return to_numpy(in_turn<Self, &Session::state>(self)); })
      .def("set_state", &Self::set_state)
      .def("plan", [](Self& self) { return describe(in_turn<Self, &Session::plan_info>(self)); });
}

void bind_pool(nb::module_& module) {
  using Self = GuardedPool;
  nb::class_<Self>(module, "StreamPool")
      .def(nb::init<const SharedModel&, const nb::list&>())
      .def("step", &Self::step)
      .def("open",
           [](Self& self) { return static_cast<uint64_t>(in_turn<Self, &StreamPool::open>(self)); })
      .def("close",
           [](Self& self, uint64_t id) { in_turn<Self, &StreamPool::close>(self, StreamId{id}); })
      .def("reset", &Self::reset)
      .def("finish", &Self::finish)
      .def("largest_output_sizes", &Self::largest_output_sizes)
      .def("is_finite",
           [](Self& self, uint64_t id) {
             return in_turn<Self, &StreamPool::is_finite>(self, StreamId{id});
           })
      .def("state",
           [](Self& self, uint64_t id) {
             return to_numpy(in_turn<Self, &StreamPool::state>(self, StreamId{id}));
           })
      .def("set_state", &Self::set_state)
      .def("size", in_turn<Self, &StreamPool::size>)
      .def("max_batch", in_turn<Self, &StreamPool::max_batch>)
      .def("why_in_turn", in_turn<Self, &StreamPool::why_in_turn>)
      .def("bytes_per_stream", in_turn<Self, &StreamPool::bytes_per_stream>);
}

}  // namespace

void bind_sessions(nb::module_& module) {
  nb::class_<CudaOptions>(module, "CudaOptions")
      .def(nb::new_(&cuda_options), nb::arg("tf32").none(), nb::arg("approximate_gates").none(),
           nb::arg("paths").none());
  nb::class_<SharedModel>(module, "Model")
      .def(nb::init<const Program&, const std::string&, int, const std::string&, int64_t, int64_t,
                    const CudaOptions&>(),
           nb::call_guard<nb::gil_scoped_release>());
  bind_session(module);
  bind_pool(module);
  // One call, op by op, from the given state. Gives each module's outputs.
  module.def("intermediates",
             [](const Program& program, const nb::tuple& arrays, nb::handle state) {
               Interpreter interpreter(program);
               interpreter.set_state(states_from(state, program.states()));
               NamedTensors values;
               interpreter.run(inputs_from(ports_of(program), arrays), &values);
               return to_numpy(values);
             });
}

}  // namespace revenant::python
