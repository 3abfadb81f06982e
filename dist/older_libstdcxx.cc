// What our compiler's code calls in libstdc++ but an older distribution's libstdc++ lacks. With
// these in the archive, a plug-in loads in a host that has loaded the older one already.
// They are weak, and give way to a libstdc++ that is linked statically.
#include <cxxabi.h>

#include <exception>
#include <ios>
#include <string>

#if _GLIBCXX_RELEASE >= 13
template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);
#endif

// From GCC 13 on, libstdc++ constructs std::cout and its siblings when it loads, and <iostream>
// only names this symbol to ask for such a libstdc++. An older one leaves that to its users.
[[gnu::weak]] void require_standard_streams() asm("_ZSt21ios_base_library_initv");
void require_standard_streams() {}
[[gnu::init_priority(101)]] static const std::ios_base::Init kStandardStreams;

// Called when an exception meets `noexcept`. Catching it first lets the terminate handler print it.
extern "C" [[noreturn, gnu::weak]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
