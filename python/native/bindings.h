// The parts of the module revenant._native. The package's Python classes wrap them.
#pragma once

#include <nanobind/nanobind.h>

namespace revenant::python {

namespace nb = nanobind;

void bind_tensors(nb::module_& module);
void bind_sizes(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_sessions(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_recording(nb::module_& module);

}  // namespace revenant::python
