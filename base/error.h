#pragma once

#include <stdexcept>
#include <string>

namespace revenant {

// What went wrong, for callers that react to some failures.
enum class ErrorKind {
  kArgument,     // A wrong shape, dtype, name or value.
  kFake,         // Something needed the bytes of a fake tensor.
  kSymbolic,     // Something needed the value of a symbolic size.
  kGuard,        // The inputs are not ones that the program was exported for.
  kUnsupported,  // Valid, but beyond what Revenant does.
  kFormat,       // A file is damaged, or is not what it should be.
  kIo,           // The operating system could not read or write a file.
  kDevice,       // A device is missing or failed.
  kLimit,        // Memory ran out, or a limit or budget was passed.
};

// The one exception type. Its message says where, what and what to do next.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace revenant
