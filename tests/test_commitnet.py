"""CommitNet's targets, loss and decoding, on cases small enough to work out on paper."""

import math

import numpy as np
import pytest
import torch

from ontal_bench import Instance
from ontal_bench.methods.interface import Task
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.commitnet import scene
from ontal_bench.models.commitnet.network import SpanOutputs
from ontal_bench.models.commitnet.objective import CommitObjective
from ontal_bench.models.commitnet.stream import wait_range_steps
from ontal_bench.models.commitnet.targets import boundary_targets, change_targets, nearby_targets, score_targets
from ontal_bench.registry.entries import find_method

NONE = [-1, 0, -1]
TINY = {
    "model.width": 8,
    "model.span_width": 8,
    "model.spans": 2,
    "data.blend": 0,
    "data.offset_sigma": 0,
    "decoding.score_threshold": 0.1,
    "decoding.tolerance": 0.05,
    "decoding.scene_power": 0,
}


def build(changes=()):
    entry = find_method("commitnet")
    return entry.method(entry.changed(entry.preset_config("paper", "demo"), TINY | dict(changes)), Task(1, 2)).eval()


def objective_of(method, instances):
    """On one video of 100 steps, in which each feature holds its own position."""
    features = np.arange(100, dtype=np.float32)[:, None] + 0.5
    video = TrainingVideo(100, 4, np.array(instances, float), features.__getitem__)
    data = TrainingSet([video], 1, method.config.data, torch.from_numpy)
    return CommitObjective(method.network, method.config, data)


def outputs_of(scores, intervals, change=0.0):
    """One clip, from scores, (steps, spans, classes), and intervals, (steps, spans, 2)."""
    scores = torch.tensor([scores])
    change = torch.tensor(change).expand(scores.shape[:3])
    frame_logits = torch.zeros(1, scores.shape[1], 3)
    return SpanOutputs(scores.logit(), torch.tensor([intervals]).float(), change, frame_logits)


def test_an_instance_is_a_target_from_just_before_its_end_until_a_while_after():
    instances = np.array([[[-3, 5.5, 1], [-9, -1, 0], [np.nan] * 3]])  # the first is cut, the second outside the clip
    targets = nearby_targets(instances, np.arange(10), past_steps=3, future_steps=2)[0]
    assert targets[:, 0].tolist() == [*[NONE] * 4, *([-step, 5.5 - step, 1] for step in range(4, 9)), NONE]
    assert (targets[:, 1:] == NONE).all()


def test_of_too_many_targets_those_in_the_middle_are_kept():
    instances = np.array([[[0, end, 0] for end in (6, 1, 5, 2, 4, 3)]], float)
    targets = nearby_targets(instances, np.arange(1), past_steps=9, future_steps=9)
    assert targets[0, 0, :, 1].tolist() == [2, 3, 4, 5]


def test_a_span_learns_the_instance_of_its_own_length_and_no_instance_is_left_out():
    nearby = torch.tensor([[[[-7, -1, 0], [-900, 0, 1], NONE], [NONE] * 3]]).float()
    intervals, is_matched = boundary_targets(nearby, span_steps=torch.tensor([2, 4, 8, 16, 64, 128]))
    assert is_matched[0].tolist() == [[False, True, True, False, False, True], [False] * 6]
    assert intervals[is_matched].tolist() == [[-7, -1], [-7, -1], [-900, 0]]


@pytest.mark.parametrize(("overlap_scores", "expected"), [(True, [0, 0.3, 0.7, 1]), (False, [0, 1, 1, 1])])
def test_a_score_is_trained_towards_the_share_of_thresholds_passed(overlap_scores, expected):
    intervals = [[[-2, 0], [-4, 0], [-6, 0], [-9, 0]]]  # IoU 0.2, 0.4, 0.6 and 0.9 with the first instance
    nearby = torch.tensor([[[[-10, 0, 1], [-50, 0, 1], NONE]]]).float()
    scores = score_targets(outputs_of([[[0.5, 0.5]] * 4], intervals), nearby, overlap_scores)[0, 0]
    assert scores[:, 1].tolist() == pytest.approx(expected)
    assert not scores[:, 0].any()


