// Files of named tensors; docs/weights.md lists the formats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant {

// For TensorFile::convert.
struct ConvertOptions {
  // If true, unusable tensors are left out instead of refused.
  bool skip_unusable = false;
  // Told how many bytes of how many have been written.
  std::function<void(int64_t done, int64_t total)> progress = nullptr;
};

// An open safetensors, PyTorch, NumPy or JSON file, or a sharded set. Its content tells which.
// Opening reads only the index. One thread at a time.
class TensorFile {
 public:
  // Throws, with the way out, for a file that cannot be used.
  explicit TensorFile(const std::filesystem::path& path);
  // From memory, which must outlive this object. `name` stands for the file's.
  explicit TensorFile(std::span<const std::byte> bytes, const std::string& name = "memory");

  // As given.
  const std::filesystem::path& path() const;
  // Such as "safetensors".
  const std::string& format() const;
  // A safetensors file's notes.
  const std::map<std::string, std::string>& metadata() const;
  // Fake tensors in the file's order, with its strides, ties and shared storage.
  const NamedTensors& tensors() const&;
  NamedTensors tensors() const&& { return tensors(); }
  // The tensors that cannot be read, such as sparse ones: each name, and a phrase that says why.
  const std::vector<std::pair<std::string, std::string>>& unusable() const;
  // The Python objects that hold tensors but are no dict, list, tuple or module.
  const std::vector<std::string>& passed_over() const;

  // One tensor's values, on the CPU, in memory of its own.
  Tensor read(std::string_view name) const;
  // The values of some of tensors(), under any names. What shares a storage still does.
  NamedTensors read(const NamedTensors& fakes) const;
  // Writes the tensors as save_tensors does, holding one at a time.
  void convert(const std::filesystem::path& destination, const ConvertOptions& options = {}) const;

 private:
  struct Body;
  friend NamedTensors load_tensors(const std::filesystem::path& path);

  std::shared_ptr<const Body> body_;
};

// Every tensor in a file, on the CPU. Throws if one is unusable.
NamedTensors load_tensors(const std::filesystem::path& path);

// Writes a .safetensors, .npz or .npy file, by the extension. Atomic. Tensors may be strided, share
// storage or live on any device. Only safetensors keeps metadata.
void save_tensors(const NamedTensors& tensors, const std::filesystem::path& path,
                  const std::map<std::string, std::string>& metadata = {});

}  // namespace revenant
