#include "revenant/cli/feed.h"

#include <algorithm>
#include <map>

#include "revenant/base/file_io.h"
#include "revenant/cli/input_file.h"
#include "revenant/cli/terminal.h"
#include "revenant/graph/interface.h"
#include "revenant/graph/program_access.h"
#include "revenant/tensor/functions.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::cli {
namespace {

// The tensors of all inputs files, each read when it is taken.
class Given {
 public:
  explicit Given(const std::vector<std::string>& paths) : files_(paths.begin(), paths.end()) {
    for (const InputsFile& file : files_) {
      for (const auto& [name, tensor] : file.file().tensors()) add(name, file);
      for (const auto& [name, reason] : file.file().unusable()) add(name, file);
    }
  }

  // Undefined if no file has it.
  Tensor take(const std::string& name, DType dtype) {
    const auto found = left_.find(name);
    if (found == left_.end()) return {};
    Tensor tensor = found->second->read(name, dtype);
    left_.erase(found);
    return tensor;
  }

  std::vector<std::string> left() const {
    std::vector<std::string> names;
    for (const auto& [name, file] : left_) names.push_back(name);
    return names;
  }

  // A .npy file cannot name its tensor.
  bool is_one_bare_array() const {
    return left_.size() == 1 && files_.size() == 1 && files_[0].file().format() == "NumPy array";
  }

 private:
  void add(const std::string& name, const InputsFile& file) {
    if (!left_.emplace(name, &file).second) refuse("two inputs files hold ", quote(name));
  }

  std::vector<InputsFile> files_;
  std::map<std::string, const InputsFile*> left_;
};

Program with_overrides(const Program& program, Given& given) {
  NamedTensors overrides;
  for (const graph::Weight& weight : graph_of(program).weights) {
    if (weight.kind != graph::Weight::Kind::kDefaultInput) continue;
    for (const std::string& name : weight.names) {
      if (Tensor value = given.take(name, weight.tensor.dtype()); value.defined())
        overrides.emplace_back(name, std::move(value));
    }
  }
  return overrides.empty() ? program : program.with_weights(overrides, {.strict = false});
}

std::string describe(const TensorInfo& info) {
  return text(quote(info.name), " (", info.dtype, info.sizes ? printable(text(*info.sizes)) : "",
              ")");
}

// Each symbol takes its example, or else the size nearest to 1.
Shape typical_sizes(const TensorInfo& info) {
  if (!info.sizes)
    refuse("the shape of input ", quote(info.name), " is unknown. Give --shape or --inputs.");
  Shape sizes;
  for (const Dim& size : *info.sizes) {
    sizes.push_back(symbolic::substitute(size, [](const symbolic::Symbol& symbol) {
      const DimRange& range = symbol.range;
      return Dim(range.example.value_or(std::clamp<int64_t>(1, range.min, range.max)));
    }));
  }
  return sizes;
}

}  // namespace

Program with_states(Program program, const Pairs& states,
                    const std::map<std::string, StateGrowth>& growths) {
  for (const auto& [input, growth] : growths) {
    if (std::ranges::count(states, input, &Pairs::value_type::second) == 0)
      refuse("input ", quote(input), " can grow or slide only with --state OUT=", printable(input));
  }
  if (!states.empty() && graph_of(program).streaming)
    refuse("--state is not for a streaming model, which carries its own state");
  for (const auto& [output, input] : states) {
    const auto is_this = [&](const graph::State& state) {
      return state.next_name == output && state.name == input;
    };
    const auto growth = growths.find(input);
    if (growth == growths.end() && std::ranges::any_of(graph_of(program).states, is_this)) continue;
    try {
      program = growth == growths.end() ? program.with_state(output, input)
                                        : program.with_growing_state(output, input, growth->second);
    } catch (const Error& error) {
      rethrow_in(printable(text("--state ", output, '=', input)), error);
    }
  }
  return program;
}

Program with_shapes(const Program& program, const Sizes& sizes) {
  if (sizes.empty()) return program;
  if (!graph_of(program).streaming) return program.with_sizes(sizes);
  graph::Graph offline = graph_of(program);
  offline.streaming.reset();
  return make_program(std::move(offline)).with_sizes(sizes);
}

