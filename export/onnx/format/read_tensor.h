// Reading the tensors of an ONNX model. Internal.
#pragma once

#include <filesystem>
#include <optional>

#include "revenant/export/onnx/format/external_data.h"
#include "revenant/export/onnx/format/model.h"
#include "revenant/export/onnx/format/wire.h"

namespace revenant::onnx {

class TensorReader {
 public:
  // External data is looked for beside the model's `path`, and refused if it has none.
  explicit TensorReader(const std::optional<std::filesystem::path>& path) : external_(path) {}

  // A TensorProto. With `may_fake`, a large one is left without values.
  TensorDef read(const wire::Message& proto, bool may_fake) const;
  // A SparseTensorProto, made dense.
  TensorDef read_sparse(const wire::Message& proto) const;

 private:
  Tensor external_elements(const TensorMeta& meta, const wire::Message& proto, bool may_fake) const;

  mutable std::optional<ExternalData> external_;
};

}  // namespace revenant::onnx
