// The kernels that a program holds only if it asks for them; see base/linking.h. Casts, copies and
// elementwise arithmetic are always there.
#pragma once

#include "revenant/cpu/kernels.h"

namespace revenant::cpu {

template <typename... Structs>
void link_kernels() {
  link_in<kPreparer<Structs>...>();
}

// Vector code for each kind of cell. Without it, a recurrent layer runs on scalar code.
void link_rnn_gates();
void link_gru_gates();
void link_lstm_gates();
void link_rare_gates();  // Peepholes and hard sigmoids.
void link_float64_recurrent();
// Products with bfloat16 and int8 weights. Without them, every layer keeps float32.
void link_small_weights();

// Recurrent layers of every kind.
void link_all_recurrent();
void link_all_kernels();

}  // namespace revenant::cpu
