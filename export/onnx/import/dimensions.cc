#include "revenant/export/onnx/import/dimensions.h"

#include <algorithm>
#include <iterator>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/expression.h"

namespace revenant::onnx {
namespace {

bool is_placeholder(const std::string& name) {
  const std::string word = lower_case(name);
  return word.empty() || word == "?" || word == "*" || word == "-1" || word == "none" ||
         word == "unk" || word == "unknown" || word == "dynamic";
}

// Each name is given to one size, since two that share a name are taken to be equal.
Dim named_if_new(const Dim& size, const DimDef& declared, std::set<std::string>& taken) {
  std::vector<symbolic::Symbol> symbols;
  symbolic::collect_symbols(size, symbols);
  const bool is_nameless = std::ranges::any_of(symbols, symbolic::is_fresh);
  if (!is_nameless || is_placeholder(declared.name) || symbolic::is_fresh({declared.name, {}})) {
    return size;
  }
  return taken.insert(declared.name).second ? Dim(declared.name) : size;
}

Dim as_declared(const DimDef& dim) {
  if (dim.size >= 0) return dim.size;
  return is_placeholder(dim.name) ? symbolic::fresh_symbol() : Dim(dim.name);
}

std::set<std::string> input_symbols(const graph::Graph& graph) {
  std::set<std::string> names;
  for (const graph::Input& input : graph.inputs) {
    for (const Dim& size : graph.value(input.value).sizes.value_or(Shape{})) {
      if (const symbolic::Symbol* symbol = symbolic::as_symbol(size)) names.insert(symbol->name);
    }
  }
  return names;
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

void adopt_declared_outputs(const GraphDef& def, graph::Graph& graph) {
  std::set<std::string> taken = input_symbols(graph);
  for (const ValueDef& declared : def.outputs) {
    const auto output = std::ranges::find(graph.outputs, declared.name, &graph::Output::name);
    const bool is_input = std::ranges::count(graph.inputs, output->value, &graph::Input::value) > 0;
    if (is_input || !declared.dims || declared.dims->size() > kMaxRank) continue;
    std::optional<Shape>& sizes = graph.value(output->value).sizes;
    if (!sizes) {
      std::ranges::transform(*declared.dims, std::back_inserter(sizes.emplace()), as_declared);
    } else if (sizes->size() == declared.dims->size()) {
      for (size_t axis = 0; axis < sizes->size(); ++axis) {
        (*sizes)[axis] = named_if_new((*sizes)[axis], (*declared.dims)[axis], taken);
      }
    }
  }
}

}  // namespace revenant::onnx
