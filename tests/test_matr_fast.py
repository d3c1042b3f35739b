"""MATR's fast stream equals its plain one, and steps aside wherever that is not known."""

import copy
import json
import shutil
import subprocess
import sys
from functools import wraps
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matr_helpers import CONFIG, FEATURES, SWITCHES, fast_outputs, plain_outputs, tiny_matr
from torch import nn
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils import parametrize

from ontal_bench.methods.parts.attention import SelfAttention
from ontal_bench.models.matr import Matr, MatrNetwork, MatrStream, MemoryQueue
from ontal_bench.models.matr.fast import guard
from ontal_bench.models.matr.fast.memory import RowMemory
from ontal_bench.models.matr.fast.stream import FastStream
from ontal_bench.models.matr.memory import EMPTY, slots_of_video
from ontal_bench.models.matr.memory_modules import MatMemory


def log_of(stream, features=FEATURES):
    """(instances, [step, label, start, end, score])."""
    steps = [*stream.replay(features), stream.finish()]
    return torch.tensor(
        [[step, *one] for step, instances in enumerate(steps) for one in instances], dtype=torch.float64
    )


@pytest.mark.parametrize("changes", SWITCHES, ids=str)
def test_the_fast_stream_equals_the_plain_one(changes):
    method = tiny_matr(changes | {"model.decoder_layers": 2})
    torch.testing.assert_close(fast_outputs(method, FEATURES), plain_outputs(method, FEATURES))
    expected = log_of(method.open_plain_stream(1))
    assert len(expected) > 3
    torch.testing.assert_close(log_of(method.open_stream(1)), expected)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=30), min_size=1, max_size=20))
def test_the_rows_that_a_step_reads_are_those_of_its_slots(chunks):
    def new_queue():
        return MemoryQueue(2)

    slots = slots_of_video([flag for chunk in chunks for flag in chunk], CONFIG.model, new_queue)
    memory = RowMemory(CONFIG.model, new_queue, empty_row=torch.tensor([[-9.0]]), padding_row=torch.tensor([[-1.0]]))
    for chunk in chunks:
        steps = range(memory.next_step, memory.next_step + len(chunk))
        memory.append(torch.tensor(steps).float().view(-1, 1, 1))  # each row holds its own step
        keys = memory.gather(torch.tensor(memory.read(torch.tensor(chunk)).rows), torch.tensor(0))[..., 0]
        for step, found in zip(steps, keys.tolist(), strict=True):
            segments = [*slots[step], step]
            assert found == [[-9 if s == EMPTY else max(-1, s - back) for back in (7, 5, 3, 1)] for s in segments]


def test_the_fast_stream_is_marked_as_tested_against_this_code():
    current = guard.current_code()
    assert current == guard.TESTED_CODE, (
        "MATR's code has changed, so it uses its plain stream. If the fast one does the same as the new code in every "
        f"case, set TESTED_CODE in {guard.__file__} to {json.dumps(current, indent=4)}"
    )


def test_an_unchanged_network_gets_the_fast_stream_whatever_its_weights(capsys):
    method = tiny_matr()
    random_state = torch.get_rng_state()
    method.open_stream(1)
    with torch.no_grad():
        method.network.queries.mul_(2)
    for one in (method, copy.deepcopy(method)):
        assert type(one.open_stream(1)) is FastStream
        torch.testing.assert_close(log_of(one.open_stream(1)), log_of(method.open_plain_stream(1)))
    assert torch.equal(torch.get_rng_state(), random_state) and not capsys.readouterr().err


def doubled(function):
    @wraps(function)
    def wrapper(*arguments):
        return 2 * function(*arguments)

    return wrapper


class Doubling(nn.Module):
    def forward(self, tensor):
        return 2 * tensor


class Forgetting(MatrNetwork):
    def forward(self, segments, stored, ages):
        return super().forward(segments, 0 * stored, ages)


def first_key(network):
    return network.start_decoder.layers[0].cross_attention.key


def first_attention(network):
    return network.encoder.first_attention


