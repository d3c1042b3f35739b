"""Worked cases for the methods that group step labels: their targets, losses and decoding."""

import math

import numpy as np
import pytest
import torch
from oad_helpers import TASK, always_draw, loss_terms, paper_method, training_set, training_video

from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.step_labels import step_ranges
from ontal_bench.models.oad.agent import AgentGrouping
from ontal_bench.models.oad.frame_model import softmax_scores
from ontal_bench.models.oad.grouping import GroupingDecoding, ThresholdGrouping
from ontal_bench.models.oad.imitation import Imitation
from ontal_bench.registry.entries import find_method

LONG_SHORT = {"model.width": 16, "model.feedforward_width": 16, "model.work_steps": 4, "model.long_stride": 3}
TINY = {
    "oad-threshold": {"model.width": 8},
    "cag-qil": {"model.width": 8, "model.chunk_steps": 8, "grouping.queue_steps": 2},
    "simon": {"model.width": 16, "model.feedforward_width": 16, "model.layers": 1, "model.clip_steps": 8},
    "miniroad": {"model.embedding_width": 8, "model.width": 8, "model.window_steps": 4},
    "testra": LONG_SHORT | {"model.long_samples": 16},
    "mat": LONG_SHORT | {"model.long_samples": 16},
    "cmert": LONG_SHORT | {"model.long_samples": 8},
}
# What a head is made to say at every step: three classes and background. Their cross-entropies follow.
PROBABILITIES = [1 / 2, 1 / 4, 1 / 8, 1 / 8]
CLASS_0 = math.log(2)
CLASS_1 = math.log(4)
BACKGROUND = math.log(8)


def tiny(name, changes=None):
    return paper_method(name, TINY[name] | (changes or {}))


def noise(num_steps):
    return np.random.default_rng(0).standard_normal((num_steps, TASK.feature_width)).astype(np.float32)


@torch.no_grad()
def make_constant(head, probabilities):
    head.weight.zero_()
    head.bias.copy_(torch.tensor(probabilities).log())


# ---- Networks


@pytest.mark.parametrize("name", ["testra", "mat", "cmert"])
@torch.no_grad()
def test_a_long_memory_stream_equals_the_training_network_from_the_first_step(name):
    method = tiny(name)
    model = method.frames
    features = noise(40)
    scorer = model.open_scorer(method.graphed)
    streamed = torch.cat([scorer(chunk) for chunk in torch.from_numpy(features).tensor_split([1, 3, 10])])

    data = training_set(training_video(features))
    always_draw(data, range(40))
    logits = []
    model.head.register_forward_hook(lambda module, inputs, output: logits.append(output))
    loss_terms(model.objective(data, batch_size=40))
    final_round = {"testra": 0, "mat": 2, "cmert": 1}[name]
    torch.testing.assert_close(streamed, softmax_scores(logits[final_round][:, model.shape.work_steps - 1]))


@pytest.mark.parametrize("context_steps", [0, 2])
@pytest.mark.parametrize("anticipation_steps", [0, 3])
@torch.no_grad()
def test_no_step_of_a_cmert_window_sees_a_later_one(context_steps, anticipation_steps):
    changes = {"model.context_steps": context_steps, "model.anticipation_steps": anticipation_steps}
    model = tiny("cmert", changes).frames
    long = torch.randn(1, 8, 16)
    recent = torch.randn(1, context_steps + 4, 16)
    before = model(long, recent, torch.tensor([50]))
    recent[:, -1] = torch.randn(16)
    after = model(long, recent, torch.tensor([50]))
    torch.testing.assert_close(after.refined[:, :3], before.refined[:, :3])
    torch.testing.assert_close(after.future, before.future)
    assert not torch.allclose(after.refined[:, 3], before.refined[:, 3])


@pytest.mark.parametrize(("name", "stack"), [("testra", "decoder"), ("mat", "memory_encoder"), ("cmert", "generator")])
def test_each_released_linear_has_its_own_kaiming_draw(name, stack):
    """In the released stacks, the biases and the query, key and value projections stay copies of one another."""
    first, second = tiny(name).frames.get_submodule(stack).layers
    for key, weight in first.state_dict().items():
        is_linear = key.endswith(("output.weight", "feedforward.0.weight", "feedforward.3.weight"))
        assert torch.equal(weight, second.state_dict()[key]) != is_linear, key
        if is_linear:
            assert 0.9 < weight.abs().max() * math.sqrt(weight.shape[1]) <= 1


