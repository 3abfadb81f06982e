"""Python loops over a dynamic length."""

import collections
import inspect
import itertools

import pytest
import torch
from harness import BATCH_TIME, SIZES, Function, assert_same, count, export
from torch import nn

import revenant

ROLLED = {}
REFUSED = {}
FROM_ONE = [(1, 1), *SIZES, (2, 2)]


def rolls(scans=1, sizes=FROM_ONE):
    def register(function):
        ROLLED[function.__name__] = function, scans, sizes
        return function

    return register


def refused(advice):
    def register(function):
        REFUSED[function.__name__] = function, advice
        return function

    return register


@rolls()
def over_range(x):
    h, ys = x.new_zeros(x.size(0), 6), []
    for t in range(x.size(1)):
        h = torch.tanh(h + x[:, t])
        ys.append(h)
    return torch.stack(ys, 1), h, ys[-1], ys[0]


@rolls()
def over_unbind(x):
    h, ys = torch.zeros_like(x[:, 0]), []
    for frame in x.unbind(1):
        h = 0.5 * h + frame
        ys += [h.unsqueeze(1)]
    return torch.cat(ys, dim=1)


@rolls()
def over_tensor(x):
    total = torch.zeros(6)
    for frame in x.transpose(0, 1):
        total = total * 0.9 + frame
    return total


@rolls()
def over_len(x):
    x = x.transpose(0, 1)
    return torch.stack([x[i] * i for i in range(len(x))])


@rolls()
def over_split(x):
    return torch.cat([frame.sin() for frame in x.split(1, dim=1)], 1)


@rolls()
def over_chunk(x):
    return torch.cat([frame.sin() for frame in x.chunk(x.size(1), dim=1)], 1)


@rolls()
def enumerated_and_zipped(x):
    h, out = 0.0, torch.empty_like(x)
    for t, (a, b) in enumerate(zip(x.unbind(1), x.cos().unbind(1), strict=True)):
        h = h * b + a / (t + 1)
        out[:, t] = h
    return out


@rolls()
def backwards(x):
    h, ys = torch.zeros_like(x[:, 0]), []
    for t in reversed(range(x.shape[1])):
        h = torch.tanh(h + x[:, t])
        ys.insert(0, h)
    return torch.stack(ys, 1)


@rolls()
def backwards_by_step(x):
    h, out = torch.zeros_like(x[:, 0]), torch.zeros_like(x)
    for t in range(x.shape[1] - 1, -1, -1):
        h = torch.tanh(h + x[:, t])
        out[:, t, :] = h
    return out


@rolls()
def reversed_afterwards(x):
    h, ys = torch.zeros_like(x[:, 0]), []
    for frame in x.unbind(1)[::-1]:
        h = torch.tanh(h + frame)
        ys.append(h)
    return torch.stack(ys[::-1], 1)


@rolls()
def starts_as_none(x):
    h = None
    for frame in x.unbind(1):
        h = frame if h is None else torch.tanh(h - frame)
    return h


@rolls()
def from_the_second_step(x):
    h = x[:, 0]
    ys = [h]
    for t in range(1, x.shape[1]):
        h = 0.3 * h + x[:, t] - x[:, t - 1]
        ys.append(h)
    return torch.stack(ys, 1), h


@rolls()
def branches_on_the_first_step(x):
    ys = []
    for t in range(x.shape[1]):
        ys.append(x[:, t] if t == 0 else ys[-1] * 0.5 + x[:, t])
    return torch.stack(ys, 1)


@rolls()
def branches_on_the_last_step(x):
    h = torch.zeros_like(x[:, 0])
    for t in range(x.shape[1]):
        h = h + x[:, t]
        if t < x.shape[1] - 1:
            h = h.tanh()
    return h


@rolls(sizes=SIZES)
def reads_what_it_wrote(x):
    y = torch.zeros_like(x)
    for t in range(2, x.shape[1]):
        y[:, t] = 0.5 * y[:, t - 1] - 0.2 * y[:, t - 2] + x[:, t]
    return y


