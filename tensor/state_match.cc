#include "revenant/tensor/state_match.h"

#include <cstring>
#include <map>
#include <set>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant {
namespace {

constexpr size_t kMostListed = 200;

bool fits(const Tensor& expected, const Tensor& given) {
  return same_shape(expected.sizes(), given.sizes()) &&
         (expected.dtype() == given.dtype() ||
          (is_floating_point(expected.dtype()) && is_floating_point(given.dtype())));
}

bool same_values(const Tensor& a, const Tensor& b, DType dtype) {
  if (a.is_same(b) || a.is_fake() || b.is_fake() || a.numel().same_as(0)) return true;
  const RealMode real;
  const Tensor left = a.to(kCpu).to(dtype).contiguous();
  const Tensor right = b.to(kCpu).to(dtype).contiguous();
  return std::memcmp(left.data_ptr(), right.data_ptr(),
                     static_cast<size_t>(left.nbytes().value())) == 0;
}

// Batch norm's counter, which only training reads, and which many checkpoints lack.
bool is_batch_counter(std::string_view name) {
  return name.substr(name.rfind('.') + 1) == "num_batches_tracked";
}

[[noreturn]] void report(const StateMatch& match, bool strict, std::vector<std::string> problems) {
  for (size_t i = 0; strict && i < match.missing.size(); ++i) {
    const std::string near =
        i < kMostListed ? nearest_name(match.missing[i], match.unexpected) : "";
    problems.push_back(text("missing ", quote(match.missing[i]),
                            near.empty() ? "" : text(" (is it ", quote(near), "?)")));
  }
  for (size_t i = 0; strict && i < match.unexpected.size(); ++i) {
    problems.push_back(text("unexpected ", quote(match.unexpected[i])));
  }
  std::string message = "the weights do not fit:";
  for (size_t i = 0; i < std::min(problems.size(), kMostListed); ++i)
    message += "\n  " + problems[i];
  if (problems.size() > kMostListed)
    message += text("\n  and ", problems.size() - kMostListed, " more");
  refuse(message);
}

}  // namespace

bool SamenessKey::operator==(const SamenessKey&) const = default;
std::strong_ordering SamenessKey::operator<=>(const SamenessKey&) const = default;

SamenessKey sameness_key(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const TensorMeta& meta = meta_of(tensor);
  return {tensor.storage().id(), meta.dtype, meta.offset.value(), to_ints(meta.sizes),
          to_ints(meta.strides)};
}

StateMatch match_state(const NamedTensors& expected, const NamedTensors& given, bool strict,
                       const std::vector<std::string>& optional) {
  std::map<std::string_view, const Tensor*> slots;
  for (const auto& [name, tensor] : expected) slots.emplace(name, &tensor);

  StateMatch match;
  std::vector<std::string> problems;
  std::map<SamenessKey, const NamedTensors::value_type*> offered;
  for (const auto& entry : given) {
    const auto& [name, value] = entry;
    const auto slot = slots.find(name);
    if (slot == slots.end()) {
      match.unexpected.push_back(name);
      continue;
    }
    const Tensor& target = *slot->second;
    const auto* first = offered.emplace(sameness_key(target), &entry).first->second;
    if (!fits(target, value)) {
      problems.push_back(
          text(quote(name), " is ", meta_of(value), ", but must be ", meta_of(target)));
    } else if (fits(target, first->second) && !same_values(first->second, value, target.dtype())) {
      problems.push_back(text(quote(first->first), " and ", quote(name),
                              " are tied, but are given different values"));
    }
  }
  const std::set<std::string_view> may_lack(optional.begin(), optional.end());
  for (const auto& [name, tensor] : expected) {
    const auto found = offered.find(sameness_key(tensor));
    match.values.push_back(found == offered.end() ? Tensor() : found->second->second);
    if (found != offered.end() || may_lack.contains(name)) continue;
    if (!is_batch_counter(name)) {
      match.missing.push_back(name);
    } else if (tensor.is_fake()) {
      const RealMode real;
      match.values.back() = zeros(tensor.sizes(), tensor.dtype());
    }
  }
  if (!problems.empty() || (strict && !(match.missing.empty() && match.unexpected.empty()))) {
    report(match, strict, std::move(problems));
  }
  return match;
}

}  // namespace revenant
