"""The sizes and inputs at which an export checks itself."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from revenant import _native
from revenant._export.signature import Input
from revenant._export.tracing import Trace

SEARCHED = 4096  # How far past a size to look for one that the guards allow.
PAST_PROBES = 40  # More steps than any loop is probed for.


def failing_symbols(trace: Trace, sizes: Mapping[str, int]) -> list[str]:
    """The symbols of the first range or guard that these sizes break."""
    for name, symbol in trace.subject.signature.symbols.items():
        if not symbol.min <= sizes[name] <= symbol.max:
            return [name]
    for left, relation, right in trace.guards:
        gap = _native.evaluate(left - right, sizes)
        if gap is not None and not {"==": gap == 0, "!=": gap != 0, ">=": gap >= 0}[relation]:
            return _native.symbols_of(left - right)
    return []


def _allowed_near(trace: Trace, wanted: Mapping[str, int]) -> dict[str, int]:
    """Moves one symbol after another from the example to the first allowed size from the wanted one on."""
    sizes = trace.subject.signature.examples()
    if not failing_symbols(trace, wanted):
        return dict(wanted)
    for name, size in wanted.items():
        candidates = (sizes | {name: size + step} for step in range(SEARCHED))
        sizes = next((candidate for candidate in candidates if not failing_symbols(trace, candidate)), sizes)
    return sizes


def is_fixed(trace: Trace, name: str) -> bool:
    """Whether the guards leave the symbol no size but the example's."""
    examples = trace.subject.signature.examples()
    size = examples[name]
    tied = [other for other in examples if examples[other] == size]
    others = [size * 2, *range(size + 1, size + SEARCHED), *range(size - 1, max(size - SEARCHED, 0), -1)]
    groups = [name], tied, list(examples)
    return all(
        failing_symbols(trace, examples | {member: examples[member] * other // max(size, 1) for member in group})
        for other in others
        for group in groups
    )


def share_allowed(trace: Trace, name: str) -> float:
    """Of the next sizes of this symbol within its range."""
    examples = trace.subject.signature.examples()
    sizes = range(examples[name], min(examples[name] + 256, trace.subject.signature.symbols[name].max + 1))
    return sum(not failing_symbols(trace, examples | {name: size}) for size in sizes) / len(sizes)


def trial_sizes(trace: Trace) -> Iterator[dict[str, int]]:
    """The example's, larger ones, smaller ones, and the example's again. Symbols that were equal move apart."""
    symbols = trace.subject.signature.symbols
    counted = {name for loop in trace.loops.traced for name in _native.symbols_of(loop.count)}
    larger, smaller = {}, {}
    for i, (name, symbol) in enumerate(symbols.items()):
        growth = min(symbol.example // 2, 1000) + 2 + i + PAST_PROBES * (name in counted)
        larger[name] = min(symbol.example + growth, symbol.max)
        smaller[name] = max(symbol.example * 2 // 3 - i, symbol.min)
    examples = trace.subject.signature.examples()
    yield from (examples, _allowed_near(trace, larger), _allowed_near(trace, smaller), examples)


def trial_input(given: Input, sizes: Mapping[str, Any], generator: torch.Generator) -> torch.Tensor:
    """Like the example, at other sizes. Integers, masks and what is sorted keep their order; the rest is shuffled."""
    x = given.example.detach()
    for axis, size in enumerate(given.shape(sizes)):
        length = x.shape[axis]
        if size != length and length == 0:
            x = x.new_zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]))
        elif size != length:
            is_data = (x.is_floating_point() or x.is_complex()) and bool(x.isfinite().all())
            places = torch.arange(size) * (length - 1) // max(size - 1, 1)
            if is_data and not (x.real.diff(dim=axis) >= 0).all():
                places = torch.randint(length, (size,), generator=generator)
            x = x.index_select(axis, places.to(x.device))
            if is_data and length == 1 and not torch.equal(x.real, x.real.round()):
                # Equal rows would hide a mistake that mixes them.
                x = x * (1 - torch.rand(x.shape, generator=generator) / 4).to(x.device, x.dtype)
    return x.clone()
