"""What `forward` changed in the module, and which of it the program carries from call to call."""

from dataclasses import dataclass
from typing import Any

import torch

from revenant import _native
from revenant._error import Error
from revenant._export.contents import Contents, Path, is_data, is_same, name_of
from revenant._export.tape import Tape, Value, ancestors
from revenant._export.weights import KEEP_INSIDE, Lifted, Weight, is_plain

SEED = "random_seed"


@dataclass
class State:
    name: str
    value: Value
    next: Value


def refused(name: str, reason: str) -> Error:
    return Error(f"forward() keeps state in {name!r}, {reason}", "unsupported")


def changed_paths(before: Contents, after: Contents) -> list[Path]:
    paths = [
        path
        for path in before.leaves | after.leaves
        if not is_same(before.leaves.get(path, before), after.leaves.get(path, after))
    ]
    return paths + [
        path for path, (_, length) in after.sequences.items() if before.sequences.get(path, (0, 0))[1] != length
    ]


def replaced_tensors(before: Contents, after: Contents, lifted: Lifted) -> list[Path]:
    """Where a tensor gave way to another. One that was tied to others counts only if they all went the same way."""
    changed = [path for path in changed_paths(before, after) if isinstance(after.leaves.get(path), torch.Tensor)]
    groups: dict[Weight, list[Path]] = {}
    for path, leaf in before.leaves.items() if changed else ():
        if isinstance(leaf, torch.Tensor) and is_plain(leaf):
            groups.setdefault(lifted.weight_of(leaf), []).append(path)
    return [
        path
        for group in groups.values()
        if all(path in changed for path in group) and len({lifted(after.leaves[path]).read().id for path in group}) == 1
        for path in group
    ]


def check_settled(after_first: Contents, after_second: Contents) -> None:
    """Python's own data may change in the first call, as a cache does, but not for ever."""
    for path in changed_paths(after_first, after_second):
        if path in after_second.sequences or is_data(after_second.leaves.get(path, after_second)):
            raise refused(name_of(path), "which is no tensor, so the program would forget it. Keep it in a buffer.")


def _updates(before: Contents, after: Contents, lifted: Lifted) -> dict[Weight, tuple[str, Value]]:
    updates = {weight: (weight.names[0], lifted.stand_ins[weight].read()) for weight in lifted.written()}
    written = set(updates)
    taken: dict[Any, str] = {}
    for path in replaced_tensors(before, after, lifted):
        name, old, new = name_of(path), before.leaves[path], lifted(after.leaves[path])
        if new is lifted(old):
            continue
        weight, value = lifted.weight_of(old), new.read()
        # The next call's write would reach both.
        if (other := taken.setdefault(new.parts[0].memory, name)) != name and written:
            raise refused(name, f"which shares memory with {other!r}, and writes in place. Assign a clone().")
        updates[weight] = name, value
    return updates


def _check_alone(weight: Weight, lifted: Lifted) -> None:
    def span(tensor: torch.Tensor) -> tuple[int, int, int]:
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        start = tensor.storage_offset() * tensor.itemsize
        return tensor.untyped_storage()._cdata, start, start + (last + 1) * tensor.itemsize

    storage, start, end = span(weight.original)
    for other in lifted.stand_ins:
        place = span(other.original)
        if other is not weight and place[0] == storage and place[1] < end and start < place[2]:
            names = [(x.names or ["a tensor outside the module"])[0] for x in (weight, other)]
            raise refused(names[0], f"which shares memory with {names[1]!r}. Give each its own tensor.")


def find_states(
    before: Contents, after: Contents, lifted: Lifted, outputs: list[Value], buffers: set[str]
) -> list[State]:
    """An updated buffer is state, and so is any other updated tensor whose old value matters."""
    tape = Tape.current
    for weight in lifted.written():
        _check_alone(weight, lifted)
        if not weight.names:
            raise Error(f"forward() writes to a tensor outside the module. {KEEP_INSIDE}", "unsupported")
    candidates = [
        State(name, lifted.sources[weight], tape.in_scope(value))
        for weight, (name, value) in _updates(before, after, lifted).items()
    ]
    if tape.seed is not tape.first_seed:
        candidates.append(State(SEED, tape.first_seed, tape.in_scope(tape.seed)))
    states = [state for state in candidates if state.name in buffers and state.next.shape == state.value.shape]
    while True:
        needed = {*ancestors([*outputs, *(state.next for state in states)]), *tape.frozen}
        found = [state for state in candidates if state.value in needed and state not in states]
        if not found:
            break
        states += found
    for state in states:
        _check(state)
    return [state for state in candidates if state in states]


def _check(state: State) -> None:
    value, following = state.value, state.next
    fits = (following.dtype, following.rank) == (value.dtype, value.rank)
    if not fits or not all(_native.require(a, "==", b) for a, b in zip(following.shape, value.shape, strict=True)):
        raise refused(
            state.name,
            f"which goes from {value.dtype}{list(value.shape)} to {following.dtype}{list(following.shape)}. State must "
            "keep its dtype and sizes: start it at its full size, or pass it in and out as an argument and a result.",
        )
