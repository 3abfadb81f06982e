// Modules that hold others under the names "0", "1" and so on.
#pragma once

#include <concepts>
#include <string>
#include <utility>
#include <vector>

#include "revenant/nn/module.h"

namespace revenant::nn {

// Layers applied in order.
class Sequential : public Layer {
 public:
  Sequential() = default;
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  // Adds a layer at the end, and gives it back.
  template <std::derived_from<Layer> Child>
  Child& append(Child layer) {
    Child& added = add(std::to_string(layers_.size()), std::move(layer));
    layers_.push_back(&added);
    return added;
  }

  size_t size() const { return layers_.size(); }

  Tensor forward(const Tensor& input) override {
    Tensor value = input;
    for (Layer* layer : layers_) value = (*layer)(value);
    return value;
  }

 private:
  std::vector<Layer*> layers_;
};

// Modules of one type, or of types derived from it, that you call yourself.
template <std::derived_from<Module> Item = Layer>
class ModuleList : public Module {
 public:
  // Adds a module at the end, and gives it back.
  template <std::derived_from<Item> Child>
  Child& append(Child module) {
    Child& added = add(std::to_string(items_.size()), std::move(module));
    items_.emplace_back(added);
    return added;
  }

  size_t size() const { return items_.size(); }
  // Throws if there is none.
  Item& operator[](size_t index) const {
    if (index >= size()) {
      throw Error(ErrorKind::kArgument, "ModuleList: index " + std::to_string(index) +
                                            " is out of range for " + std::to_string(size()) +
                                            " modules");
    }
    return items_[index];
  }
  // For `for (Item& item : list)`.
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<std::reference_wrapper<Item>> items_;
};

}  // namespace revenant::nn
