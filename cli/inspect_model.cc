#include <iostream>

#include "revenant/base/file_io.h"
#include "revenant/cli/engine.h"
#include "revenant/cli/inspect.h"
#include "revenant/cli/terminal.h"
#include "revenant/export/load_model.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/program_access.h"

namespace revenant::cli {
namespace {

struct Planned {
  PlanInfo info;
  std::string inputs;  // The shapes that it is for.
  int64_t flops = 0;
};

Planned plan(const Program& program, const FeedOptions& options) {
  Feed feed(program, options, kCpu, Blocks::kTypical);
  Engine engine(feed, {});
  feed.explaining([&] { engine.session.run(feed.inputs(0)); });
  Planned planned{engine.session.plan_info(), feed.describe_inputs()};
  for (const CallInfo& call : planned.info.calls) planned.flops += call.flops;
  return planned;
}

std::map<std::string, int64_t> count_ops(const Program& program) {
  std::map<std::string, int64_t> counts;
  graph::for_each_node(graph_of(program).nodes, [&](const graph::Node& node) {
    if (node.op.name() != "sizes") ++counts[std::string(node.op.label())];
  });
  return counts;
}

Json ports_json(const std::vector<TensorInfo>& ports) {
  return Json::array_of(ports, [](const TensorInfo& port) {
    return Json::Object{{"name", port.name},
                        {"dtype", to_string(port.dtype)},
                        {"shape", port.sizes ? shape_json(*port.sizes) : Json()}};
  });
}

Json plan_json(const Planned& planned) {
  const auto describe = [](const CallInfo& call) {
    return Json::Object{
        {"op", call.op}, {"origin", call.origin}, {"result", call.result}, {"flops", call.flops}};
  };
  return Json::Object{{"calls", Json::array_of(planned.info.calls, describe)},
                      {"arena_bytes", planned.info.arena_bytes},
                      {"state_bytes", planned.info.state_bytes},
                      {"flops", planned.flops},
                      {"real_time", planned.info.is_real_time}};
}

Json streaming_json(const StreamingInfo& streaming) {
  const auto axes = [](const std::vector<std::optional<int64_t>>& list) {
    return Json::array_of(list,
                          [](std::optional<int64_t> axis) { return axis ? Json(*axis) : Json(); });
  };
  return Json::Object{
      {"hop", streaming.hop},
      {"lookahead", streaming.lookahead},
      {"warm_up", streaming.warm_up},
      {"input_axes", axes(streaming.input_axes)},
      {"output_axes", axes(streaming.output_axes)},
      {"frames_per_hop",
       Json::array_of(streaming.frames_per_hop, [](int64_t frames) { return Json(frames); })}};
}

void print_json(const Program& program, const std::optional<StreamingInfo>& streaming,
                const std::optional<Planned>& planned) {
  const auto ops = count_ops(program);
  Json json = Json::Object{
      {"inputs", ports_json(program.inputs())},
      {"outputs", ports_json(program.outputs())},
      {"states", ports_json(program.states())},
      {"nodes", program.node_count()},
      {"parameter_bytes", program.parameter_bytes()},
      {"ops", Json::Object(ops.begin(), ops.end())},
      {"guards", Json::array_of(graph_of(program).guards,
                                [](const auto& guard) { return to_string(guard); })},
      {"device", to_string(program.device())},
      {"metadata", Json::Object(program.metadata().begin(), program.metadata().end())}};
  if (streaming) json.add("streaming", streaming_json(*streaming));
  if (planned) json.add("plan", plan_json(*planned));
  std::cout << json.dump() << '\n';
}

void print_plan(const Planned& planned) {
  std::cout << text(
      "\nPlan for ", planned.inputs, ": ", count_of(std::ssize(planned.info.calls), "call"), ", ",
      count_of(planned.info.arena_bytes, "arena byte"), ", ",
      count_of(planned.info.state_bytes, "state byte"), ", ", count_of(planned.flops, "FLOP"),
      planned.info.is_real_time ? ", real-time" : ", not real-time", "\n\n");
  Table table({"call", "result", ">FLOPs", "origin"});
  for (const CallInfo& call : planned.info.calls)
    table.add({call.op, call.result, with_commas(call.flops), call.origin});
  table.print();
}

void print_streaming(const Program& program, const StreamingInfo& streaming) {
  std::cout << text("\nStreaming: a hop of ", count_of(streaming.hop, "frame"),
                    ", a look-ahead of ", count_of(streaming.lookahead, "frame"));
  if (streaming.warm_up > 0) std::cout << ", a warm-up of " << count_of(streaming.warm_up, "frame");
  std::cout << "\n\n";
  const graph::Graph& graph = graph_of(program);
  Table table({"role", "name", ">time axis", "frames"});
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::optional<int64_t> axis = streaming.input_axes[i];
    table.add({"input", graph.inputs[i].name, axis ? text(*axis) : "none",
               axis ? with_commas(streaming.hop) + " a hop" : "whole, with every block"});
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const std::optional<int64_t> axis = streaming.output_axes[i];
    table.add({"output", graph.outputs[i].name, axis ? text(*axis) : "none",
               axis ? with_commas(streaming.frames_per_hop[i]) + " a hop" : "whole, at the end"});
  }
  table.print();
}

void print_text(const std::string& path, const Program& program,
                const std::optional<StreamingInfo>& streaming,
                const std::optional<Planned>& planned) {
  std::cout << text(printable(path), ": model, ",
                    count_of(static_cast<int64_t>(program.node_count()), "node"), ", ",
                    count_of(program.parameter_bytes(), "byte"), " of weights\n\n");
  Table table({"role", "name", "dtype", "shape"});
  const auto add_ports = [&](const std::string& role, const std::vector<TensorInfo>& ports) {
    for (const TensorInfo& port : ports)
      table.add(
          {role, port.name, to_string(port.dtype), port.sizes ? text(*port.sizes) : "unknown"});
  };
  add_ports("input", program.inputs());
  add_ports("output", program.outputs());
  add_ports("state", program.states());
  table.print();
  if (streaming) print_streaming(program, *streaming);
  std::string ops;
  for (const auto& [label, count] : count_ops(program))
    ops += text(ops.empty() ? "" : ", ", count, ' ', label);
  std::cout << "\nOps: " << (ops.empty() ? "none" : ops) << '\n';
  for (const auto& guard : graph_of(program).guards)
    std::cout << "Guard: " << printable(to_string(guard)) << '\n';
  print_metadata(program.metadata());
  if (planned) {
    print_plan(*planned);
  } else {
    std::cout << "\nAdd --plan for its calls, arena bytes and FLOPs, or --graph for its nodes.\n";
  }
}

}  // namespace

void inspect_model(const InspectCommand& command) {
  const Program loaded = load_model(command.file, {.weights = command.plan});
  Program program = with_states(loaded, command.feed.states);
  program = in_file(command.file, [&] { return with_shapes(program, command.feed.sizes); });
  if (command.graph || command.dot) {
    std::cout << (command.dot ? to_dot(program) : to_string(program));
    return;
  }
  std::optional<Planned> planned;
  if (command.plan) planned = plan(loaded, command.feed);
  const std::optional<StreamingInfo> streaming =
      in_file(command.file, [&] { return streaming_info(loaded); });
  if (command.json) {
    print_json(program, streaming, planned);
  } else {
    print_text(command.file, program, streaming, planned);
  }
}

}  // namespace revenant::cli
