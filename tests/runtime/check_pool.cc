// Checks that a StreamPool batches an ONNX model, and that each stream gets what it gets alone.
// Usage: check_pool MODEL.onnx ARGUMENT...
//   NAME:SIZES   an input and its sizes, such as input:batch,512
//   NAME=NUMBER  an integer input that is fixed, such as sr=16000
//   OUT>IN       an output that feeds an input
#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <sstream>

#include "revenant/export/onnx/onnx.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tensor/functions.h"

namespace revenant {
namespace {

constexpr int64_t kStreams = 3;

struct Feed {
  Shape sizes;
  int64_t batch_axis = 0;
};

Feed parse_feed(const std::string& sizes) {
  Feed feed;
  std::istringstream list(sizes);
  for (std::string size; std::getline(list, size, ',');) {
    if (size == "batch") feed.batch_axis = std::ssize(feed.sizes);
    feed.sizes.push_back(size == "batch" ? kStreams : std::stoll(size));
  }
  return feed;
}

// The largest difference of any stream's output from a session's, over a few steps.
double largest_difference(const Model& model, StreamPool& pool, const std::vector<Feed>& feeds) {
  std::vector<StreamId> ids;
  std::vector<Session> alone;
  for (int64_t i = 0; i < kStreams; ++i) {
    ids.push_back(pool.open());
    alone.emplace_back(model);
  }
  Session together(model);
  double largest = 0;
  for (int step = 0; step < 3; ++step) {
    Tensors inputs;
    std::vector<InputBuffer> input_buffers;
    for (const Feed& feed : feeds) {
      const Tensor& input = inputs.emplace_back(randn(feed.sizes) * 0.1);
      input_buffers.emplace_back(input.data_ptr<float>(), input.numel().value());
    }
    Tensors outputs = together.run(inputs);  // For their sizes.
    std::vector<OutputBuffer> output_buffers;
    for (Tensor& output : outputs) {
      output = zeros_like(output);
      output_buffers.emplace_back(output.data_ptr(), output.numel().value(), output.dtype());
    }
    if (pool.step(ids, input_buffers, output_buffers) != Status::kOk) return INFINITY;
    for (int64_t row = 0; row < kStreams; ++row) {
      Tensors own;
      for (size_t i = 0; i < feeds.size(); ++i)
        own.push_back(narrow(inputs[i], feeds[i].batch_axis, row, 1));
      const Tensors expected = alone[row].run(own);
      for (size_t i = 0; i < outputs.size(); ++i) {
        // A model that squeezes its output drops a batch axis of 1.
        const Tensor alone_output =
            expected[i].dim() < outputs[i].dim() ? unsqueeze(expected[i], 0) : expected[i];
        const Shape& sizes = alone_output.sizes();
        const auto axis = std::ranges::mismatch(sizes, outputs[i].sizes()).in1 - sizes.begin();
        largest =
            std::max(largest, max_abs_difference(narrow(outputs[i], axis, row, 1), alone_output));
      }
    }
  }
  return largest;
}

int check(const std::string& path, std::span<char*> arguments) {
  Program program = load_onnx(path);
  std::map<std::string, Feed> named_feeds;
  for (const std::string argument : arguments) {
    const size_t sign = argument.find_last_of(":=>");
    const std::string left = argument.substr(0, sign);
    const std::string right = argument.substr(sign + 1);
    if (argument.at(sign) == ':') named_feeds[left] = parse_feed(right);
    if (argument[sign] == '>') program = program.with_state(left, right);
    if (argument[sign] == '=')
      program = program.with_fixed_input(left, tensor<int64_t>({std::stoll(right)}));
  }
  std::vector<Feed> feeds;
  std::vector<InputSpec> specs;
  for (const TensorInfo& input : program.inputs()) {
    Feed feed = feeds.emplace_back(named_feeds.at(input.name));
    feed.sizes[feed.batch_axis] = Dim("batch", {.max = 8});
    specs.emplace_back(feed.sizes);
  }
  const Model model(program);
  StreamPool pool(model, specs);
  const double difference = largest_difference(model, pool, feeds);
  std::cout << path << ": " << (pool.is_batched() ? "batched" : "in turn, as " + pool.why_in_turn())
            << "; streams differ from sessions by " << difference << '\n';
  return pool.is_batched() && difference <= 2e-5 ? 0 : 1;
}

}  // namespace
}  // namespace revenant

int main(int count, char** words) try {
  if (count < 3) throw std::invalid_argument("usage: check_pool MODEL.onnx ARGUMENT...");
  return revenant::check(words[1], {words + 2, words + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
