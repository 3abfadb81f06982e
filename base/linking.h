// Code that a program holds only if something in it asks for that code. Internal.
//
// Its callers reach it through if_linked(), which leaves the linker no reference to follow. The
// only one is in link_in(), so the linker drops the code unless a function that it keeps calls
// that.
#pragma once

#include <atomic>

namespace revenant {
namespace internal {

template <auto kAddress>
inline constinit std::atomic<decltype(kAddress)> linked_address{nullptr};

}  // namespace internal

// Makes these functions or objects available, on all threads and for good.
template <auto... kAddresses>
void link_in() noexcept {
  (internal::linked_address<kAddresses>.store(kAddresses, std::memory_order_relaxed), ...);
}

// The address, or null until link_in() has been called with it.
template <auto kAddress>
decltype(kAddress) if_linked() noexcept {
  return internal::linked_address<kAddress>.load(std::memory_order_relaxed);
}

}  // namespace revenant