@rolls()
def wraps_around(x):
    y = torch.ones_like(x)
    for t in range(x.shape[1]):
        y[:, t] = 0.5 * y[:, t - 1] + x[:, t - 1]
    return y


@rolls()
def updates_in_place(x):
    h, out = torch.zeros_like(x[:, 0]), torch.ones_like(x)
    for t in range(x.shape[1]):
        h.mul_(0.5).add_(x[:, t])
        h[:, 0] = 1
        out[:, t] += h
    return out, h


@rolls()
def swaps(x):
    a, b = x[:, 0], x[:, 0] * 2
    for frame in x.unbind(1):
        a, b = b, torch.tanh(a + frame)
    return a, b


@rolls()
def appends_before_updating(x):
    h, ys = torch.ones_like(x[:, 0]), []
    for frame in x.unbind(1):
        ys.append(h)
        h = torch.tanh(h + frame)
    return torch.stack(ys)


@rolls()
def appends_twice(x):
    ys = []
    for frame in x.unbind(1):
        ys.append(frame)
        ys.append(-frame)
    return torch.stack(ys, -1), torch.cat(ys, 1)


@rolls()
def delays_by_a_queue(x):
    queue, ys = collections.deque([torch.zeros_like(x[:, 0])] * 6), []
    for frame in x.unbind(1):
        ys.append(queue.popleft() + frame)
        queue.append(ys[-1] * 0.5)
    return torch.stack(ys, 1)


@rolls(sizes=SIZES)
def keeps_a_window(x):
    window, y = [], None
    for frame in x.unbind(1):
        window.append(frame)
        if len(window) > 5:
            window.pop(0)
        y = frame + window[0] if y is None else y + window[0]
    return y


@rolls()
def keeps_state_in_containers(x):
    state = {"layers": [torch.zeros_like(x[:, 0]) for _ in range(6)]}
    for frame in x.unbind(1):
        for i in range(6):
            frame = state["layers"][i] = torch.tanh(state["layers"][i] + frame)
    return state["layers"]


@rolls(scans=3)
def goes_through_its_results(x):
    inputs = x.unbind(1)
    for _ in range(2):
        h, outputs = torch.zeros_like(x[:, 0]), []
        for frame in inputs:
            h = torch.tanh(h + frame)
            outputs.append(h)
        inputs = outputs
    return torch.stack([inputs[t] * 2 for t in range(len(inputs))], 1)


@rolls()
def sums_its_results(x):
    ys = []
    for frame in x.unbind(1):
        ys.append(frame.sin())
    return sum(ys) / len(ys)


@rolls(scans=2)
def nested(x):
    h, rows = torch.zeros(6), []
    for b in range(x.shape[0]):
        row = []
        for t in range(x.shape[1]):
            h = torch.tanh(h + x[b, t] * (b + 1))
            row.append(h)
        rows.append(torch.stack(row))
    return torch.stack(rows), h


