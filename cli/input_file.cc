#include "revenant/cli/input_file.h"

#include <cmath>
#include <vector>

#include "revenant/base/file_io.h"
#include "revenant/cli/terminal.h"
#include "revenant/weights/json_tensors.h"

namespace revenant::cli {
namespace {

// Exact, where converting either to the other's type would not be.
bool is_same_number(int64_t integer, double real) {
  return real < 0x1p63 && static_cast<double>(integer) == real &&
         static_cast<int64_t>(real) == integer;
}

template <typename From, typename To, typename Accept>
void check_each(const Tensor& given, const Tensor& converted, const Accept& accept) {
  const std::vector<From> before = given.to_vector<From>();
  const std::vector<To> after = converted.to_vector<To>();
  for (size_t i = 0; i < before.size(); ++i) {
    if (accept(before[i], after[i])) continue;
    refuse("the model takes ", converted.dtype(), ", which cannot hold element ", i, " of this ",
           given.dtype(), " tensor: ", before[i], " would become ", after[i]);
  }
}

// In JSON and NumPy, [1, 2] and [1.0, 2.0] differ by an accident of spelling. Elsewhere the dtype
// was chosen, and integers in place of floats are more likely the wrong tensor.
bool has_casual_dtypes(const TensorFile& file) {
  return file.format() == "JSON" || file.format().starts_with("NumPy");
}

}  // namespace

Tensor convert_input(const Tensor& values, DType dtype) {
  if (values.dtype() == dtype) return values;
  Tensor converted = values.to(dtype);
  const bool from_float = is_floating_point(values.dtype());
  if (from_float && is_floating_point(dtype)) {
    check_each<double, double>(values, converted,
                               [](double a, double b) { return std::isinf(a) == std::isinf(b); });
  } else if (from_float) {
    check_each<double, int64_t>(values, converted,
                                [](double a, int64_t b) { return is_same_number(b, a); });
  } else if (is_floating_point(dtype)) {
    check_each<int64_t, double>(values, converted, is_same_number);
  } else {
    check_each<int64_t, int64_t>(values, converted, std::equal_to());
  }
  return converted;
}

InputsFile::InputsFile(const std::string& path) : file_(path) {
  if (file_.format() != "JSON") return;
  unrounded_json_ = in_file(path, [&] {
    const InputFile text_file(path);
    return index_json_tensors(Json::parse(text_file.read_text(0, text_file.size())),
                              file_.path().stem().string(), kFloat64);
  });
}

Tensor InputsFile::read(const std::string& name, DType dtype) const {
  Tensor values = file_.read(name);
  // JSON does not say how wide its floats are, so taking them at any width needs no note.
  const bool is_json_float = unrounded_json_ && is_floating_point(values.dtype());
  if (is_json_float)
    values = unrounded_json_->read({{name, at(unrounded_json_->tensors(), name)}})[0].second;
  const std::string place = text(printable(file_.path().string()), ": ", quote(name));
  try {
    if (is_floating_point(values.dtype()) != is_floating_point(dtype) && !has_casual_dtypes(file_))
      refuse("the model takes ", dtype, ", but this tensor is ", values.dtype());
    Tensor converted = convert_input(values, dtype);
    if (values.dtype() != dtype && !(is_json_float && is_floating_point(dtype)))
      note(text(place, " is ", values.dtype(), ", and was converted to ", dtype));
    return converted;
  } catch (const Error& error) {
    rethrow_in(place, error);
  }
}

}  // namespace revenant::cli
