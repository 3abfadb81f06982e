// Parses the command line. This is the only file that includes CLI11, which compiles slowly.
#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>
#include <new>

#include "revenant/base/platform/process.h"
#include "revenant/base/text.h"
#include "revenant/cli/commands.h"
#include "revenant/tensor/cuda_paths.h"
#include "revenant/tensor/device.h"

namespace revenant::cli {
namespace {

constexpr const char* kVersion = "revenant 0.1.0";
constexpr int kCannotUse = 1;
constexpr int kWrongUsage = 2;
constexpr int kMostThreads = 1024;
constexpr int64_t kMostFrames = int64_t{1} << 31;

using Words = std::vector<std::string>;

// An option that may be repeated, with one value each time.
CLI::Option* add_repeated(CLI::App& app, const std::string& name, const std::string& form,
                          const std::string& help,
                          const std::function<void(const std::string&)>& take) {
  const auto take_all = [take](const Words& words) {
    for (const std::string& word : words) take(word);
    return true;
  };
  return app.add_option(name, take_all, help)
      ->type_name(form)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_words(CLI::App& app, const std::string& name, const std::string& form,
               const std::string& help, Words& words) {
  add_repeated(app, name, form, help, [&words](const std::string& word) { words.push_back(word); });
}

std::pair<std::string, std::string> split_pair(const std::string& name, const std::string& form,
                                               const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw CLI::ValidationError(name, text("expected ", form, ", but got ", quote(word)));
  }
  return {word.substr(0, equals), word.substr(equals + 1)};
}

void add_pairs(CLI::App& app, const std::string& name, const std::string& form,
               const std::string& help, Pairs& pairs) {
  add_repeated(app, name, form, help, [name, form, &pairs](const std::string& word) {
    pairs.push_back(split_pair(name, form, word));
  });
}

std::vector<int64_t> parse_sizes(const std::string& flag, std::string_view example,
                                 std::string_view rest, const std::string& word) {
  std::vector<int64_t> sizes;
  while (!rest.empty()) {
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), sizes.emplace_back());
    rest = {end, rest.data() + rest.size()};
    if (error != std::errc() || sizes.back() < 0 || !(rest.empty() || rest.starts_with(','))) {
      throw CLI::ValidationError(
          flag, text("expected sizes such as ", example, ", but got ", quote(word)));
    }
    rest.remove_prefix(std::min(rest.find_first_not_of(' ', 1), rest.size()));
  }
  return sizes;
}

void add_shapes(CLI::App& app, Sizes& sizes) {
  constexpr const char* kForm = "NAME=D0,D1,...";
  add_repeated(app, "--shape", kForm, "Fix the sizes of an input",
               [&sizes](const std::string& word) {
                 const auto [name, numbers] = split_pair("--shape", kForm, word);
                 sizes[name] = parse_sizes("--shape", "x=1,100,40", numbers, word);
               });
}

void add_states(CLI::App& app, Pairs& states) {
  add_pairs(app, "--state", "OUT=IN", "Feed output OUT of each step to input IN of the next",
            states);
}

void add_growth(CLI::App& app, const std::string& flag, const std::string& help, bool slides,
                std::map<std::string, StateGrowth>& growths) {
  static constexpr const char* kForm = "IN=AXIS,MAX";
  add_repeated(app, flag, kForm, help, [flag, slides, &growths](const std::string& word) {
    const auto [name, numbers] = split_pair(flag, kForm, word);
    const std::vector<int64_t> parsed = parse_sizes(flag, "past=2,512", numbers, word);
    if (parsed.size() != 2)
      throw CLI::ValidationError(flag, text("expected ", kForm, ", but got ", quote(word)));
    growths[name] = {parsed[0], parsed[1], slides};
  });
}

void add_metadata(CLI::App& app, Pairs& metadata) {
  add_pairs(app, "--metadata", "KEY=VALUE", "Keep a note in the model, such as its sample rate",
            metadata);
}

