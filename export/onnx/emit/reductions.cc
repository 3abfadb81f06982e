#include "revenant/export/onnx/emit/ops.h"

namespace revenant::onnx {
namespace {

// The dtypes to compute in. ONNX's sums and products take neither bool nor uint8, and its ArgMax
// and ArgMin do not take bool.
DType summable(DType dtype) { return dtype == kBool || dtype == kUInt8 ? kInt64 : dtype; }
DType sortable(DType dtype) { return dtype == kBool ? kUInt8 : dtype; }

const char* operator_of(ops::ReduceKind kind) {
  switch (kind) {
    case ops::ReduceKind::kSum:
      return "ReduceSum";
    case ops::ReduceKind::kMean:
      return "ReduceMean";
    case ops::ReduceKind::kProd:
      return "ReduceProd";
    case ops::ReduceKind::kMax:
      return "ReduceMax";
    case ops::ReduceKind::kMin:
      return "ReduceMin";
    case ops::ReduceKind::kL2:
      break;
  }
  return "ReduceL2";
}

}  // namespace

Names emit(const ops::Reduce& op, const NodeWriter& in) {
  const bool picks = op.kind == ops::Reduce::Kind::kMax || op.kind == ops::Reduce::Kind::kMin;
  const DType dtype = picks ? in.dtype(0) : summable(in.dtype(0));
  AttributeDefs attributes{flag("keepdims", op.keepdim)};
  if (op.empty_axes_reduce_nothing) attributes.push_back(flag("noop_with_empty_axes", true));
  const std::string y =
      in.out.add(operator_of(op.kind), {in.operand_as(0, dtype), in.list(1)}, attributes);
  return {in.out.cast(y, dtype, in.dtype(0))};
}

Names emit(const ops::ArgReduce& op, const NodeWriter& in) {
  const AttributeDefs attributes{{"axis", op.axis},
                                 flag("keepdims", op.keepdim),
                                 flag("select_last_index", op.last_of_equals)};
  const std::string x = in.operand_as(0, sortable(in.dtype(0)));
  return {in.out.add(op.largest ? "ArgMax" : "ArgMin", {x}, attributes)};
}

Names emit(const ops::CumSum& op, const NodeWriter& in) {
  const DType dtype = summable(in.dtype(0));
  const std::string y = in.out.add("CumSum", {in.operand_as(0, dtype), in.scalar(1)},
                                   {flag("exclusive", op.exclusive), flag("reverse", op.reverse)});
  return {in.out.cast(y, dtype, in.dtype(0))};
}

Names emit(const ops::Softmax& op, const NodeWriter& in) {
  return {in.out.add(op.log ? "LogSoftmax" : "Softmax", in.operands(), {{"axis", op.axis}})};
}

Names emit(const ops::TopK& op, const NodeWriter& in) {
  return in.out.add_many("TopK", {in.operand(0), in.list(1)},
                         {{"axis", op.axis}, flag("largest", op.largest)}, 2);
}

}  // namespace revenant::onnx
