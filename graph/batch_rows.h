// Follows the rows of a batch through one op, by its axis rules. Internal.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::graph {

// Where the rows of a batch lie in a value: index i of `axis` belongs to row i / inner % batch. So
// the batch may be merged with axes on both sides of it.
struct RowPlace {
  // The value is the same all along the axis, as zeros are, so every `inner` describes it.
  static constexpr int64_t kAnyInner = 0;

  size_t axis = 0;
  int64_t inner = 1;

  bool operator==(const RowPlace&) const = default;
};

// What is known of whether a batch's rows stay apart.
enum class RowVerdict : uint8_t {
  kApart,   // Each row's part is what a batch of that row alone would give.
  kUntold,  // That could not be shown, and neither could the opposite.
  kMoved,   // A row's data stands in another's place. A later op could still move it back.
  kMixed,   // A row's data reaches another's.
};

// Ranks the verdicts: the higher, the worse.
constexpr int severity(RowVerdict verdict) {
  switch (verdict) {
    case RowVerdict::kApart:
      return 0;
    case RowVerdict::kUntold:
      return 1;
    case RowVerdict::kMoved:
      return 2;
    case RowVerdict::kMixed:
      break;
  }
  return 3;
}

// The worst that has happened on the way to a value.
struct RowFinding {
  RowVerdict verdict = RowVerdict::kApart;
  const Node* node = nullptr;
  std::string_view reason = {};  // What the node does, such as "combines the rows".
  bool is_by_reshape = false;

  // Keeps the worse of the two, and the earlier of equals.
  void worsen(const RowFinding& other) {
    if (severity(other.verdict) > severity(verdict)) *this = other;
  }
};

// What is known of the rows in one value.
struct Rows {
  std::optional<RowPlace> place =
      std::nullopt;         // Nothing if it has no batch axis, or that is lost.
  bool holds_data = false;  // Whether it depends on what the rows' inputs or states hold.
  RowFinding finding = {};

  // Notes that this value is computed from `source`.
  void depend_on(const Rows& source) {
    holds_data = holds_data || source.holds_data;
    finding.worsen(source.finding);
  }
};

// The place of a value that holds one row after another along its only symbolic axis. Nothing
// unless that axis is a multiple of `batch`.
std::optional<RowPlace> row_after_row(const Shape& sizes, const Dim& batch);

// The place that suits both, if there is one.
std::optional<RowPlace> common_place(const RowPlace& a, const RowPlace& b);

// `rows`, which `node` gives at these sizes, with a finding if its place does not explain them.
Rows fit_to_sizes(Rows rows, const Shape& sizes, const Dim& batch, const Node& node);

// The rows of each result of a node without blocks. `batch` is the only symbol that stands for a
// known size.
std::vector<Rows> follow_rows(const Node& node, std::span<const Rows> operands, Operands in,
                              const Metas& out, const Dim& batch);

}  // namespace revenant::graph
