"""The targets, losses and decoding of G-TAD, the proposal stage and the three refiners, on worked cases."""

import math

import numpy as np
import pytest
import torch
from helpers import shortened
from hypothesis import given
from hypothesis import strategies as st

from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Task
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.two_stage.common import balanced_cross_entropy, instances_between
from ontal_bench.models.two_stage.g_tad.alignment import AlignedLinear, cell_intervals
from ontal_bench.models.two_stage.g_tad.classifier import StepObjective, VideoObjective
from ontal_bench.models.two_stage.g_tad.objective import GTadObjective, draw_regressed_cells, window_targets
from ontal_bench.models.two_stage.proposals.network import Proposals, pair_boundaries, profiles
from ontal_bench.models.two_stage.proposals.training import (
    CurveObjective,
    RankerObjective,
    TrainingSection,
    curve_targets,
    read_training_videos,
)
from ontal_bench.models.two_stage.refiners.muses import bin_steps
from ontal_bench.models.two_stage.refiners.neighbours import draw_graph, find_candidates
from ontal_bench.models.two_stage.refiners.network import Scene
from ontal_bench.models.two_stage.refiners.objective import (
    Example,
    RefinerObjective,
    Targets,
    offset_statistics,
    refiner_losses,
)
from ontal_bench.models.two_stage.refiners.p_gcn import segment_steps
from ontal_bench.models.two_stage.refiners.refiner import Outputs, range_max
from ontal_bench.models.two_stage.refiners.sampling import Pools, apply_offsets, draw_groups, match
from ontal_bench.models.two_stage.sections import cut_into_sections
from ontal_bench.registry.entries import find_method
from ontal_bench.training.loop import train

REFINERS = ["p-gcn", "contextloc", "muses-baseline"]
METHODS = ["g-tad", *REFINERS]
WIDTH = 4
SAMPLING = find_method("p-gcn").preset_config("paper", "demo").sampling
# A node is two steps.
TINY_G_TAD = {"model.window_steps": 16, "model.nodes": 8, "model.max_length_nodes": 4}


def build(name, changes=None, classes=2):
    entry = find_method(name)
    torch.manual_seed(0)
    return entry.method(entry.changed(entry.preset_config("small", "demo"), changes or {}), Task(WIDTH, classes)).eval()


def training_set(method, *videos):
    """videos: a number of steps, and instances."""
    rng = np.random.default_rng(0)
    prepared = []
    for steps, instances in videos:
        features = rng.standard_normal((steps, WIDTH), dtype=np.float32)
        prepared.append(TrainingVideo(steps, 1, np.array(instances, float).reshape(-1, 3), features.__getitem__))
    return TrainingSet(prepared, WIDTH, method.config.data, torch.from_numpy)


def floats(rows):
    return np.array(rows, float)


def numbers(terms):
    return {name: float(value.detach()) for name, value in terms.items()}


# Whole methods


@pytest.mark.parametrize(
    ("name", "module", "parameters"),
    [
        ("g-tad", "network", 5_617_540),
        ("p-gcn", "network.streams.1", 4_611_153),
        ("contextloc", "network.streams.1", 6_717_521),
        ("muses-baseline", "network.streams.1", 20_089_553),
    ],
)
def test_paper_sizes(name, module, parameters):
    entry = find_method(name)
    with torch.device("meta"):
        method = entry.method(entry.preset_config("paper", "thumos14-actionformer"), Task(2048, 20))
    assert sum(weight.numel() for weight in method.get_submodule(module).parameters()) == parameters


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("videos", [[(1, [])], [(1, [0, 1, 1]), (30, []), (9, [-2, 40, 0])]], ids=["bare", "odd"])
def test_one_step_videos_and_videos_without_instances(name, videos, tmp_path):
    method = build(name, shortened(name, updates=2) | {"training.batch_size": 1, "decoding.score_threshold": 0})
    train(method, training_set(method, *videos), tmp_path, seed=0)
    assert all(weight.isfinite().all() for weight in method.state_dict().values())
    for steps in (1, 2, 7):
        with torch.inference_mode():
            found = method.eval().localize(torch.randn(steps, WIDTH), 1)
        assert found and all(0 <= one.start_step < one.end_step <= steps and one.score > 0 for one in found)


