"""The example arguments, and which of their sizes are symbols."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from revenant import _native
from revenant._error import Error, expect
from revenant._export.contents import Contents
from revenant._export.tape import FRESH, Dim
from revenant._export.traced import dtype_name
from revenant._export.weights import is_plain, part_dtype

UNBOUNDED = 2**63 - 1


@dataclass
class Symbol:
    example: int
    min: int = 1
    max: int = UNBOUNDED
    is_fixable: bool = False  # Dim.AUTO: the trace may fix it.


@dataclass
class Input:
    name: str
    example: torch.Tensor
    sizes: list[Callable[[Mapping[str, Any]], Dim]]  # Each from the symbols' values.

    @property
    def dtype(self) -> str:
        return dtype_name(part_dtype(self.example))

    def shape(self, symbols: Mapping[str, Any]) -> list[Dim]:
        return [size(symbols) for size in self.sizes]


def key_name(key: Any) -> str:
    return str(next(getattr(key, field) for field in ("idx", "key", "name") if hasattr(key, field)))


class Signature:
    def __init__(self, module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> None:
        args = (args,) if isinstance(args, torch.Tensor) else args
        expect("args", args, (tuple, list), "a tuple of example arguments")
        expect("kwargs", kwargs, Mapping, "a dict of example arguments")
        try:
            self._bound = inspect.signature(module.forward).bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"args: they do not suit {type(module).__name__}.forward: {error}") from None
        self._args, self._keywords = len(args), list(kwargs)
        self.symbols: dict[str, Symbol] = {}
        self.inputs: list[Input] = []
        if hasattr(dynamic_shapes, "dynamic_shapes"):  # A ShapesCollection, or AdditionalInputs.
            dynamic_shapes = dynamic_shapes.dynamic_shapes(module, tuple(args), dict(kwargs))
        self._arguments = self._by_name()
        specs = self._specs_by_name(dynamic_shapes)
        for name, argument in self._arguments.items():
            self._add(name, argument, specs.get(name))

    def _kind(self, name: str) -> Any:
        parameter = self._bound.signature.parameters.get(name)
        return parameter and parameter.kind

    def _by_name(self) -> dict[str, Any]:
        """In the order of the parameters, with **kwargs spelt out."""
        arguments: dict[str, Any] = {}
        for name, argument in self._bound.arguments.items():
            arguments |= argument if self._kind(name) is inspect.Parameter.VAR_KEYWORD else {name: argument}
        return arguments

    def _specs_by_name(self, specs: Any) -> Mapping[str, Any]:
        if specs is None:
            return {}
        if isinstance(specs, Mapping):
            for name in specs.keys() - self._arguments.keys():
                raise Error(f"dynamic_shapes: there is no argument {name!r}; there are {list(self._arguments)}")
            return specs
        expect("dynamic_shapes", specs, (tuple, list), "a dict by argument name, or a tuple by position")
        names = [name for name in self._arguments if name not in self._keywords] + self._keywords
        specs, spread = list(specs), len(specs) - len(names)
        for i, name in enumerate(names):
            if self._kind(name) is inspect.Parameter.VAR_POSITIONAL and len(specs) == self._args + len(self._keywords):
                if (
                    spread
                    or not isinstance(specs[i], tuple | list)
                    or not all(isinstance(s, Mapping | tuple | list) for s in specs[i])
                ):
                    specs[i : i + spread + 1] = [specs[i : i + spread + 1]]
        if len(specs) != len(names):
            raise Error(f"dynamic_shapes: expected one entry for each of {names}, but got {len(specs)}")
        return dict(zip(names, specs, strict=True))

    def _add(self, name: str, argument: Any, spec: Any) -> None:
        if isinstance(argument, torch.Tensor):
            return self._add_tensor(name, argument, spec)
        children, _ = pytree.tree_flatten_with_path(argument, is_leaf=lambda child: child is not argument)
        if children and not children[0][0]:
            if spec is not None:
                raise Error(f"dynamic_shapes: {name!r} is no tensor, so it is fixed. To vary it, pass a tensor.")
            if any(isinstance(field, torch.Tensor) for field in Contents(argument).leaves.values()):
                raise Error(
                    f"args: {name!r} is a {type(argument).__name__} that holds tensors. Pass a tuple or a dict."
                )
            return None
        keys = [key_name(path[0]) for path, _ in children]
        if isinstance(spec, Mapping) and set(map(str, spec)) <= set(keys) and not isinstance(argument, tuple | list):
            spec = [{str(key): item for key, item in spec.items()}.get(key) for key in keys]
        if spec is not None and (not isinstance(spec, tuple | list) or len(spec) != len(keys)):
            raise Error(f"dynamic_shapes: {name!r} has the parts {keys}, so give an entry for each, but got {spec!r}")
        for i, (key, (_, child)) in enumerate(zip(keys, children, strict=True)):
            self._add(f"{name}.{key}", child, spec and spec[i])
        return None

    def _add_tensor(self, name: str, example: torch.Tensor, spec: Any) -> None:
        if not is_plain(example):
            raise Error(f"args: {name!r} is {example.dtype} in the layout {example.layout}, which Revenant lacks")
        rank = example.dim()
        if isinstance(spec, tuple | list) and len(spec) == rank:
            spec = dict(enumerate(spec))
        spec = {} if spec is None else spec
        if not isinstance(spec, Mapping) or not all(isinstance(axis, int) and -rank <= axis < rank for axis in spec):
            raise Error(
                f"dynamic_shapes: expected a dict of the {rank} axes of {name!r}, as in {{0: 'n'}}, but got {spec!r}"
            )
        dims = {axis % rank: dim for axis, dim in spec.items()}
        sizes = [self._size(name, axis, int(size), dims.get(axis)) for axis, size in enumerate(example.shape)]
        self.inputs.append(Input(name, example, sizes))

    def _size(self, name: str, axis: int, example: int, dim: Any) -> Callable[[Mapping[str, Any]], Dim]:
        where = f"dynamic_shapes: axis {axis} of {name!r}"
        hint = getattr(getattr(dim, "type", None), "name", None)
        if dim is None or hint == "STATIC" or isinstance(dim, int) and dim == example:
            return lambda symbols: example
        root = getattr(dim, "root", dim)  # 2 * time + 1 has a root, and a function of it.
        label = (
            f"{name.replace('.', '_')}_{axis}"
            if hint
            else root
            if isinstance(root, str)
            else getattr(root, "__name__", None)
        )
        if not isinstance(label, str) or not label.isidentifier() or label.startswith(FRESH):
            raise Error(f"{where} is {example}; expected that, None, a Dim or a name such as 'time', but got {dim!r}")
        derive = getattr(dim, "fn", lambda size: size)
        value, rest = divmod(example - derive(0), derive(1) - derive(0))
        symbol = self.symbols.setdefault(label, Symbol(value, min(value, 1), is_fixable=hint == "AUTO"))
        low, high = getattr(root, "min", None), getattr(root, "max", None)
        symbol.min = max(symbol.min, low if isinstance(low, int) else 0)
        symbol.max = min(symbol.max, high if isinstance(high, int) else UNBOUNDED)
        if rest or value != symbol.example:
            raise Error(
                f"{where} is {example}, but {label!r} is {symbol.example} elsewhere, and axes of one name are equal"
            )
        if not symbol.min <= value <= symbol.max:
            raise Error(f"{where} is {example}, but {label!r} must be from {symbol.min} to {symbol.max}")
        return lambda symbols: derive(symbols[label])

    def contents(self) -> Contents:
        return Contents(self._arguments)

    def dims(self) -> dict[str, Dim]:
        return {name: _native.symbol(name, s.min, s.max, s.example) for name, s in self.symbols.items()}

    def examples(self) -> dict[str, int]:
        return {name: symbol.example for name, symbol in self.symbols.items()}

    def arguments(self, tensors: Sequence[torch.Tensor]) -> tuple[list[Any], dict[str, Any]]:
        """The args and kwargs, with `tensors` in place of the examples."""
        remaining = iter(tensors)
        args: list[Any] = []
        kwargs = {}
        for name, argument in self._arguments.items():
            given = pytree.tree_map_only(torch.Tensor, lambda _: next(remaining), argument)
            if name in self._keywords:
                kwargs[name] = given
            else:
                args += given if self._kind(name) is inspect.Parameter.VAR_POSITIONAL else [given]
        return args, kwargs
