// Recurrent layers and cells, with PyTorch's options, parameter names and gate order.
#pragma once

#include <cstdint>
#include <memory>

#include "revenant/nn/module.h"

namespace revenant::nn {

// The activation of a plain RNN.
enum class Nonlinearity : uint8_t { kTanh, kRelu };

// PyTorch's keyword arguments for RNN, GRU and LSTM.
struct RecurrentOptions {
  int64_t num_layers = 1;
  Nonlinearity nonlinearity = Nonlinearity::kTanh;  // Only for RNN.
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  // No effect: this is inference.
  bool bidirectional = false;
  int64_t proj_size = 0;  // Only for LSTM.
};

// The same for their cells.
struct CellOptions {
  bool bias = true;
  Nonlinearity nonlinearity = Nonlinearity::kTanh;  // Only for RNNCell.
};

// The last layer's output at every step, and every layer's final state. Also for GRU.
struct RNNOutput {
  Tensor output;
  Tensor h_n;
};

// The same with the final cell state.
struct LSTMOutput {
  Tensor output;
  Tensor h_n;
  Tensor c_n;
};

// What LSTMCell gives.
struct LSTMState {
  Tensor h;
  Tensor c;
};

// What the layers and cells below share. Reach a weight with get_parameter("weight_hh_l0").
class RecurrentBase : public Module {
 public:
  ~RecurrentBase() override;
  RecurrentBase(RecurrentBase&&) noexcept;

  // As constructed.
  int64_t input_size() const;
  int64_t hidden_size() const;
  const RecurrentOptions& options() const;

  // Makes the parameters views of one storage, in the layout that the device prefers; handles to
  // them stay valid. Does nothing if they already are, if any is tied by shared memory, or while
  // tracing. Safe to call from several threads, and beside forward().
  void flatten_parameters();

 protected:
  // Internal.
  enum class Kind : uint8_t { kRnn, kGru, kLstm };

  RecurrentBase(Kind kind, int64_t input_size, int64_t hidden_size,
                const RecurrentOptions& options);
  RecurrentBase(Kind kind, int64_t input_size, int64_t hidden_size, const CellOptions& options);

  Tensors run_sequence(const Tensor& input, const Tensor& h0, const Tensor& c0,
                       const Tensor& lengths) const;
  Tensors run_step(const Tensor& input, const Tensor& h, const Tensor& c) const;
  void on_storage_changed() override;

 private:
  struct Stack;
  void add_weights(bool is_cell);

  std::unique_ptr<Stack> stack_;
};

// In all three layers, `input` is [time, batch, features], or batch first, or [time, features].
// States are [layers * directions, batch, size], and start as zeros if left out. `lengths` is int64
// [batch], in any order; the results are those of packing and unpacking, with zeros past a length.

class RNN : public RecurrentBase {
 public:
  RNN(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentBase(Kind::kRnn, input_size, hidden_size, options) {}

  RNNOutput forward(const Tensor& input, const Tensor& h0 = {}, const Tensor& lengths = {}) const;
  RNNOutput operator()(const Tensor& input, const Tensor& h0 = {},
                       const Tensor& lengths = {}) const {
    return forward(input, h0, lengths);
  }
};

class GRU : public RecurrentBase {
 public:
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentBase(Kind::kGru, input_size, hidden_size, options) {}

  RNNOutput forward(const Tensor& input, const Tensor& h0 = {}, const Tensor& lengths = {}) const;
  RNNOutput operator()(const Tensor& input, const Tensor& h0 = {},
                       const Tensor& lengths = {}) const {
    return forward(input, h0, lengths);
  }
};

class LSTM : public RecurrentBase {
 public:
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentBase(Kind::kLstm, input_size, hidden_size, options) {}

  LSTMOutput forward(const Tensor& input, const Tensor& h0 = {}, const Tensor& c0 = {},
                     const Tensor& lengths = {}) const;
  LSTMOutput operator()(const Tensor& input, const Tensor& h0 = {}, const Tensor& c0 = {},
                        const Tensor& lengths = {}) const {
    return forward(input, h0, c0, lengths);
  }
};

// In all three cells, `input` is [batch, features] or [features], and states are shaped alike.

class RNNCell : public RecurrentBase {
 public:
  RNNCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {})
      : RecurrentBase(Kind::kRnn, input_size, hidden_size, options) {}

  Tensor forward(const Tensor& input, const Tensor& h = {}) const {
    return run_step(input, h, {})[0];
  }
  Tensor operator()(const Tensor& input, const Tensor& h = {}) const { return forward(input, h); }
};

class GRUCell : public RecurrentBase {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {})
      : RecurrentBase(Kind::kGru, input_size, hidden_size, options) {}

  Tensor forward(const Tensor& input, const Tensor& h = {}) const {
    return run_step(input, h, {})[0];
  }
  Tensor operator()(const Tensor& input, const Tensor& h = {}) const { return forward(input, h); }
};

class LSTMCell : public RecurrentBase {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {})
      : RecurrentBase(Kind::kLstm, input_size, hidden_size, options) {}

  LSTMState forward(const Tensor& input, const Tensor& h = {}, const Tensor& c = {}) const;
  LSTMState operator()(const Tensor& input, const Tensor& h = {}, const Tensor& c = {}) const {
    return forward(input, h, c);
  }
};

}  // namespace revenant::nn
