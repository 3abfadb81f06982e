// The module tree.
#include "revenant/nn/module.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/nn/module_access.h"
#include "revenant/tensor/accessors.h"

namespace revenant::nn {
namespace {

template <typename Wanted>
NamedTensors named(const Module& module, const Wanted& is_wanted) {
  NamedTensors tensors;
  for (const Slot& slot : ModuleAccess::slots(module)) {
    if (slot.tensor->defined() && is_wanted(slot.kind))
      tensors.emplace_back(slot.path, *slot.tensor);
  }
  return tensors;
}

Tensor& find_slot(const Module& module, std::string_view path, bool is_parameter) {
  std::vector<std::string> paths;
  for (const Slot& slot : ModuleAccess::slots(module)) {
    if ((slot.kind == SlotKind::kParameter) != is_parameter) continue;
    if (slot.path == path) return *slot.tensor;
    paths.push_back(slot.path);
  }
  refuse("the module has no ", is_parameter ? "parameter " : "buffer ", quote(path), "; it has ",
         quote_all(paths), ".", did_you_mean(path, paths));
}

}  // namespace

Module::Body::~Body() {
  for (const auto& [name, child] : children) {
    if (child->body_) std::erase(child->body_->parents, this);
  }
}

void Module::Body::take_name(const std::string& name) {
  if (name.empty() || name.find('.') != std::string::npos) {
    refuse("a name in a module must not be empty or have a dot, but got ", quote(name));
  }
  if (!names.insert(name).second) refuse("the module already has something named ", quote(name));
}

void Module::Body::collect(const std::string& prefix, std::vector<Slot>& slots) {
  for (const bool parameters : {true, false}) {
    for (Entry& entry : entries) {
      if ((entry.kind == SlotKind::kParameter) == parameters)
        slots.push_back({prefix + entry.name, &entry.tensor, entry.kind});
    }
  }
  for (const auto& [name, child] : children) child->body_->collect(prefix + name + ".", slots);
}

bool Module::Body::contains(const Body* other) const {
  return this == other || std::ranges::any_of(children, [&](const auto& child) {
           return child.second->body_->contains(other);
         });
}

std::vector<Slot> ModuleAccess::slots(const Module& module) {
  if (!module.body_) refuse("this module has been moved from");
  std::vector<Slot> found;
  module.body_->collect("", found);
  return found;
}

std::vector<Slot> ModuleAccess::family_slots(const Module& module) {
  std::vector<Slot> found;
  std::vector<Module::Body*> pending = {module.body_.get()};
  while (!pending.empty()) {
    Module::Body* body = pending.back();
    pending.pop_back();
    if (body->parents.empty()) body->collect("", found);
    pending.insert(pending.end(), body->parents.begin(), body->parents.end());
  }
  return found;
}

NamedTensors ModuleAccess::state_handles(const Module& module) {
  return named(module, [](SlotKind kind) { return kind != SlotKind::kTransientBuffer; });
}

Module::Module() : body_(std::make_unique<Body>()) {}
Module::~Module() = default;
Module::Module(Module&&) noexcept = default;

NamedTensors Module::named_parameters() const {
  return named(*this, [](SlotKind kind) { return kind == SlotKind::kParameter; });
}

NamedTensors Module::named_buffers() const {
  return named(*this, [](SlotKind kind) { return kind != SlotKind::kParameter; });
}

NamedTensors Module::state_dict() const {
  NamedTensors state = ModuleAccess::state_handles(*this);
  for (auto& [name, tensor] : state) tensor = tensor_on(tensor.storage(), meta_of(tensor));
  return state;
}

Tensor& Module::get_parameter(std::string_view path) { return find_slot(*this, path, true); }
Tensor& Module::get_buffer(std::string_view path) { return find_slot(*this, path, false); }

std::vector<std::pair<std::string, Module*>> Module::named_modules() {
  std::vector<std::pair<std::string, Module*>> modules = {{"", this}};
  for (const auto& [name, child] : body_->children) {
    for (const auto& [path, module] : child->named_modules()) {
      modules.emplace_back(path.empty() ? name : text(name, '.', path), module);
    }
  }
  return modules;
}

Tensor& Module::add_parameter(const std::string& name, Tensor value) {
  body_->take_name(name);
  return body_->entries.emplace_back(name, std::move(value), SlotKind::kParameter).tensor;
}

Tensor& Module::add_buffer(const std::string& name, Tensor value, bool persistent) {
  body_->take_name(name);
  return body_->entries
      .emplace_back(name, std::move(value),
                    persistent ? SlotKind::kBuffer : SlotKind::kTransientBuffer)
      .tensor;
}

void Module::add_child(const std::string& name, std::shared_ptr<Module> child) {
  if (!child || !child->body_) refuse("add: expected a module for ", quote(name), ", but got none");
  if (child->body_->contains(body_.get())) refuse("add: ", quote(name), " would contain itself");
  body_->take_name(name);
  child->body_->parents.push_back(body_.get());
  body_->children.emplace_back(name, std::move(child));
}

Tensor Layer::operator()(const Tensor& input) {
  const ModuleCall call(*this);
  Tensor output = forward(input);
  call.report({&output, 1});
  return output;
}

}  // namespace revenant::nn
