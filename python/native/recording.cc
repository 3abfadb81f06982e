// What the capture needs to work out sizes, and to build a program. Modes belong to a thread and
// must nest, so each lasts for one call of a Python function.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "revenant/export/control_flow.h"
#include "revenant/export/trace/tracer.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/graph/program_access.h"
#include "revenant/python/native/arguments.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::python {
namespace {

using Kind = Tracer::Root::Kind;

Tensors tensors_from(nb::handle list) { return Argument<Tensors>::from(list); }

nb::list guards_so_far() {
  nb::list guards;
  const symbolic::GuardScope* scope = symbolic::GuardScope::current();
  if (scope == nullptr) return guards;
  for (const auto& [left, relation, right] : scope->guards()) {
    const char* sign = relation == symbolic::Relation::kEqual ? "==" : "!=";
    guards.append(nb::make_tuple(
        to_python(left), relation == symbolic::Relation::kAtLeast ? ">=" : sign, to_python(right)));
  }
  return guards;
}

class Recording {
 public:
  Tensor input(const std::string& name, nb::handle dtype, nb::handle sizes) {
    const Tensor input = source(name, TensorMeta::dense(dtype_from(dtype), shape_from(sizes)));
    graph_.inputs.push_back({name, tracer_.value_of(input)});
    return input;
  }

  void name_weight(const Tensor& tensor, const std::vector<std::string>& names, bool is_parameter) {
    graph::Weight& weight = tracer_.weight_of(tracer_.root_of(tensor));
    weight.kind = is_parameter ? graph::Weight::Kind::kParameter : graph::Weight::Kind::kConstant;
    weight.names = names;
  }

  Tensor state(const std::string& name, const Tensor& initial) {
    const Tensor state = source(name, TensorMeta::dense(initial.dtype(), initial.sizes()));
    graph_.states.push_back({name, name + "_next", tracer_.value_of(state), kAbsent, initial});
    return state;
  }

  void set_next(size_t state, const Tensor& next) {
    graph_.states.at(state).next = tracer_.value_of(next);
  }

  void output(const std::string& name, const Tensor& output) {
    graph_.outputs.push_back({name, tracer_.value_of(output)});
  }

  // Makes the fresh `symbol` stand for the int64 `value` from here on. Only the size of a result of
  // a branch or a loop can bind a symbol, so a branch hands on an empty tensor of that length.
  void bind(const Tensor& value, nb::handle symbol) {
    const auto holder = [&] {
      return allocate_tensor(TensorMeta::dense(kBool, {dim_from(symbol), 0}), kCpu);
    };
    const Tensor sizes = cat({reshape(value, {1}), zeros({1}, kInt64)});
    const Tensor sized = holder();
    tracer_.add_control_node(ops::Full{}, {as_tensor(false, kBool), sizes}, {}, {sized});
    const auto hand_on = [&] {
      return tracer_.trace_block({}, [&](const Tensors& /*none*/) { return Tensors{sized}; });
    };
    tracer_.add_control_node(graph::If{}, {as_tensor(true, kBool)}, {hand_on(), hand_on()},
                             {holder()});
  }

  Tracer& tracer() { return tracer_; }

  graph::Graph finish() {
    graph_.guards = scope_.guards();
    graph::remove_dead_code(graph_, /*keep_labelled=*/true);
    return std::move(graph_);
  }

 private:
  Tensor source(const std::string& name, TensorMeta meta) {
    return tracer_.add_source(Kind::kInput, name, std::move(meta), kCpu);
  }

  symbolic::GuardScope scope_;
  Tracer tracer_{nullptr, std::make_shared<char>()};
  graph::Graph& graph_ = tracer_.graph();
};

// A traceback may keep this after its recording has ended.
struct RecordingHandle {
  Recording& get() const {
    const std::shared_ptr<Recording> alive = recording.lock();
    if (!alive) throw nb::value_error("the recording has ended");
    return *alive;
  }

  std::weak_ptr<Recording> recording;
};

template <auto Method, typename... Arguments>
auto on_recording(const RecordingHandle& handle, Arguments... arguments) {
  return (handle.get().*Method)(arguments...);
}

Program record(const nb::callable& body) {
  auto recording = std::make_shared<Recording>();
  body(RecordingHandle{recording});
  graph::Graph graph = recording->finish();
  recording.reset();
  return make_program(std::move(graph));
}

// `body` maps (carried, items) to (carried, outputs), and so does this.
nb::tuple scan_of(const nb::callable& body, const nb::list& initial, const nb::list& sequences) {
  const LoopValues results = scan(
      [&](const Tensors& carried, const Tensors& items) {
        const nb::object step = body(to_python(carried), to_python(items));
        return LoopValues{tensors_from(step[0]), tensors_from(step[1])};
      },
      tensors_from(initial), tensors_from(sequences));
  return nb::make_tuple(to_python(results.carried), to_python(results.outputs));
}

}  // namespace

void bind_recording(nb::module_& module) {
  using Name = const std::string&;
  nb::class_<RecordingHandle>(module, "Recording")
      .def("input", on_recording<&Recording::input, Name, nb::handle, nb::handle>)
      .def("name_weight", on_recording<&Recording::name_weight, const Tensor&,
                                       const std::vector<std::string>&, bool>)
      .def("state", on_recording<&Recording::state, Name, const Tensor&>)
      .def("set_next", on_recording<&Recording::set_next, size_t, const Tensor&>)
      .def("output", on_recording<&Recording::output, Name, const Tensor&>)
      .def("bind", on_recording<&Recording::bind, const Tensor&, nb::handle>)
      .def("set_origin",
           [](const RecordingHandle& self, Name origin) { self.get().tracer().set_origin(origin); })
      .def("label", [](const RecordingHandle& self, Name name, const Tensor& output) {
        self.get().tracer().on_output(name, output);
      });
  // Lets a list that user code holds see how it is used. `type` must add no field to list.
  module.def("set_list_class", [](const nb::list& list, const nb::type_object& type) {
    auto* before = reinterpret_cast<PyObject*>(Py_TYPE(list.ptr()));
    if (!nb::handle(before).attr("__basicsize__").equal(type.attr("__basicsize__")))
      throw nb::type_error("the class has another layout");
    // Only an instance of a class that Python code made holds a reference to it.
    const auto* builtin = reinterpret_cast<PyObject*>(&PyList_Type);
    if (type.ptr() != builtin) type.inc_ref();
    Py_SET_TYPE(list.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
    if (before != builtin) nb::handle(before).dec_ref();
  });
  module.def("record", record);
  module.def("scan", scan_of);
  module.def("guards", guards_so_far);
  module.def("on_fakes", [](const nb::callable& body) {
    const FakeMode fake;
    const symbolic::GuardScope scope;
    return body();
  });
  module.def("for_real", [](const nb::callable& body) {
    const RealMode real;
    return body();
  });
}

}  // namespace revenant::python