Feed::Feed(Program program, const FeedOptions& options, Device device, Blocks blocks)
    : program_(with_states(std::move(program), options.states)),
      streaming_(streaming_info(program_)),
      inputs_(graph_of(program_).inputs.size()) {
  program_ = program_.to(device);
  if (streaming_) {
    choose_block(options, blocks);
  } else if (options.block) {
    refuse(
        "--block is for streaming models. Make one of this model with "
        "`revenant convert --streaming INPUT:AXIS`.");
  } else {
    program_ = with_shapes(program_, options.sizes);
  }
  for (const std::string& name : options.streams) {
    try {
      inputs_[graph::index_of(graph_of(program_).inputs, "input", name)].is_streamed =
          !options.inputs.empty();
    } catch (const Error& error) {
      rethrow_in(printable("--stream " + name), error);
    }
  }
  if (options.inputs.empty()) {
    make_up(options.sizes);
  } else {
    take_given(options);
  }
  if (streaming_) {
    count_blocks(blocks);
  } else {
    count_steps();
  }
  if (options.seed) set_seed(*options.seed);
}

void Feed::choose_block(const FeedOptions& options, Blocks blocks) {
  if (!streaming_) return;
  if (!options.streams.empty())
    refuse("--stream is not for a streaming model. Give it the whole signal, and --block N.");
  constexpr int64_t kLongBlock = 1024;
  const int64_t hop = streaming_->hop;
  const int64_t hops = blocks == Blocks::kTypical ? 1 : (kLongBlock + hop - 1) / hop;
  block_ = options.block.value_or(hops * hop);
  if (blocks == Blocks::kTypical && block_ > kLongestTypicalBlock)
    refuse("--block may be at most ", with_commas(kLongestTypicalBlock), " here");
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].time_axis = streaming_->input_axes[i];
}

void Feed::set_seed(int64_t seed) {
  const std::string name(graph::kSeedState);
  if (std::ranges::count(graph_of(program_).states, name, &graph::State::name) == 0)
    return note("the model draws no random numbers; --seed is ignored.");
  state_.emplace_back(name, tensor({seed}, {}).to(program_.device()));
}

Model Feed::make_model(const ModelOptions& options) {
  Model model(std::move(program_), options);
  program_ = model.program();
  return model;
}

void Feed::take_given(const FeedOptions& options) {
  std::vector<std::string> sounds;
  std::vector<std::string> tensor_files;
  for (const std::string& path : options.inputs)
    (is_wav(path) ? sounds : tensor_files).push_back(path);
  if (sounds.size() > 1)
    refuse("only one of the inputs may be a WAV file, but ", quote_all(sounds), " are");
  Given given(tensor_files);
  program_ = with_overrides(program_, given);
  std::vector<std::string> known;
  for (const TensorInfo& info : program_.states()) {
    known.push_back(info.name);
    if (const Tensor value = given.take(info.name, info.dtype); value.defined())
      state_.emplace_back(info.name, value.to(info.device));
  }
  const std::vector<TensorInfo> infos = program_.inputs();
  const bool is_unnamed = infos.size() == 1 && sounds.empty() && given.is_one_bare_array();
  std::string missing;
  for (size_t i = 0; i < infos.size(); ++i) {
    known.push_back(infos[i].name);
    const Tensor value = given.take(is_unnamed ? given.left()[0] : infos[i].name, infos[i].dtype);
    if (value.defined()) {
      inputs_[i].values = value.contiguous().to(infos[i].device);
    } else {
      missing += text(missing.empty() ? "" : ", ", describe(infos[i]));
    }
  }
  const std::vector<std::string> left = given.left();
  if (!sounds.empty()) {
    in_file(sounds[0], [&] { check_room_for_sound(missing); });
    take_sound(sounds[0]);
  } else if (!missing.empty()) {
    refuse(printable(options.inputs.back()), ": missing input ", missing, ".",
           left.empty()
               ? ""
               : text(" The file has ", quote_all(left), ", which the model does not take."));
  }
  if (!left.empty()) {
    note(text("the model has no input ", quote_all(left), "; ignored.",
              did_you_mean(left[0], known)));
  }
}

void Feed::check_room_for_sound(const std::string& missing) const {
  const auto open =
      std::ranges::count_if(inputs_, [](const Input& input) { return !input.values.defined(); });
  if (open == 0) refuse("the model has no input left for this sound");
  if (open > 1) {
    refuse("a WAV file feeds one input, but the model lacks ", missing,
           ". Give the others in a tensor file, with another --inputs.");
  }
  if (std::ranges::any_of(inputs_, &Input::is_streamed)) {
    refuse(
        "a sound has no axis of steps for --stream. To run it block by block, use "
        "`revenant convert --streaming INPUT:AXIS` and then --block N.");
  }
}

