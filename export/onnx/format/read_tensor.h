// Reading the tensors of an ONNX model. Internal.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "revenant/export/onnx/format/model.h"
#include "revenant/export/onnx/format/wire.h"
#include "revenant/weights/file_io.h"

namespace revenant::onnx {

class TensorReader {
 public:
  // The messages will be parts of `mapped`, which is all of `file`. External data is looked for in
  // `folder`, and refused if there is none.
  TensorReader(InputFile file, std::string_view mapped, std::optional<std::filesystem::path> folder)
      : file_(std::move(file)), mapped_(mapped), folder_(std::move(folder)) {}

  // A TensorProto. With `may_fake`, a large one is left without values.
  TensorDef read(const wire::Message& proto, bool may_fake) const;
  // A SparseTensorProto, made dense.
  TensorDef read_sparse(const wire::Message& proto) const;

 private:
  Tensor own_elements(const TensorMeta& meta, const wire::Message& proto, bool may_fake) const;
  Tensor external_elements(const TensorMeta& meta, const wire::Message& proto, bool may_fake) const;

  InputFile file_;
  std::string_view mapped_;
  std::optional<std::filesystem::path> folder_;
};

}  // namespace revenant::onnx
