// Tells RNNs, GRUs and LSTMs from their parameters' names and shapes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "revenant/tensor/tensor.h"
#include "revenant/weights/parameter_pieces.h"

namespace revenant::cli {

// The parameters that share a prefix.
struct RecurrentWeights {
  std::string prefix;
  std::map<std::string, std::vector<Piece>> parameters;  // By name, without the prefix.

  // Each parameter, joined from its pieces.
  NamedTensors joined() const;
};

struct RecurrentModule {
  enum class Cell : uint8_t { kRnn, kGru, kLstm };

  Cell cell = Cell::kRnn;
  int64_t input_size = 0;
  int64_t hidden_size = 0;
  int64_t num_layers = 1;
  int64_t proj_size = 0;
  bool bias = false;
  bool bidirectional = false;
  bool is_cell = false;  // Its names have no layer suffix.
  DType dtype = kFloat32;
};

// Every prefix that has such parameters, in the order of `tensors`.
std::vector<RecurrentWeights> find_recurrent_weights(const NamedTensors& tensors);

// Throws, listing what is missing or misshapen, unless the parameters are exactly one module's.
RecurrentModule recognise(const RecurrentWeights& weights);

// As PyTorch prints it: "LSTM(40, 128, num_layers=2)".
std::string to_string(const RecurrentModule& module);

}  // namespace revenant::cli