@rolls(sizes=SIZES)
def sliding_windows(x):
    return torch.stack([x[:, i * 2 : i * 2 + 5].amax(1) for i in range((x.shape[1] - 5) // 2 + 1)], 1)


@rolls()
def ragged_blocks(x):
    total, ys = torch.zeros_like(x[:, :1]), []
    for start in range(0, x.shape[1], 4):
        block = x[:, start : start + 4].cumsum(1) + total
        total = block[:, -1:]
        ys.append(block)
    return torch.cat(ys, 1)


@rolls()
def overlap_add(x):
    out = x.new_zeros(x.shape[0], x.shape[1] * 2 + 4)
    for t in range(x.shape[1]):
        out[:, 2 * t : 2 * t + 6] += x[:, t]
    return out


@rolls()
def masks_by_step(x):
    lengths, h = (x[:, 0, :1].abs() * 5).long(), torch.zeros_like(x[:, 0])
    for t in range(x.shape[1]):
        h = torch.where(t < lengths, h + x[:, t] * 0.9**t, h)
    return h


@rolls()
def needs_no_input(x):
    h, ys = x[:, 0], []
    for _ in range(x.shape[1] * 2):
        h = torch.tanh(h.roll(1, -1) + 0.1)
        ys.append(h)
    return torch.stack(ys, 1)


@rolls()
def complex_state(x):
    z, h, ys = torch.view_as_complex(x.reshape(*x.shape[:2], 3, 2)), torch.zeros(3, dtype=torch.complex64), []
    for t in range(x.shape[1]):
        h = h * (0.5 + 0.5j) + z[:, t]
        ys.append(h)
    return torch.stack(ys, 1)


@rolls()
def collects_numbers(x):
    tokens = []
    for frame in x[0]:
        tokens.append(frame.argmax().item())
    return torch.tensor(tokens)


@rolls()
def from_a_generator(x):
    def frames():
        for t in range(x.shape[1]):
            yield x[:, t]

    h = 0
    for frame in frames():
        h = h + frame
    return h


@rolls(scans=2)
def goes_through_a_comprehension(x):
    h = 0
    for y, z in [(frame.sin(), frame) for frame in x.unbind(1)]:
        h = h * 0.5 + y * z
    return h


@rolls(scans=2)
def keeps_the_last_hundred(x):
    return torch.stack([frame.sin() for frame in x.unbind(1)][-100:])


@rolls(scans=3)
def slices_a_list_in_a_dict(x):
    kept = {"ys": []}
    for frame in x.unbind(1):
        kept["ys"].append(frame.sin())
    return torch.stack(kept["ys"][:30]), torch.stack(kept["ys"][::20])


@rolls()
def indexes_its_results(x):
    level = [x[:, 0]]
    for t in range(1, x.shape[1]):
        level.append(0.5 * x[:, t] + 0.5 * level[t - 1])
    return torch.stack(level, 1)


@rolls(sizes=[(1, 3), *SIZES])
def is_a_filter(x):
    y = torch.zeros_like(x)
    for t in range(x.shape[1]):
        y[:, t] = x[:, t]
        for lag, gain in enumerate([0.3, -0.2], 1):
            if t >= lag:
                y[:, t] += gain * y[:, t - lag]
    return y


@rolls()
def maps(x):
    return torch.stack(list(map(torch.sin, x.unbind(1))))


@rolls(scans=2)
def slices_a_tuple(x):
    return torch.vstack(tuple(frame.sin() for frame in x.unbind(1))[-100:])


@rolls()
def replaces_a_list_of_states(x):
    states = [torch.zeros_like(x[:, 0]) for _ in range(5)]
    for frame in x.unbind(1):
        states = [torch.tanh(h + frame * i) for i, h in enumerate(states)]
    states[2] = states[2] * 2
    return states


@pytest.mark.parametrize("function", [keeps_the_last_hundred, slices_a_tuple])
def test_results_are_sliced_at_their_real_length(function):
    assert_same(function, sizes=[(1, 3), (1, 150)])


@pytest.mark.parametrize("name", ROLLED)
def test_rolls_up(name):
    function, scans, sizes = ROLLED[name]
    assert count(assert_same(function, sizes=sizes), "scan") == scans
    export(function)
    assert not {"range", "len", "zip", "enumerate", "reversed", "sum", "list"} & set(globals())


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell, nn.LSTM, nn.GRU])
def test_a_cell_that_starts_without_state_is_one_scan_from_the_first_step(kind):
    def forward(self, x):
        state, ys = None, []
        for frame in x.unbind(1):
            if isinstance(self.cell, nn.RNNBase):
                y, state = self.cell(frame[None], state)
            else:
                state = self.cell(frame, state)
                y = state[0] if isinstance(state, tuple) else state
            ys.append(y)
        return torch.stack(ys, 1), state

    program = assert_same(Function(forward, cell=kind(6, 5)), sizes=FROM_ONE)
    assert count(program, "scan") == 1
    assert sum(count(program, op) for op in ("lstm", "gru", "rnn")) == 1


def test_a_tensor_that_is_filled_step_by_step_is_not_carried():
    for function in enumerated_and_zipped, backwards_by_step, reads_what_it_wrote:
        assert "scatter" not in export(function).to_text().split("= scan(")[1].split("yield")[0]


def test_a_loop_updates_a_buffer():
    def forward(self, x):
        for frame in x.unbind(1):
            self.level.mul_(0.9).add_(frame.mean(0))
        return x * self.level

    assert_same(Function(forward, level=nn.Buffer(torch.zeros(6))))


def test_a_loop_runs_as_often_as_an_input_says():
    def forward(x, steps):
        h = x[:, 0]
        for _ in range(steps):
            h = h.cos()
        return h

    assert_same(forward, lambda b, t: (torch.randn(b, t, 6), torch.tensor(t % 5)), (BATCH_TIME, None))


def test_a_scan_survives_onnx():
    assert_same(over_range, suffix=".onnx")


def test_each_step_draws_its_own_numbers():
    program = export(lambda x: torch.stack([torch.randn_like(frame) for frame in x.unbind(1)]))
    session, x = revenant.Session(program), torch.zeros(1, 200, 6)
    first, second = session.run(x)[0], session.run(x)[0]
    assert len({*first[:, 0, 0], *second[:, 0, 0]}) > 390
    assert 0.9 < first.std() < 1.1


@refused("'count' changes from step to step in Python")
def counts_in_python(x):
    count, total = 0, 0
    for frame in x.unbind(1):
        count += 1
        total = total + frame
    return total / count


@refused("append to a list")
def grows_a_tensor(x):
    ys = x[:, :1]
    for t in range(x.shape[1]):
        ys = torch.cat([ys, x[:, t : t + 1]], 1)
    return ys


@refused("whole tensor and a mask")
def reads_a_growing_prefix(x):
    return torch.stack([x[:, : t + 1].mean(1) for t in range(x.shape[1])])


@refused("`done` mask")
def breaks_on_data(x):
    for frame in x.unbind(1):
        if frame.sum() > 0:
            break
    return frame


@refused("torch.where")
def branches_on_every_other_step(x):
    return torch.stack([x[:, t] if t % 2 else -x[:, t] for t in range(x.shape[1])])


@refused("left early")
def leaves_early(x):
    for frame in x.unbind(1):
        return frame


@refused("for t in range")
def is_a_while_loop(x):
    t, h = 0, 0
    while t < x.shape[1]:
        h, t = h + x[:, t], t + 1
    return h


@refused("one of fixed length")
def zips_with_a_list(x):
    return torch.stack([frame * gain for gain, frame in zip([2.0] * 50, x.unbind(1), strict=False)])


@refused("Use a `for`")
def takes_the_first_few(x):
    return torch.stack([frame for frame in itertools.islice(x.unbind(1), 50)])


@refused("window of fixed length")
def looks_far_back(x):
    ys = []
    for frame in x.unbind(1):
        ys.append(frame + sum(ys[-50:-49]))
    return torch.stack(ys)


@refused("counts its steps")
def goes_through_a_tuple(x):
    return torch.stack((*(frame.sin() for frame in x.unbind(1)),)[:8])


@refused("torch.stack on the list")
def indexes_a_list(x):
    gains = [1.0] * 100
    return torch.stack([x[:, t] * gains[t] for t in range(x.shape[1])])


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_with_the_line_and_the_rewrite(name):
    function, advice = REFUSED[name]
    with pytest.raises(revenant.Error) as caught:
        export(function, check=False)
    lines, first = inspect.getsourcelines(function)
    assert advice in str(caught.value)
    assert any(f"loops_test.py:{line}" in str(caught.value) for line in range(first, first + len(lines)))
    assert "range" not in globals()
