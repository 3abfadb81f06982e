// Advice to the operating system about memory. Where it takes none, these do nothing. Internal.
#pragma once

#include <cstddef>

namespace revenant {

// Asks for huge pages. `first` is aligned to one.
void prefer_huge_pages(void* first, size_t bytes) noexcept;

// Gives up the whole pages in a range of allocated memory. The range may still be written, but
// until then what it holds is unknown.
void discard_pages(void* first, size_t bytes) noexcept;

}  // namespace revenant
