#include "revenant/tensor/backend.h"

#include <cstring>

namespace revenant {

void Backend::upload(void* data, const void* host, size_t nbytes, Device /*device*/) {
  if (nbytes > 0) std::memcpy(data, host, nbytes);
}

void Backend::download(void* host, const void* data, size_t nbytes, Device /*device*/) {
  if (nbytes > 0) std::memcpy(host, data, nbytes);
}

}  // namespace revenant
