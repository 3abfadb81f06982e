// In Python a size is an int, or a Size if it is symbolic.
#pragma once

#include "revenant/python/native/bindings.h"
#include "revenant/tensor/dim.h"

namespace revenant::python {

struct Size {
  Dim dim;
};

nb::object to_python(const Dim& dim);
nb::tuple to_python(const Shape& shape);
Dim dim_from(nb::handle object);
Shape shape_from(nb::handle sequence);

}  // namespace revenant::python
