#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "revenant/export/rvn.h"
#include "revenant/export/rvn/format.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/parts.h"
#include "revenant/tensor/accessors.h"
#include "revenant/weights/identify.h"
#include "revenant/weights/limits.h"
#include "revenant/weights/safetensors.h"

namespace revenant {
namespace {

void check_checksum(std::string_view bytes, const std::string& expected, std::string_view what) {
  const std::string actual = rvn::checksum_text(crc32c(bytes));
  if (actual == expected) return;
  bad_format("the file is damaged: the checksum of ", what, " is ", actual, ", not ",
             printable(expected), ". Copy or export it again.");
}

void check_version(const std::string& spelled) {
  if (spelled == text(rvn::kFirstVersion) || spelled == text(rvn::kVersion)) return;
  int64_t version = 0;
  std::from_chars(spelled.data(), spelled.data() + spelled.size(), version);
  if (version <= rvn::kVersion)
    bad_format("the file is damaged: its format version is ", quote(spelled));
  fail(ErrorKind::kUnsupported, "it has .rvn format version ", printable(spelled),
       ", but this Revenant reads up to version ", rvn::kVersion, ". Use a newer Revenant.");
}

Json read_checked_graph(const safetensors::Header& header) {
  const auto& metadata = header.metadata;
  if (!metadata.contains(rvn::kVersionKey)) {
    bad_format(
        "it is a safetensors file of tensors, not a .rvn model. "
        "`revenant export` makes a model of recurrent weights.");
  }
  check_version(metadata.at(rvn::kVersionKey));
  for (const char* key : {rvn::kGraphKey, rvn::kChecksumKey}) {
    if (!metadata.contains(key)) bad_format("the file is damaged: it lacks ", quote(key));
  }
  check_checksum(metadata.at(rvn::kGraphKey), metadata.at(rvn::kChecksumKey), "its graph");
  return Json::parse(metadata.at(rvn::kGraphKey));
}

// Makes tensors on the file's storages, each of which is checked when it is first needed.
class Storages {
 public:
  Storages(const InputFile& file, const safetensors::Header& header, const Json& records,
           bool with_weights)
      : file_(file),
        data_start_(header.data_start),
        records_(records.array()),
        with_weights_(with_weights),
        real_(records_.size()),
        fake_(records_.size()),
        expansion_(expansion_limit(file.size())) {
    for (const safetensors::Entry& entry : header.entries) entries_[entry.name] = &entry;
  }

  // [storage, dtype, sizes, offset, strides?]
  Tensor view(const Json& json, bool is_constant) {
    const Json::Array& fields = rvn::fields_of(json, 4, 5, "a tensor");
    const auto number = static_cast<size_t>(fields[0].integer());
    if (number >= records_.size()) bad_format("there is no storage ", fields[0].integer());
    const std::optional<DType> dtype = parse_dtype(fields[1].string());
    if (!dtype) bad_format("the dtype ", quote(fields[1].string()), " is unknown");
    TensorMeta layout = checked_layout(*dtype, fields[2].integers());
    if (fields.size() > 4) layout.strides = to_shape(fields[4].integers());

    const Json::Array& record = rvn::fields_of(records_[number], 2, 2, "a storage");
    const bool may_decide_shapes = !is_floating_point(*dtype) && layout.numel() <= kMaxKnownValues;
    const bool is_real =
        !record[1].is_null() && (with_weights_ || is_constant || may_decide_shapes);
    Storage& storage = (is_real ? real_ : fake_)[number];
    if (!storage.defined()) storage = is_real ? checked(number, record) : fake(record);
    if (is_real) expansion_.check(static_cast<uint64_t>(layout.nbytes().value()));
    Tensor tensor(storage, *dtype, std::move(layout.sizes), std::move(layout.strides),
                  fields[3].integer());
    if (is_real && *dtype == kBool) check_bools(tensor);
    return tensor;
  }

 private:
  static Storage fake(const Json::Array& record) {
    if (record[0].integer() < 0) bad_format("a storage has ", record[0].integer(), " bytes");
    return Storage::fake(record[0].integer());
  }

  Storage checked(size_t number, const Json::Array& record) const {
    const std::string name = rvn::entry_name(number);
    const auto found = entries_.find(name);
    if (found == entries_.end()) bad_format("the file is damaged: it lacks ", quote(name));
    const safetensors::Entry& entry = *found->second;
    const uint64_t size = entry.end - entry.begin;
    if (std::cmp_not_equal(size, record[0].integer())) {
      bad_format("the file is damaged: ", name, " has ", size, " bytes, not ", record[0].integer());
    }
    Storage storage = bytes_at(data_start_ + entry.begin, size);
    check_checksum({reinterpret_cast<const char*>(data_of(storage)), static_cast<size_t>(size)},
                   record[1].string(), name);
    return storage;
  }

  // A model in memory is used where it lies, if it is aligned.
  Storage bytes_at(uint64_t offset, uint64_t size) const {
    file_.require(offset, size);
    if (!file_.memory().empty()) {
      auto* first = const_cast<std::byte*>(file_.memory().data()) + offset;
      if (reinterpret_cast<uintptr_t>(first) % alignof(int64_t) == 0)
        return Storage::wrap(first, size);
    }
    Storage storage = Storage::allocate(size);
    file_.read(offset, {data_of(storage), static_cast<size_t>(size)});
    return storage;
  }

  // Kernels rely on it.
  static void check_bools(const Tensor& tensor) {
    RowMajorBytes bytes(Tensor(tensor.storage(), kUInt8, tensor.sizes(), tensor.strides(),
                               tensor.storage_offset()));
    for (auto piece = bytes.next(); !piece.empty(); piece = bytes.next()) {
      if (std::ranges::max(piece) > std::byte{1}) bad_format("a bool is neither 0 nor 1");
    }
  }

  const InputFile& file_;
  uint64_t data_start_;
  const Json::Array& records_;
  bool with_weights_;
  std::vector<Storage> real_;
  std::vector<Storage> fake_;
  Limit expansion_;
  std::unordered_map<std::string_view, const safetensors::Entry*> entries_;
};

Program load_file(const InputFile& file, const LoadOptions& options) {
  const FileKind kind = identify(file);
  if (kind == FileKind::kOnnx) bad_format("it looks like an ONNX model, which load_onnx reads");
  if (kind != FileKind::kSafetensors) {
    bad_format("it is not a .rvn model: it starts with ", quote(file.read_text(0, 16)));
  }
  const safetensors::Header header = safetensors::read_header(file);
  const Json json = read_checked_graph(header);
  try {
    Storages storages(file, header, json.at("storages"), options.weights);
    return make_program(rvn::read_graph(json, [&](const Json& view, bool is_constant) {
      return storages.view(view, is_constant);
    }));
  } catch (const Error& error) {
    // What would be a caller's mistake elsewhere is the file's here.
    if (error.kind() == ErrorKind::kArgument) bad_format(error.what());
    throw;
  }
}

}  // namespace

Program load(const std::filesystem::path& path, const LoadOptions& options) {
  parts::link_all();
  return in_file(path, [&] { return load_file(InputFile(path), options); });
}

Program load(std::span<const std::byte> bytes, const LoadOptions& options) {
  parts::link_all();
  return internal::load_linked(bytes, options);
}

Program internal::load_linked(std::span<const std::byte> bytes, const LoadOptions& options) {
  return in_file("model in memory", [&] { return load_file(InputFile(bytes), options); });
}

}  // namespace revenant
