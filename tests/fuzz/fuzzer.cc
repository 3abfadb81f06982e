// libFuzzer's entry points. Usage: fuzzer --target=NAME CORPUS_FOLDER [libFuzzer's flags]
// The target's seeds are added to the folder. Given files instead, it runs each of them.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "revenant/base/text.h"
#include "revenant/tests/fuzz/targets.h"

namespace {

const revenant::fuzz::Target* target = nullptr;

std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const revenant::fuzz::Target& known : revenant::fuzz::targets()) {
    if (*argc > 2 && (*argv)[1] == revenant::text("--target=", known.name)) target = &known;
  }
  if (target == nullptr) {
    std::cerr << "usage: fuzzer --target=NAME CORPUS_FOLDER [FLAG]...\nThe names are:";
    for (const revenant::fuzz::Target& known : revenant::fuzz::targets())
      std::cerr << ' ' << known.name;
    std::cerr << '\n';
    std::exit(2);
  }
  const std::filesystem::path corpus = (*argv)[2];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int count = 0;
  for (const std::string& seed : target->seeds())
    std::ofstream(corpus / revenant::text("seed-", count++), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    target->run(as_text(data, size));
  } catch (const revenant::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 3 != 0) {
    const std::string changed = target->mutate(as_text(data, size), random);
    if (changed.size() <= max_size && changed != as_text(data, size))
      return std::ranges::copy(changed, data).out - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
