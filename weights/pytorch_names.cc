#include "revenant/weights/pytorch_names.h"

#include <algorithm>
#include <unordered_set>

#include "revenant/weights/limits.h"

namespace revenant::pytorch {
namespace {

using pickle::as_compound;
using pickle::as_text;
using pickle::Compound;
using pickle::Value;
using Kind = Compound::Kind;
using Entries = std::vector<std::pair<Value, Value>>;

std::string tuple_text(const Compound& tuple, size_t depth);

// What Python's str() gives for a key.
std::string key_text(const Value& key, size_t depth = 0) {
  if (std::holds_alternative<const std::string*>(key)) {
    return depth == 0 ? std::string(as_text(key)) : text('\'', as_text(key), '\'');
  }
  if (const auto* integer = std::get_if<int64_t>(&key)) return text(*integer);
  if (const auto* flag = std::get_if<bool>(&key)) return *flag ? "True" : "False";
  if (const auto* real = std::get_if<double>(&key)) {
    const std::string digits = text(*real);
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  if (const Compound* compound = as_compound(key)) return tuple_text(*compound, depth + 1);
  return std::holds_alternative<std::monostate>(key) ? "None" : "?";
}

// An object, such as a member of an enum, is spelled as its class and arguments.
std::string tuple_text(const Compound& tuple, size_t depth) {
  kNestingLimit.check(depth);
  if (tuple.kind != Kind::kSequence) {
    return text(as_text(tuple.callee), key_text(tuple.arguments, depth));
  }
  std::string out = "(";
  for (const Value& item : tuple.items) {
    out += text(out.size() > 1 ? ", " : "", key_text(item, depth));
    kNameLimit.check(out.size());
  }
  return out + (tuple.items.size() == 1 ? ",)" : ")");
}

const std::vector<Value>& arguments_of(const Compound& object) {
  static const std::vector<Value> kNone;
  const Compound* arguments = as_compound(object.arguments);
  return arguments != nullptr ? arguments->items : kNone;
}

// The items of a list, tuple, deque or set, however its class pickles them.
const std::vector<Value>& items_of(const Compound& compound) {
  const std::vector<Value>& arguments = arguments_of(compound);
  if (!compound.items.empty() || arguments.empty()) return compound.items;
  const std::string_view name = as_text(compound.callee);
  const Compound* first = as_compound(arguments[0]);
  const bool takes_items = name.ends_with(".set") || name == "collections.deque" ||
                           name.starts_with("torch.return_types.");
  if (first != nullptr && takes_items) return first->items;
  // Little but a named tuple passes arguments to __new__.
  return compound.kind == Kind::kNew ? arguments : compound.items;
}

// The entries of a dict or of a subclass. Python 2 pickled an OrderedDict as a list of pairs.
Entries entries_of(const Compound& compound) {
  const std::vector<Value>& arguments = arguments_of(compound);
  const Compound* first = arguments.empty() ? nullptr : as_compound(arguments[0]);
  const std::string_view name = as_text(compound.callee);
  if (!compound.entries.empty() || first == nullptr) return compound.entries;
  if (name == "collections.Counter") return first->entries;
  Entries entries;
  if (name != "collections.OrderedDict") return entries;
  for (const Value& item : first->items) {
    const std::vector<Value>& pair = pickle::as_sequence(item, 2);
    entries.emplace_back(pair[0], pair[1]);
  }
  return entries;
}

// An object's __dict__, which comes first in a pair if the class has slots too.
Value attributes_of(const Compound& object) {
  const Compound* state = as_compound(object.state);
  const bool is_pair =
      state != nullptr && state->kind == Kind::kSequence && state->items.size() == 2;
  return is_pair ? state->items[0] : object.state;
}

bool is_module(const Compound& object) {
  return as_compound(pickle::lookup(attributes_of(object), "_parameters")) != nullptr &&
         as_compound(pickle::lookup(attributes_of(object), "_modules")) != nullptr;
}

// What a module's state_dict() would visit, in its order.
Entries members_of(const Compound& module) {
  const Value attributes = attributes_of(module);
  std::unordered_set<std::string_view> transient;
  if (const Compound* set =
          as_compound(pickle::lookup(attributes, "_non_persistent_buffers_set"))) {
    for (const Value& name : items_of(*set)) transient.insert(as_text(name));
  }
  Entries members;
  for (const std::string_view group : {"_parameters", "_buffers", "_modules"}) {
    const Compound* dict = as_compound(pickle::lookup(attributes, group));
    if (dict == nullptr) continue;
    for (const auto& entry : entries_of(*dict)) {
      if (group != "_buffers" || !transient.contains(as_text(entry.first)))
        members.push_back(entry);
    }
  }
  return members;
}

Entries children_of(const Compound& compound) {
  if (is_module(compound)) return members_of(compound);
  if (as_text(compound.callee).ends_with(".OptimizedModule") && !arguments_of(compound).empty()) {
    static const std::string kOriginal = "_orig_mod";  // What torch.compile wrapped.
    return {{&kOriginal, arguments_of(compound)[0]}};
  }
  Entries children = entries_of(compound);
  if (compound.kind == Kind::kSet || as_text(compound.callee).ends_with(".set")) return children;
  int64_t position = 0;
  for (const Value& item : items_of(compound)) children.emplace_back(position++, item);
  return children;
}

class Walker {
 public:
  Walker(const std::string& root_name, TensorBuilder& builder)
      : root_name_(root_name), builder_(builder) {}

  // Whether a tensor was found.
  bool visit(const Value& value) {
    const Compound* compound = as_compound(value);
    if (compound == nullptr || closed_.contains(compound)) return false;
    if (is_tensor(*compound)) {
      builder_.add(path(), *compound);
      return true;
    }
    closed_.insert(compound);
    const bool found = visit_children(*compound);
    if (found) closed_.erase(compound);
    return found;
  }

  std::vector<std::string> passed_over;

 private:
  bool visit_children(const Compound& compound) {
    const Entries children = children_of(compound);
    kValueLimit.check(steps_ += children.size() + attribute_count(compound));
    if (children.empty() && !is_module(compound)) {
      // A file that is one object, such as a dataclass, can only mean its attributes.
      if (keys_.empty() && visit_root_attributes(compound)) return true;
      return look_inside(compound);
    }
    // Quantised modules keep their weights outside their parameters.
    const bool is_quantized =
        as_text(compound.callee).find(".quantized.") != std::string_view::npos;
    if (is_quantized && look_inside(compound)) return true;
    bool found = false;
    for (const auto& [key, child] : children) {
      keys_.push_back(key);
      kNestingLimit.check(keys_.size());
      found |= visit(child);
      keys_.pop_back();
    }
    return found;
  }

  static size_t attribute_count(const Compound& object) {
    const Compound* attributes = as_compound(attributes_of(object));
    return attributes != nullptr ? attributes->entries.size() : 0;
  }

  bool visit_root_attributes(const Compound& object) {
    const Compound* attributes = as_compound(attributes_of(object));
    return attributes != nullptr && attributes->kind == Kind::kDict && visit(attributes_of(object));
  }

  // Notes an inert object that holds tensors. Packed quantised weights are such objects, and must
  // not go missing silently.
  bool look_inside(const Compound& object) {
    bool holds_tensor = false;
    std::vector<const Compound*> pending = {&object};
    const auto follow = [&](const Value& value) {
      const Compound* next = as_compound(value);
      if (next != nullptr && (is_tensor(*next) || searched_.insert(next).second))
        pending.push_back(next);
    };
    while (!pending.empty()) {
      const Compound& next = *pending.back();
      pending.pop_back();
      if (is_quantized_tensor(next)) {
        builder_.add(path(), next);
        return true;
      }
      if (is_tensor(next)) {
        holds_tensor = true;
        continue;
      }
      for (const Value& value : {next.arguments, next.state}) follow(value);
      for (const Value& item : next.items) follow(item);
      for (const auto& entry : next.entries) follow(entry.second);
    }
    if (holds_tensor && passed_over.size() < kMostNotes) {
      const std::string_view type = object.kind == Kind::kSet ? "set" : as_text(object.callee);
      passed_over.push_back(text(quote(path()), " (", printable(type), ")"));
    }
    return false;
  }

  std::string path() const {
    if (keys_.empty()) return root_name_;
    std::string name;
    for (const Value& key : keys_) {
      if (&key != keys_.data()) name += '.';
      name += key_text(key);
      kNameLimit.check(name.size());
    }
    return name;
  }

  static constexpr size_t kMostNotes = 1000;

  const std::string& root_name_;
  TensorBuilder& builder_;
  std::vector<Value> keys_;
  // Containers that are being visited, which breaks cycles, or that are known to hold no tensor.
  std::unordered_set<const Compound*> closed_;
  std::unordered_set<const Compound*> searched_;
  uint64_t steps_ = 0;
};

}  // namespace

std::vector<std::string> name_tensors(const Value& root, const std::string& root_name,
                                      TensorBuilder& builder) {
  Walker walker(root_name, builder);
  walker.visit(root);
  return walker.passed_over;
}

}  // namespace revenant::pytorch
