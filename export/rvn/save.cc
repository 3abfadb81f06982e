#include "revenant/base/file_io.h"
#include "revenant/export/rvn.h"
#include "revenant/export/rvn/format.h"
#include "revenant/export/rvn/storages.h"
#include "revenant/graph/program_access.h"
#include "revenant/weights/safetensors.h"

namespace revenant {
namespace {

using rvn::StorageLayout;

std::vector<rvn::SavedTensor> tensors_of(const graph::Graph& graph, const SaveOptions& options) {
  std::vector<rvn::SavedTensor> tensors;
  const auto add = [&](const Tensor& tensor, bool is_constant) {
    tensors.push_back({tensor, !tensor.is_fake() && (options.weights || is_constant)});
  };
  for (const graph::Weight& weight : graph.weights) {
    add(weight.tensor, weight.kind == graph::Weight::Kind::kConstant);
  }
  for (const graph::State& state : graph.states) {
    if (state.initial.defined()) add(state.initial, false);
  }
  return tensors;
}

Json describe_view(const StorageLayout::Place& place) {
  const TensorMeta& view = place.view;
  Json::Array fields = {place.storage, to_string(view.dtype), Json::array_of(to_ints(view.sizes)),
                        view.offset.value()};
  if (!view.is_contiguous()) fields.push_back(Json::array_of(to_ints(view.strides)));
  return fields;
}

Json describe_storage(const StorageLayout::Stored& storage) {
  if (!storage.has_values) return Json::Array{storage.nbytes, Json()};
  uint32_t crc = 0;
  rvn::for_each_piece(
      storage, [&](std::span<const std::byte> piece) { crc = crc32c(rvn::as_chars(piece), crc); });
  return Json::Array{storage.nbytes, rvn::checksum_text(crc)};
}

safetensors::Header header_for(const graph::Graph& graph, const StorageLayout& layout) {
  Json json = rvn::write_graph(graph, Json::array_of(layout.places, describe_view).array());
  json.add("storages", Json::array_of(layout.storages, describe_storage));
  const std::string graph_text = json.dump();

  safetensors::Header header;
  header.metadata = {{rvn::kVersionKey, text(graph.streaming ? rvn::kVersion : rvn::kFirstVersion)},
                     {rvn::kGraphKey, graph_text},
                     {rvn::kChecksumKey, rvn::checksum_text(crc32c(graph_text))}};
  uint64_t end = 0;
  for (size_t number = 0; number < layout.storages.size(); ++number) {
    const StorageLayout::Stored& storage = layout.storages[number];
    if (!storage.has_values) continue;
    const uint64_t begin = end;
    end += static_cast<uint64_t>(storage.nbytes);
    header.entries.push_back({rvn::entry_name(number), "U8", {storage.nbytes}, begin, end});
  }
  return header;
}

}  // namespace

void save(const Program& program, const std::filesystem::path& path, const SaveOptions& options) {
  in_file(path, [&] {
    AtomicFile file(path);
    const StorageLayout layout(tensors_of(graph_of(program), options));
    file.write(safetensors::encode_header(header_for(graph_of(program), layout), rvn::kAlignment));
    for (const StorageLayout::Stored& storage : layout.storages) {
      if (!storage.has_values) continue;
      rvn::for_each_piece(storage, [&](std::span<const std::byte> piece) { file.write(piece); });
    }
    file.commit();
  });
}

}  // namespace revenant
