// The insides of Module, for the tracer and the built-in modules. Internal.
#pragma once

#include <initializer_list>
#include <list>
#include <map>
#include <set>
#include <span>

#include "revenant/nn/module.h"

namespace revenant::nn {

enum class SlotKind : uint8_t { kParameter, kBuffer, kTransientBuffer };

// A place in a module tree that holds a tensor, which may be undefined.
struct Slot {
  std::string path;
  Tensor* tensor = nullptr;
  SlotKind kind = SlotKind::kParameter;
};

struct Module::Body {
  struct Entry {
    std::string name;
    Tensor tensor;
    SlotKind kind;
  };

  Body() = default;
  ~Body();
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  void take_name(const std::string& name);
  void collect(const std::string& prefix, std::vector<Slot>& slots);
  bool contains(const Body* other) const;

  std::set<std::string> names;
  std::list<Entry> entries;
  std::vector<std::pair<std::string, std::shared_ptr<Module>>> children;
  std::vector<Body*> parents;
};

struct ModuleAccess {
  // In state_dict order.
  static std::vector<Slot> slots(const Module& module);
  // The tensors of state_dict(), as the module's own handles.
  static NamedTensors state_handles(const Module& module);
  // The slots of every tree that `module` is part of.
  static std::vector<Slot> family_slots(const Module& module);
};

// Is told, while it lives, of the calls of a tree's modules on this thread.
class ModuleObserver {
 public:
  ModuleObserver(const ModuleObserver&) = delete;
  ModuleObserver& operator=(const ModuleObserver&) = delete;
  virtual ~ModuleObserver();

 protected:
  explicit ModuleObserver(Module* root);

  // The path of the innermost module that is running.
  std::string current_path() const { return running_.empty() ? "" : *running_.back(); }
  // `name` is the path; then "#2" from the second call on; then ".0", ".1" if there are several.
  virtual void on_output(const std::string& name, const Tensor& output) = 0;

 private:
  friend class ModuleCall;

  ModuleObserver* outer_;
  std::map<const Module*, std::string> paths_;
  std::map<const Module*, int> call_counts_;
  std::vector<const std::string*> running_;
};

// Spans one call of a module, for the observer if there is one.
class ModuleCall {
 public:
  explicit ModuleCall(const Module& module);
  ~ModuleCall();
  ModuleCall(const ModuleCall&) = delete;
  ModuleCall& operator=(const ModuleCall&) = delete;

  void report(std::span<const Tensor> outputs) const;

 private:
  const Module& module_;
  ModuleObserver* observer_ = nullptr;
};

}  // namespace revenant::nn