CHANGES = {
    "a subclass": lambda net, patch: patch.setattr(net, "__class__", Forgetting),
    "an added module": lambda net, patch: setattr(net, "memory_module", MatMemory(net.shape).double().eval()),
    "a replaced module": lambda net, patch: setattr(first_attention(net), "value", Doubling().eval()),
    "a removed module": lambda net, patch: setattr(net, "start_decoder", None),
    "a patched module": lambda net, patch: setattr(first_key(net), "forward", doubled(first_key(net).forward)),
    "a patched class": lambda net, patch: patch.setattr(SelfAttention, "forward", doubled(SelfAttention.forward)),
    "a patched stream": lambda net, patch: patch.setattr(MatrStream, "finish", lambda self: []),
    "an attribute": lambda net, patch: setattr(first_attention(net), "top_fraction", 0.5),
    "a hook": lambda net, patch: first_key(net).register_forward_hook(lambda module, inputs, output: 2 * output),
    "a pre-hook": lambda net, patch: first_key(net).register_forward_pre_hook(lambda module, inputs: 2 * inputs[0]),
    "a parametrization": lambda net, patch: parametrize.register_parametrization(first_key(net), "weight", Doubling()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_network_reaches_the_stream(change, monkeypatch, capsys):
    method = tiny_matr()
    before = log_of(method.open_stream(1))
    CHANGES[change](method.network, monkeypatch)
    streams = [method.open_stream(1), method.open_stream(1)]
    assert type(streams[0]) is MatrStream
    assert log_of(streams[0]).tolist() != before.tolist()
    assert capsys.readouterr().err.count("plain stream") == 1


def test_the_note_names_the_changed_part(capsys):
    method = tiny_matr()
    CHANGES["an added module"](method.network, None)
    method.open_stream(1)
    assert "network.memory_module has been changed" in capsys.readouterr().err


def test_a_global_hook_and_training_mode_get_the_plain_stream():
    method = tiny_matr()
    with register_module_forward_hook(lambda *_: None):
        assert type(method.open_stream(1)) is MatrStream
    assert type(method.open_stream(1)) is FastStream
    assert type(method.train().open_stream(1)) is MatrStream


def test_a_stream_of_ones_own_is_used():
    class OwnStream(MatrStream):
        pass

    class OwnMatr(Matr):
        def open_plain_stream(self, rate_hz):
            return OwnStream(self.network, self.new_queue, self.config.decoding, rate_hz)

    assert type(tiny_matr(method_class=OwnMatr).open_stream(1)) is OwnStream


def test_plain_and_fast_streams_can_be_pushed_together():
    method = tiny_matr()
    streams = [method.open_stream(1), method.open_plain_stream(1)]
    logs = [method.push_many(streams, feature.expand(2, -1)) for feature in FEATURES[:20]]
    fast, plain = (torch.tensor([one for step in logs for one in step[index]]) for index in (0, 1))
    assert len(fast)
    torch.testing.assert_close(fast, plain)


def test_an_edit_to_the_source_gets_the_plain_stream():
    """In a copy of the package. This edit shows only late in a video."""
    shutil.copytree(guard.PACKAGE, "ontal_bench")
    shutil.copytree(guard.PACKAGE.parent / "methods", "methods")
    path = Path("ontal_bench/models/matr/stream.py")
    path.write_text(path.read_text().replace("queue.update(step, flag)", "queue.update(step, flag and step < 5000)"))
    script = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from matr_helpers import tiny_matr\n"
    script += "print(type(tiny_matr().open_stream(1)).__name__)"
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert outcome.stdout == "MatrStream\n" and "stream.py has been edited" in outcome.stderr


def test_comments_docstrings_and_layout_are_no_edit():
    original = guard.code_hash("def f(x):\n    return g(x, 0)\n")
    assert guard.code_hash('def f(x):\n    """Why."""\n    return g(\n        x, 0  # how\n    )\n') == original
    for edited in ("g(x, 1)", "g(x, None)", "g(x, False)", "g(0, x)", "g(x)", "h(x, 0)"):
        assert guard.code_hash(f"def f(x):\n    return {edited}\n") != original
