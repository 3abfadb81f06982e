"""What `forward` changed in the module, and which of it the program carries from call to call."""

from dataclasses import dataclass
from typing import Any

import torch

from revenant import _native
from revenant._error import Error
from revenant._export.contents import Contents, Path, is_data, is_same, name_of
from revenant._export.tape import Tape, Value, ancestors
from revenant._export.weights import Lifted, Weight, is_plain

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


def is_replaced_tensor(path: Path, before: Contents, after: Contents) -> bool:
    return all(isinstance(contents.leaves.get(path), torch.Tensor) for contents in (before, after))


def check_settled(after_first: Contents, after_second: Contents) -> None:
    """Python's own data may change in the first call, as a cache does, but not for ever."""
    for path in changed_paths(after_first, after_second):
        if path in after_second.sequences or is_data(after_second.leaves.get(path, after_second)):
            raise refused(name_of(path), "which is no tensor, so the program would forget it. Keep it in a buffer.")


def _updates(before: Contents, after: Contents, lifted: Lifted) -> dict[Weight, tuple[str, Value]]:
    updates = {
        weight: (weight.names[0], lifted.stand_ins[weight].read()) for weight in lifted.written() if weight.names
    }
    written = set(updates)
    replaced = [path for path in changed_paths(before, after) if is_replaced_tensor(path, before, after)]
    taken: dict[Any, str] = {}
    for path in replaced:
        name, old, new = name_of(path), before.leaves[path], lifted(after.leaves[path])
        if not is_plain(old) or new is lifted(old):
            continue
        weight, value = lifted.weight_of(old), new.read()
        ties = [
            other
            for other, leaf in before.leaves.items()
            if isinstance(leaf, torch.Tensor) and is_plain(leaf) and lifted.weight_of(leaf) is weight
        ]
        if any(other not in replaced or lifted(after.leaves[other]).read().id != value.id for other in ties):
            value = Tape.current.source(value.tensor, "tied")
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
    tape, value, following = Tape.current, state.value, state.next
    if value in tape.frozen:
        raise refused(state.name, f"but {tape.frozen[value]} needs its value in Python. Compute with torch.where.")
    if following.id == tape.number(("source", "tied")):
        raise refused(state.name, "which is tied to another attribute. Give each its own tensor.")
    fits = (following.dtype, following.rank) == (value.dtype, value.rank)
    if not fits or not all(_native.require(a, "==", b) for a, b in zip(following.shape, value.shape, strict=True)):
        raise refused(
            state.name,
            f"which goes from {value.dtype}{list(value.shape)} to {following.dtype}{list(following.shape)}. State must "
            "keep its dtype and sizes: start it at its full size, or pass it in and out as an argument and a result.",
        )
