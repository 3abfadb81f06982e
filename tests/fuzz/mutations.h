// Changes that keep an input's syntax, and so reach the code behind its parser.
#pragma once

#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <string_view>

namespace revenant::fuzz {

template <typename Range>
auto any_of(const Range& items, std::mt19937& random) {
  return items[random() % std::size(items)];
}

// Mostly small, and otherwise at the edge of some integer type.
int64_t awkward_integer(std::mt19937& random);

// Replaces one number or word with an awkward number, or with another word of the text.
std::string mutate_text(std::string_view input, std::mt19937& random);

// The same in a .nam file, but seldom among its weights, which are most of its words.
std::string mutate_nam(std::string_view input, std::mt19937& random);

// Changes, removes or repeats one field of an ONNX model.
std::string mutate_onnx(std::string_view input, std::mt19937& random);

}  // namespace revenant::fuzz
