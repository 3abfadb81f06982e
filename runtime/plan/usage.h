// Which of a draft's calls read or write each buffer.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "revenant/runtime/plan/draft.h"

namespace revenant::plan {

// It follows the buffers that calls write: those of the arena, and outputs. A pass that makes a
// call use another buffer must note() it.
class Usage {
 public:
  explicit Usage(const Draft& draft);

  void note(size_t call, size_t buffer);
  // In order. May include calls that are dead, or no longer use it.
  const std::vector<size_t>& users(size_t buffer) const { return users_[buffer]; }
  // The first live call that reads `buffer` and is not `ignored`. Looks no further than that one,
  // so that a value with many readers costs each of them little.
  std::optional<size_t> first_reader(size_t buffer,
                                     absl::FunctionRef<bool(size_t call)> ignored) const;
  // The live call that reads `buffer`, if there is just one.
  std::optional<size_t> sole_reader(size_t buffer) const;
  // The kernel call whose dense result `ref` is the whole of, in order; nothing if there is none.
  std::optional<size_t> producer(const Ref& ref) const;

 private:
  const Draft& draft_;
  std::vector<std::vector<size_t>> users_;
};

}  // namespace revenant::plan
