// Rebuilds tensors from the calls that PyTorch pickles in their place. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "revenant/weights/pickle.h"
#include "revenant/weights/tensor_index.h"

namespace revenant::pytorch {

// How a pickle refers to a storage.
struct StorageId {
  std::string_view key;
  std::string_view dtype;  // PyTorch's name, which may be one that Revenant lacks.
  size_t element_bytes = 1;
  int64_t offset = 0;  // Before PyTorch 0.4, a storage could be a view of another.
};

struct StorageData {
  uint64_t nbytes = 0;
  ReadBytes read;
};

// Nothing if `compound` is anything else.
std::optional<StorageId> storage_id(const pickle::Compound& compound);

// Whether `compound` stands for a tensor or parameter of any kind, usable or not.
bool is_tensor(const pickle::Compound& compound);
bool is_quantized_tensor(const pickle::Compound& compound);

class TensorBuilder {
 public:
  using Locate = std::function<StorageData(const StorageId&)>;

  TensorBuilder(TensorIndex& index, Locate locate) : index_(index), locate_(std::move(locate)) {}

  // Adds a tensor to the index, or the reason why it cannot be used.
  void add(const std::string& name, const pickle::Compound& tensor);

 private:
  void add_dense(const std::string& name, std::string_view function,
                 const pickle::Value& arguments);
  Storage storage_for(const StorageId& id);

  TensorIndex& index_;
  Locate locate_;
  std::unordered_map<std::string_view, Storage> storages_;
};

}  // namespace revenant::pytorch
