"""Worked cases for ActionSwitch: its targets, losses and decoding."""

import math

import numpy as np
import pytest
import torch
from oad_helpers import loss_terms, paper_method, training_set, training_video
from torch.nn import functional as F

from ontal_bench.models.actionswitch.config import SwitchDecoding
from ontal_bench.models.actionswitch.objective import (
    ClassifierObjective,
    SwitchObjective,
    conservativeness,
    switch_states,
)
from ontal_bench.models.actionswitch.stream import SwitchStream

TINY = {
    "model.width": 4,
    "model.mixer_width": 4,
    "model.crop_steps": 8,
    "classifier.width": 8,
    "classifier.feedforward_width": 8,
    "classifier.layers": 1,
    "classifier.input_steps": 4,
}


def numbered_steps(num_steps):
    """Features whose values are the number of their step."""
    return np.arange(num_steps, dtype=np.float32)[:, None].repeat(5, axis=1)


def test_switches_hold_overlapping_and_back_to_back_instances():
    states = switch_states([(0, 3, 0), (1, 4, 0), (2, 3, 0), (5, 6, 0), (6, 7, 0)], num_steps=8)
    assert states.tolist() == [1, 3, 3, 2, 0, 1, 2, 0]


def test_a_gap_frees_the_first_switch_and_padding_is_off():
    method = paper_method("actionswitch", TINY | {"model.gap_steps": 1})
    data = training_set(training_video(numbered_steps(6), [(0, 2, 0), (2, 6, 1)]))
    _, states = SwitchObjective(method.switches, data, batch_size=1)(0, np.random.default_rng(0)).inputs
    assert states.tolist() == [[1, 1, 0, 1, 1, 1, 0, 0]]


def test_conservativeness_penalises_changes_only():
    logits = torch.tensor([[[0.9, 0.1], [0.8, 0.2], [0.25, 0.75]]]).log()
    assert conservativeness(logits[:, :2]) == 0
    assert conservativeness(logits) == pytest.approx(math.log(4))


@pytest.mark.parametrize(("sample_ends", "expected"), [(True, [0, 3, 6, 9]), (False, [0.75, 3.25, 5.75, 8.25])])
def test_a_long_interval_is_resampled_and_a_short_one_is_not(sample_ends, expected):
    classifier = paper_method("actionswitch", TINY | {"classifier.sample_ends": sample_ends}).classifier
    steps, later_weights = classifier.sample_steps(np.array([10, 3]))
    positions = steps[:, 0::2] + later_weights * (steps[:, 1::2] - steps[:, 0::2])
    assert positions.tolist() == [expected, [0, 1, 2, 2]]


def test_the_classifier_learns_a_class_only_from_crops_that_fit_its_instance():
    instances = [(100, 140, 0), (500, 540, 1), (900, 940, 1), (1300, 1340, 1), (1700, 1740, 1)]
    classifier = paper_method("actionswitch", TINY).classifier
    probabilities = [0.4, 0.3, 0.2, 0.1]
    crops = []

    def constant_logits(neighbours, later_weights, lengths):
        first_steps = neighbours[:, 0, 0].numpy()
        crops.extend(zip(first_steps, first_steps + lengths, strict=True))
        return torch.tensor(probabilities).log().expand(len(lengths), -1)

    classifier.forward = constant_logits
    data = training_set(training_video(numbered_steps(2000), instances))
    loss = loss_terms(ClassifierObjective(classifier, data, batch_size=900))["class"]

    drawn_labels = []
    true_probabilities = []
    for first, stop in crops:
        start, end, label = min(instances, key=lambda instance: abs(instance[0] - first))
        overlap = (min(stop, end) - max(first, start)) / (max(stop, end) - min(first, start))
        drawn_labels.append(label)
        true_probabilities.append(probabilities[label if overlap > 0.5 else -1])
    assert loss == pytest.approx(np.mean([-((1 - p) ** 2) * math.log(p) for p in true_probabilities]))
    assert true_probabilities.count(0.1) / len(crops) == pytest.approx(0.45, abs=0.07)  # what the jitter gives
    assert drawn_labels.count(0) / len(crops) == pytest.approx(1 / 3, abs=0.05)  # the roots of 1 and 4 instances


def decode(states, probabilities, **settings):
    """Streams given states past a classifier that always says the same. Returns instances, and the steps it read."""
    steps_read = []

    class Classifier:
        def classify(self, features):
            steps_read.append(features[:, 0].tolist())
            return torch.tensor(probabilities)

    def switches(features, hidden):
        return F.one_hot(torch.tensor([states]), 4), None

    stream = SwitchStream(switches, Classifier(), SwitchDecoding(**settings))
    emitted = stream.replay(torch.from_numpy(numbered_steps(len(states))))
    return [*emitted, stream.finish()], steps_read


def test_a_run_is_emitted_at_its_first_step_off_and_classified_by_its_last_steps():
    emitted, steps_read = decode([1, 0, 1, 1, 1, 3, 2], [0.125, 0.25, 0.625], min_steps=2, horizon_steps=3)
    assert emitted == [[], [], [], [], [], [], [(1, 2, 6, 0.25)], [(1, 5, 7, 0.25)]]
    assert steps_read == [[3, 4, 5], [5, 6]]


def test_the_second_switch_on_one_event_takes_the_next_best_class_if_there_is_one():
    emitted, _ = decode([3, 2], [0.25, 0.5, 0.25])  # an IoU of exactly 0.5
    assert emitted == [[], [(1, 0, 1, 0.5)], [(0, 0, 2, 0.25)]]
    emitted, _ = decode([3, 2], [0.5, 0.5])
    assert emitted == [[], [(0, 0, 1, 0.5)], []]
