// Checkpoints that PyTorch wrote, and pickles spelled out here for what it no longer writes.
#include <algorithm>
#include <random>

#include "revenant/base/zip.h"
#include "revenant/tests/weights/scratch.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::test {
namespace {

using testing::ElementsAre;
using testing::Pair;
using namespace std::string_literals;

std::string fixture(const std::string& name) { return "tests/weights/testdata/" + name; }

std::vector<std::string> contents(const std::string& bytes) {
  const TensorFile file(bytes_of(bytes), "file.pt");
  return spelled(file.read(file.tensors()));
}

std::string refusal(const std::string& bytes) {
  return error_of([&] { contents(bytes); });
}

std::string zipped(const std::vector<std::pair<std::string, std::string>>& files) {
  std::vector<zip::NewMember> members;
  for (const auto& [name, bytes] : files) {
    members.push_back({name, bytes.size(), [&bytes] {
                         return zip::NextPiece([rest = bytes_of(bytes)]() mutable {
                           return std::exchange(rest, {});
                         });
                       }});
  }
  const Scratch scratch;
  AtomicFile file(scratch / "a.zip");
  zip::write(file, members);
  file.commit();
  return read_file(scratch / "a.zip");
}

// Pieces of pickles, as Python 2 spelled them.
std::string str(const std::string& value) {
  return text('U', static_cast<char>(value.size()), value);
}
std::string num(int64_t value) { return text('I', value, '\n'); }
std::string tuple(const std::string& items) { return "(" + items + "t"; }
std::string call(const std::string& module, const std::string& name, const std::string& arguments) {
  return text('c', module, '\n', name, '\n', tuple(arguments), 'R');
}

// A view of the storage "0", which is saved from a GPU.
std::string vector(int64_t offset, int64_t size, int64_t stride, const std::string& view = "N") {
  const std::string storage = tuple(str("storage") + "ctorch.cuda\nShortStorage\n" + str("0") +
                                    str("cuda:1") + num(3) + view) +
                              "Q";
  return call("torch._utils", "_rebuild_tensor",
              storage + num(offset) + tuple(num(size)) + tuple(num(stride)));
}

const std::string kShorts = "\1\0\2\0\3\0"s;

std::string checkpoint(const std::string& pickle) {
  return zipped({{"a/data.pkl", "\x80\2" + pickle + "."}, {"a/data/0", kShorts}});
}

std::string legacy(const std::string& pickle) {
  return "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N." + pickle + "." +
         tuple(str("0")) + ".\3\0\0\0\0\0\0\0"s + kShorts;
}

TEST(PyTorch, ReadsATrainingCheckpointInEachContainer) {
  for (const std::string name :
       {"zip_protocol_2.pt", "zip_protocol_5.pt", "legacy_protocol_4.pt"}) {
    std::vector<std::string> expected = {"views.matrix float32[2, 3] [2, 3, 4, 5, 6, 7]",
                                         "views.turned float32[3, 2] [2, 5, 3, 6, 4, 7]",
                                         "views.stepped float32[3] [1, 6, 11]",
                                         "views.tie float32[3] [1, 6, 11]",
                                         "module.kept float32[1] [1]",
                                         "module.head.weight float32[1, 2] [3, 3]",
                                         "optimizer.state.0.step int64[] [9]",
                                         "pair.0 bool[1] [1]",
                                         "pair.1.1 bfloat16[1] [1.5]",
                                         "tagged int16[1] [5]",
                                         "(1, 'b') float64[0, 2] []"};
    if (name.starts_with("legacy"))
      std::erase_if(expected, [](const auto& line) { return line.starts_with("module"); });
    const TensorFile file(fixture(name));
    const NamedTensors real = file.read(file.tensors());
    EXPECT_EQ(spelled(real), expected) << name;
    for (const NamedTensors& tensors : {file.tensors(), real}) {
      EXPECT_TRUE(at(tensors, "views.tie").is_same(at(tensors, "views.stepped")));
      EXPECT_TRUE(at(tensors, "views.tie").is_alias_of(at(tensors, "views.matrix")));
    }
    EXPECT_EQ(spelled(file.read("views.turned")), "float32[3, 2] [2, 5, 3, 6, 4, 7]");
    EXPECT_THAT(file.passed_over(), ElementsAre("'args' (argparse.Namespace)"));
  }
}

TEST(PyTorch, NamesEachUnusableTensorAndReadsTheRest) {
  const TensorFile file(fixture("unusable.pt"));
  EXPECT_THAT(file.unusable(),
              ElementsAre(Pair("sparse", says("to_dense")), Pair("quantised", says("dequantize")),
                          Pair("complex", says("complex64")), Pair("wide", says("uint16")),
                          Pair("meta", says("no values")), Pair("negated", says("resolve_neg"))));
  EXPECT_THAT(error_of([&] { file.read("complex"); }), says("unusable.pt", "'complex'"));
  const Scratch scratch;
  EXPECT_THAT(error_of([&] { file.convert(scratch / "a.npz"); }), says("'sparse'", "'negated'"));
  file.convert(scratch / "a.npz", {.skip_unusable = true});
  EXPECT_THAT(spelled(load_tensors(scratch / "a.npz")), ElementsAre("fine float32[1] [1]"));
}

TEST(PyTorch, ReadsWhatOldVersionsWrote) {
  const std::string pairs =
      "((" + str("w") + vector(0, 2, 1, tuple(str("1") + num(1) + num(2))) + "ll";
  EXPECT_THAT(contents(legacy(call("collections", "OrderedDict", pairs))),
              ElementsAre("w int16[2] [2, 3]"));
  EXPECT_THAT(contents(legacy(call("torch.nn.parameter", "Parameter", vector(0, 2, 2)))),
              ElementsAre("file int16[2] [1, 3]"));
}

TEST(PyTorch, SeesIntoCompiledModulesResultTuplesAndQuantisedModules) {
  const std::string result = call("torch.return_types", "max", tuple(vector(0, 1, 1)) + "}");
  const auto module = [](const std::string& home, const std::string& parameters,
                         const std::string& other) {
    return call(home, "Linear", "") + "(" + str("_parameters") + "(" + parameters + "d" +
           str("_modules") + "}" + other + "db";
  };
  const std::string compiled = call("torch._dynamo.eval_frame", "OptimizedModule",
                                    module("torch.nn", str("w") + vector(1, 1, 1), ""));
  EXPECT_THAT(contents(checkpoint(tuple(result + compiled))),
              ElementsAre("0.0 int16[1] [1]", "1._orig_mod.w int16[1] [2]"));
  const std::string packed =
      checkpoint(tuple(module("torch.ao.nn.quantized.modules", "",
                              str("_packed") + call("torch._utils", "_rebuild_qtensor", ""))));
  EXPECT_THAT(TensorFile(bytes_of(packed)).unusable(), ElementsAre(Pair("0", says("quantised"))));
}

TEST(PyTorch, ReadsBigEndianAndRepackedArchives) {
  EXPECT_THAT(contents(zipped({{"__MACOSX/a/data.pkl", "?"},
                               {"x\\a\\data.pkl", vector(1, 2, 1) + "."},
                               {"x\\a\\byteorder", "big"},
                               {"x\\a\\data\\0", kShorts}})),
              ElementsAre("file int16[2] [512, 768]"));
}

TEST(PyTorch, ExecutesNothing) {
  const Scratch scratch;
  const std::string command =
      call("os", "mkdir",
           "X" + text(static_cast<char>((scratch / "x").size()), "\0\0\0"s, scratch / "x"));
  EXPECT_THAT(contents(checkpoint(tuple(command + vector(0, 1, 1)))),
              ElementsAre("1 int16[1] [1]"));
  EXPECT_TRUE(scratch.names().empty());
}

TEST(PyTorch, NamesArchivesThatAreSomethingElse) {
  EXPECT_THAT(refusal(zipped({{"a/data.pkl", "N."}, {"a/constants.pkl", "N."}})),
              says("TorchScript", "state_dict"));
  EXPECT_THAT(refusal(zipped({{"model.weights.h5", "x"}})), says("Keras"));
  EXPECT_THAT(refusal(zipped({{"a/archive_format", "pt2"}})), says("torch.export"));
  EXPECT_THAT(refusal(zipped({{"model.pt", "x"}})), says("'model.pt'", "Unpack"));
  EXPECT_THAT(refusal(zipped({{"a/data.pkl", vector(0, 1, 1) + "."}})), says("lacks 'data/0'"));
}

TEST(PyTorch, ChecksViewsAgainstTheirStorage) {
  EXPECT_THAT(refusal(checkpoint(vector(1, 3, 1))), says("needs 8 bytes", "only 6"));
  EXPECT_THAT(refusal(checkpoint(vector(-1, 1, 1))), says("offset -1"));
  EXPECT_THAT(refusal(checkpoint(vector(2, 2, -1))), says("strides"));
  EXPECT_THAT(refusal(checkpoint(vector(0, 3, INT64_MAX))), says("overflows"));
  EXPECT_THAT(refusal(checkpoint(vector(0, int64_t{1} << 40, 0))), says("limit", "expand"));
  EXPECT_THAT(
      refusal(checkpoint("(" + num(1) + vector(0, 1, 1) + str("1") + vector(0, 1, 1) + "d")),
      says("two tensors"));
}

TEST(PyTorch, ChecksAMembersSizeBeforeAllocating) {
  for (const char method : {'\0', '\10'}) {  // Stored and deflated.
    std::string bytes = checkpoint("N");
    const size_t entry = bytes.find("PK\1\2");
    bytes[entry + 10] = method;
    bytes[entry + 27] = '\x30';  // The highest byte of its size.
    EXPECT_THAT(refusal(bytes), says("'a/data.pkl' claims"));
  }
}

TEST(PyTorch, BoundsNestingAndSelfReference) {
  EXPECT_THAT(refusal(checkpoint("]" + std::string(100'000, '\x85'))), says("nesting"));
  std::string doubling;
  for (int level = 0; level < 60; ++level) doubling += "2\x86";
  EXPECT_THAT(contents(checkpoint(tuple("]" + doubling + vector(0, 1, 1)))),
              ElementsAre("1 int16[1] [1]"));
  EXPECT_THAT(refusal(checkpoint(vector(0, 1, 1) + doubling)), says("limit"));
  EXPECT_THAT(refusal(checkpoint("h\5")), says("never defined"));
  EXPECT_THAT(refusal(checkpoint("(0")), says("lacks an operand"));
  EXPECT_THAT(refusal(checkpoint("\x8e\xff\xff\xff\xff\xff\xff\xff\xff")), says("cut off"));
}

TEST(PyTorch, RefusesTruncationAndSurvivesDamage) {
  const std::string bytes = read_file(fixture("legacy_protocol_4.pt"));
  for (size_t size = 1; size < bytes.size(); ++size)
    EXPECT_THAT(refusal(bytes.substr(0, size)), says("cut off")) << size;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = bytes;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    refused += refusal(damaged).starts_with("file.pt: ") ? 1 : 0;
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace revenant::test
