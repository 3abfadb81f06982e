#include "revenant/runtime/parts.h"

#include <algorithm>
#include <array>

#include "revenant/cpu/linking.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/runtime/live_session.h"
#include "revenant/runtime/plan/passes/passes.h"
#include "revenant/runtime/staged_model.h"
#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/composite/einsum.h"
#include "revenant/tensor/ops/composite/random.h"
#include "revenant/tensor/ops/composite/signals.h"

namespace revenant::parts {

using graph::Graph;
using graph::Node;
using namespace ops;  // NOLINT(google-build-using-namespace): all of its ops are listed below.

namespace {

// Lets files name these ops.
template <typename... Structs>
void link_rules() {
  link_in<&kOpType<Structs>...>();
}

template <typename... Structs>
void link_ops() {
  link_rules<Structs...>();
  cpu::link_kernels<Structs...>();
}

template <typename... Structs>
bool is_any(const Graph& /*graph*/, const Node& node) {
  return ((node.op.as<Structs>() != nullptr) || ...);
}

template <Recurrent::Cell kCell>
bool is_cell(const Graph& /*graph*/, const Node& node) {
  const auto* layer = node.op.as<Recurrent>();
  return layer != nullptr && layer->cell == kCell;
}

bool has_rare_gates(const Graph& /*graph*/, const Node& node) {
  const auto* layer = node.op.as<Recurrent>();
  if (layer == nullptr) return false;
  for (size_t i = Recurrent::weight_index(0, Recurrent::kPeepholes); i < node.operands.size();
       i += Recurrent::kWeightSlots) {
    if (node.operands[i] != kAbsent) return true;
  }
  return std::ranges::count(layer->activations, RecurrentActivation::kHardSigmoid) > 0;
}

bool is_float64_recurrent(const Graph& graph, const Node& node) {
  return is_any<Recurrent>(graph, node) && graph.value(node.results[0]).dtype == kFloat64;
}

bool is_embedding(const Graph& graph, const Node& node) {
  return is_any<Gather>(graph, node) &&
         std::ranges::count(graph.weights, node.operands[0], &graph::Weight::value) > 0;
}

// A comparison with one number cannot give one-hot rows.
bool may_be_one_hot(const Graph& graph, const Node& node) {
  const auto* binary = node.op.as<Binary>();
  const auto is_one_number = [&](ValueId id) {
    const std::optional<Shape>& sizes = graph.value(id).sizes;
    return sizes && product(*sizes).same_as(1);
  };
  return binary != nullptr && binary->kind == BinaryKind::kEqual &&
         std::ranges::none_of(node.operands, is_one_number);
}

using NodeTest = bool (*)(const Graph&, const Node&);

bool has_node(const Graph& graph, NodeTest is_wanted) {
  bool found = false;
  graph::for_each_node(graph.nodes, [&](const Node& node) { found |= is_wanted(graph, node); });
  return found;
}

template <NodeTest kIsWanted>
bool has(const Graph& graph) {
  return has_node(graph, kIsWanted);
}

}  // namespace

// Generated code calls the functions below by name. Each links what its passes and decompositions
// may make, too.

void link_basics() {
  link_rules<Identity, Reshape, Flatten, Permute, MoveAxis, Slice, Expand, Squeeze, Unsqueeze,
             Split, Unfold, Copy, Full, Concat, SliceScatter, Tile, Pad, Sizes, ShapeOf, Arange,
             Cast, BitCast, Unary, Binary, Where>();
}
void link_composites() { link_rules<Mish, Softsign, Atan2, OverlapAdd, Random, Einsum>(); }

void link_reductions() { link_ops<Reduce>(); }
void link_rankings() { link_ops<ArgReduce, TopK>(); }
void link_cumulative_sums() { link_ops<CumSum>(); }
void link_softmax() { link_ops<Softmax>(); }
void link_batch_norm() { link_ops<BatchNorm>(); }
void link_gather() { link_ops<Gather>(); }
void link_gather_elements() { link_ops<GatherElements, GatherND>(); }
void link_scatters() { link_ops<ScatterElements, ScatterND>(); }
void link_fourier() { link_ops<Dft>(); }

void link_layer_norm() {
  link_ops<LayerNorm>();
  link_in<&graph::recognize_layer_norm>();
}

void link_products() {
  link_ops<MatMul, Linear>();
  cpu::link_kernels<NarrowProducts>();
  link_in<&plan::fuse_narrow_products>();
}

void link_convolutions() {
  link_ops<Conv>();
  cpu::link_kernels<ConvChain>();
  link_in<&plan::crop_convolutions, &plan::chain_convolutions, &plan::put_channels_last>();
}

void link_transposed_convolutions() {
  link_ops<ConvTranspose>();
  link_in<&plan::put_channels_last>();
}

void link_pooling() { link_ops<Pool, Reduce>(); }

void link_rnn() {
  link_ops<Recurrent>();
  cpu::link_rnn_gates();
}

void link_gru() {
  link_ops<Recurrent>();
  cpu::link_gru_gates();
}

void link_lstm() {
  link_ops<Recurrent>();
  cpu::link_lstm_gates();
}

void link_rare_gates() { cpu::link_rare_gates(); }
void link_float64_recurrent() { cpu::link_float64_recurrent(); }

void link_embeddings() {
  cpu::link_kernels<Gather, EmbeddedRecurrent>();
  link_in<&graph::fold_embedding, &plan::embed_recurrent>();
}

void link_one_hot() {
  link_embeddings();
  link_in<&plan::gather_one_hot>();
}

void link_resizing() {
  link_rules<Resize>();
  cpu::link_kernels<Gather, Reduce>();
}

void link_quantization() {
  link_rules<Quantize, Dequantize, DynamicQuantize, QuantizedMatMul, QuantizedConv>();
  cpu::link_kernels<QuantizedMatMul, Reduce, Gather>();
  link_products();
  link_in<&graph::fuse_quantized>();
}

void link_loops() {
  cpu::link_kernels<Recurrent, Gather>();
  link_products();
  link_in<&graph::optimize_loops>();
}

void link_streaming() {
  cpu::link_kernels<Reduce, Gather>();
  link_products();
  link_in<&runtime::make_staged_model, &runtime::make_live_session>();
}

std::span<const Part> all() {
  using Cell = Recurrent::Cell;
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are names.
#define PART(link, ...) \
  Part { #link, link, __VA_ARGS__ }
  static constexpr std::array kParts{
      PART(link_basics, [](const Graph& /*graph*/) { return true; }),
      PART(link_composites, has<is_any<Mish, Softsign, Atan2, OverlapAdd, Random, Einsum>>),
      PART(link_reductions, has<is_any<Reduce>>),
      PART(link_rankings, has<is_any<ArgReduce, TopK>>),
      PART(link_cumulative_sums, has<is_any<CumSum>>),
      PART(link_softmax, has<is_any<Softmax>>),
      PART(link_batch_norm, has<is_any<BatchNorm>>),
      PART(link_layer_norm, has<is_any<LayerNorm>>),
      PART(link_gather, has<is_any<Gather>>),
      PART(link_gather_elements, has<is_any<GatherElements, GatherND>>),
      PART(link_scatters, has<is_any<ScatterElements, ScatterND>>),
      PART(link_fourier, has<is_any<Dft>>),
      PART(link_products, has<is_any<MatMul, Linear>>),
      PART(link_convolutions, has<is_any<Conv>>),
      PART(link_transposed_convolutions, has<is_any<ConvTranspose>>),
      PART(link_pooling, has<is_any<Pool>>),
      PART(link_rnn, has<is_cell<Cell::kRnn>>),
      PART(link_gru, has<is_cell<Cell::kGru>>),
      PART(link_lstm, has<is_cell<Cell::kLstm>>),
      PART(link_rare_gates, has<has_rare_gates>),
      PART(link_float64_recurrent, has<is_float64_recurrent>),
      PART(link_embeddings, has<is_embedding>),
      PART(link_one_hot, has<may_be_one_hot>),
      PART(link_resizing, has<is_any<Resize>>),
      PART(link_quantization,
           has<is_any<Quantize, Dequantize, DynamicQuantize, QuantizedMatMul, QuantizedConv>>),
      PART(link_loops, has<is_any<graph::Loop, graph::Scan>>),
      PART(link_streaming, [](const Graph& graph) { return graph.streaming.has_value(); }),
  };
#undef PART
  return kParts;
}

void link_all() {
  for (const Part& part : all()) part.link();
  cpu::link_all_kernels();
}

std::vector<const Part*> needed_by(const Graph& graph) {
  std::vector<Graph> forms{graph};
  if (graph.streaming) {
    for (graph::streaming::Stage& stage : graph::streaming::convert(graph).stages)
      forms.push_back(std::move(stage.graph));
  }
  // Constants are folded in between, with the kernels of ops that are gone in the end.
  for (size_t i = 0, count = forms.size(); i < count; ++i) {
    Graph decomposed = forms[i];
    graph::rewrite(decomposed, graph::decompose);
    forms.push_back(std::move(decomposed));
    forms.push_back(graph::optimize(forms[i]));
  }
  std::vector<const Part*> needed;
  for (const Part& part : all()) {
    if (std::ranges::any_of(forms, part.is_needed)) needed.push_back(&part);
  }
  return needed;
}

}  // namespace revenant::parts
