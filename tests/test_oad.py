"""What is particular to the methods that group step labels."""

import numpy as np
import pytest
import torch

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.step_labels import step_ranges
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.actionswitch.switches import conservativeness, switch_states
from ontal_bench.models.oad.frame_model import softmax_scores
from ontal_bench.models.oad.grouping import GroupingDecoding, ThresholdGrouping
from ontal_bench.registry.entries import find_method


def small(name):
    torch.manual_seed(0)
    entry = find_method(name)
    return entry.method(entry.preset_config("small", "demo"), Task(5, 3)).double().eval()


@pytest.mark.parametrize("name", ["testra", "mat"])
@torch.no_grad()
def test_a_long_memory_stream_equals_the_training_network(name):
    method = small(name)
    model, shape, features = method.frames, method.config.model, torch.randn(100, 5).double()
    scorer = model.open_scorer(method.graphed)
    streamed = torch.cat([scorer(chunk) for chunk in features.split([1, 2, 7, 90])])
    video = TrainingVideo(100, 1, np.zeros((0, 3)), features.numpy().__getitem__)
    steps = np.arange(100)[:, None] + shape.offsets
    windows = TrainingSet([video], 5, method.config.data, lambda array: torch.from_numpy(array).double()).read(0, steps)
    long, work = model.embed_long(windows[:, : shape.long_samples]), model.embed_work(windows[:, shape.long_samples :])
    if name == "testra":
        pushed = torch.tensor(steps[:, : shape.long_samples] >= shape.offsets[shape.long_samples - 1])
        expected = softmax_scores(model(long, work, pushed)[:, -1])
    else:
        expected = model.score(long, work)
    torch.testing.assert_close(streamed, expected)


def test_threshold_grouping_lets_classes_overlap_and_flushes():
    grouping = ThresholdGrouping(GroupingDecoding(threshold=0.3, min_steps=2))
    classes = np.array([[0, 0.9], [0.5, 0], [1, 0.5], [0.2, 0.5]])
    assert grouping(np.pad(classes, [(0, 0), (0, 2)])) == [[], [], [], [(0, 1, 3, 0.75)]]
    assert grouping.finish() == [(1, 2, 4, 0.5)]


def test_smoothing_delays_the_emission_but_not_the_boundaries():
    grouping, scores = ThresholdGrouping(GroupingDecoding(threshold=0.5, smoothing=0.8)), np.zeros((80, 3))
    scores[10:50, 0] = 1
    assert [(step, *found[0][1:3]) for step, found in enumerate(grouping(scores)) if found] == [(53, 10, 50)]


def test_a_gap_is_cut_only_between_back_to_back_instances():
    instances = np.array([[0, 10, 0], [10, 30, 1], [20, 25, 0], [40, 42, 1], [42, 46, 0]], float)
    assert [first for first, _, _ in step_ranges(instances, gap_steps=3)] == [0, 13, 20, 40, 44]


def test_switches_hold_overlapping_and_back_to_back_instances():
    assert switch_states([(0, 3, 0), (1, 4, 0), (2, 3, 0), (5, 6, 0), (6, 7, 0)], 8).tolist() == [
        1,
        3,
        3,
        2,
        0,
        1,
        2,
        0,
    ]


def test_conservativeness_penalises_changes_only():
    logits = torch.tensor([[[0.9, 0.1], [0.8, 0.2], [0.25, 0.75]]]).log()
    assert conservativeness(logits[:, :2]) == 0
    assert conservativeness(logits) == pytest.approx(np.log(4))
