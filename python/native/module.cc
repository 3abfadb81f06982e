#include <cstring>
#include <exception>

#include "revenant/base/error.h"
#include "revenant/python/native/bindings.h"
#include "revenant/runtime/parts.h"

namespace revenant::python {
namespace {

const char* name_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kArgument:
      return "argument";
    case ErrorKind::kFake:
      return "fake";
    case ErrorKind::kSymbolic:
      return "symbolic";
    case ErrorKind::kGuard:
      return "guard";
    case ErrorKind::kUnsupported:
      return "unsupported";
    case ErrorKind::kFormat:
      return "format";
    case ErrorKind::kIo:
      return "io";
    case ErrorKind::kDevice:
      return "device";
    case ErrorKind::kLimit:
      break;
  }
  return "limit";
}

void translate_error(const std::exception_ptr& thrown, void* python_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::handle type(static_cast<PyObject*>(python_class));
    // A message may quote a path, which need not be UTF-8.
    const nb::object message =
        nb::bytes(error.what(), std::strlen(error.what())).attr("decode")("utf-8", "replace");
    PyErr_SetObject(type.ptr(), type(message, name_of(error.kind())).ptr());
  }
}

void initialize(nb::module_& module) {
  parts::link_all();
  // An interpreter may exit with objects alive, which is no leak of ours.
  nb::set_leak_warnings(false);
  nb::object error = nb::module_::import_("revenant._error").attr("Error");
  nb::register_exception_translator(translate_error, error.release().ptr());
  bind_tensors(module);
  bind_sizes(module);
  bind_programs(module);
  bind_sessions(module);
  bind_functions(module);
  bind_recording(module);
}

}  // namespace
}  // namespace revenant::python

NB_MODULE(_native, module) { revenant::python::initialize(module); }
