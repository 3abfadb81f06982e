#include "revenant/runtime/streaming.h"

#include "revenant/base/text.h"
#include "revenant/graph/program_access.h"
#include "revenant/graph/streaming/timetable.h"
#include "revenant/runtime/parts.h"

namespace revenant {
namespace {

std::vector<std::optional<int64_t>> axes_of(const std::vector<graph::streaming::Terminal>& ends) {
  std::vector<std::optional<int64_t>> axes;
  axes.reserve(ends.size());
  for (const graph::streaming::Terminal& end : ends) axes.emplace_back(end.axis);
  return axes;
}

}  // namespace

Program streaming(const Program& program, std::string_view input, int64_t axis,
                  const StreamingOptions& options) {
  parts::link_all();
  graph::Graph graph = graph_of(program);
  graph.streaming = {std::string(input), axis, options.warm_up};
  Program marked = make_program(std::move(graph));
  try {
    streaming_info(marked);
  } catch (const Error& error) {
    rethrow_in("streaming", error);
  }
  return marked;
}

std::optional<StreamingInfo> streaming_info(const Program& program) {
  if (!graph_of(program).streaming) return std::nullopt;
  const graph::streaming::Pipeline pipeline = graph::streaming::convert(graph_of(program));
  StreamingInfo info{axes_of(pipeline.inputs),
                     axes_of(pipeline.outputs),
                     pipeline.hop,
                     {},
                     graph::streaming::Timetable(pipeline).lookahead(),
                     pipeline.warm_up};
  for (const graph::streaming::Terminal& output : pipeline.outputs)
    info.frames_per_hop.push_back(output.axis ? pipeline.hop / output.rate.per * output.rate.frames
                                              : 0);
  return info;
}

}  // namespace revenant
