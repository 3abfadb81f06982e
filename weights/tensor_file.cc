#include "revenant/weights/tensor_file.h"

#include "revenant/weights/any_format.h"

namespace revenant {

struct TensorFile::Body {
  std::filesystem::path path;
  TensorIndex index;

  void refuse_unusable() const {
    const auto& unusable = index.unusable();
    if (unusable.empty()) return;
    std::vector<std::string> others;
    for (size_t i = 1; i < unusable.size(); ++i) others.push_back(unusable[i].first);
    fail(ErrorKind::kUnsupported, printable(path.string()), ": ", quote(unusable[0].first), " ",
         unusable[0].second,
         others.empty() ? "" : text(" Also unusable: ", quote_all(others), "."));
  }
};

TensorFile::TensorFile(const std::filesystem::path& path) {
  const auto index = [&] {
    return index_any_format(InputFile(path), path.stem().string(), path.parent_path());
  };
  body_ = std::make_shared<Body>(Body{path, in_file(path, index)});
}

TensorFile::TensorFile(std::span<const std::byte> bytes, const std::string& name) {
  const std::filesystem::path path = name;
  const auto index = [&] { return index_any_format(InputFile(bytes), path.stem().string(), {}); };
  body_ = std::make_shared<Body>(Body{path, in_file(path, index)});
}

const std::filesystem::path& TensorFile::path() const { return body_->path; }

const std::string& TensorFile::format() const { return body_->index.format; }

const std::map<std::string, std::string>& TensorFile::metadata() const {
  return body_->index.metadata;
}

const NamedTensors& TensorFile::tensors() const& { return body_->index.tensors(); }

const std::vector<std::pair<std::string, std::string>>& TensorFile::unusable() const {
  return body_->index.unusable();
}

const std::vector<std::string>& TensorFile::passed_over() const { return body_->index.passed_over; }

Tensor TensorFile::read(std::string_view name) const {
  const Tensor fake = in_file(body_->path, [&] {
    for (const auto& [unusable_name, reason] : unusable()) {
      if (unusable_name == name) fail(ErrorKind::kUnsupported, quote(name), " ", reason);
    }
    return at(tensors(), name);
  });
  return read(NamedTensors{{std::string(name), fake}})[0].second;
}

NamedTensors TensorFile::read(const NamedTensors& fakes) const {
  return in_file(body_->path, [&] { return body_->index.read(fakes); });
}

void TensorFile::convert(const std::filesystem::path& destination,
                         const ConvertOptions& options) const {
  if (!options.skip_unusable) body_->refuse_unusable();
  int64_t total = 0;
  for (const auto& [name, tensor] : tensors()) total += tensor.nbytes().value();
  int64_t done = 0;
  bool is_reading = false;
  const auto fetch = [&](size_t position) {
    if (options.progress) options.progress(done, total);
    done += tensors()[position].second.nbytes().value();
    is_reading = true;
    Tensor tensor = read(NamedTensors{tensors()[position]})[0].second;
    is_reading = false;
    return tensor;
  };
  try {
    write_any_format(destination, tensors(), fetch, metadata());
  } catch (const Error& error) {
    if (is_reading) throw;  // It already names the source.
    rethrow_in(printable(destination.string()), error);
  }
  if (options.progress) options.progress(total, total);
}

NamedTensors load_tensors(const std::filesystem::path& path) {
  const TensorFile file(path);
  file.body_->refuse_unusable();
  return file.read(file.tensors());
}

void save_tensors(const NamedTensors& tensors, const std::filesystem::path& path,
                  const std::map<std::string, std::string>& metadata) {
  in_file(path, [&] {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.defined() && tensor.is_fake()) {
        fail(ErrorKind::kFake, quote(name), " is fake, and has no values to save");
      }
    }
    write_any_format(
        path, tensors, [&](size_t position) { return tensors[position].second; }, metadata);
  });
}

}  // namespace revenant