@pytest.mark.parametrize("name", METHODS)
@torch.inference_mode()
def test_a_video_always_gets_the_same_answer_and_an_overflow_is_reported(name):
    method = build(name, {"decoding.candidates": 20})
    features = torch.randn(40, WIDTH)
    assert method.localize(features, 1) == method.localize(features, 1)
    features[3] = torch.inf
    [reported] = method.localize(features, 1)
    assert math.isnan(reported.score)


def test_with_one_seed_the_refiners_start_from_the_same_proposal_stage():
    first, *others = (build(name).proposer.state_dict() for name in REFINERS)
    for other in others:
        torch.testing.assert_close(other, first)


def test_features_must_split_into_the_streams():
    with pytest.raises(UserError, match=r"model\.streams=1"):
        build("p-gcn", {"model.streams": 3})


# Shared parts


@given(st.integers(1, 300), st.integers(2, 64), st.floats(0, 1), st.floats(0.01, 1))
def test_one_section_owns_a_short_interval_and_holds_all_of_it(steps, section_steps, place, share):
    length = share * min(steps, section_steps // 2)
    interval = floats([[0, length]]) + place * (steps - length)
    sections = cut_into_sections(steps, section_steps)
    [owner] = [section for section in sections if section.owns(interval.round(2) - section.first)]
    assert owner.first - 0.01 <= interval[0, 0] and interval[0, 1] <= owner.stop + 0.01
    assert sections[-1].stop == steps and sum(section.num_steps for section in sections) <= 3 * steps


def test_instances_are_clipped_to_the_video_but_not_to_a_section():
    data = training_set(build("g-tad"), (30, [[-1, 10, 0], [8, 14, 1], [18, 33, 0], [20, 22, 1]]))
    assert instances_between(data, 0, 10, 20).tolist() == [[-2, 4, 1], [8, 20, 0]]


def test_balanced_cross_entropy_weighs_one_positive_like_all_negatives():
    logits = torch.tensor([0.5, 0.25, 0.75, 0.99]).logit()
    positive = torch.tensor([True, False, False, False])
    loss = balanced_cross_entropy(logits, positive, counted=torch.tensor([True, True, True, False]))
    assert float(loss) == pytest.approx(-(math.log(0.5) + (math.log(0.75) + math.log(0.25)) / 2) / 2)


# The proposal stage


def test_curve_targets():
    action, start, end = curve_targets(floats([[2, 5, 0], [10, 50, 1]]), 60, min_radius_steps=0.5)
    assert np.flatnonzero(action).tolist() == [2, 3, 4, *range(10, 50)]
    assert np.flatnonzero(start).tolist() == [2, 8, 9, 10, 11, 12]
    assert np.flatnonzero(end).tolist() == [4, 47, 48, 49, 50, 51]


def test_pairs_join_peaks_up_to_the_longest_length():
    settings = build("p-gcn", {"proposals.max_length_steps": 5, "proposals.pairs": 3}).config.proposals
    starts = [0.01, 0.9, 0.9, 0.1, 0.3, 0.2, 0.01]
    ends = [0.01, 0.02, 0.03, 0.8, 0.1, 0.2, 0.5]
    intervals, scores = pair_boundaries(floats([starts, starts, ends]), settings)
    assert intervals.tolist() == [[1, 4], [4, 7], [0, 4]]
    assert scores == pytest.approx([0.72, 0.15, 0.008])


def test_a_profile_holds_each_curves_mean_in_each_cell():
    curves = np.zeros((3, 30))
    curves[0, 0:20] = 1
    curves[2, 19] = 1
    around_start, across, around_end = np.split(profiles(curves, floats([[0, 20]]))[0], [24, 72])
    assert around_start[:8] == pytest.approx([0] * 4 + [1] * 4)
    assert across == pytest.approx([1] * 16 + [0] * 31 + [0.8])
    assert around_end == pytest.approx([1] * 4 + [0] * 15 + [1] + [0] * 4)


@torch.inference_mode()
def test_the_ranker_reorders_the_pairs():
    proposer = build("p-gcn", {"proposals.kept": 2}).proposer
    proposer.ranker.forward = lambda inputs: torch.tensor([0.1, 0.4, 1.0])
    intervals, scores = proposer.propose(floats([[1, 1], [0.8, 0.2], [0.5, 1.0]]))  # the pairs score 0.8, 0.4 and 0.2
    assert intervals.tolist() == [[1, 2], [0, 1]]
    assert scores == pytest.approx([0.2, 0.16])


def test_a_training_videos_curves_come_from_the_network_that_never_saw_it():
    method = build("p-gcn", {"proposals.curves.folds": 2})
    data = training_set(method, (20, [4, 9, 0]), (20, [4, 9, 0]))
    networks = method.proposer.curve_networks
    rng = np.random.default_rng(0)
    sections = read_training_videos(method.proposer, data, rng)
    for video, section in enumerate(sections):
        method.zero_grad()
        data.draw = lambda count, rng, video=video: (np.array([video]), np.array([0]))
        sum(CurveObjective(method.proposer, data)(0, rng).values()).backward()
        learns = [any(weight.grad.any() for weight in network.parameters()) for network in networks]
        assert learns[0] and learns.count(False) == 1
        with torch.no_grad():
            expected = networks[learns.index(False)].read_video(data.read(video, np.arange(20)))
        np.testing.assert_allclose(section.curves, expected)


def test_the_curve_loss_compares_each_step_with_its_own_target():
    method = build("p-gcn", {"proposals.curves.folds": 0, "proposals.curves.min_radius_steps": 0.5})
    data = training_set(method, (20, [4, 9, 0]))
    with torch.no_grad():
        curves = method.proposer.curves(data.read(0, np.arange(20)))
    expected = {}
    for name, weight, curve, steps in zip(
        ("action", "start", "end"), (2, 1, 1), curves, (range(4, 9), [4], [8]), strict=True
    ):
        expected[name] = -weight * (np.log(curve[steps]).mean() + np.log(1 - np.delete(curve, steps)).mean()) / 2
    assert numbers(CurveObjective(method.proposer, data)(0, np.random.default_rng(0))) == pytest.approx(expected)


def test_the_ranker_trains_on_good_middling_and_poor_pairs():
    method = build("p-gcn", {"proposals.pairs": 5000})
    [section] = cut_into_sections(80, 80)
    sections = [TrainingSection(0, section, floats([[20, 50, 0]]), np.tile([0.5, 1], (3, 40)))]
    rng = np.random.default_rng(0)
    objective = RankerObjective(method.proposer, training_set(method, (80, [])), sections, rng)
    assert np.histogram(objective.ious, [0, 0.2001, 0.6001, 1])[0].tolist() == [64, 32, 32]
    objective.ious[:] = 0.9
    method.proposer.ranker.forward = lambda inputs: torch.full((len(inputs),), 0.5)
    assert numbers(objective(0, rng)) == pytest.approx({"iou": 0.4**2 / 2})


# The refiners


@given(st.lists(st.tuples(st.integers(0, 36), st.integers(1, 37)), min_size=1, max_size=6))
def test_range_max(ranges):
    features = torch.randn(37, 3, generator=torch.Generator().manual_seed(0))
    firsts, lengths = np.array(ranges).T
    stops = (firsts + lengths).clip(max=37)
    expected = [features[first:stop].amax(0) for first, stop in zip(firsts, stops, strict=True)]
    assert torch.equal(range_max(features, firsts, stops), torch.stack(expected))


def test_segments_and_bins():
    firsts, stops = segment_steps(floats([[8, 12], [0, 20], [19.6, 20]]), num_steps=20)
    assert firsts.tolist() == [[6, 8, 12], [0, 0, 19], [19, 19, 19]]
    assert stops.tolist() == [[8, 12, 14], [1, 20, 20], [20, 20, 20]]
    firsts, stops = bin_steps(floats([[5, 11]]), num_steps=20)  # bins of 1.5 steps, from 2 to 14
    assert firsts.tolist() == [[2, 3, 5, 6, 8, 9, 11, 12]]
    assert stops.tolist() == [[4, 5, 7, 8, 10, 11, 13, 14]]


def test_pools_labels_and_offsets():
    instances = floats([[10, 30, 3], [60, 70, 1]])
    intervals = floats([[12, 28], [10, 20], [28, 32], [40, 50], [40, 41], [61, 62], [29.9, 55], [60, 70]])
    labels, offsets, pools = match(intervals, instances, 100, SAMPLING)
    # The second is neither good nor poor enough, and the fifth is too short. The seventh hardly touches an instance.
    assert [pool.tolist() for pool in pools] == [[0, 7], [2, 5], [3, 6]]
    assert labels[[0, 7, 2, 5]].tolist() == [3, 1, 3, 1]
    assert offsets[1] == pytest.approx([0.5, math.log(2)])
    assert apply_offsets(intervals, offsets)[[0, 2, 5]] == pytest.approx(floats([[10, 30], [10, 30], [60, 70]]))


def test_an_empty_pool_leaves_its_places_unfilled():
    groups, filled = draw_groups(Pools(np.array([5]), np.array([], int), np.array([7])), 1, np.random.default_rng(0))
    assert groups[filled].tolist() == [5, 7] and filled[0].tolist() == [True, *[False] * 6, True]


def test_refiner_losses():
    labels = torch.tensor([[1, 0, 0, 0, 0, 0, 1, 0]]).repeat(2, 1)
    logits = torch.tensor([1.0, 1, 2]).log().repeat(16, 1)
    completeness = torch.full((16, 2), -3.0)
    completeness[0] = torch.tensor([9, 0.6])  # the foreground falls 0.4 short on its class
    completeness[1] = torch.tensor([-0.5, 9])
    completeness[6] = torch.tensor([9, 0.2])  # the hardest incomplete one, by 1.2
    offsets = torch.zeros(16, 2, 2)
    offsets[0, 1] = torch.tensor([0.5, 3])
    filled = torch.tensor([[True], [False]]).repeat(1, 8)  # the second group must not count
    terms = refiner_losses(Outputs(logits, completeness, offsets), Targets(labels, filled, torch.ones(2, 2)))
    assert numbers(terms) == pytest.approx(
        {"class": (math.log(2) + math.log(4)) / 2, "completeness": 0.5 * 0.8, "offsets": 0.5 * (0.125 + 1.5)}
    )


def test_offset_targets_are_standardised_without_the_instances_themselves():
    def example(*intervals):
        matches = match(floats(intervals), floats([[10, 30, 0]]), 40, SAMPLING)
        return Example(0, np.arange(40), floats(intervals), np.empty((len(intervals), 0), int), matches)

    mean, deviation = offset_statistics([example([10, 30], [8, 28], [9, 29], [0, 12])])
    assert mean == pytest.approx([0.075, 0]) and deviation == pytest.approx([0.025, 0.01])

    method = build("muses-baseline")
    torch.nn.init.zeros_(method.network.streams[0].heads.offsets.weight)
    method.network.offset_mean[0] = 0.05
    method.network.offset_deviation[0] = 0.1
    objective = RefinerObjective(method.network, method.config, training_set(method, (40, [])), [example([8, 28])])
    assert numbers(objective(0, np.random.default_rng(0)))["offsets"] == pytest.approx(0.5 * 0.5**2 / 2)


def test_right_answers_for_the_drawn_proposals_cost_nothing():
    method = build("muses-baseline")
    intervals = floats([[11, 30], [50, 68], [12, 14], [52, 54], [35, 45]])
    matches = match(intervals, floats([[10, 30, 0], [50, 70, 1]]), 80, SAMPLING)
    logits = 30 * torch.eye(3)[[1, 2, 0, 0, 0]]
    completeness = torch.tensor([[1.0, -9], [-9, 1], [-1, 9], [9, -1], [9, 9]])
    offsets = torch.full((5, 2, 2), 9.0)
    offsets[[0, 1], [0, 1]] = torch.from_numpy(matches.offsets[:2]).float()

    def oracle(scenes, rng):
        roots = np.concatenate([scene.roots for scene in scenes])
        return [Outputs(logits[roots], completeness[roots], offsets[roots])]

    method.network.forward = oracle
    example = Example(0, np.arange(80), intervals, np.empty((5, 0), int), matches)
    objective = RefinerObjective(method.network, method.config, training_set(method, (80, [])), [example])
    assert sum(numbers(objective(0, np.random.default_rng(0))).values()) == pytest.approx(0, abs=1e-6)


def test_intervals_made_from_annotations_are_never_children():
    candidates = find_candidates(floats([[0, 10], [0, 9], [10, 20], [0, 10], [40, 41]]), num_proposals=3)
    assert candidates[0].tolist() == [1] * 8 + [2, 2]
    assert candidates[3].tolist() == [0, 1] * 4 + [2, 2]
    assert candidates[4].tolist() == [4] * 8 + [2, 0]


@pytest.mark.parametrize("name", ["p-gcn", "contextloc"])
@torch.inference_mode()
def test_a_root_needs_only_two_rounds_of_children_and_ignores_other_sections(name):
    network = build(name, {"model.children": 10}).network  # all candidates, so nothing depends on the draw
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 90, 200)
    intervals = np.column_stack([starts, starts + rng.uniform(1, 10, 200)])
    candidates = find_candidates(intervals, 200)
    roots = np.array([7, 150, 7])
    assert len(draw_graph(candidates, roots, 10, rng)[0]) < 100

    scene = Scene(torch.randn(100, WIDTH), intervals, candidates, roots)
    [whole] = network([scene._replace(roots=np.arange(200))], rng)
    [batched] = network([scene._replace(features=torch.randn(100, WIDTH)), scene], rng)
    for expected, actual in zip(whole, batched, strict=True):
        torch.testing.assert_close(actual[3:], expected[roots])


