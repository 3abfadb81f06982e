#pragma once

#include <memory>

#include "revenant/nn/module.h"

namespace revenant::nn {

// While it lives, keeps a copy of what each module below `root` gives when it is called with
// operator() on this thread; a recurrent module's forward() counts too. An exported program records
// the same names; see Interpreter::run.
class Recorder {
 public:
  explicit Recorder(Module& root);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  // In execution order. A name is the module's path; then "#2" from its second call on; then ".0",
  // ".1" if it has several outputs.
  const NamedTensors& values() const;

 private:
  class Observer;
  std::unique_ptr<Observer> observer_;
};

}  // namespace revenant::nn
