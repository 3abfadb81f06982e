#include <iostream>
#include <map>
#include <unordered_map>

#include "revenant/base/text.h"
#include "revenant/cli/inspect.h"
#include "revenant/cli/recurrent_modules.h"
#include "revenant/cli/terminal.h"
#include "revenant/tensor/state_match.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::cli {
namespace {

// What a tensor shares with earlier ones.
struct Sharing {
  const std::string* same_as = nullptr;
  const std::string* storage_of = nullptr;
};

std::vector<Sharing> find_sharing(const NamedTensors& tensors) {
  std::map<SamenessKey, const std::string*> first_of_view;
  std::unordered_map<uint64_t, const std::string*> first_of_storage;
  std::vector<Sharing> sharing;
  for (const auto& [name, tensor] : tensors) {
    const auto [view, is_new_view] = first_of_view.emplace(sameness_key(tensor), &name);
    const auto [storage, is_new_storage] = first_of_storage.emplace(tensor.storage().id(), &name);
    sharing.push_back(
        {is_new_view ? nullptr : view->second, is_new_storage ? nullptr : storage->second});
  }
  return sharing;
}

// A tie counts once.
int64_t total_bytes(const NamedTensors& tensors, const std::vector<Sharing>& sharing) {
  int64_t total = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (sharing[i].same_as == nullptr) total += tensors[i].second.nbytes().value();
  }
  return total;
}

struct Recognised {
  std::string prefix;
  std::string description;  // The module, or why it is none.
  bool is_whole = false;
};

std::vector<Recognised> recognise_all(const NamedTensors& tensors) {
  std::vector<Recognised> modules;
  for (const RecurrentWeights& weights : find_recurrent_weights(tensors)) {
    try {
      modules.push_back({weights.prefix, to_string(recognise(weights)), true});
    } catch (const Error& error) {
      modules.push_back({weights.prefix, error.what(), false});
    }
  }
  return modules;
}

void print_json(const TensorFile& file, const std::vector<Sharing>& sharing) {
  const NamedTensors& tensors = file.tensors();
  auto shared = sharing.begin();
  const auto describe_tensor = [&](const auto& named) {
    const auto& [name, tensor] = named;
    Json json = Json::Object{{"name", name},
                             {"dtype", to_string(tensor.dtype())},
                             {"shape", shape_json(tensor.sizes())},
                             {"bytes", tensor.nbytes().value()}};
    if (shared->same_as != nullptr) json.add("same_as", *shared->same_as);
    if (shared->storage_of != nullptr) json.add("shares_storage_with", *shared->storage_of);
    ++shared;
    return json;
  };
  const auto describe_module = [](const Recognised& module) {
    return Json::Object{{"prefix", module.prefix},
                        {module.is_whole ? "module" : "error", module.description}};
  };
  const Json json =
      Json::Object{{"format", file.format()},
                   {"tensors", Json::array_of(tensors, describe_tensor)},
                   {"parameter_bytes", total_bytes(tensors, sharing)},
                   {"recurrent_modules", Json::array_of(recognise_all(tensors), describe_module)},
                   {"unusable", Json::Object(file.unusable().begin(), file.unusable().end())},
                   {"metadata", Json::Object(file.metadata().begin(), file.metadata().end())}};
  std::cout << json.dump() << '\n';
}

void print_tensors(const NamedTensors& tensors, const std::vector<Sharing>& sharing) {
  Table table({"name", "dtype", "shape", ">bytes", "shares"});
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, tensor] = tensors[i];
    std::string shares;
    if (sharing[i].storage_of != nullptr) shares = "storage with " + *sharing[i].storage_of;
    if (sharing[i].same_as != nullptr) shares = "same tensor as " + *sharing[i].same_as;
    table.add({name, to_string(tensor.dtype()), text(tensor.sizes()),
               with_commas(tensor.nbytes().value()), shares});
  }
  table.print();
}

void print_text(const TensorFile& file, const std::vector<Sharing>& sharing) {
  std::cout << text(printable(file.path().string()), ": ", file.format(), ", ",
                    count_of(std::ssize(file.tensors()), "tensor"), ", ",
                    count_of(total_bytes(file.tensors(), sharing), "byte"), "\n\n");
  print_tensors(file.tensors(), sharing);
  print_metadata(file.metadata());
  const std::vector<Recognised> modules = recognise_all(file.tensors());
  if (!modules.empty()) std::cout << "\nRecurrent modules, for `revenant export`:\n";
  for (const auto& [prefix, description, is_whole] : modules) {
    std::cout << text("  --prefix ", quote(prefix),
                      is_whole ? "  " : "  cannot be exported: ", description, '\n');
  }
  if (!file.unusable().empty() || !file.passed_over().empty()) std::cout << "\nNot usable:\n";
  for (const auto& [name, reason] : file.unusable())
    std::cout << text("  ", quote(name), ' ', reason, '\n');
  for (const std::string& object : file.passed_over())
    std::cout << "  The tensors inside the Python object " << object << '\n';
}

}  // namespace

void inspect_tensors(const InspectCommand& command) {
  const TensorFile file(command.file);
  (command.json ? print_json : print_text)(file, find_sharing(file.tensors()));
}

}  // namespace revenant::cli
