#include "revenant/graph/streaming/stage_set.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph::streaming {

StageSet::StageSet(Offline& offline, const Passages& passages)
    : offline_(offline),
      passages_(passages),
      pipeline_{offline.time},
      ticks_(offline.time.name(), {.min = 1}) {
  std::vector<symbolic::Symbol> symbols;
  for (const Input& input : offline.graph.inputs) {
    for (const Dim& size : offline.sizes(input.value)) symbolic::collect_symbols(size, symbols);
  }
  for (const symbolic::Symbol& symbol : symbols) {
    if (symbol.name != offline.time.name()) symbols_.emplace_back(symbol.name, symbol.range);
  }
  for (const Weight& weight : offline.graph.weights) weights_[weight.value] = weight.tensor;
  for (const Node& node : offline.graph.nodes) {
    for (const ValueId id : node.results) producers_[id] = &node;
  }
}

Pipeline StageSet::finish() {
  for (size_t i = 0; i < builders_.size(); ++i) {
    stage(i).graph = builders_[i].finish();
    stage(i).graph.device = offline_.graph.device;
    remove_dead_code(stage(i).graph);
    verify(stage(i).graph);
  }
  return std::move(pipeline_);
}

size_t StageSet::add_stage(Stage::When when, const Rate& rate) {
  pipeline_.stages.push_back({.when = when, .rate = rate, .cause = name_of(node_)});
  Shape sizes{0, ticks_};
  sizes.insert(sizes.end(), symbols_.begin(), symbols_.end());
  builders_.emplace_back().input("sizes", {kFloat32, std::move(sizes)});
  return builders_.size() - 1;
}

Builder& StageSet::builder(size_t stage) {
  builders_[stage].set_origin(node_.origin);
  return builders_[stage];
}

Term StageSet::dims(size_t stage, const Shape& values) {
  return {&builder(stage), builder(stage).add(ops::Sizes{values}, {})};
}

Term StageSet::add_input(size_t index, const Port& port, const TensorMeta& meta) {
  stage(index).inputs.push_back(port);
  return {&builder(index),
          builder(index).input(text("in", stage(index).inputs.size()), {meta.dtype, meta.sizes})};
}

void StageSet::add_output(size_t index, const Port& port, Term value) {
  stage(index).outputs.push_back(port);
  builder(index).output(text("out", stage(index).outputs.size()), value.id);
}

size_t StageSet::add_cell(const TensorMeta& meta) {
  pipeline_.cells.push_back(meta);
  return pipeline_.cells.size() - 1;
}

TensorMeta StageSet::settled_meta(ValueId value) {
  return TensorMeta::dense(offline_.fact(value).meta.dtype,
                           offline_.settle(offline_.sizes(value), node_));
}

void StageSet::set_cell(ValueId value, size_t cell, size_t writer) {
  cells_[value] = {cell, writer};
}

std::optional<size_t> StageSet::home(ValueId value) const {
  const auto found = homes_.find(value);
  return found == homes_.end() ? std::nullopt : std::optional(found->second);
}

void StageSet::set_home(ValueId value, size_t stage, Term term) {
  homes_[value] = stage;
  fetched_[{stage, value, ""}] = term;
}

std::pair<size_t, size_t> StageSet::cell_of(ValueId value) {
  if (!cells_.contains(value)) {
    const size_t writer = home(value).value_or(Pipeline::kStartStage);
    const size_t cell = add_cell(settled_meta(value));
    add_output(writer, {Port::Kind::kCell, cell}, fetch(writer, value));
    set_cell(value, cell, writer);
  }
  return cells_.at(value);
}

Term StageSet::known(size_t stage, ValueId value, const Shape& values) {
  const TensorMeta& meta = offline_.fact(value).meta;
  const Term list = dims(stage, values);
  return (meta.rank() == 1 ? list : list.then(ops::Reshape{}, {dims(stage, meta.sizes)}))
      .to(meta.dtype);
}

