#include "revenant/cpu/linking.h"

#include "revenant/cpu/gemm/kernels.h"
#include "revenant/cpu/recurrent/gates.h"

namespace revenant::cpu {

using namespace ops;  // NOLINT(google-build-using-namespace): most of its names are listed below.

void link_rnn_gates() { link_in<&rnn_gates>(); }
void link_gru_gates() { link_in<&gru_gates>(); }
void link_lstm_gates() { link_in<&lstm_gates>(); }
void link_rare_gates() { link_in<&rare_gates>(); }
void link_float64_recurrent() { link_in<&prepare_in_float64>(); }
void link_small_weights() { link_in<&small_weight_kernels>(); }

void link_all_recurrent() {
  link_kernels<Recurrent>();
  link_rnn_gates();
  link_gru_gates();
  link_lstm_gates();
  link_rare_gates();
  link_float64_recurrent();
}

void link_all_kernels() {
  link_kernels<Reduce, ArgReduce, CumSum, Softmax, TopK, Gather, GatherElements, GatherND,
               ScatterElements, ScatterND, MatMul, Linear, Conv, ConvTranspose, Pool, LayerNorm,
               BatchNorm, Dft, QuantizedMatMul, NarrowProducts, ConvChain, EmbeddedRecurrent>();
  link_all_recurrent();
  link_small_weights();
}

}  // namespace revenant::cpu
