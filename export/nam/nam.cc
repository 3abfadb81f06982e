#include "revenant/export/nam/nam.h"

#include <algorithm>
#include <array>

#include "revenant/export/nam/network.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/parts.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/weights/identify.h"
#include "revenant/weights/limits.h"

namespace revenant::nam {
namespace {

constexpr std::array<std::string_view, 4> kRequired = {"version", "architecture", "config",
                                                       "weights"};

std::string read_all(const InputFile& file) {
  kJsonSizeLimit.check(file.size());
  return file.read_text(0, file.size());
}

// One field may be lacking, so that such a file gets an error that names it.
bool has_most_fields(const Json& json) {
  if (!json.is<Json::Object>()) return false;
  const auto lacks = [&](std::string_view key) { return json.find(key) == nullptr; };
  return std::ranges::count_if(kRequired, lacks) <= 1;
}

graph::Graph build_graph(const Description& model, bool real_weights) {
  graph::Builder builder;
  const int64_t channels = input_channels(model);
  const bool is_mono = channels == 1;
  const Dim time("time");
  const Term input{
      &builder, builder.input("input", {kFloat32, is_mono ? Shape{time} : Shape{channels, time}})};
  const Signal signal{is_mono ? input.unsqueeze({0, 1}) : input.unsqueeze({0}), channels};
  const auto [output, warm_up] = Network::build(builder, model, signal, real_weights);
  builder.set_origin("");
  const Term unbatched = output.term.squeeze(0);
  builder.output("output", (output.channels == 1 ? unbatched.squeeze(0) : unbatched).id);

  graph::Graph graph = builder.finish();
  graph.metadata = model.metadata;
  graph.streaming = graph::Streaming{"input", is_mono ? 0 : 1, warm_up};
  return graph;
}

}  // namespace

bool is_nam(const InputFile& file) {
  if (identify(file) != FileKind::kJson) return false;
  // The search spares a large file of tensors from being parsed twice.
  const std::string source = read_all(file);
  if (source.find("\"architecture\"") == std::string::npos) return false;
  const Json json = Json::parse(source);
  return has_most_fields(json) && json.find("architecture") != nullptr;
}

Program load(const InputFile& file, bool real_weights) {
  parts::link_all();
  const RealMode real;
  const Json json = Json::parse(read_all(file));
  if (!has_most_fields(json)) {
    bad_format(
        "it is JSON, not a .rvn or ONNX model, and it lacks a .nam file's 'version', "
        "'architecture', 'config' and 'weights'. `revenant export` makes a model of recurrent "
        "weights.");
  }
  graph::Graph graph = build_graph(describe_model(Field(json)), real_weights);
  graph::remove_dead_code(graph);
  graph::infer_sizes(graph, /*strict=*/true);
  return make_program(std::move(graph));
}

}  // namespace revenant::nam
