// A graph from JSON.
#include <algorithm>
#include <limits>
#include <unordered_map>

#include "revenant/base/file_io.h"
#include "revenant/export/rvn/format.h"
#include "revenant/weights/limits.h"

namespace revenant::rvn {
namespace {

EnumValue enum_from(const Json& json, EnumNames names) {
  if (const std::optional<EnumValue> value = value_named(names, json.string())) return *value;
  bad_format("expected one of ", names, ", but found ", quote(json.string()));
}

// JSON has no numbers for infinity and NaN, so they are written as strings.
double real_from(const Json& json) {
  if (!json.is<std::string>()) return json.number();
  const std::string& word = json.string();
  if (word == "inf") return std::numeric_limits<double>::infinity();
  if (word == "-inf") return -std::numeric_limits<double>::infinity();
  if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
  bad_format("expected one of [inf, -inf, nan], but found ", quote(word));
}

ValueId id_from(const Json& json) {
  const int64_t id = json.integer();
  if (id < kAbsent || id > INT32_MAX) bad_format("there is no value ", id);
  return static_cast<ValueId>(id);
}

// Reads numbers and expressions over the file's symbols.
class Sizes {
 public:
  explicit Sizes(const Json& symbols) {
    for (const auto& [name, fields] : symbols.object()) {
      DimRange range{.min = fields.at("min").integer()};
      if (const Json* max = fields.find("max")) range.max = max->integer();
      if (const Json* example = fields.find("example")) range.example = example->integer();
      symbols_.emplace(name, Dim(name, range));
    }
  }

  Dim dim(const Json& json) {
    if (!json.is<std::string>()) return json.integer();
    const auto parsed = parsed_.find(json.string());
    if (parsed != parsed_.end()) return parsed->second;
    return parsed_[json.string()] = symbolic::parse_dim(json.string(), [&](std::string_view name) {
             const auto symbol = symbols_.find(name);
             if (symbol == symbols_.end())
               bad_format("the symbol ", quote(name), " is not declared");
             return symbol->second;
           });
  }

  Shape shape(const Json& json) {
    return json.items([&](const Json& item) { return dim(item); });
  }

 private:
  std::map<std::string, Dim, std::less<>> symbols_;
  std::unordered_map<std::string, Dim> parsed_;
};

class AttributeReader : public FieldVisitor {
 public:
  AttributeReader(const Json& attributes, Sizes& sizes) : attributes_(attributes), sizes_(sizes) {}

  // Ignoring an attribute would change the results silently.
  void refuse_unknown() const {
    for (const auto& [name, value] : attributes_.object()) {
      if (std::ranges::count(known_, name) == 0) {
        fail(ErrorKind::kUnsupported, "the attribute ", quote(name),
             " is unknown. A newer Revenant may have written the file.");
      }
    }
  }

 private:
  void visit(std::string_view name, AttributeValue& value) override {
    if (const Json* json = attributes_.find(name)) {
      known_.push_back(name);
      std::visit([&](auto& field) { read(*json, field); }, value);
    }
  }

  static void read(const Json& json, bool& field) { field = json.boolean(); }
  static void read(const Json& json, int64_t& field) { field = json.integer(); }
  static void read(const Json& json, std::string& field) { field = json.string(); }
  static void read(const Json& json, double& field) { field = real_from(json); }
  void read(const Json& json, Dim& field) { field = sizes_.dim(json); }
  template <typename T>
  void read(const Json& json, std::vector<T>& field) {
    field.clear();
    for (const Json& item : json.array()) read(item, field.emplace_back());
  }