@torch.inference_mode()
def test_refiner_decoding():
    """Scores are probability x exp(completeness), from the streams' mean. The NMS comes before the offsets."""
    changes = {"model.streams": 2, "decoding.score_threshold": 0.05, "decoding.proposal_power": 0.5}
    method = build("muses-baseline", changes | {"decoding.nms_iou": 0.4})
    method.proposer.propose = lambda curves: Proposals(floats([[10, 20], [11, 20], [30, 38]]), floats([1, 1, 0.25]))
    method.network.offset_mean[0] = 0.1
    method.network.offset_deviation[0] = 0.5
    logits = torch.tensor([[0.19, 0.8, 0.01], [0.2, 0.5, 0.3], [0.1, 0.01, 0.89]]).log()
    completeness = torch.tensor([[4.0, 1], [1, 1], [1, 1]]).log()
    offsets = torch.zeros(3, 2, 2)
    offsets[0, 0] = torch.tensor([-1.2, math.log(0.2)])
    offsets[2, 1] = torch.tensor([0, math.log(2)])
    streams = [Outputs(logits, completeness + shift, offsets - shift) for shift in (-1, 1)]
    method.network.forward = lambda scenes, rng: streams
    expected = [[0, 9, 11, 3.2], [1, 26.8, 40, 0.445], [1, 11.9, 20.9, 0.3]]
    np.testing.assert_allclose(method.localize(torch.zeros(40, WIDTH), 1), expected, rtol=1e-5)