// The sound goes to the one input that no tensor file gave.
void Feed::take_sound(const std::string& path) {
  size_t input = 0;
  while (inputs_[input].values.defined()) ++input;
  const Sound sound = read_wav(path);
  sound_ = in_file(path, [&] { return sound_as_input(sound, program_, input, streaming_); });
  inputs_[input].values = sound_->values.to(program_.inputs()[input].device);
}

void Feed::make_up(const Sizes& given_sizes) {
  is_made_up_ = true;
  Generator generator;
  const std::vector<TensorInfo> infos =
      (streaming_ ? with_shapes(program_, given_sizes) : program_).inputs();
  for (size_t i = 0; i < infos.size(); ++i) {
    Shape sizes = typical_sizes(infos[i]);
    if (const std::optional<int64_t> axis = inputs_[i].time_axis) {
      // Enough frames that short blocks are not all alike.
      constexpr int64_t kFewestFrames = 256;
      sizes[*axis] = block_ * std::max<int64_t>(1, kFewestFrames / block_);
    }
    const bool is_random = is_floating_point(infos[i].dtype);
    if (!is_random)
      note(text("input ", describe(infos[i]),
                " is set to ones. Give --inputs if its value matters."));
    inputs_[i].values = (is_random ? generator.uniform(sizes, -1, 1) : ones(sizes))
                            .to(infos[i].dtype)
                            .to(infos[i].device);
  }
}

void Feed::count_steps() {
  const std::vector<graph::Input>& ports = graph_of(program_).inputs;
  std::string first;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].is_streamed) continue;
    const Tensor& values = inputs_[i].values;
    if (values.dim() == 0 || values.size(0) == 0) {
      refuse("streamed input ", quote(ports[i].name), " has no steps: its shape is ",
             values.sizes());
    }
    if (is_streamed_ && values.size(0) != steps_) {
      refuse("streamed input ", quote(ports[i].name), " has ", values.size(0), " steps, but ",
             quote(first), " has ", steps_);
    }
    is_streamed_ = true;
    steps_ = values.size(0).value();
    first = ports[i].name;
  }
}

void Feed::count_blocks(Blocks blocks) {
  const std::vector<TensorInfo> infos = program_.inputs();
  int64_t frames = 0;
  const TensorInfo* first = nullptr;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::optional<int64_t> axis = inputs_[i].time_axis;
    if (!axis) continue;
    Tensor& values = inputs_[i].values;
    const std::optional<Shape>& declared = infos[i].sizes;
    if (declared ? values.dim() != std::ssize(*declared) : values.dim() <= *axis)
      refuse("input ", describe(infos[i]), " cannot take a tensor of shape ", values.sizes());
    const int64_t length = values.size(*axis).value();
    if (first != nullptr && length != frames) {
      refuse("input ", quote(infos[i].name), " has ", count_of(length, "frame"), ", but ",
             quote(first->name), " has ", with_commas(frames));
    }
    frames = length;
    first = &infos[i];
    if (blocks == Blocks::kWholeSignal || frames >= block_) continue;
    if (frames == 0) refuse("input ", quote(infos[i].name), " has no frames");
    Shape repeats(values.dim(), Dim(1));
    repeats[*axis] = (block_ + frames - 1) / frames;
    values = tile(values, repeats);
  }
  const int64_t last_block = blocks == Blocks::kWholeSignal && frames % block_ != 0 ? 1 : 0;
  steps_ = std::max<int64_t>(1, frames / block_ + last_block);
}

Tensors Feed::inputs(int64_t step) const {
  Tensors tensors;
  tensors.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Tensor values = inputs_[i].values;
    if (inputs_[i].is_streamed) values = select(values, 0, step);
    if (const std::optional<int64_t> axis = inputs_[i].time_axis)
      values = slice(values, *axis, step * block_, (step + 1) * block_);
    // A program may write to an input, which must be the same again at the next step.
    tensors.push_back(graph_of(program_).inputs[i].written == kAbsent ? values : values.clone());
  }
  return tensors;
}

std::string Feed::describe_inputs() const {
  const Tensors tensors = inputs(0);
  std::string described;
  for (size_t i = 0; i < tensors.size(); ++i) {
    described += text(i == 0 ? "" : ", ", printable(graph_of(program_).inputs[i].name), ' ',
                      tensors[i].dtype(), tensors[i].sizes());
  }
  return described.empty() ? "no inputs" : described;
}

void Feed::explaining(const std::function<void()>& run) const {
  try {
    run();
  } catch (const Error& error) {
    if (!is_made_up_) throw;
    fail(error.kind(), error.what(), "\nThe inputs were made up: ", describe_inputs(),
         ". Give --shape or --inputs.");
  }
}

}  // namespace revenant::cli
