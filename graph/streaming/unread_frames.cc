// A convolution that is padded at both ends and then trimmed is causal. Going backwards from the
// outputs finds that nothing reads its padding at the end.
#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/graph/streaming/passages.h"

namespace revenant::graph::streaming {
namespace {

int64_t unread_of_operands(Offline& offline, const Passages& passages, const Node& node,
                           const Passage& passage) {
  using enum Passage::Kind;
  int64_t unread = INT32_MAX;
  for (const ValueId id : node.results) {
    const Role& result = passages.role(id);
    if (result.is_used) unread = std::min(unread, result.has_frames() ? result.unread : 0);
  }
  const Timeline& line = passages.role(node.results[0]).line;
  if (passage.kind == kRegroup) return unread / passage.factor * passage.window.stride;
  if (passage.kind == kJoin)
    return unread -
           joined_frames(offline, node, line.axis, passage.signal + 1, node.operands.size());
  if (passage.kind != kWindow) return unread;
  const AxisWindow& window = passage.window;
  const Dim reach = window.start + (line.length - 1) * window.stride + window.extent();
  const int64_t spare = symbolic::lower_bound(passages.role(node.operands[0]).line.length - reach);
  return std::clamp<int64_t>(spare, INT32_MIN, INT32_MAX) + unread * window.stride;
}

}  // namespace

int64_t joined_frames(Offline& offline, const Node& node, size_t axis, size_t first, size_t end) {
  Dim count = 0;
  for (size_t i = first; i < end; ++i)
    count += offline.settle(offline.sizes(node.operands[i])[axis], node);
  if (count.is_symbolic())
    cannot_stream(node, text("adds ", count, " frames, which is not a number"));
  return count.value();
}

void count_unread_frames(Offline& offline, Passages& passages) {
  for (const Output& output : offline.graph.outputs) passages.role(output.value).unread = 0;
  for (size_t i = passages.nodes.size(); i-- > 0;) {
    const Node& node = offline.graph.nodes[i];
    const int64_t unread = unread_of_operands(offline, passages, node, passages.nodes[i]);
    for (const ValueId id : values_read(node))
      passages.role(id).unread = std::clamp<int64_t>(unread, 0, passages.role(id).unread);
  }
}

}  // namespace revenant::graph::streaming
