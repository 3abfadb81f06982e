#include "revenant/tests/fuzz/framing.h"

#include <algorithm>

#include "revenant/export/rvn/format.h"
#include "revenant/weights/safetensors.h"

namespace revenant::fuzz {
namespace {

constexpr int64_t kLargestStorage = 1 << 16;

std::pair<std::string_view, std::string_view> text_and_data(std::string_view input) {
  const size_t end = input.find('\0');
  return {input.substr(0, end), end == std::string_view::npos ? "" : input.substr(end + 1)};
}

safetensors::Header header_of(std::string_view file) {
  return safetensors::read_header(InputFile(std::as_bytes(std::span(file))));
}

std::string checksum_of(std::string_view bytes) { return rvn::checksum_text(crc32c(bytes)); }

}  // namespace

std::string frame_safetensors(std::string_view input) {
  if (!input.starts_with('{')) return std::string(input);
  const auto [header, data] = text_and_data(input);
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length))
      .append(header)
      .append(data);
}

std::string unframe_safetensors(std::string_view file) {
  const uint64_t start = header_of(file).data_start;
  return std::string(file.substr(8, start - 8)).append(1, '\0').append(file.substr(start));
}

std::string frame_rvn(std::string_view input) {
  if (!input.starts_with('{')) return std::string(input);
  const auto [source, given] = text_and_data(input);
  Json::Object graph = Json::parse(source).object();
  safetensors::Header header;
  std::string data(given);
  uint64_t end = 0;
  for (auto& [key, value] : graph) {
    if (key != "storages") continue;
    Json::Array records = value.array();
    for (size_t i = 0; i < records.size(); ++i) {
      const Json::Array& fields = rvn::fields_of(records[i], 2, 2, "a storage");
      if (fields[1].is_null()) continue;
      const int64_t size = std::clamp<int64_t>(fields[0].integer(), 0, kLargestStorage);
      const uint64_t begin = std::exchange(end, end + size);
      data.resize(std::max<uint64_t>(data.size(), end));
      header.entries.push_back({rvn::entry_name(i), "U8", {size}, begin, end});
      records[i] = Json::Array{fields[0], checksum_of(std::string_view(data).substr(begin, size))};
    }
    value = std::move(records);
  }
  const std::string spelled = Json(std::move(graph)).dump();
  header.metadata = {{rvn::kVersionKey, std::to_string(rvn::kVersion)},
                     {rvn::kGraphKey, spelled},
                     {rvn::kChecksumKey, checksum_of(spelled)}};
  return safetensors::encode_header(header, rvn::kAlignment) + data.substr(0, end);
}

std::string unframe_rvn(std::string_view file) {
  const safetensors::Header header = header_of(file);
  return (header.metadata.at(rvn::kGraphKey) + '\0').append(file.substr(header.data_start));
}

}  // namespace revenant::fuzz
