// A module as a callable that traces on demand.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "revenant/export/forward.h"
#include "revenant/graph/program.h"

namespace revenant {

// For compile().
struct CompileOptions {
  // For messages and programs; "input0", "input1" and so on by default.
  std::vector<std::string> input_names = {};
  // How many programs to keep. The one used longest ago goes first.
  size_t max_programs = 8;
};

// Runs a module through traced programs, on its live weights and buffers. It traces on first use,
// and again when a guard fails or a tensor of the module is replaced; a size that changed becomes
// dynamic. The module must outlive it. One thread at a time.
class Compiled {
 public:
  // Internal: use compile().
  Compiled(nn::Module& module, internal::Forward forward, const CompileOptions& options);
  ~Compiled();
  Compiled(Compiled&&) noexcept;
  Compiled& operator=(Compiled&&) noexcept;

  // What forward() would give. Buffers and inputs that it would update are updated.
  Tensors operator()(const Tensors& inputs);

  // The programs that are kept, latest used first.
  std::vector<Program> programs() const;
  // Why each trace after the first was needed, oldest first. The last 100 are kept.
  const std::vector<std::string>& retrace_reasons() const;

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

// Traces nothing until the first call.
template <std::derived_from<nn::Module> Module>
Compiled compile(Module& module, const CompileOptions& options = {}) {
  return {module, internal::forward_of(module), options};
}

}  // namespace revenant
