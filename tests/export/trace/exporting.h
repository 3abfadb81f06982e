#pragma once

#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {

inline Program reloaded(const Program& program) {
  const std::string path = scratch_path("reloaded.rvn");
  save(program, path);
  return load(path);
}

// The interpreter, a plan, and a plan of the saved file all give `expected`.
inline testing::AssertionResult gives(const Program& program, const Tensors& inputs,
                                      const Tensors& expected) {
  testing::AssertionResult result = close(Interpreter(program).run(inputs), expected);
  if (result) result = close(Session(Model(program)).run(inputs), expected) << " when planned";
  if (result)
    result = close(Session(Model(reloaded(program))).run(inputs), expected) << " when reloaded";
  return result << '\n' << program;
}

inline Shape batch_time(int64_t features) { return {Dim("batch"), Dim("time"), features}; }

}  // namespace revenant::test
