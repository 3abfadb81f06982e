#include "revenant/graph/batch_rows.h"

#include <algorithm>
#include <numeric>

namespace revenant::graph {
namespace {

using Kind = AxisRule::Kind;
using enum RowVerdict;

constexpr std::string_view kLosesRows = "arranges the batch in a way that cannot be followed";

// size / unit, if that is a whole number whatever the symbols are.
std::optional<int64_t> multiple_of(const Dim& size, const Dim& unit) {
  const Dim count = size / unit;
  if (count.is_symbolic() || !(count * unit).same_as(size)) return std::nullopt;
  return count.value();
}

bool explains(const std::optional<RowPlace>& place, const Shape& sizes, const Dim& batch) {
  if (!place) return std::ranges::none_of(sizes, &Dim::is_symbolic);
  const std::optional<RowPlace> whole = row_after_row(sizes, batch);
  return whole && whole->axis == place->axis &&
         (place->inner == RowPlace::kAnyInner || whole->inner % place->inner == 0);
}

// Whether the op puts elements elsewhere along the axis, without combining them.
bool rearranges(const AxisRule& rule) {
  return rule.kind == Kind::kJoined || rule.kind == Kind::kRegrouped ||
         rule.kind == Kind::kIndexed || rule.kind == Kind::kOverwritten ||
         (rule.kind == Kind::kWindowed && rule.window.taps == 1);
}

class RowFollower {
 public:
  RowFollower(const Node& node, std::span<const Rows> operands, Operands in, const Metas& out,
              const Dim& batch)
      : node_(node),
        operands_(operands),
        in_(in),
        out_(out),
        batch_(batch),
        rules_(node.op.axes(in, out)),
        tied_counts_(out.size()) {}

  std::vector<Rows> run() {
    Rows inherited;
    for (const Rows& operand : operands_) inherited.depend_on(operand);
    may_restore_ = std::ranges::any_of(
        rules_, [&](const AxisRule& rule) { return may_restore(inherited.finding, rule); });
    if (may_restore_) inherited.finding = {kUntold, &node_, "moves rows that were moved before"};
    results_.assign(out_.size(), inherited);
    for (const AxisRule& rule : rules_) apply(rule);
    check_host_operands();
    const auto placed =
        std::ranges::count_if(operands_, [](const Rows& rows) { return rows.place.has_value(); });
    for (size_t i = 0; i < results_.size(); ++i) {
      if (tied_counts_[i] != placed || may_restore_) {
        results_[i].place.reset();
        results_[i].finding.worsen({kUntold, &node_, "has no rule for the batch axis"});
      }
      results_[i] = fit_to_sizes(results_[i], out_[i].sizes, batch_, node_);
    }
    return std::move(results_);
  }

 private:
  // The operands whose rows lie along a rule's axes.
  struct Carriers {
    int64_t count = 0;
    AxisOf first = {};
    int64_t inner = RowPlace::kAnyInner;
    bool agree = true;  // On `inner`.
    bool data_disagrees = false;
    bool hold_data = false;
    bool hold_unmoved_data = false;
  };

  const Dim& operand_size(AxisOf place) const { return in_[place.tensor].sizes[place.axis]; }
  const Dim& result_size(AxisOf place) const { return out_[place.tensor].sizes[place.axis]; }

  bool has_symbolic_size(const AxisRule& rule) const {
    return std::ranges::any_of(rule.operands,
                               [&](AxisOf place) { return operand_size(place).is_symbolic(); }) ||
           std::ranges::any_of(rule.results,
                               [&](AxisOf place) { return result_size(place).is_symbolic(); });
  }

  // Moving rows twice may put them back, as two flips do. A reshape undoes only another reshape.
  // Indices that come from the data may undo anything, as when rows are sorted by length and back.
  bool may_restore(const RowFinding& earlier, const AxisRule& rule) const {
    if (rule.kind == Kind::kIndexed && operands_[1].place && operands_[1].holds_data)
      return severity(earlier.verdict) >= severity(kMoved) && has_symbolic_size(rule);
    return earlier.verdict == kMoved && rearranges(rule) && has_symbolic_size(rule) &&
           (rule.kind != Kind::kRegrouped || earlier.is_by_reshape);
  }

  Carriers carriers_of(const AxisRule& rule) const {
    Carriers found;
    for (const AxisOf& tied : rule.operands) {
      const Rows& rows = operands_[tied.tensor];
      if (!rows.place || rows.place->axis != tied.axis) continue;
      if (found.count++ == 0) found.first = tied;
      const std::optional<RowPlace> both = common_place({tied.axis, found.inner}, *rows.place);
      found.agree = found.agree && both;
      found.data_disagrees |= !both && found.hold_data && rows.holds_data;
      if (both) found.inner = both->inner;
      found.hold_data = found.hold_data || rows.holds_data;
      found.hold_unmoved_data =
          found.hold_unmoved_data ||
          (rows.holds_data && severity(rows.finding.verdict) < severity(kMoved));
    }
    return found;
  }

