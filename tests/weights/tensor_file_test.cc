// safetensors, NumPy, JSON and sharded sets.
#include "revenant/weights/tensor_file.h"

#include <cstring>

#include "revenant/fake/fake_mode.h"
#include "revenant/tests/weights/scratch.h"

namespace revenant::test {
namespace {

using testing::ElementsAre;
using namespace std::string_literals;

std::vector<std::string> contents(const std::string& bytes, const std::string& name = "file") {
  const TensorFile file(bytes_of(bytes), name);
  return spelled(file.read(file.tensors()));
}

std::string refusal(const std::string& bytes) {
  const Scratch scratch;
  return error_of([&] { load_tensors(scratch.write("given.bin", bytes)); });
}

std::string safetensors(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  const uint64_t size = header.size();
  std::memcpy(length.data(), &size, 8);
  return length + header + data;
}

std::string one_entry(const std::string& dtype, const std::string& shape,
                      const std::string& offsets, size_t bytes) {
  return safetensors(text(R"({"gain":{"dtype":")", dtype, R"(","shape":[)", shape,
                          R"(],"data_offsets":[)", offsets, "]}}"),
                     std::string(bytes, '\2'));
}

std::string npy(const std::string& type, const std::string& order, const std::string& shape,
                const std::string& data) {
  const std::string header =
      text("{'descr': ", type, ", 'fortran_order': ", order, ", 'shape': ", shape, ", }\n");
  return text("\x93NUMPY\1\0"s, static_cast<char>(header.size()), '\0', header, data);
}

NamedTensors varied_tensors() {
  NamedTensors tensors;
  for (const DType dtype :
       {kBool, kFloat64, kInt8, kFloat16, kInt64, kUInt8, kFloat32, kInt16, kInt32}) {
    tensors.emplace_back(to_string(dtype), counting({3}, dtype));
  }
  const Tensor matrix = counting({2, 3});
  tensors.insert(tensors.end(), {{"scalar", full({}, 7)},
                                 {"empty", zeros({0, 3})},
                                 {"a/b \"é\"\n", matrix},
                                 {"transposed", transpose(matrix, 0, 1)},
                                 {"expanded", expand(select(matrix, 0, 1), {2, 3})}});
  return tensors;
}

TEST(TensorFile, RoundTripsInOrderAndDeterministically) {
  const Scratch scratch;
  for (const char* name : {"a.safetensors", "a.NPZ"}) {
    for (const NamedTensors& tensors : {varied_tensors(), NamedTensors()}) {
      save_tensors(tensors, scratch / name);
      EXPECT_EQ(spelled(load_tensors(scratch / name)), spelled(tensors));
      const std::string first = read_file(scratch / name);
      TensorFile(scratch / name).convert(scratch / name);
      EXPECT_EQ(read_file(scratch / name), first);
    }
  }
  save_tensors({{"x", counting({2})}}, scratch / "frames.npy");
  EXPECT_THAT(spelled(load_tensors(scratch / "frames.npy")),
              ElementsAre("frames float32[2] [0, 1]"));
}

TEST(TensorFile, WritesALargeStridedTensorInPieces) {
  const Scratch scratch;
  const Tensor tensor = permute(counting({1001, 1, 777, 3}), {1, 3, 2, 0});
  save_tensors({{"x", tensor}}, scratch / "a.npz");
  EXPECT_EQ(max_abs_difference(TensorFile(scratch / "a.npz").read("x"), tensor), 0);
}

TEST(TensorFile, OpensAsFakeAndReadsRealValuesUnderFakeMode) {
  const Scratch scratch;
  save_tensors({{"weight", counting({2}, kBFloat16)}}, scratch / "a.safetensors",
               {{"rate", "16000"}});
  Tensor values;
  {
    const FakeMode fake;
    const TensorFile file(scratch / "a.safetensors");
    EXPECT_TRUE(at(file.tensors(), "weight").is_fake());
    EXPECT_EQ(file.metadata().at("rate"), "16000");
    EXPECT_THAT(error_of([&] { file.read("wieght"); }), says("a.safetensors", "'weight'"));
    values = file.read("weight");
  }
  EXPECT_EQ(spelled(values), "bfloat16[2] [0, 1]");
}

TEST(SaveTensors, RefusesWithoutHarm) {
  const Scratch scratch;
  const auto failure = [&](const NamedTensors& tensors, const std::string& name) {
    std::string message = error_of([&] { save_tensors(tensors, scratch.write(name, "old")); });
    EXPECT_EQ(read_file(scratch / name), "old");
    return message;
  };
  const Tensor x = ones({1});
  EXPECT_THAT(failure({{"x", x.to(kBFloat16)}}, "a.npz"), says("a.npz", "'x'", "bfloat16"));
  EXPECT_THAT(failure({{"x\0y"s, x}}, "a.npz"), says("name"));
  EXPECT_THAT(failure({{"x", x}, {"y", x}}, "a.npy"), says("one tensor"));
  EXPECT_THAT(failure({{"x", x}, {"x", x}}, "a.safetensors"), says("two tensors"));
  EXPECT_THAT(failure({{"x", x.to(kMeta)}}, "a.safetensors"), says("fake"));
  EXPECT_THAT(failure({{"x", Tensor()}}, "a.safetensors"), says("undefined"));
  EXPECT_THAT(failure({{"__metadata__", x}}, "a.safetensors"), says("reserves"));
  EXPECT_THAT(failure({{"\xff", x}}, "a.safetensors"), says("UTF-8"));
  EXPECT_THAT(failure({{"x", x}}, "a.pt"), says("'.pt'"));
  EXPECT_EQ(scratch.names().size(), 4);
}

TEST(Safetensors, ChecksEveryNumber) {
  EXPECT_THAT(contents(one_entry("BOOL", "2", "0,2", 2)), ElementsAre("gain bool[2] [1, 1]"));
  EXPECT_THAT(refusal(one_entry("F32", "3", "0,8", 8)), says("given.bin", "'gain'", "12", "8"));
  EXPECT_THAT(refusal(one_entry("F32", "4294967296,4294967296", "0,0", 0)),
              says("'gain'", "overflows"));
  EXPECT_THAT(refusal(one_entry("F32", "-1", "0,4", 4)), says("negative"));
  EXPECT_THAT(refusal(one_entry("F32", "1.5", "0,4", 4)), says("integer"));
  EXPECT_THAT(refusal(one_entry("U8", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "0,1", 1)),
              says("16 axes"));
  EXPECT_THAT(refusal(one_entry("F32", "1", "8,4", 8)), says("range"));
  EXPECT_THAT(refusal(one_entry("F32", "1", "4,8", 8)), says("starts at byte 4"));
  EXPECT_THAT(refusal(one_entry("F32", "1", "0,4", 3)), says("cut off"));
  EXPECT_THAT(refusal(one_entry("F32", "1", "0,4", 5)), says("follow"));
  EXPECT_THAT(refusal(one_entry("F8_E4M3", "1", "0,1", 1)), says("'gain'", "F8_E4M3"));
  EXPECT_THAT(refusal(safetensors(R"({"a":1,"a":2})", "")), says("twice"));
  EXPECT_THAT(refusal(safetensors("{\"a\":" + std::string(100'000, '['), "")), says("nesting"));
  EXPECT_THAT(refusal("\xff\xff\xff\xff\xff\xff\xff\x7f{\"a\":1}"), says("limit", "header"));
}

TEST(Numpy, ReadsEveryLayout) {
  EXPECT_THAT(contents(npy("'>i2'", "True", "(2L, 3L)", "\0\1\0\4\0\2\0\5\0\3\1\0"s), "a.npy"),
              ElementsAre("a int16[2, 3] [1, 2, 3, 4, 5, 256]"));
  EXPECT_THAT(contents(npy("'|u1'", "False", "()", "\7")), ElementsAre("file uint8[] [7]"));
  EXPECT_THAT(contents(npy("'<f8'", "True", "(0,)", "")), ElementsAre("file float64[0] []"));
  EXPECT_THAT(refusal(npy("'<f4'", "False", "(9999999999,)", "1234")), says("cut off"));
  EXPECT_THAT(refusal(npy("'|O'", "False", "()", "\x80\2N.")), says("objects"));
  EXPECT_THAT(refusal(npy("'<c8'", "False", "()", "12345678")), says("<c8"));
  EXPECT_THAT(refusal(npy("[('a', '<i4')]", "False", "()", "1234")), says("structured"));
}

TEST(Numpy, FindsDamageByChecksum) {
  const Scratch scratch;
  save_tensors({{"x", full({50'000}, 'x', kUInt8)}}, scratch / "a.npz");
  std::string bytes = read_file(scratch / "a.npz");
  bytes[25'000] = 'y';
  EXPECT_THAT(refusal(bytes), says("'x.npy'", "CRC"));
  const TensorFile file(scratch.write("bad.npz", bytes));
  const std::string message = error_of([&] { file.convert(scratch / "out.safetensors"); });
  EXPECT_THAT(message, testing::StartsWith(scratch / "bad.npz"));
}

TEST(JsonTensors, NamesNestedListsByPath) {
  EXPECT_THAT(
      contents("\xef\xbb\xbf"
               R"( {"model_data": {"hidden_size": 2, "unit": "LSTM"}, "labels": ["a"],
      "state_dict": {"w": [[1, 2.5], [3, 4e0]], "count": 7, "mask": [true]}, "layers": [{"b": []}]})"),
      ElementsAre("state_dict.w float32[2, 2] [1, 2.5, 3, 4]", "state_dict.count int64[] [7]",
                  "state_dict.mask bool[1] [1]", "layers.0.b float32[0] []"));
  EXPECT_THAT(refusal(R"({"w": [[1, 2], [3]]})"), says("'w'", "differ in length"));
  EXPECT_THAT(refusal(R"({"v": [1], "w": [["0.5"]]})"), says("'w'", "text"));
  EXPECT_THAT(refusal(R"({"w": [1, null]})"), says("'w'"));
  EXPECT_THAT(refusal(R"({"w": [1, 2)"), says("cut off"));
  EXPECT_THAT(refusal(R"({"error": "Entry not found"})"), says("no tensors"));
}

TEST(Shards, AreReadThroughTheirIndex) {
  const Scratch scratch;
  save_tensors({{"a", ones({1})}, {"stale", ones({1})}}, scratch / "1.safetensors");
  save_tensors({{"b", zeros({1})}}, scratch / "2.safetensors");
  const auto index = [&](const std::string& shard) {
    return scratch.write("index.json",
                         text(R"({"weight_map": {"a": "1.safetensors", "b": ")", shard, "\"}}"));
  };
  const auto failure = [&](const std::string& shard) {
    return error_of([&] { load_tensors(index(shard)); });
  };
  EXPECT_THAT(spelled(load_tensors(index("2.safetensors"))),
              ElementsAre("a float32[1] [1]", "b float32[1] [0]"));
  EXPECT_THAT(failure("3.safetensors"), says("index.json", "3.safetensors", "No such file"));
  EXPECT_THAT(failure("./1.safetensors"), says("lacks 'b'"));
  EXPECT_THAT(failure("x/../../2.safetensors"), says("beside or below"));
  EXPECT_THAT(failure(scratch / "2.safetensors"), says("beside or below"));
  EXPECT_THAT(failure("index.json"), says("index of a sharded set"));
}

TEST(Identify, NamesWhatCannotBeUsed) {
  EXPECT_THAT(refusal(""), says("given.bin", "empty"));
  EXPECT_THAT(refusal("\x89HDF\r\n\x1a\n\0\0"s), says("HDF5", "ONNX"));
  EXPECT_THAT(refusal("version https://git-lfs.github.com/spec/v1\n"), says("git lfs pull"));
  EXPECT_THAT(refusal("\n\n<!DOCTYPE html><html>"), says("web page"));
  EXPECT_THAT(refusal("\x1f\x8b\x08 and more"), says("gzip"));
  EXPECT_THAT(refusal("\x80\4\x95 and more"), says("plain Python pickle"));
  EXPECT_THAT(refusal(std::string(4096, '\0')), says("zeros"));
  EXPECT_THAT(refusal("404: Not Found\x1b"), says("404: Not Found\\x1b"));
}

TEST(TensorFile, RefusesEveryTruncation) {
  const Scratch scratch;
  for (const char* name : {"a.safetensors", "a.npz", "a.npy"}) {
    save_tensors({{"x", counting({5})}}, scratch / name);
    const std::string bytes = read_file(scratch / name);
    for (size_t size = 1; size < bytes.size(); ++size) {
      EXPECT_THAT(error_of([&] { contents(bytes.substr(0, size)); }), says("cut off"))
          << name << size;
    }
  }
}

TEST(TensorFile, RefusesToReadAFileThatWasOverwrittenWhileOpen) {
  const Scratch scratch;
  for (const std::string name : {"w.safetensors", "w.npz", "w.npy"}) {
    save_tensors({{"w", full({100'000}, 2)}}, scratch / name);
    const std::string newer = read_file(scratch / name);
    save_tensors({{"w", ones({100'000})}}, scratch / name);
    const TensorFile file(scratch / name);
    const Tensor read_before = file.read("w");
    scratch.write(name, newer);
    EXPECT_THAT(error_of([&] { file.read("w"); }), says(name, "changed after it was opened"));
    scratch.write(name, "");
    EXPECT_THAT(error_of([&] { file.read("w"); }), says(name, "cut short"));
    EXPECT_EQ(sum(read_before).item<float>(), 100'000);
  }
}

}  // namespace
}  // namespace revenant::test
