"""MATR's memory, targets and losses, its plain stream, and its modules as torch's tools see them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matr_helpers import CONFIG, FEATURES, MATR, SWITCHES, objective_of, plain_outputs, tiny_matr
from torch import nn

from ontal_bench import UserError
from ontal_bench.datasets.catalog import dataset_names
from ontal_bench.methods.interface import Stage
from ontal_bench.methods.parts.attention import Context, CrossAttention, LayerShape
from ontal_bench.models.matr import MemoryQueue
from ontal_bench.models.matr.memory import EMPTY, slot_ages, slots_of_video
from ontal_bench.models.matr.targets import nearby_instances
from ontal_bench.registry.entries import find_method
from ontal_bench.training.schedule import learning_rate


@pytest.mark.parametrize("changes", SWITCHES, ids=str)
@torch.no_grad()
def test_the_plain_stream_gives_the_network_what_training_does(changes):
    method = tiny_matr(changes)
    objective = objective_of(method)
    streamed = plain_outputs(method, FEATURES)
    objective.slots = [slots_of_video((streamed.flag_logit > 0).tolist(), method.config.model, method.new_queue)]
    steps = np.arange(len(FEATURES))
    torch.testing.assert_close(objective.predict(*objective.inputs(0 * steps, steps, rng=None)), streamed)


@pytest.mark.parametrize("changes", SWITCHES, ids=str)
def test_the_loss_reaches_every_weight(changes):
    method = tiny_matr(changes).train()
    terms = objective_of(method)(0, np.random.default_rng(0))()
    sum(terms.values()).backward()
    assert [name for name, weight in method.named_parameters() if weight.grad is None] == []


@given(st.lists(st.booleans(), max_size=80))
def test_a_step_reads_the_last_flagged_segments_of_its_phase(flags):
    for step, slots in enumerate(slots_of_video(flags, CONFIG.model, lambda: MemoryQueue(2)).tolist()):
        flagged = [earlier for earlier in range(step % 8, step, 8) if flags[earlier]]
        assert slots == [EMPTY, EMPTY, *flagged][-2:]


def test_the_plain_stream_keeps_only_the_segments_in_its_queues():
    stream = tiny_matr().open_plain_stream(1)
    stream.replay(FEATURES)
    assert stream.stored and sorted(stream.stored) == sorted(step for queue in stream.queues for step in queue.steps)


def test_a_queue_that_keeps_too_much_is_refused():
    queue = MemoryQueue(1)
    queue.steps = [0, 8]
    with pytest.raises(UserError, match="memory_segments is 1"):
        queue.slots()


def test_a_very_old_slot_never_looks_empty():
    assert slot_ages(np.array([[EMPTY, 0]]), np.array([8_000_000]), CONFIG.model).tolist() == [[399, 398, 0]]


def test_of_too_many_targets_those_that_end_nearest_are_kept():
    instances = np.array([[[0, end, 0] for end in (93.5, 95, 99, 100.5, 103, 107, 108)]], float)
    _, intervals = nearby_instances(instances, np.array([100]), CONFIG, background=1)
    assert sorted(intervals[0, :, 1]) == [-5, -1, 0.5, 3]


def test_folded_attention_equals_torchs():
    torch.manual_seed(0)
    ours = CrossAttention(LayerShape(16, 2, 16, 0))
    theirs = nn.MultiheadAttention(16, 2, batch_first=True)
    for parameter in ours.parameters():
        nn.init.normal_(parameter, std=0.3)
    parts = ours.query, ours.key, ours.value
    packed = {f"in_proj_{kind}": torch.cat([getattr(part, kind) for part in parts]) for kind in ("weight", "bias")}
    theirs.load_state_dict(packed | ours.output.state_dict(prefix="out_proj."))
    queries = torch.randn(3, 2, 16)
    keys, values = torch.randn(2, 3, 40, 16)
    torch.testing.assert_close(ours(queries, Context(keys, values)), theirs(queries, keys, values)[0])


@pytest.mark.parametrize("training", [True, False], ids=["training", "stream"])
@pytest.mark.parametrize(
    "changes", [*SWITCHES[-3:], {"model.queries": 1}, {"model.queries": 1, "model.split_queries": False}], ids=str
)
def test_a_hook_on_any_module_is_called(changes, training):
    """With few queries, attention has shortcuts that would pass modules over."""
    method = tiny_matr(changes).train(training)
    uncalled = set()
    for name, module in method.network.named_modules():
        if not isinstance(module, nn.ModuleList):  # a list is never called
            uncalled.add(name)
            module.register_forward_hook(lambda *_, name=name: uncalled.discard(name))
    if training:
        objective_of(method)(0, np.random.default_rng(0))()
    else:
        method.open_stream(1).push(FEATURES[0])
    assert uncalled == set()


def test_the_network_compiles_into_one_graph():
    method = tiny_matr().train()
    objective = objective_of(method)

    def losses_and_gradient():
        terms = objective(0, np.random.default_rng(0))()
        return terms, torch.autograd.grad(sum(terms.values()), method.network.flag_token)

    expected = losses_and_gradient()
    method.network.compile(backend="eager", fullgraph=True)
    torch.testing.assert_close(losses_and_gradient(), expected)


@pytest.mark.parametrize("method", ["matr", "matr-no-flag", "matr-no-memory", "matr-single-decoder"])
def test_every_two_stream_release_of_thumos14_has_two_projections(method):
    for dataset in dataset_names():
        if "thumos" in dataset:
            modalities = 1 if dataset.endswith(("-captions", "-actionness")) else 2
            assert find_method(method).preset_config("paper", dataset).model.modalities == modalities


def test_the_paper_schedule_restarts_every_ten_epochs():
    stage = Stage("", nn.Identity(), MATR.preset_config("paper", "thumos14").training, 640, None)
    by_epoch = [learning_rate(stage, 10 * epoch + 9) for epoch in range(100)]
    assert stage.updates == 1000
    assert [by_epoch[epoch] for epoch in (0, 3, 10, 13, 23)] == pytest.approx([1e-8, 1e-5, 1e-8, 0.9e-5, 0.81e-5])
    assert by_epoch[9] == pytest.approx(1e-8 + (1e-5 - 1e-8) * (1 + np.cos(np.pi * 6 / 7)) / 2)
