#include <utility>

#include "revenant/base/text.h"
#include "revenant/nn/module_access.h"
#include "revenant/nn/recorder.h"

namespace revenant::nn {
namespace {

thread_local ModuleObserver* innermost_observer = nullptr;

}  // namespace

ModuleObserver::ModuleObserver(Module* root) : outer_(innermost_observer) {
  if (root != nullptr) {
    for (const auto& [path, module] : root->named_modules()) paths_.emplace(module, path);
  }
  innermost_observer = this;
}

ModuleObserver::~ModuleObserver() { innermost_observer = outer_; }

ModuleCall::ModuleCall(const Module& module) : module_(module) {
  if (innermost_observer == nullptr) return;
  const auto found = innermost_observer->paths_.find(&module);
  if (found == innermost_observer->paths_.end() || found->second.empty()) return;
  observer_ = innermost_observer;
  observer_->running_.push_back(&found->second);
}

ModuleCall::~ModuleCall() {
  if (observer_ != nullptr) observer_->running_.pop_back();
}

void ModuleCall::report(std::span<const Tensor> outputs) const {
  if (observer_ == nullptr) return;
  const int count = ++observer_->call_counts_[&module_];
  const std::string name = observer_->current_path() + (count > 1 ? text('#', count) : "");
  for (size_t i = 0; i < outputs.size(); ++i) {
    observer_->on_output(outputs.size() > 1 ? text(name, '.', i) : name, outputs[i]);
  }
}

class Recorder::Observer : public ModuleObserver {
 public:
  explicit Observer(Module& root) : ModuleObserver(&root) {}

  NamedTensors values;

 private:
  // A copy, because later code may write to the output.
  void on_output(const std::string& name, const Tensor& output) override {
    values.emplace_back(name, output.clone());
  }
};

Recorder::Recorder(Module& root) : observer_(std::make_unique<Observer>(root)) {}
Recorder::~Recorder() = default;
const NamedTensors& Recorder::values() const { return observer_->values; }

}  // namespace revenant::nn