@pytest.mark.parametrize("name", ["mat", "cmert"])
def test_every_two_stream_release_is_projected_by_stream(name):
    rgb_and_flow_widths = {
        "thumos14": [2048, 2048],
        "thumos14-testra": [2048, 1024],
        "thumos14-oadtr-anet": [2048, 1024],
        "thumos14-actionformer": [1024, 1024],
        "thumos14-opentad": [1024, 1024],
        "multithumos": [1024, 1024],
    }
    entry = find_method(name)
    for dataset in dataset_names():
        width = find_dataset(dataset).feature_width
        config = entry.changed(entry.preset_config("paper", dataset), TINY[name])
        model = entry.method(config, Task(width, 20)).frames
        assert model.embed_long.widths == model.embed_work.widths == rgb_and_flow_widths.get(dataset, [width])
        assert len(model.embed_long.widths) == 2 or not ("thumos" in dataset and width >= 2048)


def test_features_without_a_flow_part_are_refused():
    with pytest.raises(UserError, match="rgb_width=null"):
        tiny("cmert", {"model.rgb_width": TASK.feature_width})


def test_miniroad_and_cmert_have_the_released_sizes():
    """Less the Ambiguous output, and the 40 rows of CMeRT's anticipation table that it never reads."""
    for name, released, left_out in [("miniroad", 15_763_478, 1025), ("cmert", 94_685_206, 1025 + 40 * 1024)]:
        entry = find_method(name)
        with torch.device("meta"):
            method = entry.method(entry.preset_config("paper", "thumos14-testra"), Task(3072, 20))
        assert sum(parameter.numel() for parameter in method.parameters()) == released - left_out


# ---- Targets and losses


def test_the_plain_classifier_shares_a_step_between_its_labels():
    model = tiny("oad-threshold").frames
    make_constant(model.layers[-1], PROBABILITIES)
    data = training_set(training_video(noise(8), [(1, 3, 0), (2, 4, 1)]))
    for step, loss in enumerate([BACKGROUND, CLASS_0, (CLASS_0 + CLASS_1) / 2, CLASS_1, BACKGROUND]):
        always_draw(data, [step])
        assert loss_terms(model.objective(data, batch_size=1)) == pytest.approx({"class": loss})


@pytest.mark.parametrize("name", ["testra", "mat", "cmert"])
def test_long_short_targets_skip_the_start_and_ambiguous_steps_and_repeat_the_end(name):
    other = training_video(noise(3), ambiguous=[(2, 9)])
    video = training_video(noise(6), [(1, 4, 0), (1, 2, 1), (5, 6, 2)], ambiguous=[(2.6, 5.2)])
    objective = tiny(name).frames.objective(training_set(other, video), batch_size=1)
    [targets] = objective.targets(np.array([1]), np.array([2]), offsets=np.arange(-3, 5))
    labels_by_step = [row.nonzero()[:, 0].tolist() for row in targets]
    assert labels_by_step == [[], [3], [0, 1], [0], [], [], [2], [2]]


def test_testra_counts_every_label_of_the_steps_that_have_a_loss():
    data = training_set(training_video(noise(8), [(0, 2, 0), (1, 2, 1)], ambiguous=[(2, 8)]))
    for skips, newest_step, loss in [
        (True, 2, (CLASS_0 + CLASS_0 + CLASS_1) / 2),
        (False, 2, (CLASS_0 + CLASS_0 + CLASS_1 + BACKGROUND) / 3),
        (True, 7, 0),  # not NaN
    ]:
        model = tiny("testra", {"model.skip_ambiguous": skips}).frames
        make_constant(model.head, PROBABILITIES)
        always_draw(data, [newest_step])
        assert loss_terms(model.objective(data, batch_size=1)) == pytest.approx({"class": loss})