@torch.inference_mode()
def test_a_refiner_answers_for_each_sections_core_in_the_videos_own_steps():
    method = build("muses-baseline", {"proposals.section_steps": 16}, classes=1)
    method.proposer.propose = lambda curves: Proposals(floats([[0, 2], [6, 9], [13, 15]]), np.ones(3))
    torch.nn.init.zeros_(method.network.streams[0].heads.offsets.weight)
    found = method.localize(torch.zeros(32, WIDTH), 1)
    assert sorted(one[1:3] for one in found) == [(0, 2), (6, 9), (14, 17), (22, 25), (29, 31)]


# G-TAD


def test_the_aligned_layer_has_the_gradient_of_its_forward_pass():
    layer = AlignedLinear(inputs=2, outputs=1, max_length_nodes=3, bins=2).double()
    assert torch.autograd.gradcheck(layer, torch.randn(2, 6, 2, dtype=torch.float64, requires_grad=True))


def test_window_targets():
    iou, starts, ends = window_targets(floats([[1, 3], [6.2, 12]]), cell_intervals(8, 4), nodes=8)
    by_start = iou.reshape(8, 4)
    assert by_start[1] == pytest.approx([0.5, 1, 2 / 3, 0.5])
    assert by_start[6] == pytest.approx([0.4, 0.9, 0, 0])  # the instance is cut at 8, and so is the map
    assert np.flatnonzero(starts).tolist() == [0, 1, 2, 5, 6, 7]
    assert np.flatnonzero(ends).tolist() == [1, 2, 3, 4]


