#include "revenant/weights/identify.h"

#include <algorithm>
#include <array>

#include "revenant/weights/safetensors.h"

namespace revenant {
namespace {

using namespace std::string_view_literals;

struct Unusable {
  size_t offset;
  std::string_view signature;
  std::string_view message;
};

constexpr std::string_view kHdf5 =
    "it is an HDF5 file, as Keras writes. Export the model to ONNX, or save its arrays with "
    "np.savez.";
constexpr std::string_view kUtf16 = "it is UTF-16 text. Save JSON as UTF-8.";

constexpr auto kUnusable = std::to_array<Unusable>({
    {0, "\x89HDF\r\n\x1a\n", kHdf5},
    {512, "\x89HDF\r\n\x1a\n", kHdf5},
    {0, "version https://git-lfs",
     "it is a Git LFS pointer, not the file itself. Run `git lfs pull`, or download the raw file."},
    {0, "\x1f\x8b", "it is compressed with gzip. Unpack it first."},
    {0, "BZh", "it is compressed with bzip2. Unpack it first."},
    {0, "\xfd\x37zXZ", "it is compressed with xz. Unpack it first."},
    {0, "\x28\xb5\x2f\xfd", "it is compressed with Zstandard. Unpack it first."},
    {0, "7z\xbc\xaf", "it is a 7-Zip archive. Unpack it first."},
    {0, "Rar!", "it is a RAR archive. Unpack it first."},
    {257, "ustar", "it is a tar archive, not a checkpoint. Unpack it first, with `tar xf`."},
    {0, "GGUF", "it is a GGUF file. Use the PyTorch or safetensors weights that it was made from."},
    {4, "TFL3", "it is a TensorFlow Lite model. Convert it to ONNX first."},
    {4, "ORTM",
     "it is an .ort file, in ONNX Runtime's own format. Use the .onnx file that it was made from."},
    {0, "\xff\xfe", kUtf16},
    {0, "\xfe\xff", kUtf16},
    {0, "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv,
     "it starts with nothing but zeros, as an incomplete download does. Download it again."},
});

// Without a byte order mark and leading white space.
std::string_view trimmed(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  return start.substr(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
}

void refuse_known_mistakes(std::string_view start) {
  for (const auto& [offset, signature, message] : kUnusable) {
    if (start.size() > offset && start.substr(offset).starts_with(signature)) {
      fail(ErrorKind::kUnsupported, message);
    }
  }
  if (trimmed(start).starts_with('<')) {
    bad_format(
        "it is a web page (HTML or XML), saved in place of the download. "
        "Use the link to the raw file.");
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    fail(ErrorKind::kUnsupported,
         "it is a plain Python pickle, or a checkpoint that is cut off. Load a pickle in Python, "
         "and save its tensors with torch.save or np.savez.");
  }
}

bool is_legacy_checkpoint(std::string_view start) {
  // A pickle of the number 0x1950a86a20f9469cfc6c, which later protocols put in a frame.
  constexpr std::string_view kMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  constexpr size_t kLatestStart = 11;
  return start.starts_with('\x80') && start.find(kMagic) <= kLatestStart;
}

// A ModelProto starts with its IR version, or failing that its producer, graph or opsets.
bool looks_like_onnx(std::string_view start) {
  return "\x08\x12\x3a\x42"sv.find(start[0]) != std::string_view::npos;
}

}  // namespace

FileKind identify(const InputFile& file) {
  constexpr size_t kShortestFile = 8;
  const std::string bytes = file.read_text(0, 1024);
  const std::string_view start = bytes;
  if (start.empty()) bad_format("the file is empty. Copy or download it again.");
  if (safetensors::has_signature(start)) return FileKind::kSafetensors;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return FileKind::kZip;
  if (start.starts_with(kNpySignature)) return FileKind::kNpy;
  if (is_legacy_checkpoint(start)) return FileKind::kLegacyCheckpoint;
  const bool is_text = start.find('\0') == std::string_view::npos;
  if (is_text && (trimmed(start).starts_with('{') || trimmed(start).starts_with('['))) {
    return FileKind::kJson;
  }
  refuse_known_mistakes(start);
  if (start.size() <= kShortestFile) {
    bad_format("the file is cut off: it has only ", start.size(),
               " bytes. Copy or download it again.");
  }
  if (start.substr(kShortestFile).starts_with("{\"")) return FileKind::kSafetensors;
  return looks_like_onnx(start) ? FileKind::kOnnx : FileKind::kUnknown;
}

}  // namespace revenant
