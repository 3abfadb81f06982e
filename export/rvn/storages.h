// Lays out a program's tensors in the storages of a .rvn file. Internal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "revenant/tensor/meta.h"
#include "revenant/tensor/tensor.h"

namespace revenant::rvn {

// A tensor to save, with its values or only its layout.
struct SavedTensor {
  Tensor tensor;
  bool has_values = true;
};

// Tensors that share a storage still do, and what overlaps still overlaps. The parts that none of
// them uses are dropped, and the rest goes in order of first use, so the layout owes nothing to the
// device that the tensors came from.
class StorageLayout {
 public:
  struct Place {
    size_t storage = 0;
    TensorMeta view;
  };
  struct Stored {
    bool has_values = true;
    int64_t nbytes = 0;  // A multiple of the alignment.
    Tensors parts = {};  // Each is written in row-major order, and padded to the alignment.
  };

  explicit StorageLayout(std::span<const SavedTensor> tensors);

  std::vector<Place> places;  // One for each tensor.
  std::vector<Stored> storages;

 private:
  struct Cluster;

  void add_storage(std::span<const SavedTensor> tensors, const std::vector<size_t>& members);
  void add_cluster(std::span<const SavedTensor> tensors, const Cluster& cluster);
  int64_t add_part(Tensor values);
};

// Calls `take` on a storage's bytes, piece by piece, with zeros between the parts.
void for_each_piece(const StorageLayout::Stored& storage,
                    const std::function<void(std::span<const std::byte>)>& take);

}  // namespace revenant::rvn