def test_change_adds_that_of_the_interval_to_that_of_the_best_score():
    # Counted from step 0, the interval is [-10, 0] twice and then [-10, -4].
    outputs = outputs_of([[[0.4, 0.1]], [[0.4, 0.1]], [[0.1, 0.8]]], [[[-10, 0]], [[-11, -1]], [[-12, -6]]])
    change, weights = change_targets(outputs, wait_steps=1)
    assert change.flatten().tolist() == pytest.approx([0, 0.4 + 0.5])
    assert weights.flatten().tolist() == pytest.approx([0.4, 0.4])


def test_the_loss_terms():
    method = build({"loss.wait_ticks": 1, "loss.past_ticks": 4, "loss.boundary_weight": 2, "loss.frame_weight": 3})
    objective = objective_of(method, [[0, 10, 0]])
    method.network.span_steps.copy_(torch.tensor([10, 100]))
    # Both steps give the same answers. Only the first span has the instance's length, and it has an IoU of 0.6.
    scores = [[[0.8, 0.5], [0.5, 0.5]]] * 2
    outputs = outputs_of(scores, [[[-10, -4], [-100, 0]], [[-11, -5], [-101, -1]]], change=[0.5, 0.0])
    nearby = torch.tensor([[[[-10, 0, 0]], [[-11, -1, 0]]]]).float()
    terms = objective.terms(outputs, nearby, frame_labels=torch.eye(3)[None, :2])
    expected = {
        "score": -0.7 * math.log(0.8) - 0.3 * math.log(0.2) + 3 * math.log(2),
        "boundary": 2 * ((1 - 0.6) + (2 / 10) ** 2 + 4 / 4),  # IoU, the centres' distance, and the end's error
        "change": 0.8 * 0.5**2 / (0.8 + 0.5),
        "frame": 3 * math.log(3),
    }
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-5)


def test_targets_follow_the_features_through_cropping_and_stretching():
    instances = [[30, 40, 0], [55, 70, 1]]
    objective = objective_of(build({"loss.clip_ticks": 48, "model.lag_ticks": 5, "loss.wait_ticks": 2}), instances)
    checked = 0
    for clip_features, nearby, frame_labels in zip(*objective(0, np.random.default_rng(0)).inputs, strict=True):
        positions = clip_features[clip_features > 0].numpy()
        pace, first = np.polyfit(np.arange(len(positions)) + 0.5, positions, 1)
        for judged, place in (nearby[..., 2] >= 0).nonzero().tolist():
            step = 2 * judged
            start, end, label = nearby[judged, place].tolist()
            true_start, true_end, _ = instances[int(label)]
            found = first + pace * (step + np.array([start, end]))
            np.testing.assert_allclose(found, [max(true_start, first), true_end], atol=0.6)
            checked += 1
        lagged = positions[:-5]
        for start, end, label in instances:
            assert frame_labels[5 : len(positions), label].tolist() == ((start < lagged) & (lagged < end)).tolist()
    assert checked > 25


@torch.no_grad()
def test_judging_every_few_steps_gives_those_steps_answers():
    network = build().network
    features = torch.randn(2, 30, 1)
    dense, _ = network(features, network.empty_state(2))
    sparse, _ = network(features, network.empty_state(2), judge_every=4)
    for name in ("score_logits", "intervals", "change"):
        torch.testing.assert_close(getattr(sparse, name), getattr(dense, name)[:, ::4])


