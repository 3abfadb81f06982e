#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant::nn {

// For Module::load_state_dict.
struct LoadStateOptions {
  // If false, missing and unexpected names are reported instead of refused.
  bool strict = true;
  // Gives the module's name for each incoming one; "" drops the tensor.
  std::function<std::string(const std::string&)> rename = nullptr;
};

// What a load that is not strict passed over.
struct LoadReport {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

// A tree of named parameters, buffers and child modules. Declare them as reference members:
//
//   struct Tagger : nn::Module {
//     nn::LSTM& lstm = add("lstm", nn::LSTM(40, 128));
//     Tensor& scale = add_parameter("scale", ones({128}));
//     Tensor forward(const Tensor& x) { return lstm(x).output * scale; }
//   };
//
// Assigning one tensor to two such members ties them.
class Module {
 public:
  Module();
  virtual ~Module();
  Module(Module&&) noexcept;
  Module& operator=(Module&&) = delete;

  // By dotted path, children included. A tensor appears under each of its names.
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;
  // Parameters and persistent buffers, under PyTorch's names and in its order. They share the
  // module's memory, and keep it if the module moves to another device or dtype.
  NamedTensors state_dict() const;
  // The parameter or buffer at a dotted path. Assign to it to replace or tie it.
  Tensor& get_parameter(std::string_view path);
  Tensor& get_buffer(std::string_view path);
  // This module, as "", and all below it.
  std::vector<std::pair<std::string, Module*>> named_modules();

  // Copies the values in, converting floating dtypes. Fake parameters become real: they take the
  // given tensors' own memory where dtype and device fit. Handles and ties survive. Any mismatch
  // gives one error that lists them all, and leaves the module as it was.
  LoadReport load_state_dict(const NamedTensors& state, const LoadStateOptions& options = {});

  // Moves or converts every tensor, keeping handles and ties. A dtype applies to floating ones.
  // Under FakeMode, what is moved or converted becomes fake, as it does on kMeta.
  Module& to(Device device);
  Module& to(DType dtype);

  // Each registers a member under `name`, and gives it back. A buffer that is not persistent stays
  // out of state_dict(). The reference stays valid for the module's life, even if the module is
  // moved.
  Tensor& add_parameter(const std::string& name, Tensor value);
  Tensor& add_buffer(const std::string& name, Tensor value, bool persistent = true);
  template <std::derived_from<Module> Child>
  Child& add(const std::string& name, Child child) {
    return add(name, std::make_shared<Child>(std::move(child)));
  }
  // For a child that has other names or owners too.
  template <std::derived_from<Module> Child>
  Child& add(const std::string& name, const std::shared_ptr<Child>& child) {
    add_child(name, child);
    return *child;
  }

 protected:
  // Called after this module's tensors got new storage.
  virtual void on_storage_changed() {}

 private:
  friend struct ModuleAccess;
  struct Body;

  void add_child(const std::string& name, std::shared_ptr<Module> child);

  std::unique_ptr<Body> body_;
};

// A module from one tensor to another, which Sequential can hold.
class Layer : public Module {
 public:
  // What the layer computes. Call it through operator().
  virtual Tensor forward(const Tensor& input) = 0;
  // forward(), with the result recorded under this module's path in traces and dumps.
  Tensor operator()(const Tensor& input);
};

}  // namespace revenant::nn