void add_device(CLI::App& app, std::string& device, const std::string& help) {
  app.add_option("--device", device, help)
      ->type_name("cpu|cuda|cuda:N")
      ->check([](const std::string& name) {
        try {
          const DeviceType type = parse_device(name).type;
          if (type == DeviceType::kCpu || type == DeviceType::kCuda) return std::string();
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reported below.
        }
        return text("expected cpu, cuda or cuda:N, but got ", quote(name));
      });
}

CLI::Option* add_frames(CLI::App& app, const std::string& name, const std::string& help,
                        const std::function<void(const int64_t&)>& take) {
  return app.add_option_function<int64_t>(name, take, help)
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, kMostFrames).description(""));
}

// The name may have colons of its own, as TensorFlow's "input:0" has.
InputAxis parse_input_axis(const std::string& word) {
  const size_t colon = word.rfind(':');
  if (colon != 0 && colon != std::string::npos) {
    InputAxis parsed{word.substr(0, colon)};
    const char* last = word.data() + word.size();
    const auto [end, error] = std::from_chars(word.data() + colon + 1, last, parsed.axis);
    if (error == std::errc() && end == last) return parsed;
  }
  throw CLI::ValidationError("--streaming",
                             text("expected INPUT:AXIS, such as audio:1, but got ", quote(word)));
}

void add_feed(CLI::App& app, FeedOptions& feed) {
  add_words(app, "--inputs", "FILE",
            "Tensor file with the inputs and starting state, by name; or a WAV file", feed.inputs);
  add_states(app, feed.states);
  add_words(app, "--stream", "NAME", "This input has an extra leading axis: the step",
            feed.streams);
  add_frames(app, "--block", "The frames in each step of a streaming model",
             [&feed](int64_t frames) { feed.block = frames; })
      ->excludes("--stream");
  app.add_option("--seed", feed.seed, "The seed of a model that draws random numbers");
}

