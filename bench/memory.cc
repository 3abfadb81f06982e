// Measures two promises about memory, and exits 1 if either is broken.
#include <array>
#include <iostream>

#include "revenant/bench/process_status.h"
#include "revenant/export/trace.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/session.h"

namespace revenant {
namespace {

bool huge_model_traces_in_little_memory() {
  const FakeMode fake;
  nn::LSTM lstm(16384, 16384, {.num_layers = 6, .bidirectional = true});
  lstm.to(kCuda);
  lstm.flatten_parameters();
  const Program program = trace(lstm, {Input("x", {Dim("time"), Dim("batch"), 16384}, kCuda)});
  const double gigabytes = static_cast<double>(program.parameter_bytes()) / 1e9;
  const double megabytes = static_cast<double>(status_kilobytes("VmHWM")) * 1024 / 1e6;
  std::cout << "An LSTM with " << gigabytes
            << " GB of weights was built, flattened and traced in a process that peaked at "
            << megabytes << " MB\n";
  return gigabytes > 100 && megabytes < 30;
}

bool memory_is_flat_over_a_million_steps() {
  nn::GRU gru(8, 32);
  Session session{Model(trace(gru, {Input("x", {Dim("time", {.max = 4}), 8}), Input("h", {1, 32})})
                            .with_state("h_n", "h"))};
  session.prepare();
  const std::vector<float> in = randn({4, 8}).to_vector<float>();
  std::array<float, 128> out{};
  const auto anonymous_after = [&](size_t steps) {
    for (size_t i = 0; i < steps; ++i) {
      if (session.step({{in.data(), i % 5 * 8}}, {out}) != Status::kOk)
        throw Error(ErrorKind::kArgument, "a step was refused");
    }
    return status_kilobytes("RssAnon");
  };
  anonymous_after(5);  // Reading the status file takes memory the first time.
  const int64_t before = anonymous_after(1000);
  const int64_t growth = anonymous_after(1'000'000) - before;
  std::cout << "Over a million steps, memory grew by " << growth << " kB\n";
  return growth <= 0;
}

}  // namespace
}  // namespace revenant

int main() {
  const bool is_small = revenant::huge_model_traces_in_little_memory();
  const bool is_flat = revenant::memory_is_flat_over_a_million_steps();
  return is_small && is_flat ? 0 : 1;
}
