"""ATen's ops, as PyTorch hands them over: each is lowered, computed at once, decomposed, or listed as missing."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from revenant import _native
from revenant._export.lowerings import LOWERINGS, Lowering, Unsupported
from revenant._export.lowerings.complex import Complex, lower_complex
from revenant._export.memory import View
from revenant._export.refusal import refusal, refusals, user_line
from revenant._export.replay import as_dim, evaluate, is_constant
from revenant._export.scalars import SYMBOLIC, held_by
from revenant._export.tape import Tape, Value, flattened
from revenant._export.traced import Traced, dtype_name, plain_torch
from revenant._export.weights import Lifted, fresh_constant, part_dtype

aten = torch.ops.aten
# They say where a tensor lives, which is the program's business.
PLACEMENT = ("device", "layout", "pin_memory", "memory_format", "non_blocking", "requires_grad", "generator")


def _converted(argument: Any, lowering: Lowering, floats: str) -> Any:
    if isinstance(argument, list | tuple):
        return [_converted(item, lowering, floats) for item in argument]
    if isinstance(argument, Traced):
        values = [part.read() for part in argument.parts]
        return values[0] if len(values) == 1 else Complex(*values)
    if isinstance(argument, torch.dtype):
        return dtype_name(argument)
    held = held_by(argument)
    if not isinstance(held, Value) or held.dtype == "bool":
        return held
    # Like any Python number, it adopts the dtype of the tensors around it.
    return held.to(floats) if held.is_floating else held if lowering.takes_values else as_dim(held)


def _wrapped(result: Any, is_dense: bool) -> Any:
    if isinstance(result, list | tuple):
        return type(result)(_wrapped(item, is_dense) for item in result)
    if isinstance(result, Complex):
        return Traced(View.of(result.real, is_dense), View.of(result.imag, is_dense))
    if isinstance(result, Value):
        return Traced(View.of(result, is_dense))
    return Traced(result) if isinstance(result, View) else result


def _lowered(name: str, lowering: Lowering, args: Any, kwargs: dict[str, Any]) -> Any:
    kwargs = {key: item for key, item in kwargs.items() if key not in PLACEMENT}
    if lowering.takes_tensors:
        return lowering.function(*args, **kwargs)
    tensors = [item for item in flattened((args, tuple(kwargs.values()))) if isinstance(item, Traced)]
    floats = [x.parts[0].dtype for x in tensors if "float" in x.parts[0].dtype]
    floats.append(dtype_name(kwargs.get("dtype") or torch.get_default_dtype()))
    kind = floats[0] if tensors and "float" in floats[0] else "float64"
    rest = _converted(args[lowering.is_view :], lowering, kind)
    named = {key: _converted(item, lowering, kind) for key, item in kwargs.items()}
    if lowering.is_view:
        views = [lowering.function(part, *rest, **named) for part in args[0].parts]
        return [Traced(*parts) for parts in zip(*views, strict=True)] if isinstance(views[0], list) else Traced(*views)
    leaves = flattened((rest, tuple(named.values())))
    if any(isinstance(x, Complex | complex) or isinstance(x, str) and x.startswith("complex") for x in leaves):
        result = lower_complex(name, lowering, rest, named)
    else:
        result = lowering.function(*rest, **named)
    is_dense = all(x.parts[0].is_dense for x in tensors) if lowering.is_dense is None else lowering.is_dense
    return _wrapped(result, is_dense)


def lower_directly(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """For a function whose C++ takes no symbolic size."""
    try:
        return _lowered(name, LOWERINGS[name], args, kwargs)
    except Unsupported as reason:
        raise refusal(f"{name} cannot be exported {reason}") from None


def _write(target: Traced, source: Traced) -> Traced:
    if len(source.parts) > len(target.parts):
        raise TypeError("a complex result cannot be written into a real tensor")
    values = [part.read() for part in aten._to_copy.default(source, dtype=target.dtype).parts]
    for part, value in zip(target.parts, values, strict=True):
        part.write(value.expand(part.shape))
    return target


def _on_examples(argument: Any) -> Any:
    """A meta tensor or a number, at the example's sizes."""
    if isinstance(argument, Traced):
        sizes = [_native.example_of(size) or 1 for size in argument.parts[0].shape]
        return torch.empty(sizes, dtype=argument.dtype, device="meta")
    if isinstance(argument, SYMBOLIC):
        return _native.example_of(held) or 1 if isinstance(held := held_by(argument), _native.Size) else 1
    return argument


