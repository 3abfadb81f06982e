#include "revenant/cli/sndfile.h"

#include <dlfcn.h>

#include "revenant/base/text.h"

namespace revenant::cli::sndfile {
namespace {

constexpr const char* kFileName = "libsndfile.so.1";

template <typename Function>
void find(void* handle, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(handle, name));
  if (function == nullptr) fail(ErrorKind::kUnsupported, kFileName, " has no function ", name);
}

Library load() {
  void* handle = dlopen(kFileName, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    fail(ErrorKind::kUnsupported, "WAV files need libsndfile (", dlerror(),
         "). Install it, as with `apt install libsndfile1` or `dnf install libsndfile`, or put its "
         "folder in LD_LIBRARY_PATH.");
  }
  Library loaded{};
  find(handle, "sf_open", loaded.open);
  find(handle, "sf_open_virtual", loaded.open_virtual);
  find(handle, "sf_command", loaded.command);
  find(handle, "sf_readf_float", loaded.readf_float);
  find(handle, "sf_writef_float", loaded.writef_float);
  find(handle, "sf_error", loaded.error);
  find(handle, "sf_strerror", loaded.strerror);
  find(handle, "sf_close", loaded.close);
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library kLoaded = load();
  return kLoaded;
}

}  // namespace revenant::cli::sndfile
