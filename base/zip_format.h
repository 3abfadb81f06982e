// What the zip reader and writer share, from PKWARE's APPNOTE. Internal.
#pragma once

#include <cstdint>
#include <string_view>

namespace revenant::zip {

// The signatures of the records, in the order in which an archive has them.
inline constexpr std::string_view kLocalHeader = "PK\3\4";
inline constexpr std::string_view kDirectoryEntry = "PK\1\2";
inline constexpr std::string_view kZip64End = "PK\6\6";
inline constexpr std::string_view kZip64Locator = "PK\6\7";
inline constexpr std::string_view kEnd = "PK\5\6";

// Their sizes, without the names, extra fields and comments that follow.
inline constexpr uint64_t kLocalHeaderBytes = 30;
inline constexpr uint64_t kZip64EndBytes = 56;
inline constexpr uint64_t kZip64LocatorBytes = 20;
inline constexpr uint64_t kEndBytes = 22;

// A 32-bit size or offset that holds kSeeZip64 is given again in the extra field kZip64Extra.
inline constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;
inline constexpr uint64_t kZip64Extra = 1;

// Compression methods.
inline constexpr uint64_t kStored = 0;
inline constexpr uint64_t kDeflated = 8;

// Flags.
inline constexpr uint64_t kEncrypted = 1;
inline constexpr uint64_t kUtf8Name = 1 << 11;

}  // namespace revenant::zip
