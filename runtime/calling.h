// What the interpreter and sessions both do before a call. Internal.
#pragma once

#include <span>

#include "revenant/graph/graph.h"
#include "revenant/graph/symbols.h"

namespace revenant::runtime {

// Throws if weights are missing or the graph's device is not there. Also throws, with one list, for
// the ops that the device lacks and the dtypes that it does not compute on.
void check_runnable(const graph::Graph& graph);

// The inputs as the graph takes them, after checking their count and devices.
Tensors conform_inputs(const graph::Graph& graph, const Tensors& inputs);

// Binds each input, and each state that is defined. Does not call check().
graph::Binder bind_call(const graph::Graph& graph, std::span<const Tensor> inputs,
                        std::span<const Tensor> states);

// Calls `attempt` with `states`, in which a fake tensor stands for each that is undefined and so
// starts as zeros. Where the graph leaves one of its sizes open, that may follow one of the inputs'
// or be 1: each is tried until an attempt does not throw.
void try_zero_states(const graph::Graph& graph, std::span<const Tensor> inputs,
                     const Tensors& states, const std::function<void(const Tensors&)>& attempt);

// Stores what the program wrote to its inputs. `results` are the values of graph::live_out.
void write_back_inputs(const graph::Graph& graph, std::span<const Tensor> inputs,
                       std::span<const Tensor> results);

// `states`, with zeros in place of the fake ones.
Tensors zeros_for_fakes(Tensors states, Device device);

// The initial states, on the graph's device. Undefined where one is zeros of a size not yet known.
Tensors initial_states(const graph::Graph& graph);

// `states` with those in `given` replaced by checked copies.
Tensors replace_states(const graph::Graph& graph, Tensors states, const NamedTensors& given);

// Copies of the defined states, by name.
NamedTensors copy_states(const graph::Graph& graph, std::span<const Tensor> states);

// Throws if a state that grows has passed its bound.
void check_bounds(const graph::Graph& graph, std::span<const Tensor> states);

}  // namespace revenant::runtime
