#include <algorithm>
#include <iostream>
#include <unordered_map>

#include "revenant/base/text.h"
#include "revenant/cli/commands.h"
#include "revenant/cli/difference.h"
#include "revenant/cli/terminal.h"
#include "revenant/tensor/meta.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::cli {
namespace {

// A file whose tensors can be found by name.
struct Side {
  explicit Side(const std::string& path) : file(path) {
    for (const auto& [name, tensor] : file.tensors()) fakes.emplace(name, tensor);
    for (const auto& [name, reason] : file.unusable())
      note(text(printable(path), ": ", quote(name), " ", reason));
  }

  Tensor read(const std::string& name) const {
    return file.read({{name, fakes.at(name)}})[0].second;
  }

  // Its names that `other` has, or lacks.
  std::vector<std::string> names(const Side& other, bool shared) const {
    std::vector<std::string> found;
    for (const auto& [name, tensor] : file.tensors()) {
      if (other.fakes.contains(name) == shared) found.push_back(name);
    }
    return found;
  }

  TensorFile file;
  std::unordered_map<std::string, Tensor> fakes;
};

struct Verdict {
  std::string largest_error;
  std::string mismatch;  // Empty if they agree.
};

Ints coordinates(int64_t position, const Shape& sizes) {
  Ints place(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; position /= sizes[axis].value()) {
    place[axis] = position % sizes[axis].value();
  }
  return place;
}

Verdict judge(const Tensor& a, const Tensor& b, double tolerance) {
  if (!same_shape(a.sizes(), b.sizes()))
    return {"", text("the shapes are ", a.sizes(), " and ", b.sizes())};
  const Difference difference = measure_difference(a, b);
  const bool is_floating = is_floating_point(a.dtype()) || is_floating_point(b.dtype());
  const double allowed = is_floating ? tolerance * std::max(1.0, difference.largest_expected) : 0;
  if (difference.largest <= allowed) return {rounded(difference.largest), ""};
  constexpr int kDigits = 8;
  return {rounded(difference.largest),
          text(a.dtype(), a.sizes(), " differs by up to ", rounded(difference.largest), " (",
               rounded(allowed), " allowed): element ", coordinates(difference.position, a.sizes()),
               " is ", rounded(difference.actual, kDigits), " and ",
               rounded(difference.expected, kDigits))};
}

void report_unshared(const Side& side, const Side& other) {
  const std::vector<std::string> names = side.names(other, false);
  if (!names.empty())
    std::cout << "Only in " << printable(side.file.path().string()) << ": " << quote_all(names)
              << '\n';
}

}  // namespace

void execute(const CompareCommand& command) {
  const Side a(command.first);
  const Side b(command.second);
  const bool b_has_order =
      b.file.metadata().contains(kOrderKey) && !a.file.metadata().contains(kOrderKey);
  const std::vector<std::string> names = b_has_order ? b.names(a, true) : a.names(b, true);
  report_unshared(a, b);
  report_unshared(b, a);
  if (names.empty()) refuse("the two files have no tensor's name in common");

  Table table({"name", ">largest error", "verdict"});
  std::string first_mismatch;
  int64_t mismatches = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    const Verdict verdict = judge(a.read(names[i]), b.read(names[i]), command.tolerance);
    table.add({names[i], verdict.largest_error, verdict.mismatch.empty() ? "agrees" : "differs"});
    if (verdict.mismatch.empty() || mismatches++ > 0) continue;
    first_mismatch = text("the first mismatch is ", quote(names[i]), ": ", verdict.mismatch, ".",
                          i == 0 ? "" : text(" Before it, ", quote(names[i - 1]), " agrees."));
  }
  if (command.all) table.print();
  const std::string compared = count_of(std::ssize(names), "tensor");
  if (mismatches > 0) refuse(first_mismatch, " Mismatches: ", mismatches, " of ", compared, ".");
  std::cout << "No mismatch in " << compared << ".\n";
}

}  // namespace revenant::cli
