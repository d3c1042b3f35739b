"""MATR's memory, its fast path, its switches and its schedule."""

import numpy as np
import pytest
import torch
from helpers import TINY_MATR
from hypothesis import given
from hypothesis import strategies as st

from ontal_bench.methods.interface import Stage, Task
from ontal_bench.methods.parts.attention import Context, CrossAttention, LayerShape
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.matr.memory import EMPTY, StreamMemory, TrainingQueues, slot_ages
from ontal_bench.models.matr.objective import Objective, nearby_instances
from ontal_bench.registry.entries import find_method
from ontal_bench.training.schedule import learning_rate

MATR = find_method("matr")
CONFIG = MATR.changed(MATR.preset_config("small", "demo"), TINY_MATR)
SWITCHES = [
    {},
    {"model.use_flag": False},
    {"model.memory_segments": 0},
    {"model.encoder_layers": 0},
    {"model.split_queries": False},
    {"model.memory_stride": 1},
    {"model.query_positions": False},
    {"model.segment_steps": 5},
    {"model.single_decoder": True},
    {"model.start_regions": False},
    {"model.end_regions": True},
    {"model.compression": 4},
    *(
        {"model.memory_module": name, "model.use_flag": False, "model.encoder_layers": 0}
        for name in ("mat", "e2e-load")
    ),
]


@pytest.mark.parametrize("changes", SWITCHES, ids=str)
@torch.no_grad()
def test_the_streaming_network_equals_the_plain_one(changes):
    torch.manual_seed(0)
    config = MATR.changed(CONFIG, changes | {"model.decoder_layers": 2})
    method, features = MATR.method(config, Task(6, 3)).double().eval(), torch.randn(150, 6).double()

    def streamed():
        stream = method.open_stream(1)
        return stream.network([stream.memory], features[None])[0]

    if config.model.use_flag:  # so that about half the flags are set
        method.network.flag_head[2].bias -= streamed().flag_logit.quantile(0.503)
    video = TrainingVideo(150, 1, np.array([[3.0, 20, 0]]), features.numpy().__getitem__)
    data = TrainingSet([video], 6, config.data, lambda array: torch.from_numpy(array).double())
    objective = Objective(method.network, config, data, background=3)
    fast = streamed()
    objective.queues = TrainingQueues([(fast.flag_logit > 0).numpy()], config.model)
    torch.testing.assert_close(objective.predict(*objective.inputs(np.zeros(150, int), np.arange(150), rng=None)), fast)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=30), min_size=1, max_size=20))
def test_memory_holds_the_last_flagged_segments_of_each_phase(chunks):
    shape, flags = CONFIG.model, [flag for chunk in chunks for flag in chunk]
    memory, queues = StreamMemory(shape, torch.tensor([[-9.0]]), torch.tensor([[-1.0]])), TrainingQueues([flags], shape)
    for chunk in chunks:
        steps = np.arange(memory.next_step, memory.next_step + len(chunk))
        memory.append(torch.tensor(steps).float().view(-1, 1, 1))  # each row holds its own step
        keys = memory.gather(torch.tensor(memory.read(torch.tensor(chunk))[0]), torch.tensor(0))[..., 0]
        for step, found, trained in zip(steps, keys.tolist(), queues.slots(0 * steps, steps).tolist(), strict=True):
            slots = ([EMPTY] * 2 + [s for s in range(step % 8, step, 8) if flags[s]])[-2:]
            assert trained == slots
            assert found == [[-9 if s == EMPTY else max(-1, s - back) for back in (7, 5, 3, 1)] for s in [*slots, step]]


def test_a_very_old_slot_never_looks_empty():
    assert slot_ages(np.array([[EMPTY, 0]]), np.array([8_000_000]), CONFIG.model).tolist() == [[399, 398, 0]]


def test_of_too_many_targets_those_that_end_nearest_are_kept():
    instances = np.array([[[0, end, 0] for end in (93.5, 95, 99, 100.5, 103, 107, 108)]], float)
    _, intervals = nearby_instances(instances, np.array([100]), CONFIG, background=1)
    assert sorted(intervals[0, :, 1]) == [-5, -1, 0.5, 3]


def test_folded_attention_equals_torchs():
    torch.manual_seed(0)
    ours, theirs = CrossAttention(LayerShape(16, 2, 16, 0)), torch.nn.MultiheadAttention(16, 2, batch_first=True)
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    parts = ours.query, ours.key, ours.value
    packed = {f"in_proj_{kind}": torch.cat([getattr(part, kind) for part in parts]) for kind in ("weight", "bias")}
    theirs.load_state_dict(packed | ours.output.state_dict(prefix="out_proj."))
    queries, keys, values = torch.randn(3, 2, 16), torch.randn(3, 40, 16), torch.randn(3, 40, 16)
    torch.testing.assert_close(ours(queries, Context(keys, values)), theirs(queries, keys, values)[0])


def test_the_paper_schedule_restarts_every_ten_epochs():
    stage = Stage("", torch.nn.Identity(), MATR.preset_config("paper", "thumos14").training, 640, None)
    by_epoch = [learning_rate(stage, 10 * epoch + 9) for epoch in range(100)]
    assert stage.updates == 1000
    assert [by_epoch[epoch] for epoch in (0, 3, 10, 13, 23)] == pytest.approx([1e-8, 1e-5, 1e-8, 0.9e-5, 0.81e-5])
    assert by_epoch[9] == pytest.approx(1e-8 + (1e-5 - 1e-8) * (1 + np.cos(np.pi * 6 / 7)) / 2)
