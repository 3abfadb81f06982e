// What a Program is made of. Internal.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "revenant/tensor/op.h"
#include "revenant/tensor/symbolic/guards.h"
#include "revenant/tensor/tensor.h"

namespace revenant::graph {

// A ValueId indexes Graph::values. All blocks share one numbering, and each value is defined once.

inline constexpr size_t kMaxBlockDepth = 64;

struct Value {
  DType dtype = kFloat32;
  // Nothing if even the rank is unknown. Inputs are checked against theirs. Elsewhere it is only
  // information: running applies each op's rule to the real sizes.
  std::optional<Shape> sizes = std::nullopt;
  // The name to dump it under, if any: a module path, or its name in an ONNX file.
  std::string label = {};
};

struct Node;

// Nodes in execution order. They may read any value defined earlier in a block around them.
struct Block {
  ValueIds inputs;
  std::vector<Node> nodes;
  ValueIds outputs;
};

struct Node {
  Op op;
  ValueIds operands;
  ValueIds results;  // One for each of the rule's results, used or not.
  std::vector<Block> blocks = {};
  std::string origin = {};  // For messages: a module path, or "Gather 'node name'".
};

// (condition): the outputs of blocks[0] if its one bool is true, else those of blocks[1].
struct If {
  static constexpr std::string_view kName = "if";
  static constexpr Signature kSignature{};
};

// LoopLayout, in loops.h, names the places of these two.
//
// ONNX's Loop: (trip count?, condition?, carried...) -> (carried..., stacked...).
// Its block maps (iteration, condition, carried...) to (condition, carried..., items...).
struct Loop {
  static constexpr std::string_view kName = "loop";
  static constexpr Signature kSignature{0, Signature::kAny};
};

// (carried..., sequences...) -> (carried..., stacked...), forwards along axis 0.
// Its block maps (carried..., one item of each sequence) to (carried..., items...).
struct Scan {
  static constexpr std::string_view kName = "scan";
  static constexpr Signature kSignature{1, Signature::kAny};
  int64_t carried = 0;

  void fields(FieldVisitor& visit) { visit("carried", carried); }
};

// A tensor that the program holds. Weights may be views of one storage.
struct Weight {
  enum class Kind : uint8_t {
    kParameter,     // A parameter, buffer or initialiser.
    kConstant,      // Written in the code, or an input that was fixed.
    kDefaultInput,  // An initialiser that a caller may replace by passing an input of its name.
  };
  ValueId value = kAbsent;
  Kind kind = Kind::kParameter;
  std::vector<std::string> names;  // Several for a tie; possibly none for a constant.
  Tensor tensor;                   // Fake until the program is given its weights.
};

struct Input {
  std::string name;
  ValueId value = kAbsent;
  // It is passed on the CPU, whatever the program's device, as sequence lengths are.
  bool on_host = false;
  // If the traced code wrote to this input: what it holds afterwards.
  ValueId written = kAbsent;
};

struct Output {
  std::string name;
  ValueId value = kAbsent;
};

// The axis of a state whose size may change from call to call.
struct Growth {
  static constexpr int64_t kLargestBound = int64_t{1} << 24;

  size_t axis = 0;
  int64_t bound = 0;
};

// A value that each call hands to the next. It is among neither the inputs nor the outputs.
struct State {
  std::string name;       // The buffer's path, or the input that it was.
  std::string next_name;  // The output that it was, or name + "_next".
  ValueId value = kAbsent;
  ValueId next = kAbsent;
  Tensor initial = {};  // Undefined means zeros. Fake until the program is given its weights.
  std::optional<Growth> growth = std::nullopt;  // With no initial value, it then starts empty.

  bool grows_along(size_t axis) const { return growth && growth->axis == axis; }
};

// The state that a program's random numbers follow from, if it draws any.
inline constexpr std::string_view kSeedState = "random_seed";

// Marks a graph that sessions take a block at a time. Its nodes stay those of the offline model:
// graph/streaming/ turns them into stages when a Model is made.
struct Streaming {
  static constexpr int64_t kLongestWarmUp = int64_t{1} << 24;

  std::string input;
  int64_t axis = 0;
  int64_t warm_up = 0;  // The frames of silence that come before every stream.
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<State> states;
  std::vector<Weight> weights;
  std::vector<symbolic::Guard> guards;
  std::map<std::string, std::string> metadata;
  Device device = kCpu;
  std::optional<Streaming> streaming = std::nullopt;

  Value& value(ValueId id) { return values[static_cast<size_t>(id)]; }
  const Value& value(ValueId id) const { return values[static_cast<size_t>(id)]; }
};

// Calls `visit` on each node, nested ones included, in order.
void for_each_node(const std::vector<Node>& nodes, const std::function<void(const Node&)>& visit);

// The values that `node`'s blocks read from around them.
ValueIds captured_values(const Node& node);

// The values that the caller or the next call sees: outputs, written inputs and next states.
ValueIds live_out(const Graph& graph);

// Drops the nodes and unnamed constants that nothing needs.
void remove_dead_code(Graph& graph, bool keep_labelled = false);

// The node's origin, or else its op, for messages.
std::string name_of(const Node& node);

// `message`, after the node's origin if it has one.
std::string with_origin(const Node& node, std::string_view message);
// Throws `error` again, with such a message.
[[noreturn]] void rethrow_at(const Node& node, const Error& error);

// Throws kFormat unless the graph is well formed: every value defined once and in scope where it
// is read, counts that fit each op, unique names, and symbols that inputs bind.
void verify(const Graph& graph);

}  // namespace revenant::graph
