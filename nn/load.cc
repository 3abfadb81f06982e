#include "revenant/nn/load.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "revenant/base/file_io.h"
#include "revenant/weights/parameter_pieces.h"

namespace revenant::nn {
namespace {

// The length of what DataParallel or torch.compile put at the start of `name`.
size_t wrapper_length(std::string_view name) {
  for (const std::string_view wrapper : {"module.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) return wrapper.size();
  }
  return 0;
}

std::string_view without_leading_wrappers(std::string_view name) {
  while (const size_t length = wrapper_length(name)) name.remove_prefix(length);
  return name;
}

// A child can be wrapped too.
std::string without_wrappers(std::string_view name) {
  std::string plain;
  while (!(name = without_leading_wrappers(name)).empty()) {
    const size_t length = std::min(name.find('.'), name.size() - 1) + 1;
    plain += name.substr(0, length);
    name.remove_prefix(length);
  }
  return plain;
}

// Turns the file's names, less their prefix, into the module's.
class Matcher {
 public:
  Matcher(const Module& module, const LoadWeightsOptions& options) : rename_(options.rename) {
    for (const auto& [name, tensor] : module.state_dict()) {
      wanted_.insert(name);
      const auto [found, is_new] = by_plain_name_.emplace(without_wrappers(name), name);
      if (!is_new) found->second.clear();  // Only exact names can tell these apart.
    }
    for (const auto& [name, tensor] : module.named_parameters()) {
      parameters_.insert(name);
      longest_parameter_ = std::max(longest_parameter_, name.size());
    }
  }

  bool wants(const std::string& name) const { return wanted_.contains(name); }

  std::string translate(std::string_view rest) const {
    std::string name =
        rename_ ? rename_(std::string(without_leading_wrappers(rest))) : std::string(rest);
    return match(name);
  }

  // The module's tensor that a translated name is, or the parameter that it is a piece of.
  std::optional<PieceName> owner_of(const std::string& translated) const {
    if (wants(translated)) return PieceName{translated, ""};
    std::optional<PieceName> split = split_piece_name(translated, [&](std::string_view name) {
      return name.size() <= longest_parameter_ + kRoomForWrappers &&
             parameters_.contains(match(std::string(name)));
    });
    if (split) split->parameter = match(split->parameter);
    return split;
  }

 private:
  // Bounds the work that a very long name causes.
  static constexpr size_t kRoomForWrappers = 100;

  std::string match(const std::string& name) const {
    if (wants(name)) return name;
    const auto found = by_plain_name_.find(without_wrappers(name));
    if (found != by_plain_name_.end() && !found->second.empty()) return found->second;
    return std::string(without_leading_wrappers(name));
  }

  const std::function<std::string(const std::string&)>& rename_;
  std::unordered_set<std::string> parameters_;
  size_t longest_parameter_ = 0;
  std::unordered_set<std::string> wanted_;
  std::unordered_map<std::string, std::string> by_plain_name_;
};

std::vector<std::string> names_in(const TensorFile& file) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : file.tensors()) names.push_back(name);
  for (const auto& [name, reason] : file.unusable()) names.push_back(name);
  return names;
}

// The prefixes under which the most of the module's names are found.
std::vector<std::string> best_prefixes(const TensorFile& file, const Matcher& matcher) {
  std::map<std::string, std::unordered_set<std::string>> matches;
  size_t best = 0;
  for (const std::string& name : names_in(file)) {
    for (size_t start = 0; start < name.size();
         start = std::min(name.find('.', start), name.size()) + 1) {
      auto owner = matcher.owner_of(matcher.translate(std::string_view(name).substr(start)));
      if (!owner || !owner->is_known()) continue;
      auto& found = matches[name.substr(0, start)];
      found.insert(std::move(owner->parameter));
      best = std::max(best, found.size());
    }
  }
  std::vector<std::string> prefixes;
  for (const auto& [prefix, found] : matches) {
    if (found.size() == best) prefixes.push_back(prefix);
  }
  // "model." and "model.module." are one candidate, and the longer leaves out more of the rest.
  const std::unordered_set<std::string> tied(prefixes.begin(), prefixes.end());
  std::erase_if(prefixes, [&](const std::string& prefix) {
    return tied.contains(prefix + "module.") || tied.contains(prefix + "_orig_mod.");
  });
  return prefixes;
}

std::string choose_prefix(const TensorFile& file, const Matcher& matcher,
                          const std::optional<std::string>& given) {
  if (!given) {
    const std::vector<std::string> prefixes = best_prefixes(file, matcher);
    if (prefixes.size() <= 1) return prefixes.empty() ? "" : prefixes[0];
    refuse("it holds ", prefixes.size(),
           " sets of weights that fit the module: ", quote_all(prefixes),
           ". Choose one, as in {.prefix = \"", printable(prefixes.back()), "\"}.");
  }
  if (given->empty()) return "";
  const std::vector<std::string> names = names_in(file);
  for (const std::string& prefix : {*given + '.', *given}) {
    if (std::ranges::any_of(names, [&](const auto& name) { return name.starts_with(prefix); }))
      return prefix;
  }
  const std::vector<std::string> fitting = best_prefixes(file, matcher);
  refuse("no name starts with the prefix ", quote(*given), ".",
         fitting.empty() ? "" : text(" These fit the module: ", quote_all(fitting), "."));
}

// `prefix` less the "module." at its end. A wrapper such as weight drop keeps its pieces out there.
std::string_view outside_wrapper(std::string_view prefix) {
  constexpr std::string_view kWrapper = "module.";
  if (prefix.ends_with(kWrapper)) prefix.remove_suffix(kWrapper.size());
  return prefix;
}

struct Selection {
  std::map<std::string, std::vector<Piece>> wanted;  // By the module's names.
  NamedTensors unexpected;  // Only their names matter, so they are never read.
};

Selection select_tensors(const TensorFile& file, const Matcher& matcher,
                         const std::string& prefix) {
  Selection selection;
  std::unordered_map<std::string, std::string_view> sources;
  // Gives whether the module needs the tensor.
  const auto select = [&](const std::string& name, const Tensor& fake) {
    const bool is_inside = name.starts_with(prefix);
    const std::string_view start = is_inside ? prefix : outside_wrapper(prefix);
    if (!name.starts_with(start)) return false;
    const std::string translated = matcher.translate(std::string_view(name).substr(start.size()));
    const std::optional<PieceName> owner = matcher.owner_of(translated);
    if (translated.empty() || (!is_inside && (!owner || owner->suffix.empty()))) return false;
    const auto [first, is_new] = sources.emplace(translated, name);
    if (!is_new)
      refuse(quote(first->second), " and ", quote(name), " both stand for ", quote(translated));
    if (owner) {
      selection.wanted[owner->parameter].push_back({name, owner->suffix, fake});
    } else {
      selection.unexpected.emplace_back(translated, fake);
    }
    return owner.has_value();
  };
  for (const auto& [name, fake] : file.tensors()) select(name, fake);
  for (const auto& [name, reason] : file.unusable()) {
    if (select(name, Tensor(Storage::fake(0), kFloat32, {0})))
      fail(ErrorKind::kUnsupported, quote(name), " ", reason);
  }
  // On fakes this only checks, so nothing is read from a file that will be refused.
  for (const auto& [name, pieces] : selection.wanted) join_pieces(name, pieces);
  return selection;
}

// Whole tensors are read together, to keep what they share. Pieces are read for one parameter at a
// time, so that they are never all in memory beside the results.
NamedTensors read_wanted(const TensorFile& file, const Selection& selection) {
  NamedTensors whole;
  NamedTensors state;
  for (auto [name, pieces] : selection.wanted) {
    if (pieces.size() == 1) {
      whole.emplace_back(name, pieces[0].tensor);
      continue;
    }
    for (Piece& piece : pieces)
      piece.tensor = file.read(NamedTensors{{piece.stored_name, piece.tensor}})[0].second;
    state.emplace_back(name, join_pieces(name, pieces));
  }
  for (auto& entry : file.read(whole)) state.push_back(std::move(entry));
  return state;
}

}  // namespace

LoadReport load(Module& module, const std::filesystem::path& path,
                const LoadWeightsOptions& options) {
  return load(module, TensorFile(path), options);
}

LoadReport load(Module& module, const TensorFile& file, const LoadWeightsOptions& options) {
  const Matcher matcher(module, options);
  const Selection selection = in_file(file.path(), [&] {
    return select_tensors(file, matcher, choose_prefix(file, matcher, options.prefix));
  });
  NamedTensors state = read_wanted(file, selection);
  state.insert(state.end(), selection.unexpected.begin(), selection.unexpected.end());
  return in_file(file.path(),
                 [&] { return module.load_state_dict(state, {.strict = options.strict}); });
}

}  // namespace revenant::nn
