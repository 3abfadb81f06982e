// Symbolic sizes, and the conditions on them, as ONNX nodes. Internal.
#pragma once

#include <map>
#include <string>

#include "revenant/export/onnx/emit/builder.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::onnx {

// Where each symbol in scope can be read. Copy it on entering a subgraph.
class Symbols {
 public:
  // Notes the axes of the tensor `name` that are symbols not met before.
  void learn(const std::string& name, const Shape& sizes);

  // An int64 vector that holds `sizes`.
  std::string compute(Builder& builder, const Shape& sizes);
  // An int64 scalar that is 0. Computing it fails, naming the guard, unless the guard holds.
  std::string check(Builder& builder, const symbolic::Guard& guard);
  // The same for the condition that an axis of the tensor `name` has the given size.
  std::string check_axis(Builder& builder, const std::string& name, int64_t axis, const Dim& size);

 private:
  struct Source {
    std::string tensor;
    int64_t axis = 0;
  };

  // These give vectors of one element.
  std::string compute_dim(Builder& builder, const Dim& dim);
  std::string compute_term(Builder& builder, const symbolic::Term& term);
  std::string compute_atom(Builder& builder, const symbolic::Atom& atom);

  std::map<std::string, Source> sources_;
  std::map<std::string, std::string> computed_;  // By an atom's spelling.
};

// Indices that make a Gather fail, where ONNX would count negative ones from the end.
std::string refuse_negative(Builder& builder, const std::string& indices, DType dtype);

}  // namespace revenant::onnx
