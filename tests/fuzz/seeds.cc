#include "revenant/tests/fuzz/seeds.h"

#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/tests/export/nam/reference.h"
#include "revenant/tests/export/onnx/traced_cases.h"
#include "revenant/tests/export/rvn/example.h"
#include "revenant/tests/fuzz/framing.h"
#include "revenant/tests/support/random_module.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::fuzz {
namespace {

NamedTensors some_tensors() {
  NamedTensors tensors = {{"empty", zeros({0, 3})}, {"scalar", ones({})}};
  for (const DType dtype :
       {kFloat32, kFloat64, kFloat16, kInt64, kInt32, kInt16, kInt8, kUInt8, kBool})
    tensors.emplace_back(text("layer.", dtype), test::counting({2, 3}, dtype));
  return tensors;
}

std::string saved(const NamedTensors& tensors, const std::string& name) {
  const test::Scratch scratch;
  save_tensors(tensors, scratch / name, {{"key", "value"}});
  return test::read_file(scratch / name);
}

// The small ones, since a fuzzer's time goes with the size of its inputs.
std::vector<std::string> saved_programs(
    const std::function<void(const Program&, const std::string&)>& write) {
  constexpr size_t kLargest = 16 << 10;
  test::Everything everything;
  std::vector<Program> programs = {test::trace_everything(everything)};
  for (const onnx_test::NamedCase& traced : onnx_test::traced_cases())
    programs.push_back(traced.make().program);
  for (uint32_t seed = 0; seed < 20; ++seed) {
    test::RandomModule module(seed);
    const Tensor example = zeros({2, 3, test::RandomModule::kFeatures});
    programs.push_back(trace(module, {Input("x", example, {{1, Dim("time")}})}));
  }
  const test::Scratch scratch;
  std::vector<std::string> files;
  for (const Program& program : programs) {
    write(program, scratch / "model");
    std::string file = test::read_file(scratch / "model");
    if (file.size() <= kLargest) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace

std::vector<std::string> checkpoint_seeds() {
  std::vector<std::string> seeds;
  for (const auto& entry : std::filesystem::directory_iterator("tests/weights/testdata")) {
    if (entry.path().extension() == ".pt") seeds.push_back(test::read_file(entry.path()));
  }
  return seeds;
}

std::vector<std::string> numpy_seeds() {
  std::vector<std::string> seeds = {saved(some_tensors(), "all.npz")};
  for (const auto& named : some_tensors()) seeds.push_back(saved({named}, "one.npy"));
  return seeds;
}

std::vector<std::string> safetensors_seeds() {
  const std::string file = saved(some_tensors(), "all.safetensors");
  return {file, unframe_safetensors(file),
          unframe_safetensors(saved({some_tensors().back()}, "one.safetensors"))};
}

std::vector<std::string> rvn_seeds() {
  std::vector<std::string> seeds =
      saved_programs([](const Program& program, const std::string& path) { save(program, path); });
  // The first stays a whole file.
  for (size_t i = 1; i < seeds.size(); ++i) seeds[i] = unframe_rvn(seeds[i]);
  return seeds;
}

std::vector<std::string> size_seeds() {
  const Dim a("a");
  const Dim time("time");
  std::vector<std::string> seeds;
  for (const Dim& size : {a * time + 1, (time - 3) / 2 + 1, min(a, 4) * max(time - a, 0),
                          (time * 3 + a) % 4, a / (time + 1) / 2, -Dim("odd `name`") * 7})
    seeds.push_back(to_string(size));
  return seeds;
}

std::vector<std::string> onnx_seeds() { return saved_programs(save_onnx); }

std::vector<std::string> nam_seeds() {
  std::vector<std::string> files;
  for (const nam_test::Amp& amp : nam_test::amps()) files.push_back(nam_test::file_of(amp));
  return files;
}

}  // namespace revenant::fuzz
