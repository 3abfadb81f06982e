"""Conditions on sizes, on the step of a loop and on data, and what a Python branch on one does."""

import dis
import random
from dataclasses import dataclass
from typing import Any

from revenant import _native
from revenant._export import shadows
from revenant._export.refusal import asking_frame, refusal, user_line
from revenant._export.replay import as_dim, evaluate, example_of, is_constant
from revenant._export.tape import Affine, Dim, Tape, Value, fn


def require(left: Dim, relation: str, right: Dim, message: str) -> None:
    """Makes it a guard of the program, unless it is proved. Refuses if it fails for the example."""
    if not _native.require(left, relation, right):
        raise refusal(f"{message}: {left} {relation} {right} does not hold for the example")


def holds_at_any_size(margin: Dim, count: Dim) -> bool:
    """Whether `margin` >= 0 whenever a loop of `count` steps runs.

    Rounding defeats many proofs. What holds at a spread of sizes then becomes a guard, so a miss is never silent.
    """
    proved = _native.prove(margin, ">=", 0)
    if proved is not None:
        return proved
    names = _native.symbols_of(margin) + _native.symbols_of(count)
    examples, draw = Tape.current.examples, random.Random(0)
    for _ in range(200):
        sizes = {name: examples.get(name, 1) + draw.randrange(2 ** draw.randrange(1, 16)) for name in names}
        if (_native.evaluate(count, sizes) or 0) > 0 > (_native.evaluate(margin, sizes) or 0):
            return False
    return _native.require(margin, ">=", 0)


def is_never_negative(index: Affine) -> bool:
    loop = index.probe.loop
    least = loop.first if index.slope >= 0 else loop.first + loop.count - 1
    return holds_at_any_size(index.slope * least + index.offset, loop.count)


def negated(index: Affine, minus: int = 0) -> Affine:
    return Affine(index.probe, -index.slope, -index.offset - minus)


def gap_between(a: Affine, b: Affine) -> int | None:
    """a - b for two probes of one loop, if it is a number."""
    if a.probe.loop is not b.probe.loop or a.slope != b.slope:
        return None
    gap = (a.probe.index - b.probe.index) * a.slope + a.offset - b.offset
    return gap if isinstance(gap, int) else None


def set_apart(index: Affine) -> Any:
    """Traces again, with one more step taken out of the loop at the end where `index` changes its sign."""
    loop = index.probe.loop
    return loop.peel(at_start=isinstance(index.slope * loop.first + index.offset, int))


def _passes_assertion() -> bool | None:
    """The answer that does not raise, if the asking code is `assert c` or `if c: raise`."""
    frame = asking_frame()
    if frame is None:
        return None
    code = [item for item in dis.get_instructions(frame.f_code) if item.opname not in ("EXTENDED_ARG", "NOT_TAKEN")]
    place = max(i for i, item in enumerate(code) if item.offset <= frame.f_lasti)
    place += code[place].opname.startswith(("CALL", "COMPARE"))  # Such as torch.equal, or `>`.
    place += code[place].opname == "TO_BOOL"
    jump = code[place]
    if not jump.opname.startswith("POP_JUMP"):
        return None

    def raises(start: int) -> bool:
        leaving = ("JUMP", "POP_JUMP", "FOR_ITER", "RETURN", "RAISE")
        return next((item.opname for item in code[start:] if item.opname.startswith(leaving)), "") == "RAISE_VARARGS"

    jumps_if = jump.opname.endswith("TRUE")
    if raises(place + 1):
        return jumps_if
    return not jumps_if if raises(next(i for i, item in enumerate(code) if item.offset >= jump.argval)) else None


class Condition:
    def prove(self) -> bool | None:
        return None

    def assume(self) -> bool | None:
        """The answer that the program will then keep true, or None if only data can tell."""
        return None

    def value(self) -> Value:
        raise NotImplementedError

    def decide(self) -> bool:
        """The answer for a branch in Python."""
        for way in self.prove, self.assume:
            if (answer := way()) is not None:
                return answer
        if is_constant(truth := self.value()):
            return bool(evaluate(truth).item())
        if Tape.current.probe is None and example_of(truth) is not None:  # It follows from sizes, by way of floats.
            return is_equal(as_dim(truth.to("int64")), 1)
        if (answer := _passes_assertion()) is not None:
            return answer
        raise refusal(
            "this branch depends on a tensor's values or on the step of a loop, which a trace does not have. Compute "
            "both sides, and choose with torch.where. In place of `break`, keep a `done` mask and let the loop run on."
        )


@dataclass
class OnData(Condition):
    truth: Value

    def value(self) -> Value:
        return self.truth


@dataclass
class OnSizes(Condition):
    left: Dim
    relation: str  # "==" or ">=".
    right: Dim

    def prove(self) -> bool | None:
        return _native.prove(self.left, self.relation, self.right)

    def assume(self) -> bool | None:
        shadows.provide(["min", "max"])
        gap = _native.example_of(self.left - self.right)
        if gap is None:
            return None
        Tape.current.branches.append((user_line(), self.left - self.right))
        answer = gap == 0 if self.relation == "==" else gap >= 0
        if answer or self.relation == "==":
            _native.require(self.left, self.relation if answer else "!=", self.right)
        else:
            _native.require(self.right - 1, ">=", self.left)
        return answer

    def value(self) -> Value:
        return (fn.eq if self.relation == "==" else fn.ge)(fn.scalar(self.left, "int64"), self.right)


@dataclass
class OnStep(Condition):
    """`gap` == 0, or `gap` >= 0."""

    gap: Affine
    relation: str
    truth: Value

    def prove(self) -> bool | None:
        if is_never_negative(negated(self.gap, 1)):
            return False
        if self.relation == ">=":
            return is_never_negative(self.gap) or None
        return False if is_never_negative(Affine(self.gap.probe, self.gap.slope, self.gap.offset - 1)) else None

    def assume(self) -> bool | None:
        return set_apart(self.gap)

    def value(self) -> Value:
        return self.truth


@dataclass
class Not(Condition):
    inner: Condition

    def prove(self) -> bool | None:
        proved = self.inner.prove()
        return None if proved is None else not proved

    def assume(self) -> bool | None:
        assumed = self.inner.assume()
        return None if assumed is None else not assumed

    def value(self) -> Value:
        return ~self.inner.value()


@dataclass
class Both(Condition):
    first: Condition
    second: Condition

    def prove(self) -> bool | None:
        proved = self.first.prove(), self.second.prove()
        return False if False in proved else all(proved) or None

    def assume(self) -> bool | None:
        return (self.first.prove() or self.first.assume()) and (self.second.prove() or self.second.assume())

    def value(self) -> Value:
        return self.first.value() & self.second.value()


def is_equal(left: Dim, right: Dim) -> bool:
    """Decided by the example, and guarded."""
    return OnSizes(left, "==", right).decide()
