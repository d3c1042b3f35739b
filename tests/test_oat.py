"""What is particular to OAT and HAT."""

import numpy as np
import pytest
import torch

from ontal_bench import Instance
from ontal_bench.datasets.catalog import dataset_names
from ontal_bench.methods.interface import Task
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.oat.objective import anchor_targets
from ontal_bench.registry.entries import find_method

TINY = {"model.width": 8, "model.feedforward_width": 8, "model.encoder_layers": 1, "model.decoder_layers": 1}


@pytest.mark.parametrize(
    ("start", "end", "matched"),
    [(92, 100, [1, 1, 1]), (90, 102, [0, 1, 1]), (50, 130, [0, 0, 1]), (98, 99, [1, 0, 0]), (60, 80, [0, 0, 0])],
)
def test_anchors_match_by_overlap_or_by_being_the_nearest_size(start, end, matched):
    classes, offsets = anchor_targets(np.array([[[start, end, 0.0]]]), np.array([100]), np.array([4, 8, 16]), 1)
    assert classes[0].tolist() == [[match, 1 - match] for match in matched]
    for (o, log_length), anchor in zip(
        offsets[0][np.flatnonzero(matched)], np.compress(matched, [4, 8, 16]), strict=True
    ):
        assert (100 + anchor * o, anchor * np.exp(log_length)) == pytest.approx((end, end - start))


@pytest.mark.parametrize("method", ["oat-osn", "oat-naive", "oat-online-nms", "hat", "matr"])
def test_every_two_stream_release_of_thumos14_has_two_projections(method):
    for dataset in dataset_names():
        is_two_stream = "thumos" in dataset and not dataset.endswith(("-captions", "-actionness"))
        assert find_method(method).preset_config("paper", dataset).model.modalities == (2 if is_two_stream else 1)


@pytest.mark.parametrize("method", ["oat-osn", "hat", "matr"])
@pytest.mark.parametrize("dataset", ["thumos14-testra", "thumos14-oadtr-anet"])
def test_unequal_streams_are_cut_between_rgb_and_flow(method, dataset):
    entry = find_method(method)
    with torch.device("meta"):
        projection = entry.method(entry.preset_config("paper", dataset), Task(3072, 20)).network.projection
        assert projection(torch.zeros(3072)).shape == (1024,)
    assert [part.in_features for part in projection.parts] == [2048, 1024]


def build(method, changes=()):
    entry = find_method(method)
    return entry.method(entry.changed(entry.preset_config("paper", "demo"), TINY | dict(changes)), Task(2, 1)).eval()


@pytest.mark.parametrize(("method", "step"), [("oat-naive", 1), ("oat-online-nms", 3)])
def test_a_rule_without_the_osn_emits_once_at_its_own_moment(method, step):
    """Every step proposes the steps from -8 to 2.5. The first scores too low."""
    scores = [0.05, 0.25, 0.5, 0.75, 0.5]
    proposals = np.array([[[0, -8 - now, 2.5 - now, score]] for now, score in enumerate(scores)])
    expected = [[] for _ in scores]
    expected[step] = [Instance(0, -8, 2.5, scores[step])]
    assert build(method).open_stream(rate_hz=1).decide(proposals) == expected


@torch.no_grad()
def test_finishing_appends_zero_features():
    torch.manual_seed(0)
    method = build("oat-naive", {"decoding.flush_steps": 9, "decoding.nms_iou": 1})
    features = torch.randn(5, 2)
    stream = method.open_stream(rate_hz=1)
    assert stream.finish() == []
    stream.replay(features)
    by_step = method.open_stream(rate_hz=1).replay(torch.cat([features, torch.zeros(9, 2)]))
    expected = [instance for instances in by_step[5:] for instance in instances]
    assert expected
    np.testing.assert_allclose(sorted(stream.finish()), sorted(expected), atol=1e-3)


def test_hats_history_learns_at_a_hundredth_of_the_rate():
    method = build("hat")
    video = TrainingVideo(9, 1, np.zeros((0, 3)), np.zeros((9, 2), np.float32).__getitem__)
    stage = method.detector_stage(TrainingSet([video], 2, method.config.data, torch.from_numpy))
    assert stage.learning_rate_scales == {method.network.history: 0.01}
