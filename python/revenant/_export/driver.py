"""An export from start to end: trace until nothing new is learnt, build the program, and check it."""

import gc
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from revenant import _native
from revenant._error import Error, ExportWarning, expect
from revenant._export import shadows
from revenant._export.building import build
from revenant._export.checking import Check
from revenant._export.contents import Contents, name_of
from revenant._export.leftovers import release
from revenant._export.refusal import Restart, refusals
from revenant._export.signature import Signature
from revenant._export.stand_ins import adapt_torch
from revenant._export.tape import Tape
from revenant._export.tracing import Subject, Trace
from revenant._export.trials import is_fixed, share_allowed
from revenant._export.weights import KEEP_INSIDE, has_values, named_weights
from revenant._program import Program

SECOND_OPINION = 13  # More probes in the second trace of a loop, which shows what depended on their number.

# The stand-ins for builtins are seen by every thread.
_one_at_a_time = threading.RLock()


@contextmanager
def _own_torch() -> Iterator[None]:
    """Sets aside the caller's modes, such as FakeTensorMode and `with torch.device(...)`."""
    with ExitStack() as stack:
        stack.enter_context(_one_at_a_time)
        if hasattr(Tape, "current"):
            raise Error("export was called from the forward() of a module that is being exported", "unsupported")
        stack.enter_context(unset_fake_temporarily())
        stack.enter_context(_disable_current_modes())
        while torch._C._len_torch_function_stack():
            stack.callback(torch._C._push_on_torch_function_stack, torch._C._pop_torch_function_stack())
        if not gc.get_freeze_count():  # The traces search the heap, and need only see what they made.
            gc.freeze()
            stack.callback(gc.unfreeze)
        # The fast path of the transformer layers reads the mask, and puts zeros at padded positions.
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        try:
            yield
        finally:
            refusals.clear()
            if hasattr(Tape, "current"):
                del Tape.current


def _settled(subject: Subject, notes: list[str]) -> Trace:
    adapt_torch()
    counts = []

    def traced(extra_probes: int) -> Trace:
        try:
            return Trace(subject, extra_probes)
        finally:
            counts.append(release(Tape.current))

    has_filled_caches = False
    while True:
        try:
            trace = traced(0)
            made_real, kept = counts[-1]
            if made_real and not has_filled_caches:  # Later traces read them, and must agree with this one.
                has_filled_caches = True
                continue
            if kept:
                notes.append(f"forward() kept a tensor outside the module, which the program forgets. {KEEP_INSIDE}")
            if trace.loops.traced and traced(SECOND_OPINION).fingerprint() != trace.fingerprint():
                lines = ", ".join(dict.fromkeys(loop.plan.line for loop in trace.loops.traced))
                raise Error(
                    f"{lines}: this loop cannot be rolled up: Python code counts its steps, or goes through a list of "
                    "its results. Call torch.stack on the list right after the loop, and work on that tensor.",
                    "unsupported",
                )
            return trace
        except Restart:
            pass


def _notes_on_sizes(trace: Trace) -> Iterator[str]:
    guarded = {name for left, _, right in trace.guards for name in _native.symbols_of(left - right)}
    for name, symbol in trace.subject.signature.symbols.items():
        branches = [(line, gap) for line, gap in trace.tape.branches if name in _native.symbols_of(gap)]
        line, last = branches[-1] if branches else ("", 0)
        if name not in guarded or not is_fixed(trace, name):
            if branches and share_allowed(trace, name) < 0.4:
                lines = ", ".join(dict.fromkeys(line for line, _ in branches))
                yield f"{lines}: the program takes few sizes of {name!r}. Try an example of the other branch."
            continue
        counted = {gap - last for place, gap in branches if place == line and isinstance(gap - last, int)}
        if len(counted) > 3 and not symbol.is_fixable:
            raise Error(
                f"{line}: this loop cannot be rolled up: it compares a Python number with {name!r} at each step, which "
                f"fixes that at {symbol.example}. Write it as `for t in range(length)`.",
                "unsupported",
            )
        yield f"{line and line + ': '}the module fixes {name!r} at {symbol.example}, so the program takes no other size"


def export_module(
    module: Any,
    args: Any,
    kwargs: Any,
    dynamic_shapes: Any,
    output_names: Sequence[str] | None,
    check: bool,
    tolerance: float,
) -> Program:
    expect("module", module, torch.nn.Module, "a torch.nn.Module")
    if not isinstance(tolerance, int | float) or not tolerance >= 0:
        raise Error(f"tolerance: expected a number of at least 0, but got {tolerance!r}")
    module = getattr(module, "_orig_mod", module)  # What torch.compile wraps.
    if isinstance(module, torch.jit.ScriptModule):
        raise Error(
            "module: expected a module in Python, but got TorchScript. Export the module that it was made from."
        )
    notes = []
    if training := next((path or "the module" for path, part in module.named_modules() if part.training), None):
        notes.append(f"{training} is in training mode, which the program keeps. Call .eval() before you export.")
    with _own_torch():
        contents = Contents(module)
        held = {name_of(path): leaf for path, leaf in contents.leaves.items() if isinstance(leaf, torch.Tensor)}
        subject = Subject(
            module, Signature(module, args, kwargs, dynamic_shapes), contents, named_weights(module, held)
        )
        with shadows.removed_afterwards():
            trace = _settled(subject, notes)
        notes += _notes_on_sizes(trace)
        notes += [
            f"forward() writes to its input {name!r}. The program does not: return it instead."
            for name in trace.lost_writes
        ]
        program = build(trace, output_names)
        if check and (
            program.missing_weights or not all(has_values(given.example) for given in subject.signature.inputs)
        ):
            notes.append("the program was not checked, as the module or the example has no values")
        elif check:
            checked = Check(trace, program, tolerance)
            checked.run()
            notes += checked.notes
    for note in dict.fromkeys(notes):
        warnings.warn(note, ExportWarning, stacklevel=3)
    return program
