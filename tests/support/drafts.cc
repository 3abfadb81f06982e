#include "revenant/tests/support/drafts.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "revenant/base/text.h"
#include "revenant/graph/rewrite.h"
#include "revenant/runtime/plan/passes/passes.h"

namespace revenant::test {
namespace {

using plan::Buffer;
using plan::Call;
using plan::CallKind;
using plan::Draft;
using plan::Ref;

class DraftPrinter {
 public:
  explicit DraftPrinter(const Draft& draft) : draft_(draft) {}

  std::string print() {
    std::string out;
    for (const Call& call : draft_.calls) {
      const std::string operands = list(call.operands);
      const std::string_view label = call.kind == CallKind::kCopy ? "copy" : call.op.label();
      out += text(list(call.results), " = ", label, call.fused, '(', operands, ")\n");
    }
    return out;
  }

 private:
  std::string name(size_t index) {
    const Buffer& buffer = draft_.buffers[index];
    if (buffer.kind == Buffer::Kind::kInput) return text("in", buffer.slot);
    if (buffer.kind == Buffer::Kind::kOutput) return text("out", buffer.slot);
    std::map<size_t, size_t>& numbers = numbers_[buffer.kind];
    return text(buffer.kind == Buffer::Kind::kArena ? 't' : 'c',
                numbers.try_emplace(index, numbers.size()).first->second);
  }

  std::string list(const plan::Refs& refs) {
    std::string out;
    for (const Ref& ref : refs) {
      if (!out.empty()) out += ", ";
      out += ref.present() ? text(name(ref.buffer), ref.meta.sizes) : "_";
      if (ref.present() && !ref.meta.is_contiguous()) out += text(" by ", ref.meta.strides);
      if (ref.present() && !ref.meta.offset.same_as(0)) out += text(" + ", ref.meta.offset);
    }
    return out;
  }

  const Draft& draft_;
  std::map<Buffer::Kind, std::map<size_t, size_t>> numbers_;
};

bool is_empty(const Ref& ref) {
  return !ref.present() || symbolic::known_at_least(0, ref.meta.numel());
}

// Only numbers are compared, because comparing symbols would add guards to the plan.
bool reaches_outside(const Draft& draft, const Ref& ref) {
  const Dim& nbytes = draft.buffers[ref.buffer].nbytes;
  if (ref.meta.is_symbolic() || nbytes.is_symbolic()) return false;
  const ByteRange range = byte_range(ref.meta);
  return range.begin < 0 || range.end > nbytes;
}

std::string operand_fault(const Draft& draft, const Call& call, size_t index,
                          const std::vector<bool>& is_written, bool is_legal) {
  const Ref& ref = call.operands[index];
  if (is_empty(ref)) return "";
  if (reaches_outside(draft, ref)) return "reads outside a buffer";
  const Buffer::Kind kind = draft.buffers[ref.buffer].kind;
  if (kind != Buffer::Kind::kInput && kind != Buffer::Kind::kConstant && !is_written[ref.buffer])
    return "reads a buffer that nothing has written";
  if (std::ranges::any_of(call.results, [&](const Ref& result) { return result.same_as(ref); }))
    return "writes what it reads";
  if (!is_legal || call.kind == CallKind::kCopy || ref.meta.is_contiguous()) return "";
  const bool takes_strides = call.kind == CallKind::kKernel &&
                             draft.context.kernels.stride_support(call.op).operand(index);
  return takes_strides ? "" : "reads strides that it does not take";
}

std::string result_fault(const Draft& draft, const Call& call, size_t index) {
  const Ref& ref = call.results[index];
  if (is_empty(ref)) return "";
  if (reaches_outside(draft, ref)) return "writes outside a buffer";
  const Buffer::Kind kind = draft.buffers[ref.buffer].kind;
  if (kind == Buffer::Kind::kInput || kind == Buffer::Kind::kConstant)
    return "writes to an input or a constant";
  if (call.kind == CallKind::kCopy || ref.meta.is_contiguous()) return "";
  const bool takes_strides =
      call.kind == CallKind::kKernel && draft.context.kernels.stride_support(call.op).result(index);
  return takes_strides ? "" : "writes strides that it does not take";
}

void verify_draft(std::string_view pass, const Draft& draft) {
  const bool is_legal = pass == "legalize_strides" || pass == "place_producers";
  const std::string fault = draft_fault(draft, is_legal);
  if (!fault.empty())
    ADD_FAILURE() << "after " << pass << ", " << fault << '\n' << print_draft(draft);
}

void verify_graph(const graph::Graph& graph) {
  // Reported here, because a test that expects a refusal would take the Error for one.
  EXPECT_NO_THROW(graph::verify(graph));
}

[[maybe_unused]] const bool kVerifiesPasses = [] {
  graph::after_each_pass = verify_graph;
  plan::after_each_pass = verify_draft;
  return true;
}();

}  // namespace

std::string print_draft(const Draft& draft) { return DraftPrinter(draft).print(); }

std::string draft_fault(const Draft& draft, bool is_legal) {
  std::vector<bool> is_written(draft.buffers.size());
  for (size_t at = 0; at < draft.calls.size(); ++at) {
    const Call& call = draft.calls[at];
    std::string fault;
    for (size_t i = 0; fault.empty() && i < call.operands.size(); ++i)
      fault = operand_fault(draft, call, i, is_written, is_legal);
    for (size_t i = 0; fault.empty() && i < call.results.size(); ++i)
      fault = result_fault(draft, call, i);
    if (!fault.empty()) return text("call ", at, ' ', fault);
    for (const Ref& result : call.results) is_written[result.buffer] = true;
  }
  for (size_t i = 0; i < draft.buffers.size(); ++i) {
    const Buffer& buffer = draft.buffers[i];
    if (buffer.kind == Buffer::Kind::kOutput && !is_written[i] &&
        !symbolic::known_at_least(0, buffer.nbytes))
      return text("nothing writes output ", buffer.slot);
  }
  return "";
}

}  // namespace revenant::test
