// Zip archives, as PyTorch and numpy write them: members are stored or deflated. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "revenant/base/file_io.h"

namespace revenant::zip {

struct Member {
  std::string name;
  uint64_t size = 0;
  uint64_t position = 0;
};

// Copies share the open archive, and serve one thread at a time.
class Archive {
 public:
  explicit Archive(const InputFile& file);

  // Its files, without folders and the extras that macOS adds.
  const std::vector<Member>& members() const;
  // Reads a member from `start` on. The first read checks the whole member's checksum.
  ReadBytes reader(const Member& member, uint64_t start = 0) const;
  // A whole member, checked.
  std::string read_text(const Member& member) const;
  // Up to `count` bytes from a member's start, unchecked.
  std::string peek(const Member& member, uint64_t count) const;

 private:
  class Body;
  std::shared_ptr<Body> body_;
};

// Gives a member's next piece, which stays valid until the next call; an empty one at the end.
using NextPiece = std::function<std::span<const std::byte>()>;

struct NewMember {
  std::string name;
  uint64_t size = 0;
  std::function<NextPiece()> open;
};

// Writes the members uncompressed. Only one is open at a time, and no time of day is recorded.
void write(AtomicFile& file, const std::vector<NewMember>& members);

}  // namespace revenant::zip
