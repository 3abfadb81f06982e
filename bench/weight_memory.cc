// Measures how much memory large models take beside their files, and exits 1 if any takes too much.
// Usage: weight_memory [MEGABYTES]
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "revenant/base/text.h"
#include "revenant/bench/process_status.h"
#include "revenant/export/load_model.h"
#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/export/onnx/format/file.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/session.h"
#include "revenant/tensor/functions.h"

namespace revenant {
namespace {

namespace fs = std::filesystem;

constexpr double kMostAtPeak = 1.5;
constexpr double kMostWhenRunning = 1.15;

struct Case {
  std::string name;
  double matrices;  // How many of [width, width] its weights come to.
  std::function<Program(int64_t width)> make;
};

template <typename Module>
Program traced(Module&& module, int64_t width) {
  return trace(module, {Input("x", {Dim("time"), Dim("batch"), width})});
}

std::vector<Case> cases() {
  return {{"LSTM", 8, [](int64_t n) { return traced(nn::LSTM(n, n), n); }},
          {"LSTM, 4 layers", 32,
           [](int64_t n) { return traced(nn::LSTM(n, n, {.num_layers = 4}), n); }},
          {"GRU", 6, [](int64_t n) { return traced(nn::GRU(n, n), n); }},
          {"Linear", 1, [](int64_t n) { return traced(nn::Linear(n, n), n); }},
          {"matmul", 1, [](int64_t n) {
             const Tensor weight = rand({n, n});
             return traced([&](const Tensor& x) { return matmul(x, weight); }, n);
           }}};
}

// Each job has a process of its own, so that no peak hides another.
bool succeeds_in_child(const std::function<bool()>& job) {
  const pid_t child = fork();
  if (child == 0) {
    const bool succeeded = job();
    std::cout.flush();
    _exit(succeeded ? 0 : 1);
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool fits(const std::string& name, const fs::path& path, int64_t width) {
  Session session{Model(load_model(path))};
  session.run({ones({1, 1, width})});
  session.run({ones({3, 2, width})});
  const fs::path data = path.string() + ".data";
  const auto bytes =
      static_cast<double>(fs::file_size(path) + (fs::exists(data) ? fs::file_size(data) : 0));
  const double running = static_cast<double>(status_kilobytes("VmRSS")) * 1024 / bytes;
  const double peak = static_cast<double>(status_kilobytes("VmHWM")) * 1024 / bytes;
  std::cout << text(name, ", ", path.filename().string(), ", ", std::lround(bytes / 1e6),
                    " MB: peaks at ")
            << peak << " times its file, and runs in " << running << "\n";
  return peak <= kMostAtPeak && running <= kMostWhenRunning;
}

bool fits_from_each_format(const Case& model, double megabytes, const fs::path& folder) {
  // An odd width fills no vector, so the two plans might want different layouts.
  const int64_t width = std::lround(std::sqrt(megabytes * 1e6 / 4 / model.matrices)) | 1;
  fs::create_directories(folder);
  bool all_fit = succeeds_in_child([&] {
    const Program program = model.make(width);
    save(program, folder / "model.rvn");
    const onnx::ModelDef exported = onnx::export_model(program);
    onnx::write_model(exported, folder / "inline.onnx");
    onnx::write_model(exported, folder / "external.onnx", /*max_inline_bytes=*/0);
    return true;
  });
  for (const char* file : {"model.rvn", "inline.onnx", "external.onnx"})
    all_fit &= succeeds_in_child([&] { return fits(model.name, folder / file, width); });
  fs::remove_all(folder);
  return all_fit;
}

}  // namespace
}  // namespace revenant

int main(int argc, char** argv) {
  const double megabytes = argc > 1 ? std::stod(argv[1]) : 1000;
  const auto folder =
      std::filesystem::temp_directory_path() / revenant::text("revenant-weights-", getpid());
  std::cout.precision(3);
  bool all_fit = true;
  for (const revenant::Case& model : revenant::cases())
    all_fit &= revenant::fits_from_each_format(model, megabytes, folder);
  return all_fit ? 0 : 1;
}
