#include "revenant/cuda/library.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <ranges>
#include <vector>

#include "revenant/base/text.h"

namespace revenant::cuda {
namespace {

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

void add_matches(const std::string& pattern, std::vector<std::string>& paths) {
  glob_t matches{};
  if (glob(pattern.c_str(), 0, nullptr, &matches) == 0) {
    paths.insert(paths.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
}

std::vector<std::string> candidates(const std::string& file) {
  std::vector<std::string> paths;
  const std::string chosen = environment("REVENANT_CUDA_PATH");
  for (const auto folder : std::views::split(chosen, ':')) {
    if (!folder.empty()) add_matches(std::string(folder.begin(), folder.end()) + "/" + file, paths);
  }
  paths.push_back(file);
  for (const std::string& root :
       {environment("CUDNN_HOME"), environment("CUDA_HOME"), environment("CUDA_PATH"),
        environment("VIRTUAL_ENV"), environment("CONDA_PREFIX"), text("/usr/local/cuda"),
        text("/opt/cuda")}) {
    if (root.empty()) continue;
    add_matches(text(root, "/lib*/", file), paths);
    add_matches(text(root, "/lib/python3*/site-packages/nvidia/*/lib/", file), paths);
  }
  return paths;
}

}  // namespace

Library::Library(const char* product, std::string file) : file_(std::move(file)) {
  std::string reasons;
  for (const std::string& path : candidates(file_)) {
    handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reasons += text(reasons.empty() ? "" : "; ", dlerror());
  }
  fail(ErrorKind::kDevice, product, " is missing (", printable(reasons),
       "). Install it, or name its folder in REVENANT_CUDA_PATH.");
}

void* Library::find(const char* function) const {
  void* address = dlsym(handle_, function);
  if (address == nullptr) fail(ErrorKind::kDevice, file_, " has no function ", function);
  return address;
}

bool has_driver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

}  // namespace revenant::cuda