  // Only data can leak. Anything else that goes astray may merely differ from a batch of one.
  void report(const Carriers& carriers, RowVerdict verdict, std::string_view reason,
              bool is_by_reshape = false) {
    if (!carriers.hold_data || (verdict == kMoved && may_restore_)) verdict = kUntold;
    for (Rows& result : results_) result.finding.worsen({verdict, &node_, reason, is_by_reshape});
  }

  void place(const Carriers& carriers, AxisOf where, int64_t inner) {
    Rows& result = results_[where.tensor];
    if (result.place)
      report(carriers, has_placed_data_ ? kMixed : kUntold, "pairs each row with every other");
    has_placed_data_ = has_placed_data_ || carriers.hold_data;
    result.place = RowPlace{where.axis, inner};
    tied_counts_[where.tensor] += carriers.count;
  }

  void apply(const AxisRule& rule) {
    const Carriers carriers = carriers_of(rule);
    if (carriers.count == 0) return apply_without_rows(rule);
    if (!carriers.agree) {
      const bool mixes = carriers.data_disagrees && rule.kind == Kind::kIndependent;
      return report(carriers, mixes ? kMixed : kUntold,
                    "pairs values that order their rows differently");
    }
    switch (rule.kind) {
      case Kind::kIndependent:
        for (Rows& result : results_) {
          // Rows that were moved now meet others that were not, which nothing undoes.
          if (carriers.hold_unmoved_data && result.finding.verdict == kMoved)
            result.finding.verdict = kMixed;
        }
        for (const AxisOf& result : rule.results) place(carriers, result, carriers.inner);
        return;
      case Kind::kRepeated:
        return place(carriers, rule.results[0], carriers.inner);
      case Kind::kJoined:
        return apply_join(rule, carriers);
      case Kind::kRegrouped:
        return apply_regrouping(carriers);
      case Kind::kWindowed:
      case Kind::kSpread:
        return apply_window(rule, carriers);
      case Kind::kIndexed:
        // Indices that follow the batch, as arange(batch) does, may give each row its own.
        return report(carriers, is_whole_axis(carriers) && has_fixed_indices() ? kMoved : kUntold,
                      "picks rows by their index");
      case Kind::kOverwritten:
        return report(carriers, kUntold, "writes to only some of the rows");
      case Kind::kScanned:
        return report(carriers, kMixed, "carries a state from each row to the next");
      case Kind::kMixed:
        return report(carriers, kMixed, "combines the rows");
    }
  }

  void apply_without_rows(const AxisRule& rule) {
    if (rule.window.start.is_symbolic())
      report({}, kUntold, "starts at a place that depends on the size of the batch");
    if (rule.kind != Kind::kRepeated || !result_size(rule.results[0]).is_symbolic()) return;
    // Each row gets a copy of what is common to all.
    const std::optional<int64_t> share = multiple_of(result_size(rule.results[0]), batch_);
    if (share) place({}, rule.results[0], rule.operands.empty() ? RowPlace::kAnyInner : *share);
  }

  void apply_join(const AxisRule& rule, const Carriers& carriers) {
    const int64_t inner = std::max<int64_t>(carriers.inner, 1);
    if (std::ranges::all_of(rule.operands, [&](AxisOf part) {
          return multiple_of(operand_size(part), batch_ * inner).has_value();
        })) {
      place(carriers, rule.results[0], inner);
    }
  }

  // In row-major order, consecutive rows are a fixed number of elements apart, on both sides.
  void apply_regrouping(const Carriers& carriers) {
    struct BatchAxis {
      size_t axis;
      int64_t step;   // The elements from one index to the next.
      int64_t reach;  // The elements of the whole axis, for a batch of one.
    };
    const auto batch_axis = [&](const Shape& sizes) -> std::optional<BatchAxis> {
      const std::optional<RowPlace> whole = row_after_row(sizes, batch_);
      if (!whole) return std::nullopt;
      const int64_t step = product(std::span(sizes).subspan(whole->axis + 1)).value();
      if (step == 0) return std::nullopt;
      return BatchAxis{whole->axis, step, step * whole->inner};
    };
    const std::optional<BatchAxis> from = batch_axis(in_[0].sizes);
    const std::optional<BatchAxis> to = batch_axis(out_[0].sizes);
    if (!from || !to) return;
    const bool is_free = carriers.inner == RowPlace::kAnyInner;
    const int64_t apart = is_free ? std::gcd(from->reach, to->reach) : from->step * carriers.inner;
    if (apart % from->step != 0 || apart % to->step != 0 || to->reach % apart != 0)
      return report(carriers, kMoved, "spreads the rows over another axis", true);
    const bool stays_free = is_free && to->step % from->step == 0 && from->reach % to->reach == 0;
    place(carriers, {0, to->axis}, stays_free ? RowPlace::kAnyInner : apart / to->step);
  }

