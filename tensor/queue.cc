#include "revenant/tensor/queue.h"

#include <cstring>

namespace revenant {

void Queue::upload(void* data, const void* host, size_t nbytes) {
  if (nbytes > 0) backend_->upload(data, host, nbytes, device_);
}

void Queue::download(void* host, const void* data, size_t nbytes) {
  if (nbytes > 0) backend_->download(host, data, nbytes, device_);
}

void Queue::copy(void* to, const void* from, size_t nbytes) {
  if (nbytes > 0) std::memcpy(to, from, nbytes);
}

void Queue::move_rows(const RowMove& move) {
  auto* place = static_cast<std::byte*>(move.batch);
  for (size_t run = 0; run < move.runs && move.run_bytes > 0; ++run) {
    for (size_t row = 0; row < move.row_count; ++row, place += move.run_bytes) {
      std::byte* own = move.rows[row] + move.offset + run * move.run_bytes;
      std::memcpy(move.is_to_batch ? place : own, move.is_to_batch ? own : place, move.run_bytes);
    }
  }
}

std::shared_ptr<std::byte[]> Queue::allocate_staging(size_t nbytes) {
  return std::make_shared<std::byte[]>(nbytes);
}

}  // namespace revenant
