// What the command shows to people.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace revenant::cli {

// Columns of text. Control characters in cells are escaped.
class Table {
 public:
  // A heading that starts with '>' is that of a right-aligned column.
  explicit Table(std::vector<std::string> headings);

  void add(const std::vector<std::string>& cells);
  // To standard output.
  void print() const;

 private:
  std::vector<bool> align_right_;
  std::vector<std::vector<std::string>> rows_;
};

// A percentage on standard error, shown only on a terminal and only once the work proves long.
class Progress {
 public:
  explicit Progress(std::string label);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(int64_t done, int64_t total);

 private:
  std::string label_;
  bool is_terminal_;
  bool is_shown_ = false;
  std::chrono::steady_clock::time_point next_update_;
};

// A line on standard error that is no failure.
void note(std::string_view message);

// "1,234,567".
std::string with_commas(int64_t number);

// "1 tensor" or "2 tensors".
std::string count_of(int64_t count, std::string_view noun);

// With this many digits after the point, or this many significant ones.
std::string fixed(double number, int decimals);
std::string rounded(double number, int digits = 3);

}  // namespace revenant::cli
