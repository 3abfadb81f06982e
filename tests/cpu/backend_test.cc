#include "revenant/cpu/backend.h"

#include <cstdint>
#include <cstring>

#include "gtest/gtest.h"
#include "revenant/base/error.h"

namespace revenant::cpu {
namespace {

TEST(CpuBackend, AlignsEveryAllocation) {
  const auto backend = make_backend();
  for (size_t nbytes = 0; nbytes < 300; ++nbytes) {
    void* data = backend->allocate(nbytes, kCpu);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0U);
    std::memset(data, 0xFF, nbytes);
    backend->deallocate(data, nbytes, kCpu);
  }
}

TEST(CpuBackend, ReportsThatMemoryRanOut) {
  try {
    make_backend()->allocate(SIZE_MAX - 8, kCpu);
    FAIL() << "no error";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kLimit);
  }
}

}  // namespace
}  // namespace revenant::cpu
