// What the .rvn reader and writer share. Internal.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/base/crc32c.h"
#include "revenant/base/json.h"
#include "revenant/graph/graph.h"

namespace revenant::rvn {

// Version 2 adds streaming programs. Others are still written as 1, which every release reads.
inline constexpr int64_t kFirstVersion = 1;
inline constexpr int64_t kVersion = 2;
inline constexpr int64_t kAlignment = 64;

// Keys of the safetensors metadata.
inline constexpr const char* kVersionKey = "revenant.format";
inline constexpr const char* kGraphKey = "revenant.graph";
inline constexpr const char* kChecksumKey = "revenant.graph_crc32c";

inline constexpr auto kWeightKinds = std::to_array<EnumName>({
    {graph::Weight::Kind::kParameter, "parameter"},
    {graph::Weight::Kind::kConstant, "constant"},
    {graph::Weight::Kind::kDefaultInput, "default_input"},
});
inline constexpr auto kRelations = std::to_array<EnumName>({
    {symbolic::Relation::kEqual, "=="},
    {symbolic::Relation::kNotEqual, "!="},
    {symbolic::Relation::kAtLeast, ">="},
});

// The safetensors entry that holds a storage.
inline std::string entry_name(size_t storage) { return "storage." + std::to_string(storage); }

// A CRC32C as eight hexadecimal digits.
inline std::string checksum_text(uint32_t crc) {
  std::string digits(8, '0');
  for (size_t i = digits.size(); i-- > 0; crc /= 16) digits[i] = "0123456789abcdef"[crc % 16];
  return digits;
}

inline std::string_view as_chars(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The op that a file means by this name. Null if there is none, or the program lacks it.
const OpType* op_type(std::string_view name);

// The graph without its storages. `views` describes each weight, then each initial state.
Json write_graph(const graph::Graph& graph, const Json::Array& views);

// The items of a record. Throws unless their number is in range.
const Json::Array& fields_of(const Json& json, size_t least, size_t most, std::string_view what);

// The inverse of write_graph. The result has not been verified.
graph::Graph read_graph(const Json& json,
                        const std::function<Tensor(const Json&, bool is_constant)>& read_tensor);

}  // namespace revenant::rvn
