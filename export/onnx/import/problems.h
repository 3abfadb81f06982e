// All that keeps a model from running, gathered for one message. Internal.
#pragma once

#include <map>
#include <string>

namespace revenant::onnx {

class Problems {
 public:
  // Counts one occurrence of `what`, such as "operator Warble". The first `where` is kept.
  void add(const std::string& what, const std::string& where);
  bool has(const std::string& what) const { return problems_.contains(what); }
  bool empty() const { return problems_.empty(); }
  // Throws kUnsupported with the whole list, if there is anything in it.
  void throw_if_any() const;

 private:
  struct Tally {
    size_t count = 0;
    std::string where;
  };
  std::map<std::string, Tally> problems_;
};

}  // namespace revenant::onnx
