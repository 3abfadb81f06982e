#include <dlfcn.h>
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

namespace {

constexpr const char* kDoubling = "tests/embedding/libdoubling_plugin.so";
constexpr const char* kTripling = "tests/embedding/libtripling_plugin.so";

// The names in a shared library's dynamic symbol table, one to a line.
std::string dynamic_symbols(const char* path) {
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  const auto read = [&]<typename T>(T item, size_t offset) {
    return std::memcpy(&item, &bytes.at(offset), sizeof(T)), item;
  };
  const Elf64_Ehdr header = read(Elf64_Ehdr{}, 0);
  const auto section = [&](size_t index) {
    return read(Elf64_Shdr{}, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::string names;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    for (size_t at = 0; table.sh_type == SHT_DYNSYM && at < table.sh_size;
         at += sizeof(Elf64_Sym)) {
      names += &bytes.at(section(table.sh_link).sh_offset +
                         read(Elf64_Sym{}, table.sh_offset + at).st_name) +
               std::string("\n");
    }
  }
  return names;
}

TEST(Plugins, TwoShareAProcessAndKeepTheirOwnModelsAndState) {
  const auto open = [](const char* path) {
    void* library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    EXPECT_NE(library, nullptr) << dlerror();
    return reinterpret_cast<float (*)(float)>(dlsym(library, "process"));
  };
  const auto doubling = open(kDoubling);
  const auto tripling = open(kTripling);
  ASSERT_TRUE(doubling != nullptr && tripling != nullptr);
  EXPECT_EQ(doubling(1), 2);
  EXPECT_EQ(tripling(1), 3);
  EXPECT_EQ(doubling(10), 22);
  EXPECT_EQ(tripling(10), 33);
}

TEST(Plugins, ExportNothingOfRevenant) {
  const std::string names = dynamic_symbols(kDoubling);
  EXPECT_NE(names.find("\nprocess\n"), std::string::npos);
  const size_t leak = names.find("revenant");
  EXPECT_EQ(leak, std::string::npos) << names.substr(names.rfind('\n', leak), 600);
}

}  // namespace
