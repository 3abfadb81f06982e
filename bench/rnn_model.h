#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "revenant/bench/rnn_problem.h"
#include "revenant/nn/module.h"
#include "revenant/runtime/session.h"

namespace revenant::bench {

// A problem as a Revenant module, with its input and initial states.
class RnnModel {
 public:
  explicit RnnModel(const RnnProblem& problem, DType dtype = kFloat32, Device device = kCpu);

  // The output and the final states.
  Tensors forward() const { return forward_(inputs_); }
  Program export_program() const;
  const Tensors& inputs() const { return inputs_; }

 private:
  template <typename Layer>
  void build(const RnnShape& shape);

  std::unique_ptr<nn::Module> module_;
  std::function<Tensors(const Tensors&)> forward_;
  Tensors inputs_;
};

// An exported model in a session, with buffers for its results on its device.
class RnnSession {
 public:
  explicit RnnSession(const RnnModel& model, const ModelOptions& options = {});

  // Throws if the step fails.
  void step();
  const Tensor& output() const { return results_[0]; }

 private:
  Session session_;
  Tensors inputs_;
  Tensors results_;
  std::vector<InputBuffer> input_buffers_;
  std::vector<OutputBuffer> output_buffers_;
};

}  // namespace revenant::bench
