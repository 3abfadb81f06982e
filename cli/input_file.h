// Reading the values that a user gives for a model's inputs, in the dtypes that the model takes.
#pragma once

#include <optional>
#include <string>

#include "revenant/weights/tensor_file.h"
#include "revenant/weights/tensor_index.h"

namespace revenant::cli {

// `values` as `dtype`. Floats may be rounded to other floats; any other change of value is refused,
// and so is overflow to infinity.
Tensor convert_input(const Tensor& values, DType dtype);

class InputsFile {
 public:
  explicit InputsFile(const std::string& path);

  const TensorFile& file() const { return file_; }
  // The tensor called `name`, as `dtype`, with a note if it had to be converted.
  Tensor read(const std::string& name, DType dtype) const;

 private:
  TensorFile file_;
  // TensorFile rounds JSON's numbers to float32, too soon for a float64 or an integer input.
  std::optional<TensorIndex> unrounded_json_;
};

}  // namespace revenant::cli