def test_miniroad_learns_from_the_last_step_alone_unless_it_is_ambiguous():
    model = tiny("miniroad").frames
    make_constant(model.head[-1], PROBABILITIES)
    data = training_set(training_video(noise(8), [(0, 3, 0), (2, 4, 1)], ambiguous=[(5, 6)]))
    always_draw(data, [2, 3, 5])
    loss = ((CLASS_0 + CLASS_1) / math.sqrt(2) + CLASS_1) / 2
    assert loss_terms(model.objective(data, batch_size=3)) == pytest.approx({"class": loss})


def test_simon_has_no_loss_past_the_end_of_a_short_video():
    objective = tiny("simon").frames.objective(training_set(training_video(noise(5))), batch_size=2)
    has_loss = [loss_terms(objective, update)["class"] > 0 for update in range(10)]
    assert has_loss == [True] * 5 + [False] * 3 + [True] * 2  # the clips have 8 steps


def test_only_the_actionness_lstm_is_taught_a_gap_and_padding_has_no_loss():
    model = tiny("cag-qil", {"model.gap_steps": 1}).frames
    make_constant(model.classes.head[-1], PROBABILITIES)
    make_constant(model.actionness.head[-1], [3 / 4, 1 / 4])
    data = training_set(training_video(noise(6), [(0, 2, 0), (2, 5, 1)]))
    assert loss_terms(model.objective(data, batch_size=1)) == pytest.approx(
        {
            "classes": (2 * CLASS_0 + 3 * CLASS_1 + BACKGROUND) / 6,
            "actionness": (4 * math.log(4 / 3) + 2 * math.log(4)) / 6,
        }
    )


def test_a_gap_is_cut_only_between_back_to_back_instances():
    instances = np.array([[0, 10, 0], [10, 30, 1], [20, 25, 0], [40, 42, 1], [42, 46, 0]], float)
    assert [first for first, _, _ in step_ranges(instances, gap_steps=3)] == [0, 13, 20, 40, 44]


def imitation_of(instances, changes):
    """On one video of 10 steps whose actionness is always high, with an agent that prefers to be off."""
    method = tiny("cag-qil", {"grouping.warmup_transitions": 1, "grouping.buffer_transitions": 12} | changes)
    make_constant(method.agent.layers[-1], [0.9, 0.1])
    data = training_set(training_video(noise(10), instances))
    return Imitation(method.agent, method.config.grouping, data, scores=np.full((10, 5), 0.9, np.float32))


def test_the_expert_follows_the_labels_and_their_gaps():
    changes = {"grouping.gap_steps": 1, "grouping.expert_background_transitions": 2}
    imitation = imitation_of([(0, 3, 0), (3, 7, 1)], changes)
    transitions = imitation.expert_transitions(np.array([0, 3, 4, 7]))
    assert transitions.tolist() == [[0, 0, 0, 0, 1], [0, 3, 1, 1, 0], [0, 4, 1, 0, 1], [0, 7, 1, 1, 0]]
    decisions = imitation.expert_transitions(imitation.expert_rows)[:, -1]
    assert sorted(decisions) == [0, 0, 1, 1, 1]  # half of the six action steps


def test_the_agent_plays_episodes_on_its_own_decisions():
    changes = {"grouping.epsilon_drop_per_update": 1, "grouping.min_epsilon": 0, "grouping.steps_per_update": 10}
    imitation = imitation_of([], changes)
    loss_terms(imitation, update=1)
    first_episode = [[0, 1, 1, 1, 0], [0, 2, 1, 0, 0], *([0, step, 0, 0, 0] for step in range(3, 10))]
    assert imitation.buffer[:10].tolist() == [*first_episode, first_episode[0]]


def test_the_agent_explores_at_first_and_its_target_follows_it_now_and_then():
    imitation = imitation_of([], {"grouping.steps_per_update": 12, "grouping.target_every_updates": 3})
    make_constant(imitation.agent.layers[-1], [0.6, 0.4])
    for update, is_copied in [(2, False), (3, True)]:
        loss_terms(imitation, update)
        assert torch.equal(imitation.target.layers[-1].bias, imitation.agent.layers[-1].bias) == is_copied
    assert set(imitation.buffer[:, -1].tolist()) == {0, 1}


