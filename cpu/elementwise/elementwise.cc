// Unary, Binary, Where and Arange.
#include "revenant/cpu/elementwise/block.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/planned_kernel.h"

namespace revenant::cpu {
namespace {

struct MathRecipe {
  BlockLoop plan(Views operands, Views results) const {
    BlockLoop blocks(Loop<3>::over({&results[0], &operands[0], &operands[1]}), results[0].dtype,
                     operands[0].dtype);
    blocks.layout.alpha = unary.alpha;
    blocks.layout.beta = unary.beta;
    const BlockFunction vector =
        operands[0].dtype == kFloat32 ? for_layout(blocks.layout) : nullptr;
    blocks.function = vector != nullptr ? vector : plain;
    return blocks;
  }

  static void run(const BlockLoop& blocks, const KernelCall& call) {
    blocks.run(call.results.begin()->data, call.operands.begin()->data,
               (call.operands.end() - 1)->data);
  }

  BlockFunction for_layout(const BlockLayout& layout) const {
    if (is_binary && binary.is_comparison()) return vector_comparison(binary.kind, layout);
    if (is_binary) return vector_binary(binary.kind, layout);
    return layout.column[0] == 1 && layout.column[1] == 1 ? vector_unary(unary.kind) : nullptr;
  }

  BlockFunction plain;
  bool is_binary = false;
  ops::Unary unary = {};
  ops::Binary binary = {};
};

// Looks for a zero divisor first.
struct IntegerDivisionRecipe : MathRecipe {
  void run(const BlockLoop& blocks, const KernelCall& call) const {
    const auto integer = [](const View& view, int64_t at) -> int64_t {
      return view.dtype == kUInt8 ? view.as<uint8_t>()[at] : integer_at(view, at);
    };
    bool divides_by_zero = false;
    blocks.loop.for_each_element([&](const Offsets<3>& at) {
      const int64_t b = integer(call.operands[1], at[2]);
      divides_by_zero |= binary.kind == ops::Binary::Kind::kPow
                             ? b < 0 && integer(call.operands[0], at[1]) == 0
                             : b == 0;
    });
    if (divides_by_zero) return refuse_zero_divisor(call.fault);
    MathRecipe::run(blocks, call);
  }
};

template <typename Struct>
[[gnu::cold]] KernelPtr prepare_math(const Struct& op, const MathRecipe& recipe,
                                     const KernelRequest& request) {
  // A fused chain of one step gathers strided elements into rows, where vectors can work on them.
  if (request.results[0].dtype == kFloat32 && recipe.for_layout({.column = {1, 1, 1}}) != nullptr &&
      recipe.plan(request.operands, request.results).function == recipe.plain) {
    const size_t count = recipe.is_binary ? 2 : 1;
    return prepare(ops::Fused{.steps = {{op, 0, count - 1}}, .results = {count}}, request);
  }
  return planned_kernel(recipe, request);
}

template <typename T>
struct WhereRecipe {
  static Loop<4> plan(Views operands, Views results) {
    return Loop<4>::over({&results[0], &operands[0], &operands[1], &operands[2]});
  }

  static void run(const Loop<4>& loop, const KernelCall& call) {
    T* out = call.results[0].as<T>();
    const bool* condition = call.operands[0].as<bool>();
    const T* a = call.operands[1].as<T>();
    const T* b = call.operands[2].as<T>();
    const LoopAxis<4> row = loop.axis(0);
    if (const WhereFunction choose = sizeof(T) == sizeof(float) ? vector_where(row) : nullptr) {
      return loop.for_each(1, [&](const Offsets<4>& at) {
        choose(call.results[0].as<float>() + at[0], condition + at[1],
               call.operands[1].as<float>() + at[2], call.operands[2].as<float>() + at[3], row);
      });
    }
    loop.for_each_element([=](const Offsets<4>& at) {
      out[at[0]] = *(element_at(condition, at[1]) ? a + at[2] : b + at[3]);
    });
  }
};

void count_up(const ops::Arange& /*op*/, const KernelCall& call) {
  int64_t value = integer_at(call.operands[0], 0);
  const int64_t step = integer_at(call.operands[2], 0);
  const View& out = call.results[0];
  for (int64_t i = 0; i < out.sizes[0]; ++i, value = sum_of(value, step)) {
    out.as<int64_t>()[i] = value;
  }
}

}  // namespace

BlockLoop plan_binary(ops::Binary::Kind kind, const Loop<3>& loop) {
  BlockLoop blocks(loop, kFloat32, kFloat32);
  blocks.function = vector_binary(kind, blocks.layout);
  if (blocks.function == nullptr) blocks.function = plain_binary(kind, kFloat32);
  return blocks;
}

[[gnu::cold]] KernelPtr prepare(const ops::Unary& op, const KernelRequest& request) {
  const BlockFunction plain = plain_unary(op.kind, request.operands[0].dtype);
  return prepare_math(op, {.plain = plain, .unary = op}, request);
}

[[gnu::cold]] KernelPtr prepare(const ops::Binary& op, const KernelRequest& request) {
  const BlockFunction plain = plain_binary(op.kind, request.operands[0].dtype);
  const MathRecipe recipe{.plain = plain, .is_binary = true, .binary = op};
  if (op.may_divide_by_zero(request.operands[0].dtype))
    return planned_kernel(IntegerDivisionRecipe{recipe}, request);
  return prepare_math(op, recipe, request);
}

[[gnu::cold]] KernelPtr prepare(const ops::Where& /*op*/, const KernelRequest& request) {
  return for_element_size(request.results[0].dtype,
                          [&]<typename T>(T) { return planned_kernel(WhereRecipe<T>{}, request); });
}

[[gnu::cold]] KernelPtr prepare(const ops::Arange& op, const KernelRequest& /*request*/) {
  return direct_kernel(op, count_up);
}

}  // namespace revenant::cpu