  const Json& attributes_;
  Sizes& sizes_;
  std::vector<std::string_view> known_;
};

Op op_from(const std::string& name, const Json& attributes, Sizes& sizes) {
  const OpType* type = op_type(name);
  if (type == nullptr) {
    fail(ErrorKind::kUnsupported, "the op ", quote(name),
         " is unknown. A newer Revenant may have written the file.");
  }
  try {
    AttributeReader reader(attributes, sizes);
    Op op(*type, reader);
    reader.refuse_unknown();
    return op;
  } catch (const Error& error) {
    rethrow_in(name, error);
  }
}

std::vector<graph::Node> nodes_from(const Json& json, Sizes& sizes) {
  constexpr size_t kFirstBlock = 5;
  return json.items([&](const Json& item) {
    const Json::Array& fields = fields_of(item, kFirstBlock, SIZE_MAX, "a node");
    graph::Node node{.op = op_from(fields[0].string(), fields[1], sizes),
                     .operands = fields[2].items(id_from),
                     .results = fields[3].items(id_from),
                     .origin = fields[4].string()};
    for (const Json& block : std::span(fields).subspan(kFirstBlock)) {
      node.blocks.push_back({block.at("inputs").items(id_from),
                             nodes_from(block.at("nodes"), sizes),
                             block.at("outputs").items(id_from)});
    }
    return node;
  });
}

graph::Value value_from(const Json& json, Sizes& sizes) {
  const Json::Array& fields = fields_of(json, 2, 3, "a value");
  graph::Value value{.dtype = enum_from(fields[0], enum_names(DType{})).as<DType>()};
  if (fields.size() > 2) value.label = fields[2].string();
  if (fields[1].is_null()) return value;
  kRankLimit.check(fields[1].array().size());
  value.sizes = sizes.shape(fields[1]);
  for (const Dim& size : *value.sizes) {
    if (!size.is_symbolic() && size < 0)
      bad_format("the shape ", *value.sizes, " has a negative size");
  }
  return value;
}

}  // namespace

const Json::Array& fields_of(const Json& json, size_t least, size_t most, std::string_view what) {
  const Json::Array& fields = json.array();
  if (fields.size() < least || fields.size() > most)
    bad_format(what, " has ", fields.size(), " fields");
  return fields;
}

graph::Graph read_graph(const Json& json,
                        const std::function<Tensor(const Json&, bool is_constant)>& read_tensor) {
  Sizes sizes(json.at("symbols"));
  graph::Graph graph;
  graph.device = parse_device(json.at("device").string());
  for (const auto& [key, value] : json.at("metadata").object())
    graph.metadata[key] = value.string();
  graph.values = json.at("values").items([&](const Json& item) { return value_from(item, sizes); });
  graph.nodes = nodes_from(json.at("nodes"), sizes);
  graph.inputs = json.at("inputs").items([](const Json& item) {
    return graph::Input{item.at("name").string(), id_from(item.at("value")),
                        item.at("on_host").boolean(), id_from(item.at("written"))};
  });
  graph.outputs = json.at("outputs").items([](const Json& item) {
    return graph::Output{item.at("name").string(), id_from(item.at("value"))};
  });
  graph.weights = json.at("weights").items([&](const Json& item) {
    const Json::Array& fields = fields_of(item, 4, 4, "a weight");
    const auto kind = enum_from(fields[1], kWeightKinds).as<graph::Weight::Kind>();
    return graph::Weight{id_from(fields[0]), kind,
                         fields[2].items([](const Json& name) { return name.string(); }),
                         read_tensor(fields[3], kind == graph::Weight::Kind::kConstant)};
  });
  graph.states = json.at("states").items([&](const Json& item) {
    const Json& initial = item.at("initial");
    graph::State state{item.at("name").string(), item.at("next_name").string(),
                       id_from(item.at("value")), id_from(item.at("next")),
                       initial.is_null() ? Tensor() : read_tensor(initial, false)};
    if (const Json* growth = item.find("growth"))
      state.growth = {static_cast<size_t>(growth->at("axis").integer()),
                      growth->at("bound").integer()};
    return state;
  });
  graph.guards = json.at("guards").items([&](const Json& item) {
    const Json::Array& fields = fields_of(item, 3, 3, "a guard");
    return symbolic::Guard{sizes.dim(fields[0]),
                           enum_from(fields[1], kRelations).as<symbolic::Relation>(),
                           sizes.dim(fields[2])};
  });
  if (const Json* streaming = json.find("streaming")) {
    const Json::Array& fields = fields_of(*streaming, 3, 3, "a streamed input");
    graph.streaming = {fields[0].string(), fields[1].integer(), fields[2].integer()};
  }
  return graph;
}

}  // namespace revenant::rvn
