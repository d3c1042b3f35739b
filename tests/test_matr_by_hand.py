"""Hand-worked cases for what the released code's vectors do not reach: Table 5, other settings, and a stream's end.

The tiny model has Ls = 8, Lm = 2, and Td = Ta = 16.
"""

import numpy as np
import pytest
import torch
from matr_helpers import FEATURES, objective_of, plain_outputs, tiny_matr
from torch import nn

from ontal_bench.models.matr import Targets

# One instance of class 1, from 13 steps back to 3.25 steps back. Its start is 1.625 segments back.
TARGETS = Targets(torch.tensor([[1]]), torch.tensor([[[-13, -3.25]]]).double(), torch.ones(1).double())


class Constant(nn.Module):
    def __init__(self, values):
        super().__init__()
        self.values = torch.as_tensor(values, dtype=torch.float64)

    def forward(self, embeddings):
        return self.values.expand(1, 1, -1)


def certain(index, count):
    return 50 * torch.eye(count)[index]


def predict(method, **heads):
    """The interval and the loss terms, when the given heads return the given values."""
    for name, values in heads.items():
        setattr(method.network.heads, name, Constant(values))
    embeddings = torch.zeros(1, 2, 16).double()
    with torch.no_grad():
        outputs = method.network.heads(embeddings, embeddings, torch.zeros(1).double())
    terms = method.loss_terms(outputs, TARGETS)
    return outputs.intervals(8)[0, 0].tolist(), {name: float(value) for name, value in terms.items()}


def test_a_start_by_regression_is_standardised():
    method = tiny_matr({"model.queries": 1, "model.start_regions": False})
    objective_of(method, instances=[(0, 8, 0), (30, 46, 1)])
    # Lengths of 8 and 16 have a variance of 16, and the 31 steps at which an instance is a target have one of 80.
    mean = 12 / 8
    deviation = 96**0.5 / 8
    interval, terms = predict(method, start_offset=[(1.625 - mean) / deviation + 1], end_offset=[3.25 / 8])
    assert interval == pytest.approx([-13 - 8 * deviation, -3.25])
    assert terms["offset"] == pytest.approx(1 / 2)  # one deviation off at the start, and right at the end
    assert terms["region"] == 0


@pytest.mark.parametrize(("region", "offset", "offset_loss"), [(19, 0.25, 0), (19, 0.75, 0.25), (18, 0.25, 0)])
def test_an_end_by_region_and_offset_counts_steps_from_ta_ahead(region, offset, offset_loss):
    method = tiny_matr({"model.queries": 1, "model.end_regions": True, "loss.region_weight": 1})
    start = {"start_region": certain(1, 4), "start_offset": [0, 0.625, 0, 0]}
    interval, terms = predict(method, **start, end_region=certain(region, 32), end_offset=torch.full((32,), offset))
    assert interval == pytest.approx([-13, 16 - region - offset])
    assert terms["offset"] == pytest.approx(offset_loss)
    assert terms["region"] == pytest.approx(0 if region == 19 else 0.25 * 50)


def test_each_weight_scales_its_own_term():
    weights = {"class": 2, "region": 3, "offset": 5, "diou": 7, "flag": 11}
    _, unweighted = predict(tiny_matr({"model.queries": 1} | {f"loss.{name}_weight": 1 for name in weights}))
    _, weighted = predict(tiny_matr({"model.queries": 1} | {f"loss.{name}_weight": weights[name] for name in weights}))
    assert {name: weighted[name] / unweighted[name] for name in weights} == pytest.approx(weights)


def test_shuffled_batches_cover_the_video_and_td_steps_after_it():
    objective = objective_of(tiny_matr({"training.batch_size": 5000}))
    _, steps = objective.draw(0, np.random.default_rng(0))
    assert set(steps) == set(range(100 + 16))


def test_without_a_flag_training_stores_every_segment():
    [slots] = objective_of(tiny_matr({"model.use_flag": False})).slots
    assert slots[99].tolist() == [83, 91]


@pytest.mark.parametrize("threshold", [0.499, 0.501])
def test_a_stream_stores_the_segments_whose_flags_are_above_the_threshold(threshold):
    method = tiny_matr({"model.memory_segments": 20, "decoding.flag_threshold": threshold})
    probabilities = plain_outputs(method, FEATURES).flag_logit.sigmoid()
    assert (probabilities > threshold).sum() != (probabilities > 0.5).sum()
    stream = method.open_plain_stream(1)
    stream.replay(FEATURES)
    assert sorted(stream.stored) == (probabilities > threshold).nonzero()[:, 0].tolist()


@pytest.mark.parametrize("opener", ["open_stream", "open_plain_stream"])
def test_finish_emits_what_zero_features_would(opener):
    method = tiny_matr({"decoding.flush_steps": 12})
    finished = getattr(method, opener)(1)
    padded = getattr(method, opener)(1)
    finished.replay(FEATURES)
    padded.replay(FEATURES)
    expected = [one for step in padded.replay(torch.zeros(12, 6).double()) for one in step]
    assert expected and finished.finish() == expected