  void apply_window(const AxisRule& rule, const Carriers& carriers) {
    const AxisWindow& window = rule.window;
    if (window.taps > 1) {
      // On a merged axis, windows that do not overlap may each keep within one row.
      const bool reads_two_rows = window.extent() > window.stride ||
                                  (rule.kind == Kind::kWindowed && is_whole_axis(carriers));
      return report(carriers, reads_two_rows ? kMixed : kUntold, "slides a window over the rows");
    }
    // Whole copies of the batch can be cut out, as after joining two values along it.
    const int64_t inner = std::max<int64_t>(carriers.inner, 1);
    const Dim copy = batch_ * inner;
    const std::optional<int64_t> first = multiple_of(window.start, copy);
    const std::optional<int64_t> taken = multiple_of(result_size(rule.results[0]), copy);
    if (rule.kind == Kind::kWindowed && window.stride == 1 && first >= 0 && taken &&
        *first + *taken <= multiple_of(operand_size(carriers.first), copy)) {
      return place(carriers, rule.results[0], inner);
    }
    // Of a split, the other parts may be whole copies.
    const bool is_moved = carriers.hold_data && !may_restore_ && is_whole_axis(carriers);
    results_[rule.results[0].tensor].finding.worsen(
        {is_moved ? kMoved : kUntold, &node_, "moves rows to other places"});
  }

  // Whether the batch has the carriers' axis to itself.
  bool is_whole_axis(const Carriers& carriers) const {
    return operand_size(carriers.first).same_as(batch_);
  }

  bool has_fixed_indices() const {
    return !operands_[1].place && operands_[1].finding.verdict == kApart;
  }

  // The size of the batch may shape a result only in ways that the rules have spelled out.
  void check_host_operands() {
    bool reads_batch_size = false;
    for (size_t i = 0; i < in_.size(); ++i) {
      reads_batch_size |= in_.has(i) && node_.op.signature().is_host(i) && in_[i].values &&
                          std::ranges::any_of(*in_[i].values, &Dim::is_symbolic);
    }
    int64_t unexplained_axes = 0;
    for (const TensorMeta& result : out_) unexplained_axes += result.rank();
    for (const AxisRule& rule : rules_) unexplained_axes -= std::ssize(rule.results);
    if (reads_batch_size && unexplained_axes > 0)
      report({}, kUntold, "gives values that depend on the size of the batch");
  }

  const Node& node_;
  std::span<const Rows> operands_;
  Operands in_;
  const Metas& out_;
  const Dim& batch_;
  AxisRules rules_;
  std::vector<Rows> results_;
  std::vector<int64_t> tied_counts_;  // For each result, the operands whose rows were led to it.
  bool may_restore_ = false;
  bool has_placed_data_ = false;
};

}  // namespace

std::optional<RowPlace> row_after_row(const Shape& sizes, const Dim& batch) {
  if (std::ranges::count_if(sizes, &Dim::is_symbolic) != 1) return std::nullopt;
  const auto axis = std::ranges::find_if(sizes, &Dim::is_symbolic);
  const std::optional<int64_t> inner = multiple_of(*axis, batch);
  if (!inner) return std::nullopt;
  return RowPlace{static_cast<size_t>(axis - sizes.begin()), *inner};
}

std::optional<RowPlace> common_place(const RowPlace& a, const RowPlace& b) {
  if (a.axis != b.axis) return std::nullopt;
  if (a.inner == RowPlace::kAnyInner) return b;
  return b.inner == RowPlace::kAnyInner || a.inner == b.inner ? std::optional(a) : std::nullopt;
}

Rows fit_to_sizes(Rows rows, const Shape& sizes, const Dim& batch, const Node& node) {
  if (explains(rows.place, sizes, batch)) return rows;
  rows.finding.worsen({kUntold, &node, kLosesRows});
  // An axis that is exactly the batch can be followed on, so that later mixing is still found.
  rows.place = row_after_row(sizes, batch);
  if (rows.place && rows.place->inner != 1) rows.place.reset();
  return rows;
}

std::vector<Rows> follow_rows(const Node& node, std::span<const Rows> operands, Operands in,
                              const Metas& out, const Dim& batch) {
  return RowFollower(node, operands, in, out, batch).run();
}

}  // namespace revenant::graph
