#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant {

namespace graph {
struct Graph;
}

// An input, output or state of a program.
struct TensorInfo {
  std::string name;
  DType dtype = kFloat32;
  std::optional<Shape> sizes;  // Nothing if even the rank is unknown.
  Device device = kCpu;
};

// For Program::with_weights.
struct WeightsOptions {
  // Whether it is an error to give a name that the program lacks, or to leave a weight missing.
  bool strict = true;
};

// For Program::with_growing_state.
struct StateGrowth {
  int64_t axis = 0;  // The input must leave its size open.
  int64_t max = 0;
  // What happens when it would pass `max`: its oldest entries go, or else the call fails.
  bool slides = false;
};

// A model's graph, weights, guards and state. Immutable and cheap to copy: the with_ methods and
// to() give a new program that shares this one's weights.
class Program {
 public:
  // In the order that a call takes and gives them.
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;
  // What is carried from call to call. A streaming program lists none: its sessions work that out.
  std::vector<TensorInfo> states() const;
  // Where it runs: the device that it was traced for, unless changed by to().
  Device device() const;
  // The notes kept with it. Valid while this program lives.
  const std::map<std::string, std::string>& metadata() const;
  // The number of ops, nested ones included. Lists of sizes do not count.
  size_t node_count() const;
  // The bytes of its weights, with what is shared counted once.
  int64_t parameter_bytes() const;

  // Each named weight under all its names, and each state's initial value.
  NamedTensors state_dict() const;
  // The names of the weights that are still fake.
  std::vector<std::string> missing_weights() const;

  // With these weights, by state_dict name; floating dtypes are converted.
  [[nodiscard]] Program with_weights(const NamedTensors& weights,
                                     const WeightsOptions& options = {}) const;
  // With each call's `output` fed to the next call's `input`, starting from `initial` or zeros.
  [[nodiscard]] Program with_state(std::string_view output, std::string_view input,
                                   const Tensor& initial = {}) const;
  // The same for a state whose length changes, such as a key-value cache. It starts empty by
  // default.
  [[nodiscard]] Program with_growing_state(std::string_view output, std::string_view input,
                                           const StateGrowth& growth,
                                           const Tensor& initial = {}) const;
  // With `input` replaced by a constant.
  [[nodiscard]] Program with_fixed_input(std::string_view input, const Tensor& value) const;
  // With the sizes of some inputs or states fixed, and those of the outputs worked out again.
  [[nodiscard]] Program with_sizes(const std::map<std::string, std::vector<int64_t>>& sizes) const;
  // With a note of your own, such as the sample rate. Files keep it.
  [[nodiscard]] Program with_metadata(const std::string& key, const std::string& value) const;
  // To run on `device`.
  [[nodiscard]] Program to(Device device) const;

 private:
  friend struct ProgramAccess;

  explicit Program(graph::Graph graph);

  std::shared_ptr<const graph::Graph> graph_;
};

// The graph as text, with module paths and symbolic shapes.
std::string to_string(const Program& program);
std::ostream& operator<<(std::ostream& out, const Program& program);

// The graph for Graphviz.
std::string to_dot(const Program& program);

}  // namespace revenant