class Dispatch(TorchDispatchMode):
    supports_higher_order_operators = False

    def __init__(self, lifted: Lifted) -> None:
        super().__init__()
        self.lifted = lifted
        self.missing: dict[str, list[str]] = {}  # The lines of each op that could not be lowered.
        self._depth = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Importing it takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is aten.lift_fresh.default and not isinstance(args[0], Traced):
            return fresh_constant(args[0])
        args, kwargs = tree_map_only(torch.Tensor, self.lifted, (args, kwargs or {}))
        self._depth += 1
        try:
            with torch._C.DisableTorchFunction():
                return self._run(func, args, kwargs)
        except Unsupported as reason:
            if self._depth > 1:
                raise
            lines = self.missing.setdefault(f"{func.overloadpacket} {reason}".strip(), [])
            lines += [user_line()] * (user_line() not in lines)
            return self._placeholders(func, args, kwargs)
        finally:
            self._depth -= 1

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, overload = func.overloadpacket.__name__, func._overloadname
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if func.namespace == "aten" and "out" in kwargs:
            out = kwargs.pop("out")
            with self:
                result = func.overloadpacket(*args, **kwargs)
                if result.parts[0].shape != out.parts[0].shape:
                    raise Unsupported("with an `out` that it must resize")
                return _write(out, result)
        if name == "detach_":
            return args[0]
        if torch.Tag.inplace_view in func.tags:  # It changes sizes, where a write changes only values.
            raise Unsupported("")
        writes = name.endswith("_") and not name.endswith("__") and func._schema.is_mutable
        names = [name, name[:-1]] if writes else [name]
        keys = [key for name in names for key in (f"{name}.{overload}", name) if key in LOWERINGS]
        reason = Unsupported("")
        if func.namespace == "aten" and keys:
            try:
                with self:
                    result = _lowered(keys[0].split(".")[0], LOWERINGS[keys[0]], args, kwargs)
                    return _write(args[0], result) if writes else result
            except Unsupported as unsupported:
                reason = unsupported
        elif writes and (functional := getattr(getattr(aten, name[:-1], None), overload, None)):
            with self:
                return _write(args[0], functional(*args, **kwargs))
        # An op on weights is better decomposed, so that they can still be replaced.
        ways = [self._decomposed, self._computed]
        for way in ways if any(isinstance(x, Traced) for x in tree_leaves((args, kwargs))) else ways[::-1]:
            if (result := way(func, args, kwargs)) is not NotImplemented:
                return result
        raise reason

    def _decomposed(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """By PyTorch's own definition of the op in other ops, if it has one that works at symbolic sizes."""
        from torch._decomp import decomposition_table

        # The table's attention kernels give other results than the real ones.
        if func.namespace == "prims" or "_scaled_dot_product" in func.name() or self._depth > 16:
            return NotImplemented
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        ways = [decomposition_table[func]] if func in decomposition_table else []
        if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), composite):
            ways.insert(0, lambda *args, **kwargs: func._op_dk(composite, *args, **kwargs))
        for way in ways:
            known = len(refusals)
            try:
                with self:
                    result = way(*args, **kwargs)
            except (Unsupported, RuntimeError, TypeError, AttributeError):
                del refusals[known:]
                continue
            if result is not NotImplemented:
                return result
        return NotImplemented

    def _computed(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """By PyTorch, now, if every operand is a constant."""
        leaves = tree_leaves((args, kwargs))
        if func._schema.is_mutable or torch.Tag.nondeterministic_seeded in func.tags:
            return NotImplemented
        if any(isinstance(x, SYMBOLIC) or isinstance(x, Traced) and not is_constant(x.read()) for x in leaves):
            return NotImplemented

        def real(x: Traced) -> torch.Tensor:
            tensor = torch.from_numpy(evaluate(x.read()))
            return torch.view_as_complex(tensor) if len(x.parts) == 2 else tensor.to(x.dtype)

        with plain_torch():
            args, kwargs = tree_map_only(Traced, real, (args, kwargs))
            return tree_map_only(torch.Tensor, fresh_constant, func(*args, **kwargs))

    def _placeholders(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Results for a missing op, so that the trace can go on and find the others."""
        if func._schema.is_mutable:
            return args[0]

        def placeholder(x: torch.Tensor) -> Traced:
            for given in tree_leaves(args):
                if isinstance(given, Traced) and (given.dtype, _on_examples(given).shape) == (x.dtype, x.shape):
                    return Traced(*(View.of(part.read()) for part in given.parts))
            fake = _native.fake(dtype_name(part_dtype(x)), (*x.shape, *[2] * x.is_complex()))
            return Traced.of(Tape.current.source(fake, "missing"), x.is_complex())

        with plain_torch():
            examples, named = tree_map(_on_examples, (args, kwargs))
            try:
                results = func(*examples, **named)
            except RuntimeError:  # It has no meta kernel. Many ops give a tensor like their first.
                if [str(result.type) for result in func._schema.returns] != ["Tensor"] or not torch.is_tensor(args[0]):
                    raise
                results = examples[0]
            return tree_map_only(torch.Tensor, placeholder, results)