def test_the_regression_takes_all_good_cells_and_as_many_middling_and_poor_ones():
    torch.manual_seed(0)
    iou = torch.tensor([0.9, 0.5, 0.1, 0]).repeat_interleave(torch.tensor([1000, 4000, 9000, 9000]))
    chosen = iou[draw_regressed_cells(iou)]
    counts = [int((chosen == value).sum()) for value in (0.9, 0.5, 0.1, 0)]
    assert counts[0] == 1000 and counts[1:] == pytest.approx([1000, 1000, 0], rel=0.1)


def test_g_tad_trains_on_instances_in_nodes_from_the_windows_start():
    method = build("g-tad", TINY_G_TAD)
    data = training_set(method, (40, [14, 20, 0]))
    data.draw_clips = lambda count, length, rng: (np.array([0]), 10 + np.arange(length)[None])
    iou, starts, ends = map(torch.from_numpy, window_targets(floats([[2, 5]]), cell_intervals(8, 4), 8))
    perfect_map = torch.stack([iou.logit(1e-6), 60 * (iou == 1) - 30], dim=1)[None].float()
    method.network.map_logits = lambda nodes: perfect_map
    method.network.boundary_logits = lambda nodes: (60.0 * starts[None] - 30, 60.0 * ends[None] - 30)
    terms = GTadObjective(method.network, method.config, data)(0, np.random.default_rng(0))
    assert numbers(terms) == pytest.approx(dict.fromkeys(["regression", "classification", "start", "end"], 0), abs=1e-6)


