#pragma once

#include <string>

namespace revenant::cuda {

// One of NVIDIA's shared libraries. It stays loaded until the process ends.
class Library {
 public:
  // Looks in $REVENANT_CUDA_PATH, where the dynamic linker looks, and then where the toolkit and
  // pip install. Throws, naming `product`, if `file` is in none of them.
  Library(const char* product, std::string file);

  // Throws if the library lacks the function.
  void* find(const char* function) const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

// Whether the NVIDIA driver's own library can be loaded.
bool has_driver();

}  // namespace revenant::cuda
