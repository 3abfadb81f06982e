// The subcommands, apart from how their arguments are parsed. Each throws Error when it fails.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "revenant/graph/program.h"
#include "revenant/runtime/budget.h"
#include "revenant/tensor/cuda_options.h"
#include "revenant/tensor/weight_precision.h"

namespace revenant::cli {

// The two sides of each LEFT=RIGHT.
using Pairs = std::vector<std::pair<std::string, std::string>>;
using Sizes = std::map<std::string, std::vector<int64_t>>;

// A dump has this key in its metadata, since its tensors are in execution order.
inline constexpr const char* kOrderKey = "revenant.order";

// The longest block that is timed or planned alone. Its frames are made, however few were given.
inline constexpr int64_t kLongestTypicalBlock = int64_t{1} << 24;

// What a model is fed.
struct FeedOptions {
  std::vector<std::string> inputs;  // Tensor or WAV files. Without any, values are made up.
  Pairs states;
  std::vector<std::string> streams;
  Sizes sizes;
  std::optional<int64_t> seed;
  std::optional<int64_t> block;  // The frames in each step of a streaming model.
};

// What runs it.
struct EngineOptions {
  std::string device = "cpu";
  int threads = 1;
  WeightPrecision precision = WeightPrecision::kFloat32;
  Budget budget;
  CudaOptions cuda;
};

struct ExportCommand {
  std::string checkpoint;
  std::string destination;
  std::optional<std::string> prefix;
  std::string nonlinearity;  // Empty unless given.
  std::string device = "cpu";
  bool batch_first = false;
  bool lengths = false;
  Pairs metadata;
};
void execute(const ExportCommand& command);

struct RunCommand {
  std::string model;
  std::string outputs;
  std::string dump;
  bool show_error = false;
  FeedOptions feed;
  EngineOptions engine;
};
void execute(const RunCommand& command);

struct BenchCommand {
  std::string model;
  double seconds = 1;
  std::optional<int64_t> max_block;
  bool profile = false;
  bool json = false;
  FeedOptions feed;
  EngineOptions engine;
};
void execute(const BenchCommand& command);

struct InspectCommand {
  std::string file;
  bool json = false;
  bool graph = false;
  bool dot = false;
  bool plan = false;
  FeedOptions feed;
};
void execute(const InspectCommand& command);

struct InputAxis {
  std::string input;
  int64_t axis = 0;
};

struct ConvertCommand {
  std::string source;
  std::string destination;
  bool skip_unusable = false;
  std::string weights;
  Pairs fixed;
  Pairs states;
  std::map<std::string, StateGrowth> growths;  // By input.
  Sizes sizes;
  Pairs metadata;
  std::optional<InputAxis> streaming;
  int64_t warm_up = 0;
};
void execute(const ConvertCommand& command);

struct CompareCommand {
  std::string first;
  std::string second;
  double tolerance = 2e-5;
  bool all = false;
};
void execute(const CompareCommand& command);

}  // namespace revenant::cli