def test_an_update_rewards_the_expert_and_penalises_the_agent():
    """The expert is always on, and the agent always off. Their Q are 0.2 and 0.5, and so is the target network's."""
    changes = {"grouping.epsilon_drop_per_update": 1, "grouping.min_epsilon": 0, "grouping.discount": 0.8}
    imitation = imitation_of([(0, 10, 0)], changes | {"grouping.target_every_updates": 1})
    make_constant(imitation.agent.layers[-1], [math.exp(0.5), math.exp(0.2)])
    expert_error = 0.2 - (0.1 + 0.8 * 0.5)
    agent_error = 0.5 - (-0.1 + 0.8 * 0.5)
    assert loss_terms(imitation, update=1)["q"] == pytest.approx((expert_error**2 + agent_error**2) / 2, abs=1e-6)


# ---- Decoding


def test_threshold_grouping_lets_classes_overlap_and_flushes():
    grouping = ThresholdGrouping(GroupingDecoding(threshold=0.5, min_steps=2))
    classes = np.array([[0, 0.9], [0.5, 0], [1, 0.5], [0.2, 0.5]])
    background_and_actionness = np.ones((4, 2))
    assert grouping(np.hstack([classes, background_and_actionness])) == [[], [], [], [(0, 1, 3, 0.75)]]
    assert grouping.finish() == [(1, 2, 4, 0.5)]


def test_smoothing_delays_the_emission_but_not_the_boundaries():
    grouping = ThresholdGrouping(GroupingDecoding(threshold=0.5, smoothing=0.8))
    scores = np.zeros((80, 3))
    scores[10:50, 0] = 1
    scores[70:, 0] = 1
    emitted = [(step, one.start_step, one.end_step) for step, found in enumerate(grouping(scores)) for one in found]
    assert emitted == [(53, 10, 50)]
    assert [(one.start_step, one.end_step) for one in grouping.finish()] == [(70, 80)]


def test_the_agents_queues_start_as_copies_of_the_first_step():
    agent = tiny("cag-qil", {"grouping.queue_steps": 3}).agent
    make_constant(agent.layers[-1], [0.9, 0.1])  # always off, once it decides
    states = []
    agent.register_forward_pre_hook(lambda module, inputs: states.append([part.tolist() for part in inputs]))
    scores = np.array([[0, 0, 1, 0, 0.9], [0, 1, 0, 0, 0.8], [0, 0, 0, 1, 0.7]])
    assert AgentGrouping(agent, GroupingDecoding())(scores) == [[], [(2, 0, 1, 1)], []]
    assert states == [[[0.9, 0.9, 0.8], [0, 1, 0, 0], [1, 1, 1]], [[0.9, 0.8, 0.7], [0, 0, 0, 1], [1, 1, 0]]]


def test_the_agents_interval_takes_the_class_with_the_highest_mean():
    agent = tiny("cag-qil").agent
    make_constant(agent.layers[-1], [0.1, 0.9])  # always on, once it decides
    grouping = AgentGrouping(agent, GroupingDecoding())
    scores = np.array([[0, 0, 1, 0, 0.4], [0.3, 0.2, 0, 0.5, 0], [0, 0.2, 0.1, 0.7, 0]])
    assert grouping(scores) == [[], [], []]
    assert grouping.finish() == [(1, 1, 3, 0.2)]


@pytest.mark.parametrize("name", ["oad-threshold", "simon"])
@torch.no_grad()
def test_scores_end_with_background_and_actionness(name):
    """The agent reads these two columns, whichever frame model it follows."""
    method = tiny(name)
    if name == "simon":  # its sigmoids have these odds
        make_constant(method.frames.head, [7, 1, 1 / 3])
        expected = [7 / 8, 1 / 2, 1 / 4, 1 / 8, 7 / 8]
    else:
        make_constant(method.frames.layers[-1], PROBABILITIES)
        expected = [*PROBABILITIES, 7 / 8]
    scores = method.frames.open_scorer(method.graphed)(torch.from_numpy(noise(1)))
    assert scores[0].tolist() == pytest.approx(expected)
