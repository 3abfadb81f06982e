// Joins libzip's callbacks to C++. Internal.
#pragma once

#include <zip.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include "revenant/weights/file_io.h"

namespace revenant::zip {

// Something that libzip reads or writes. It must outlive the archive that uses it.
class Source {
 public:
  // Exceptions cannot pass through libzip, so they wait in `failure`.
  explicit Source(std::exception_ptr& failure) : failure_(failure) { zip_error_init(&error_); }
  virtual ~Source() { zip_error_fini(&error_); }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  zip_source_t* create() {
    zip_source_t* source = zip_source_function_create(&Source::call, this, nullptr);
    if (source == nullptr) throw std::bad_alloc();
    return source;
  }

 protected:
  // Answers any command but ZIP_SOURCE_ERROR.
  virtual int64_t serve(zip_source_cmd_t command, void* data, uint64_t length) = 0;

  static int64_t report_size(void* data, uint64_t size) {
    auto* stat = static_cast<zip_stat_t*>(data);
    zip_stat_init(stat);
    stat->size = size;
    stat->valid |= ZIP_STAT_SIZE;
    return sizeof(zip_stat_t);
  }

  int64_t seek(uint64_t& offset, uint64_t size, void* data, uint64_t length) {
    const int64_t target = zip_source_seek_compute_offset(offset, size, data, length, &error_);
    if (target < 0) return -1;
    offset = static_cast<uint64_t>(target);
    return 0;
  }

  int64_t fail_with(int code) {
    zip_error_set(&error_, code, 0);
    return -1;
  }

 private:
  static zip_int64_t call(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& self = *static_cast<Source*>(state);
    if (command == ZIP_SOURCE_ERROR) return zip_error_to_data(&self.error_, data, length);
    try {
      return self.serve(command, data, length);
    } catch (...) {
      self.failure_ = std::current_exception();
      return self.fail_with(ZIP_ER_INTERNAL);
    }
  }

  std::exception_ptr& failure_;
  zip_error_t error_{};
};

struct Closer {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* file) const { zip_fclose(file); }
};
using ArchiveHandle = std::unique_ptr<zip_t, Closer>;

// Throws what a source caught, if anything.
inline void rethrow_failure(std::exception_ptr& failure) {
  if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
}

// Null on failure, with the cause in `error`.
inline ArchiveHandle open_archive(Source& source, int flags, zip_error_t* error) {
  zip_source_t* handle = source.create();
  ArchiveHandle archive(zip_open_from_source(handle, flags, error));
  if (!archive) zip_source_free(handle);
  return archive;
}

}  // namespace revenant::zip
