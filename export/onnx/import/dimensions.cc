#include "revenant/export/onnx/import/dimensions.h"

#include "absl/strings/ascii.h"
#include "revenant/tensor/symbolic/expression.h"
#include "revenant/tensor/text.h"

namespace revenant::onnx {
namespace {

bool is_placeholder(const std::string& name) {
  const std::string word = absl::AsciiStrToLower(name);
  return word.empty() || word == "?" || word == "*" || word == "-1" || word == "none" ||
         word == "unk" || word == "unknown" || word == "dynamic";
}

}  // namespace

InputDimensions::InputDimensions(const GraphDef& graph) {
  // The file's own names come first, so that none is lost to a made-up one.
  for (const ValueDef& input : graph.inputs) {
    if (!input.dims) continue;
    for (const DimDef& dim : *input.dims) {
      if (dim.size < 0 && !is_placeholder(dim.name) && !named_.contains(dim.name)) {
        named_.emplace(dim.name, new_symbol(dim.name));
      }
    }
  }
}

std::optional<Shape> InputDimensions::sizes_of(const ValueDef& input) {
  if (!input.dims) return std::nullopt;
  if (input.dims->size() > kMaxRank) {
    fail(ErrorKind::kLimit, "input ", quote(input.name), " has ", input.dims->size(),
         " axes; the limit is ", kMaxRank);
  }
  Shape sizes;
  std::set<std::string> used;
  for (const DimDef& dim : *input.dims) {
    if (dim.size >= 0) {
      sizes.emplace_back(dim.size);
    } else if (named_.contains(dim.name) && used.insert(dim.name).second) {
      sizes.push_back(named_.at(dim.name));
    } else {
      sizes.push_back(new_symbol(text(input.name, "_", sizes.size())));
    }
  }
  return sizes;
}

Dim InputDimensions::new_symbol(const std::string& wish) {
  // Such a name would pass for a size that only running can tell.
  const std::string base = symbolic::is_fresh({wish, {}}) ? "dim" + wish : wish;
  std::string name = base;
  for (size_t n = taken_.size(); !taken_.insert(name).second; ++n) name = text(base, "_", n);
  return Dim(name);
}

}  // namespace revenant::onnx