Term StageSet::fetch(size_t index, ValueId value, const Dim& places) {
  const Role& role = passages_.role(value);
  const auto key = [&](ValueId id) {
    return std::tuple(index, id, role.has_frames() ? text(places) : "");
  };
  if (const auto found = fetched_.find(key(value)); found != fetched_.end()) return found->second;
  const Fact& fact = offline_.fact(value);
  Builder& out = builder(index);
  Term& term = fetched_[key(value)];
  if (weights_.contains(value) || fact.constant.defined()) {
    term = {&out, out.constant(weights_.contains(value) ? weights_.at(value) : fact.constant)};
  } else if (fact.meta.values) {
    term = known(index, value, offline_.settle(*fact.meta.values, node_));
  } else if (!producers_.contains(value) || home(value) || role.kind == Role::Kind::kTail) {
    const auto [cell, writer] = cell_of(value);
    if (writer != index) stage(index).after.push_back(writer);
    term = add_input(index, {Port::Kind::kCell, cell}, pipeline_.cells[cell]);
  } else {
    const Node& node = *producers_.at(value);
    const Node reader = node_;
    set_node(node);
    std::vector<Term> results;
    if (!role.has_frames() && node.op.as<ops::Slice>() != nullptr &&
        passages_.role(node.operands[0]).has_frames()) {
      // A few frames of a uniform value.
      const size_t axis = passages_.role(node.operands[0]).line.axis;
      results = {fetch(index, node.operands[0], settled_meta(value).sizes[axis])};
    } else {
      results = copy_node(index, node, {}, places);
    }
    for (size_t i = 0; i < results.size(); ++i) fetched_[key(node.results[i])] = results[i];
    node_ = reader;
  }
  return term;
}

Term StageSet::size_operand(size_t stage, const Node& node, ValueId value, const Dim& places) {
  const Role& result = passages_.role(node.results[0]);
  Shape values = offline_.fact(value).meta.values.value();
  for (Dim& size : values) {
    const bool is_time =
        result.has_frames() && size.same_as(offline_.sizes(node.results[0])[result.line.axis]);
    size = is_time ? places : offline_.settle(size, node);
  }
  return known(stage, value, values);
}

std::vector<Block> StageSet::copy_blocks(size_t stage, const Node& node, Renaming& inner) {
  Builder& out = builder(stage);
  const auto declared = [&](const ValueIds& ids) {
    std::vector<Value> values;
    for (const ValueId id : ids) values.push_back({offline_.graph.value(id).dtype});
    return values;
  };
  const auto renamed = [&](ValueIds ids) {
    for (ValueId& id : ids) id = id == kAbsent ? id : inner.at(id);
    return ids;
  };
  std::vector<Block> blocks;
  blocks.reserve(node.blocks.size());
  for (const Block& old : node.blocks) {
    blocks.push_back(out.block([&](Block& block) {
      for (const ValueId id : old.inputs) inner[id] = out.declare(declared({id})[0]);
      block.inputs = renamed(old.inputs);
      for (const Node& each : old.nodes) {
        const auto* sizes = each.op.as<ops::Sizes>();
        const Op op = sizes != nullptr ? ops::Sizes{offline_.settle(sizes->values, node)} : each.op;
        std::vector<Block> nested = copy_blocks(stage, each, inner);
        out.set_origin(each.origin);
        const ValueIds results =
            out.add_node(op, renamed(each.operands), declared(each.results), std::move(nested));
        for (size_t i = 0; i < results.size(); ++i) inner[each.results[i]] = results[i];
      }
      block.outputs = renamed(old.outputs);
    }));
  }
  return blocks;
}

std::vector<Term> StageSet::copy_node(size_t stage, const Node& node,
                                      const std::map<size_t, Term>& given, const Dim& places) {
  ValueIds operands = node.operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == kAbsent || given.contains(i)) continue;
    const bool is_size = node.op.signature().is_host(i) && offline_.fact(operands[i]).meta.values;
    operands[i] = (is_size ? size_operand(stage, node, operands[i], places)
                           : fetch(stage, operands[i], places))
                      .id;
  }
  for (const auto& [i, term] : given) {
    operands.resize(std::max(operands.size(), i + 1), kAbsent);
    operands[i] = term.id;
  }
  Renaming inner;
  for (const ValueId id : captured_values(node)) inner[id] = fetch(stage, id).id;
  std::vector<Block> blocks = copy_blocks(stage, node, inner);
  std::vector<Value> values;
  for (const ValueId id : node.results) values.push_back({offline_.graph.value(id).dtype});
  Builder& out = builder(stage);
  std::vector<Term> results;
  for (const ValueId id :
       out.add_node(node.op, std::move(operands), std::move(values), std::move(blocks)))
    results.push_back({&out, id});
  return results;
}

}  // namespace revenant::graph::streaming
