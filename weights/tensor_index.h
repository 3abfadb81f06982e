// What a tensor file holds, and how to get at its bytes. Each format's reader fills one. Internal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "revenant/base/file_io.h"
#include "revenant/tensor/meta.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

// Reverses the bytes of each element that `read` gives, for big-endian files.
ReadBytes byte_swapped(ReadBytes read, size_t element_bytes);

// A layout from a file's numbers; row-major if there are no strides. Throws kFormat or kLimit
// if the rank is too high, or a number is negative or overflows.
TensorMeta checked_layout(DType dtype, const Ints& sizes, const Ints& strides = {},
                          int64_t offset = 0);

// The bytes from a storage's start to the end of a checked layout's last element.
uint64_t bytes_needed(const TensorMeta& layout);

// The reason for TensorIndex::unusable when Revenant lacks a dtype.
std::string lacking_dtype(std::string_view dtype);

class TensorIndex {
 public:
  // A fake storage, whose bytes come from `read`.
  Storage add_storage(uint64_t nbytes, ReadBytes read);
  // A view of such a storage. Throws if it reaches outside, or the name is taken.
  void add_tensor(const std::string& name, const Storage& storage, const TensorMeta& layout);
  // A tensor that cannot be read. The reason follows its name, as in "is sparse".
  void add_unusable(const std::string& name, std::string reason);
  // Takes over `other`'s metadata, and those of its tensors that are `wanted`.
  void merge(const TensorIndex& other, const std::function<bool(const std::string&)>& wanted);
  bool contains(const std::string& name) const { return names_.contains(name); }
  // Throws if the tensors are out of all proportion to the bytes that hold them.
  void check_expansion(uint64_t file_bytes) const;

  // Fake tensors, in the file's order.
  const NamedTensors& tensors() const { return tensors_; }
  const std::vector<std::pair<std::string, std::string>>& unusable() const { return unusable_; }
  // The same views of real CPU storage, which is shared as it is in the file.
  NamedTensors read(const NamedTensors& fakes) const;

  std::string format;
  std::map<std::string, std::string> metadata;
  // Objects that hold tensors but are no containers, such as "'args' (argparse.Namespace)".
  std::vector<std::string> passed_over;

 private:
  void claim(const std::string& name);

  NamedTensors tensors_;
  std::vector<std::pair<std::string, std::string>> unusable_;
  std::unordered_set<std::string> names_;
  uint64_t name_bytes_ = 0;
  std::unordered_map<uint64_t, ReadBytes> readers_;
};

}  // namespace revenant
