#include "revenant/export/rvn/storages.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>

#include "revenant/base/text.h"
#include "revenant/export/rvn/format.h"
#include "revenant/tensor/accessors.h"
#include "revenant/weights/tensor_bytes.h"

namespace revenant::rvn {

// Tensors whose byte ranges join up into [begin, end).
struct StorageLayout::Cluster {
  int64_t begin = 0;
  int64_t end = 0;
  std::vector<size_t> members;
};

StorageLayout::StorageLayout(std::span<const SavedTensor> tensors) : places(tensors.size()) {
  std::map<std::pair<uint64_t, bool>, size_t> numbers;
  std::vector<std::vector<size_t>> groups;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [tensor, has_values] = tensors[i];
    const auto [found, is_new] =
        numbers.emplace(std::pair(tensor.storage().id(), has_values), groups.size());
    if (is_new) groups.emplace_back();
    groups[found->second].push_back(i);
    places[i] = {found->second, TensorMeta::dense(tensor.dtype(), tensor.sizes())};
  }
  for (const std::vector<size_t>& members : groups) add_storage(tensors, members);
}

void StorageLayout::add_storage(std::span<const SavedTensor> tensors,
                                const std::vector<size_t>& members) {
  storages.push_back({.has_values = tensors[members[0]].has_values});
  std::vector<Cluster> singles;
  for (const size_t member : members) {
    if (tensors[member].tensor.numel() == 0) continue;
    const ByteRange range = byte_range(meta_of(tensors[member].tensor));
    singles.push_back({range.begin.value(), range.end.value(), {member}});
  }
  std::ranges::sort(singles, {}, &Cluster::begin);
  std::vector<Cluster> clusters;
  for (const Cluster& single : singles) {
    if (clusters.empty() || clusters.back().end <= single.begin) {
      clusters.push_back(single);
    } else {
      clusters.back().end = std::max(clusters.back().end, single.end);
      clusters.back().members.push_back(single.members[0]);
    }
  }
  for (Cluster& cluster : clusters) std::ranges::sort(cluster.members);
  std::ranges::sort(clusters, {}, [](const Cluster& cluster) { return cluster.members[0]; });
  for (const Cluster& cluster : clusters) add_cluster(tensors, cluster);
}

void StorageLayout::add_cluster(std::span<const SavedTensor> tensors, const Cluster& cluster) {
  // For each distinct view, the first member that is it.
  std::map<std::string, size_t> firsts;
  std::vector<size_t> twins;
  Dim used_bytes = 0;
  int64_t widest = 1;
  for (const size_t member : cluster.members) {
    const TensorMeta& view = meta_of(tensors[member].tensor);
    const auto [first, is_new] = firsts.emplace(text(view, view.strides, view.offset), member);
    twins.push_back(first->second);
    if (is_new) used_bytes += view.nbytes();
    widest = std::max(widest, static_cast<int64_t>(element_size(view.dtype)));
  }

  // A few columns of a large matrix are smaller as copies.
  if (used_bytes < cluster.end - cluster.begin) {
    for (size_t i = 0; i < cluster.members.size(); ++i) {
      const size_t member = cluster.members[i];
      TensorMeta& view = places[member].view;
      view.offset = twins[i] != member
                        ? places[twins[i]].view.offset
                        : add_part(tensors[member].tensor) / Dim(element_size(view.dtype));
    }
    return;
  }

  const int64_t begin = cluster.begin / widest * widest;
  const Storage& storage = tensors[cluster.members[0]].tensor.storage();
  const int64_t shift = add_part(Tensor(storage, kUInt8, {cluster.end - begin}, {}, begin)) - begin;
  for (const size_t member : cluster.members) {
    const Tensor& tensor = tensors[member].tensor;
    places[member].view.strides = tensor.strides();
    places[member].view.offset =
        tensor.storage_offset() + shift / Dim(element_size(tensor.dtype()));
  }
}

int64_t StorageLayout::add_part(Tensor values) {
  Stored& storage = storages.back();
  const int64_t offset = storage.nbytes;
  storage.nbytes =
      (offset + (values.nbytes() + (kAlignment - 1)) / kAlignment * kAlignment).value();
  storage.parts.push_back(std::move(values));
  return offset;
}

void for_each_piece(const StorageLayout::Stored& storage,
                    const std::function<void(std::span<const std::byte>)>& take) {
  static constexpr std::array<std::byte, kAlignment> kZeros{};
  for (const Tensor& part : storage.parts) {
    RowMajorBytes bytes(part);
    for (auto piece = bytes.next(); !piece.empty(); piece = bytes.next()) take(piece);
    take(std::span(kZeros).first(static_cast<size_t>((-part.nbytes() % kAlignment).value())));
  }
}

}  // namespace revenant::rvn