def with_logits_as_features(method):
    """Makes the classifier read its three logits off the first three feature values."""
    layer = method.classifier.layers[1].requires_grad_(False)
    layer.weight.copy_(torch.eye(3, WIDTH))
    layer.bias.zero_()
    return method


def test_the_classifiers_losses():
    method = with_logits_as_features(build("g-tad", classes=3))
    data = training_set(method, (20, [[0, 5, 0], [10, 15, 1]]), (20, []))
    data.read_augmented = lambda videos, steps, rng: torch.tensor([4.0, 2, 2, 1]).log().expand(*steps.shape, WIDTH)
    for objective in (VideoObjective, StepObjective):  # neither counts the background
        terms = objective(method.classifier, data)(0, np.random.default_rng(0))
        assert numbers(terms) == pytest.approx({"class": (math.log(2) + math.log(4)) / 2})


@pytest.mark.parametrize(
    ("scope", "first", "second"),
    [("proposal", [(0, 0.6), (1, 0.3)], [(2, 0.7), (1, 0.2)]), ("video", *[[(2, 0.7 / 1.6), (0, 0.6 / 1.6)]] * 2)],
)
@torch.inference_mode()
def test_g_tad_decoding(scope, first, second):
    changes = {"classifier.scope": scope, "decoding.score_threshold": 0.1, "decoding.nms_sigma": 0.5}
    method = with_logits_as_features(build("g-tad", TINY_G_TAD | changes, classes=3))
    maps = torch.full((2, 8, 4, 2), 0.001)  # the windows start at steps 0 and 8, and their cores meet at step 12
    maps[0, 1, 3] = torch.tensor([0.9, 1.0])  # steps 2 to 10
    maps[0, 1, 1] = torch.tensor([0.8, 0.5])  # 2 to 6, which has an IoU of 0.5 with them
    maps[0, 6, 1] = 0.99  # 12 to 16, which the second window owns
    maps[1, 4, 2] = torch.tensor([0.6, 1.0])  # 16 to 22
    maps[1, 6, 2] = 0.99  # past the video's end
    windows = iter(maps.logit().view(2, 1, 32, 2))
    method.network.map_logits = lambda nodes: next(windows)
    features = torch.tensor([[0.6, 0.3, 0.1, 1], [0.1, 0.2, 0.7, 1]]).log().repeat_interleave(12, dim=0)

    proposals = [(2, 10, 0.9, first), (16, 22, 0.6, second), (2, 6, 0.4 * math.exp(-0.5), first)]
    expected = [(label, start, end, score * share) for start, end, score, top in proposals for label, share in top]
    np.testing.assert_allclose(method.localize(features, 1), expected, rtol=1e-5)
