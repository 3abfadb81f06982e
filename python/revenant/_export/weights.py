"""The real, meta and fake tensors that `forward` meets, each as one source of the tape."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from revenant import _native
from revenant._export.refusal import refusal
from revenant._export.tape import Tape, Value, constant
from revenant._export.traced import Traced, dtype_name, plain_torch

KEEP_INSIDE = "Keep state in a buffer, or pass it in and out."
DTYPES = {"float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"}


def has_values(tensor: torch.Tensor) -> bool:
    return not isinstance(tensor, FakeTensor) and not tensor.is_meta


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether the engine has tensors of this kind."""
    return tensor.layout == torch.strided and not tensor.is_nested and dtype_name(part_dtype(tensor)) in DTYPES


def part_dtype(tensor: torch.Tensor) -> torch.dtype:
    return tensor.dtype.to_real() if tensor.is_complex() else tensor.dtype


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    """On the CPU, with a last axis of 2 if it is complex."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg().as_subclass(torch.Tensor)
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def identity(tensor: torch.Tensor) -> Any:
    """Equal for tensors that are tied."""
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.is_conj()


def fresh_constant(tensor: torch.Tensor) -> Traced:
    with plain_torch():
        if not is_plain(tensor):
            raise refusal(f"Revenant has no tensors of {tensor.dtype} in the layout {tensor.layout}")
        return Traced.of(constant(as_real(tensor)), tensor.is_complex())


@dataclass(eq=False)
class Weight:
    original: torch.Tensor
    names: list[str] = field(default_factory=list)
    is_saved: bool = False  # In the module's state_dict.
    _copy: _native.Tensor | None = None

    def tensor(self) -> _native.Tensor:
        original = self.original
        if self._copy is None and has_values(original):
            self._copy = _native.copy_of(as_real(original))
        elif self._copy is None:
            self._copy = _native.fake(dtype_name(part_dtype(original)), (*original.shape, *[2] * original.is_complex()))
        return self._copy


def named_weights(module: torch.nn.Module, others: dict[str, torch.Tensor]) -> dict[Any, Weight]:
    """By identity: the module's state_dict, and those of `others` that are not in it."""
    weights: dict[Any, Weight] = {}
    for is_saved, tensors in (True, module.state_dict(keep_vars=True)), (False, others):
        for name, tensor in tensors.items():
            if isinstance(tensor, torch.Tensor) and torch.nn.parameter.is_lazy(tensor):
                raise refusal(f"{name!r} has no size yet. Call the module once before you export it.")
            if isinstance(tensor, torch.Tensor) and is_plain(tensor):
                weight = weights.setdefault(identity(tensor), Weight(tensor, is_saved=is_saved))
                if is_saved or not weight.names:
                    weight.names.append(name)
    return weights


class Lifted:
    """The stand-ins of one trace. Writes go to them, and never to the originals."""

    def __init__(self, weights: dict[Any, Weight]) -> None:
        self.weights = weights
        self.sources: dict[Weight, Value] = {}
        self.stand_ins: dict[Weight, Traced] = {}
        self.by_id: dict[int, tuple[torch.Tensor, Weight]] = {}
        self._strangers: dict[Any, Weight] = {}

    def weight_of(self, tensor: torch.Tensor) -> Weight:
        if id(tensor) not in self.by_id:
            with plain_torch():
                if not is_plain(tensor):
                    raise refusal(f"Revenant has no tensors of {tensor.dtype} in the layout {tensor.layout}")
                key = identity(tensor)
            self.by_id[id(tensor)] = tensor, self.weights.get(key) or self._strangers.setdefault(key, Weight(tensor))
        return self.by_id[id(tensor)][1]

    def __call__(self, tensor: torch.Tensor) -> Traced:
        if isinstance(tensor, Traced):
            if tensor.tensors is not Tape.current.tensors:
                raise refusal(f"this reads a tensor that an earlier call kept outside the module. {KEEP_INSIDE}")
            return tensor
        weight = self.weight_of(tensor)
        if weight not in self.stand_ins:
            with plain_torch():
                if weight.names:
                    source = Tape.current.source(weight.tensor(), ("weight", weight.names[0]))
                elif has_values(tensor):
                    source = constant(as_real(tensor))
                else:
                    raise refusal("this uses a tensor that has no values, and that the module does not hold")
                self.sources[weight], self.stand_ins[weight] = source, Traced.of(source, tensor.is_complex())
                self.stand_ins[weight].parts[0].memory.is_dense = tensor.is_contiguous()
        return self.stand_ins[weight]

    def written(self) -> list[Weight]:
        return [w for w, stand_in in self.stand_ins.items() if stand_in.parts[0].memory.value is not self.sources[w]]