void add_cuda(CLI::App& app, CudaOptions& cuda) {
  app.add_flag("--tf32", cuda.tf32, "On a GPU, let products round to TF32");
  app.add_flag("--approximate-gates", cuda.approximate_gates,
               "On a GPU, let small recurrent layers use cuDNN's less exact gates");
  std::vector<std::string> paths{"all", "none"};
  for (const CudaPath& path : kCudaPaths) paths.emplace_back(path.name);
  app.add_option_function<std::vector<std::string>>(
         "--cuda-paths", [&cuda](const auto& names) { choose_cuda_paths(names, cuda); },
         "On a GPU, the optional paths to take, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(paths));
}

void add_engine(CLI::App& app, EngineOptions& engine) {
  add_device(app, engine.device, "Where to run; the CPU by default");
  app.add_option("--threads", engine.threads, "CPU threads; one by default")
      ->check(CLI::Range(1, kMostThreads));
  const auto set_precision = [&engine](const std::string& name) {
    if (name == "bfloat16") engine.precision = WeightPrecision::kBFloat16;
    if (name == "int8") engine.precision = WeightPrecision::kInt8;
  };
  app.add_option_function<std::string>("--precision", set_precision,
                                       "Fewer bits for weights, in layers that gain by it")
      ->check(CLI::IsMember({"float32", "bfloat16", "int8"}));
  app.add_option("--max-memory", engine.budget.memory_bytes,
                 "Budget for intermediate results, such as 512MB; 16GB by default")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
  app.add_option("--max-iterations", engine.budget.loop_iterations,
                 "Budget for the loops of one step")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  add_cuda(app, engine.cuda);
}

void declare(CLI::App& app, ExportCommand& command) {
  app.add_option("CHECKPOINT", command.checkpoint, "Tensor file with the weights")->required();
  app.add_option("DESTINATION", command.destination, "The .rvn or .onnx file to write")->required();
  app.add_option_function<std::string>(
      "--prefix", [&command](const std::string& prefix) { command.prefix = prefix; },
      "What stands before weight_ih_l0, when the file has several modules");
  app.add_flag("--batch-first", command.batch_first, "The input is [batch, time, features]");
  app.add_option("--nonlinearity", command.nonlinearity,
                 "A plain RNN's activation; tanh by default")
      ->check(CLI::IsMember({"tanh", "relu"}));
  app.add_flag("--lengths", command.lengths, "Take each sequence's length as an input");
  add_device(app, command.device, "The device to trace for; no GPU is needed");
  add_metadata(app, command.metadata);
}

void declare(CLI::App& app, RunCommand& command) {
  app.add_option("MODEL", command.model, "A .rvn, .onnx or .nam file")->required();
  add_feed(app, command.feed);
  app.get_option("--inputs")->required();
  app.add_option("--outputs", command.outputs, "The .safetensors, .npz or .wav file to write")
      ->required()
      ->type_name("FILE");
  add_engine(app, command.engine);
  app.add_flag("--show-error", command.show_error,
               "Print how far --precision moves each output from float32")
      ->needs("--precision");
  app.add_option("--dump", command.dump, "Also write each module's outputs, for `revenant compare`")
      ->type_name("FILE")
      ->excludes("--precision");
}

void declare(CLI::App& app, BenchCommand& command) {
  app.add_option("MODEL", command.model, "A .rvn, .onnx or .nam file")->required();
  add_feed(app, command.feed);
  // Options are read in the order of their declarations, so --block is known by then.
  const auto set_max_block = [&command](int64_t frames) {
    if (frames < command.feed.block)
      throw CLI::ValidationError("--max-block", "it must be at least --block");
    command.max_block = frames;
  };
  add_frames(app, "--max-block", "Prepare for blocks of any length up to this", set_max_block)
      ->check(CLI::Range(int64_t{1}, kLongestTypicalBlock).description(""))
      ->needs("--block");
  add_shapes(app, command.feed.sizes);
  add_engine(app, command.engine);
  app.add_option("--seconds", command.seconds, "How long to measure")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  app.add_flag("--profile", command.profile, "Add a table of time per op");
  app.add_flag("--json", command.json, "Print JSON");
}

void declare(CLI::App& app, InspectCommand& command) {
  app.add_option("FILE", command.file, "A model or a tensor file")->required();
  add_shapes(app, command.feed.sizes);
  app.add_flag("--json", command.json, "Print JSON");
  app.add_flag("--plan", command.plan,
               "Load the weights, and show the plan's calls, arena bytes and FLOPs");
  app.add_flag("--graph", command.graph, "Print the graph as text")
      ->excludes("--json")
      ->excludes("--plan");
  app.add_flag("--dot", command.dot, "Print the graph for Graphviz")
      ->excludes("--json")
      ->excludes("--plan")
      ->excludes("--graph");
  add_feed(app, command.feed);
  app.get_option("--inputs")->needs("--plan");
  app.get_option("--stream")->needs("--inputs");
  app.get_option("--block")->needs("--plan");
}

void declare(CLI::App& app, ConvertCommand& command) {
  app.add_option("SOURCE", command.source, "A model or a tensor file")->required();
  app.add_option("DESTINATION", command.destination,
                 "A .rvn, .onnx, .safetensors, .npz or .npy file")
      ->required();
  app.add_flag("--skip-unusable", command.skip_unusable,
               "Leave out sparse, quantised and other unusable tensors");
  app.add_option("--weights", command.weights, "Give the model the weights in this tensor file")
      ->type_name("FILE");
  add_pairs(app, "--fix", "NAME=VALUE",
            "Fix an input to a number, a JSON list, or its value in a tensor file", command.fixed);
  add_states(app, command.states);
  add_growth(app, "--grow", "Let this --state grow along an axis, up to a bound", false,
             command.growths);
  add_growth(app, "--slide", "The same, but its oldest entries go at the bound", true,
             command.growths);
  add_shapes(app, command.sizes);
  add_metadata(app, command.metadata);
  app.add_option_function<std::string>(
         "--streaming",
         [&command](const std::string& word) { command.streaming = parse_input_axis(word); },
         "Make a model of whole signals take this axis a block at a time")
      ->type_name("INPUT:AXIS");
  app.add_option("--warm-up", command.warm_up,
                 "Start each stream after this many frames of silence")
      ->type_name("N")
      ->check(CLI::Range(int64_t{0}, kMostFrames).description(""))
      ->needs("--streaming");
}

void declare(CLI::App& app, CompareCommand& command) {
  app.add_option("A", command.first, "A tensor file, such as a dump")->required();
  app.add_option("B", command.second, "The tensor file with the expected values")->required();
  app.add_option("--tolerance", command.tolerance,
                 "Allowed error, times the larger of 1 and B's largest magnitude")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_flag("--all", command.all, "Print a row for every tensor");
}

template <typename Command>
void add_command(CLI::App& app, const std::string& name, const std::string& summary,
                 const Words& examples, std::function<void()>& job) {
  const auto command = std::make_shared<Command>();
  CLI::App& subcommand = *app.add_subcommand(name, summary);
  std::string footer = examples.size() == 1 ? "Example:" : "Examples:";
  for (const std::string& example : examples) footer += text("\n  revenant ", name, " ", example);
  subcommand.footer(footer);
  declare(subcommand, *command);
  subcommand.callback([command, &job] { job = [command] { execute(*command); }; });
}

void add_commands(CLI::App& app, std::function<void()>& job) {
  add_command<ExportCommand>(app, "export",
                             "Turn the RNN, GRU or LSTM in a checkpoint into a model",
                             {"model.pt model.rvn --batch-first"}, job);
  add_command<RunCommand>(
      app, "run", "Run a model on the tensors or the sound in a file",
      {"vad.onnx --inputs in.npz --outputs out.npz --stream input --state stateN=state",
       "amp.nam --inputs guitar.wav --outputs amplified.wav --block 64"},
      job);
  add_command<InspectCommand>(app, "inspect", "Describe a model or a tensor file",
                              {"model.rvn --shape input=1,100,40"}, job);
  add_command<ConvertCommand>(app, "convert", "Write a model or a tensor file in another format",
                              {"vad.onnx vad.rvn --state stateN=state --fix sr=16000",
                               "offline.onnx live.rvn --streaming audio:1"},
                              job);
  add_command<CompareCommand>(app, "compare", "Find the first tensor in which two files differ",
                              {"dump.safetensors pytorch.safetensors"}, job);
  add_command<BenchCommand>(
      app, "bench", "Time one step of a model",
      {"model.rvn --shape input=1,100,40 --profile", "amp.nam --block 64 --max-block 512"}, job);
}

// What is wrong with the first word that `app` did not recognise, or "".
std::string describe_stray_word(const CLI::App& app) {
  const Words stray = app.remaining();
  if (stray.empty()) return "";
  Words names;
  for (const CLI::App* subcommand : app.get_subcommands(nullptr))
    names.push_back(subcommand->get_name());
  for (const CLI::Option* option : app.get_options()) names.push_back(option->get_name());
  const std::string word =
      stray[0].starts_with('-') ? stray[0].substr(0, stray[0].find('=')) : stray[0];
  return text(quote(word), " was not expected.", did_you_mean(word, names));
}

int report_wrong_usage(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const std::string name = chosen.empty() ? "revenant" : "revenant " + chosen[0]->get_name();
  const std::string stray = describe_stray_word(chosen.empty() ? app : *chosen[0]);
  std::cerr << name << ": " << (stray.empty() ? printable(error.what()) : stray) << "\nSee `"
            << name << " --help`.\n";
  return kWrongUsage;
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Revenant runs recurrent and streaming models.", "revenant");
  app.allow_windows_style_options(false);  // "/models/a.rvn" is a path there too.
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);
  std::function<void()> job;
  add_commands(app, job);
  if (argc <= 1) {
    std::cerr << app.help();
    return kWrongUsage;
  }
  try {
    app.parse(argc, app.ensure_utf8(argv));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report_wrong_usage(app, error);
  }
  job();
  // A reader such as `head` may have gone away, which is no failure.
  if (!std::cout.flush() && errno != EPIPE) fail(ErrorKind::kIo, "cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace revenant::cli

int main(int argc, char** argv) {
  revenant::platform::prepare_output();
  try {
    return revenant::cli::run_command_line(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "revenant: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "revenant: " << error.what() << '\n';
  }
  return revenant::cli::kCannotUse;
}