@torch.no_grad()
def test_the_scene_is_a_fading_mean_however_long_the_stream():
    torch.manual_seed(0)
    classifier = scene.SceneClassifier(Task(3, 4))
    classifier.linear.weight.normal_(0, 10)
    features = torch.randn(100 * scene.FADE_STEPS, 3)  # e^100 would overflow
    likelihoods, _ = classifier(features, classifier.empty_state())
    for step in (0, 700, scene.MAX_STEPS_AT_ONCE, len(features) - 1):
        weights = (-torch.arange(step, -1, -1) / scene.FADE_STEPS).softmax(0)
        expected = classifier.linear(weights @ features[: step + 1]).sigmoid()
        torch.testing.assert_close(likelihoods[step], expected / expected.max(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("end", [20, 400, 3000])
def test_the_scene_is_trained_on_the_mean_that_a_stream_has_and_on_all_classes_of_the_video(end):
    features = np.linspace(0, 1, 4000, dtype=np.float32)[:, None]
    instances = np.array([[0, end, 0], [5, end, 2]], float)
    videos = [TrainingVideo(4000, 4, own, features.__getitem__) for own in (instances[:0], instances)]
    data = TrainingSet(videos, 1, build().config.data, torch.from_numpy)
    objective = scene.SceneObjective(scene.SceneClassifier(Task(1, 3)), data, batch_size=8)
    scenes, holds_class = objective(0, np.random.default_rng(0)).inputs
    expected = np.average(features[:end, 0], weights=np.exp(np.arange(end) / scene.FADE_STEPS))
    assert scenes.mean().item() == pytest.approx(expected, rel=0.01)
    assert holds_class.tolist() == [[1, 0, 1]] * 8


@torch.no_grad()
def test_a_class_that_the_scene_speaks_against_scores_lower():
    method = build({"decoding.scene_power": 0.5})
    method.scene.linear.bias.copy_(torch.tensor([0.8, 0.2]).logit())
    outputs = outputs_of([[[0.6, 0.6]]], [[[-20, -10]]])
    [emitted] = method.open_stream(rate_hz=4).decide(torch.ones(1, 1), outputs, own_row=0)
    assert [instance.score for instance in emitted] == pytest.approx([0.6, 0.3])


@torch.no_grad()
def emitted_by_step(scores, intervals, change, min_delay_s=0):
    stream = build({"decoding.max_wait_s": 1, "decoding.min_delay_s": min_delay_s}).open_stream(rate_hz=4)
    emitted = stream.decide(torch.zeros(len(scores), 1), outputs_of(scores, intervals, change), own_row=0)
    return {step: instances for step, instances in enumerate(emitted) if instances}


@pytest.mark.parametrize(
    ("settles_at", "min_delay_s", "step"), [(0, 0, 2), (0, 0.25, 2), (0, 0.5, 3), (4, 0.5, 4), (99, 0, 6)]
)
def test_commits_after_the_end_once_the_answer_has_settled_or_the_wait_is_over(settles_at, min_delay_s, step):
    steps = range(9)
    intervals = [[[-8 - now, 2 - now]] for now in steps]  # always from step -8 to step 2
    change = [[0.04 if now >= settles_at else 0.06] for now in steps]
    assert emitted_by_step([[[0.05, 0.5]]] * 9, intervals, change, min_delay_s) == {step: [Instance(1, -8, 2, 0.5)]}


def test_a_better_proposal_that_still_waits_holds_back_those_that_overlap_it():
    emitted = emitted_by_step([[[0.5, 0.5], [0.9, 0.01]]], [[[-8, -1], [-10, -1]]], [[0.0, 1.0]])
    assert emitted == {0: [Instance(1, -8, -1, 0.5)]}


@pytest.mark.parametrize(("score", "start", "is_new"), [(0.4, -21, True), (0.25, -21, False), (0.9, -12, False)])
def test_an_overlapping_proposal_must_outbid_an_emitted_one_and_not_be_its_copy(score, start, is_new):
    emitted = emitted_by_step([[[0.2, 0.01]], [[score, 0.01]]], [[[-10, 0]], [[start, -1]]], 0.0)
    assert list(emitted) == ([0, 1] if is_new else [0])


@pytest.mark.parametrize(
    ("max_ticks", "rate_hz", "steps"),
    [(12, 5, (1, 6.5)), (12, 30, (6, 12)), (4, 30, (2, 4)), (12, 3, (0.2, 4)), (12, 1, (0, 1.5))],
)
def test_the_waits_stay_where_the_network_was_trained(max_ticks, rate_hz, steps):
    changes = {"decoding.min_delay_s": 0.4, "decoding.max_wait_s": 1.3, "decoding.max_wait_ticks": max_ticks}
    assert wait_range_steps(build(changes).config.decoding, 1, rate_hz) == pytest.approx(steps)


@torch.no_grad()
def test_finishing_brings_what_still_waits_and_cuts_it_to_the_video():
    method = build(
        {
            "model.spans": 1,
            "model.lag_ticks": 0,
            "decoding.min_delay_s": 0,
            "decoding.nms_iou": 1,
        }
    )
    last_layer = method.network.span_head[-1]
    last_layer.weight.zero_()
    last_layer.bias.copy_(torch.tensor([0.0, -9, 0, 0, 0]))  # each step proposes the 4 steps before it
    stream = method.open_stream(rate_hz=4)
    assert stream.finish() == []
    stream.replay(torch.zeros(10, 1))
    assert stream.finish() == [Instance(0, start, 10, 0.5) for start in range(6, 10)]
