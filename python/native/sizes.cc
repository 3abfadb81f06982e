#include "revenant/python/native/sizes.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/expression.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::python {
namespace {

using symbolic::Guard;
using symbolic::Relation;

Guard guard_from(nb::handle left, const std::string& relation, nb::handle right) {
  if (relation == ">=") return {dim_from(left), Relation::kAtLeast, dim_from(right)};
  return {dim_from(left), relation == "==" ? Relation::kEqual : Relation::kNotEqual,
          dim_from(right)};
}

template <typename Operation>
void bind_operator(nb::class_<Size>& size, const char* name, const char* reflected) {
  size.def(name,
           [](const Size& a, nb::handle b) { return to_python(Operation()(a.dim, dim_from(b))); });
  size.def(reflected,
           [](const Size& b, nb::handle a) { return to_python(Operation()(dim_from(a), b.dim)); });
}

void bind_size_class(nb::module_& module) {
  nb::class_<Size> size(module, "Size");
  bind_operator<std::plus<>>(size, "__add__", "__radd__");
  bind_operator<std::minus<>>(size, "__sub__", "__rsub__");
  bind_operator<std::multiplies<>>(size, "__mul__", "__rmul__");
  bind_operator<std::divides<>>(size, "__floordiv__", "__rfloordiv__");
  bind_operator<std::modulus<>>(size, "__mod__", "__rmod__");
  size.def("__neg__", [](const Size& a) { return to_python(-a.dim); })
      .def("__repr__", [](const Size& a) { return to_string(a.dim); })
      .def("__hash__", [](const Size& a) { return nb::hash(nb::cast(to_string(a.dim))); })
      .def(
          "__eq__", [](const Size& a, const Size& b) { return a.dim.same_as(b.dim); },
          nb::is_operator());
}

}  // namespace

nb::object to_python(const Dim& dim) {
  return dim.is_symbolic() ? nb::cast(Size{dim}) : nb::int_(dim.value());
}

nb::tuple to_python(const Shape& shape) {
  nb::list sizes;
  for (const Dim& size : shape) sizes.append(to_python(size));
  return nb::tuple(sizes);
}

Dim dim_from(nb::handle object) {
  if (nb::isinstance<Size>(object)) return nb::cast<const Size&>(object).dim;
  int64_t number = 0;
  if (!nb::try_cast(object, number))
    refuse("expected an integer of 64 bits, but got ", printable(nb::repr(object).c_str()));
  return number;
}

Shape shape_from(nb::handle sequence) {
  Shape shape;
  for (const nb::handle size : sequence) shape.push_back(dim_from(size));
  return shape;
}

void bind_sizes(nb::module_& module) {
  bind_size_class(module);
  module.def(
      "symbol",
      [](const std::string& name, int64_t min, int64_t max, std::optional<int64_t> example) {
        return to_python(Dim(name, {min, max, example}));
      },
      nb::arg("name"), nb::arg("min"), nb::arg("max"), nb::arg("example").none());
  module.def("smaller",
             [](nb::handle a, nb::handle b) { return to_python(min(dim_from(a), dim_from(b))); });
  module.def("larger",
             [](nb::handle a, nb::handle b) { return to_python(max(dim_from(a), dim_from(b))); });
  module.def("example_of", [](nb::handle size) { return symbolic::example_of(dim_from(size)); });
  module.def("evaluate", [](nb::handle size, const symbolic::Bindings& bindings) {
    return symbolic::evaluate(dim_from(size), bindings);
  });
  module.def("symbols_of", [](nb::handle size) {
    std::vector<symbolic::Symbol> symbols;
    symbolic::collect_symbols(dim_from(size), symbols);
    std::vector<std::string> names;
    names.reserve(symbols.size());
    for (const symbolic::Symbol& symbol : symbols) names.push_back(symbol.name);
    return names;
  });
  module.def("prove", [](nb::handle left, const std::string& relation, nb::handle right) {
    return symbolic::prove(guard_from(left, relation, right));
  });
  module.def("require", [](nb::handle left, const std::string& relation, nb::handle right) {
    return symbolic::require(guard_from(left, relation, right));
  });
}

}  // namespace revenant::python
