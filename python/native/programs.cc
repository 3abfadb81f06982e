#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "revenant/base/text.h"
#include "revenant/export/load_model.h"
#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/program_access.h"
#include "revenant/python/native/sizes.h"
#include "revenant/python/native/tensors.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::python {
namespace {

using Path = std::filesystem::path;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list rows;
  for (const TensorInfo& info : infos) {
    rows.append(nb::make_tuple(info.name, to_string(info.dtype),
                               info.sizes ? nb::object(to_python(*info.sizes)) : nb::none()));
  }
  return rows;
}

// What a drawing shows, in order: (kind, name, origin, type, values read, values made).
nb::list outline(const Program& program) {
  const graph::Graph& graph = graph_of(program);
  nb::list rows;
  const auto add = [&](const char* kind, std::string_view name, const std::string& origin,
                       const ValueIds& read, const ValueIds& made) {
    const graph::Value& value = graph.value(made.empty() ? read[0] : made[0]);
    const std::string type = value.sizes ? text(value.dtype, *value.sizes) : text(value.dtype);
    rows.append(
        nb::make_tuple(kind, printable(name), printable(origin), printable(type), read, made));
  };
  for (const graph::Input& input : graph.inputs) add("input", input.name, "", {}, {input.value});
  for (const graph::State& state : graph.states) add("state", state.name, "", {}, {state.value});
  for (const graph::Node& node : graph.nodes) {
    if (node.op.as<ops::Sizes>() != nullptr || node.results.empty()) continue;
    ValueIds read = graph::captured_values(node);
    read.insert(read.end(), node.operands.begin(), node.operands.end());
    add("op", node.op.label(), node.origin, read, node.results);
  }
  for (const graph::State& state : graph.states)
    add("state", state.next_name, "", {state.next}, {});
  for (const graph::Output& output : graph.outputs)
    add("output", output.name, "", {output.value}, {});
  return rows;
}

// A program is immutable, so it must not see later writes to the caller's array.
Tensor own_copy(nb::handle array, const std::string& name, std::optional<DType> expected) {
  return array.is_none() ? Tensor() : tensor_from(array, name, expected).clone();
}

std::optional<DType> input_dtype(const Program& program, const std::string& name) {
  for (const TensorInfo& input : program.inputs()) {
    if (input.name == name) return input.dtype;
  }
  return std::nullopt;
}

void bind_edits(nb::class_<Program>& program) {
  program
      .def("with_weights",
           [](const Program& self, nb::handle pairs, bool strict) {
             NamedTensors weights = named_tensors_from(pairs);
             for (auto& [name, tensor] : weights) tensor = tensor.clone();
             return self.with_weights(weights, {.strict = strict});
           })
      .def(
          "with_weights_file",
          [](const Program& self, const Path& path, bool strict) {
            return self.with_weights(load_tensors(path), {.strict = strict});
          },
          WithoutGil())
      .def(
          "with_state",
          [](const Program& self, const std::string& output, const std::string& input,
             nb::handle initial) {
            return self.with_state(output, input,
                                   own_copy(initial, input, input_dtype(self, input)));
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "with_growing_state",
          [](const Program& self, const std::string& output, const std::string& input, int64_t axis,
             int64_t max, bool slides, nb::handle initial) {
            return self.with_growing_state(output, input, {axis, max, slides},
                                           own_copy(initial, input, input_dtype(self, input)));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("with_fixed_input",
           [](const Program& self, const std::string& input, nb::handle value) {
             return self.with_fixed_input(input, own_copy(value, input, input_dtype(self, input)));
           })
      .def("with_sizes", &Program::with_sizes)
      .def("with_metadata", &Program::with_metadata);
}

void bind_streaming(nb::class_<Program>& program) {
  program
      .def(
          "streaming",
          [](const Program& self, const std::string& input, int64_t axis, int64_t warm_up) {
            return streaming(self, input, axis, {.warm_up = warm_up});
          },
          WithoutGil())
      .def("is_streaming", [](const Program& self) { return graph_of(self).streaming.has_value(); })
      .def("streaming_info", [](const Program& self) -> nb::object {
        const std::optional<StreamingInfo> info = streaming_info(self);
        if (!info) return nb::none();
        return nb::make_tuple(info->hop, info->lookahead, info->warm_up, info->input_axes,
                              info->output_axes, info->frames_per_hop);
      });
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::class_<Program> program(module, "Program");
  bind_edits(program);
  bind_streaming(program);
  program.def("inputs", [](const Program& self) { return describe(self.inputs()); })
      .def("outputs", [](const Program& self) { return describe(self.outputs()); })
      .def("states", [](const Program& self) { return describe(self.states()); })
      .def("device", [](const Program& self) { return to_string(self.device()); })
      .def("metadata", &Program::metadata)
      .def("node_count", &Program::node_count)
      .def("parameter_bytes", &Program::parameter_bytes)
      .def("missing_weights", &Program::missing_weights)
      .def("state_dict",
           [](const Program& self) {
             nb::dict tensors;
             for (const auto& [name, tensor] : self.state_dict()) tensors[nb::cast(name)] = tensor;
             return tensors;
           })
      .def("guards",
           [](const Program& self) {
             nb::list guards;
             for (const symbolic::Guard& guard : graph_of(self).guards)
               guards.append(to_string(guard));
             return guards;
           })
      .def("text", [](const Program& self) { return to_string(self); })
      .def("dot", [](const Program& self) { return to_dot(self); })
      .def("outline", outline)
      .def(
          "save",
          [](const Program& self, const Path& path, bool weights) { save(self, path, {weights}); },
          WithoutGil())
      .def("save_onnx", save_onnx, WithoutGil());
  module.def(
      "load", [](const Path& path, bool weights) { return load_model(path, {weights}); },
      WithoutGil());
}

}  // namespace revenant::python
