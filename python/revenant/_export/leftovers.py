"""Tensors that outlive a trace, because `forward` put them in a global or a cache."""

import gc

import torch

from revenant._export.replay import computed, is_constant
from revenant._export.tape import Tape
from revenant._export.traced import Traced


def _alive(tape: Tape) -> list[Traced]:
    own = {id(stand_in) for stand_in in tape.loops.lifted.stand_ins.values()}
    return [tensor for reference in tape.tensors if (tensor := reference()) is not None and id(tensor) not in own]


def release(tape: Tape) -> tuple[int, int]:
    """Makes real those that are constants, such as a cached window. Counts those, and the others."""
    if _alive(tape):
        gc.collect()
    tensors = _alive(tape)
    tape.tensors.clear()
    constants = []
    for tensor in tensors:
        values = [value for part in tensor.parts if (value := part.peek())]
        if len(values) == len(tensor.parts) and all(is_constant(value, as_traced=True) for value in values):
            parts = [torch.from_numpy(computed(value)) for value in values]
            constants.append((tensor, torch.complex(*parts) if parts[1:] else parts[0].to(tensor.dtype)))
    for tensor, real in constants:
        torch._C._swap_tensor_impl(tensor, real)
        tensor.__class__, real.__class__ = torch.Tensor, Traced
        del tensor.parts, tensor.tensors
    return len(constants), len(tensors) - len(constants)
