#include "revenant/weights/pytorch.h"

#include <algorithm>
#include <unordered_map>

#include "revenant/weights/limits.h"
#include "revenant/weights/pickle.h"
#include "revenant/weights/pytorch_names.h"
#include "revenant/weights/pytorch_tensors.h"

namespace revenant::pytorch {
namespace {

constexpr std::string_view kPickleName = "data.pkl";

// Archives that were packed again on Windows have backslashes.
std::string with_slashes(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return name;
}

// The members below the folder that holds the pickle, by their path from there.
std::unordered_map<std::string, const zip::Member*> members_beside(const zip::Archive& archive,
                                                                   const zip::Member& pickle) {
  const std::string folder =
      with_slashes(pickle.name.substr(0, pickle.name.size() - kPickleName.size()));
  std::unordered_map<std::string, const zip::Member*> members;
  for (const zip::Member& member : archive.members()) {
    const std::string name = with_slashes(member.name);
    if (name.starts_with(folder)) members[name.substr(folder.size())] = &member;
  }
  return members;
}

// After the pickles come the storages, each a count of elements and then the elements.
std::unordered_map<std::string_view, StorageData> locate_legacy_storages(
    const InputFile& file, const pickle::Pickle& content, const pickle::Pickle& keys) {
  std::unordered_map<std::string_view, size_t> element_bytes;
  for (const pickle::Compound& compound : content.compounds) {
    if (const std::optional<StorageId> id = storage_id(compound)) {
      element_bytes.emplace(id->key, id->element_bytes);
    }
  }
  std::unordered_map<std::string_view, StorageData> storages;
  uint64_t offset = keys.end;
  for (const pickle::Value& item : pickle::as_sequence(keys.root)) {
    const std::string_view key = pickle::as_text(item);
    const std::string what = text("the storage ", quote(key));
    if (!element_bytes.contains(key)) bad_format("it is damaged: nothing refers to ", what);
    uint64_t count = 0;
    file.require(offset, sizeof count, what);
    file.read(offset, std::as_writable_bytes(std::span(&count, 1)));
    offset += sizeof count;
    uint64_t bytes = 0;
    if (__builtin_mul_overflow(count, element_bytes[key], &bytes)) bytes = UINT64_MAX;
    file.require(offset, bytes, what);
    storages[key] = {bytes, bytes_at(file, offset)};
    offset += bytes;
  }
  return storages;
}

}  // namespace

const zip::Member* find_pickle(const zip::Archive& archive) {
  const zip::Member* found = nullptr;
  for (const zip::Member& member : archive.members()) {
    if (!text('/', with_slashes(member.name)).ends_with(text('/', kPickleName))) continue;
    if (found != nullptr) {
      bad_format("it holds more than one checkpoint: ", quote(found->name), " and ",
                 quote(member.name));
    }
    found = &member;
  }
  return found;
}

TensorIndex index_zip(const zip::Archive& archive, const std::string& name) {
  const zip::Member& pickled = *find_pickle(archive);
  const auto members = members_beside(archive, pickled);
  if (members.contains("constants.pkl")) {
    fail(ErrorKind::kUnsupported,
         "it is a TorchScript archive. In Python, save its weights with "
         "torch.save(torch.jit.load(path).state_dict(), new_path), or export it to ONNX.");
  }
  const bool is_big_endian =
      members.contains("byteorder") && archive.peek(*members.at("byteorder"), 3) == "big";
  kPickleSizeLimit.check(pickled.size);
  const std::string bytes = archive.read_text(pickled);
  const pickle::Pickle content(InputFile(std::as_bytes(std::span(bytes))), 0);

  TensorIndex index;
  index.format = "PyTorch checkpoint";
  TensorBuilder builder(index, [&](const StorageId& id) {
    const auto found = members.find(text("data/", id.key));
    if (found == members.end()) bad_format("the archive lacks ", quote(text("data/", id.key)));
    ReadBytes read = archive.reader(*found->second);
    if (is_big_endian) read = byte_swapped(std::move(read), id.element_bytes);
    return StorageData{found->second->size, std::move(read)};
  });
  index.passed_over = name_tensors(content.root, name, builder);
  return index;
}

TensorIndex index_legacy(const InputFile& file, const std::string& name) {
  const pickle::Pickle magic(file, 0);
  const pickle::Pickle version(file, magic.end);
  const pickle::Pickle system(file, version.end);
  const pickle::Pickle content(file, system.end);
  const pickle::Pickle keys(file, content.end);
  const auto storages = locate_legacy_storages(file, content, keys);

  TensorIndex index;
  index.format = "PyTorch checkpoint (before 1.6)";
  TensorBuilder builder(index, [&](const StorageId& id) {
    const auto found = storages.find(id.key);
    if (found == storages.end()) bad_format("the file lacks the storage ", quote(id.key));
    return found->second;
  });
  index.passed_over = name_tensors(content.root, name, builder);
  return index;
}

}  // namespace revenant::pytorch
