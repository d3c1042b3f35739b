"""The offline methods: their parts against plain definitions, and how they are kept apart from the online ones."""

import csv
import io
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_MATR, as_options
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from ontal_bench import Instance, OfflineMethod, UserError, load_model, register, run
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts import soft_nms
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.offline.actionformer import local_attention
from ontal_bench.models.offline.grid import Grid, Picks
from ontal_bench.models.offline.objective import PyramidObjective
from ontal_bench.models.offline.targets import find_positives
from ontal_bench.registry.entries import find_method
from ontal_bench.tables import plans
from ontal_bench.training.updater import Updater

BOTH = pytest.mark.parametrize("method", ["actionformer", "tridet"])
TINY = {"model.width": 16, "model.feedforward_width": 16, "model.levels": 4, "training.updates": 3}
SEEDS = st.integers(0, 2**32)


def scrambled(method, changes=TINY):
    """In float64, with no weight left at a value such as 0 or 1 that could hide a mistake."""
    torch.manual_seed(0)
    entry = find_method(method)
    built = entry.method(entry.changed(entry.preset_config("small", "demo"), changes), Task(5, 3))
    for weight in built.double().requires_grad_(False).parameters():
        weight += 0.2 * torch.randn_like(weight)
    return built.eval()


@given(SEEDS, st.sampled_from([None, 5]), st.sampled_from([1, 4, 512]))
def test_soft_nms_follows_its_definition(seed, limit, block):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(-20, 100, count := rng.integers(40))
    ends = starts + np.exp(rng.uniform(-1, 5, count))
    proposals = np.column_stack([rng.integers(3, size=count), starts, ends, rng.random(count)])
    left, expected = proposals.tolist(), []
    while left and len(expected) != limit and (best := max(left, key=lambda row: row[3]))[3] > 0.05:
        left.remove(best)
        expected.append(best)
        for row in (row for row in left if row[0] == best[0]):
            iou = max(0, min(row[2], best[2]) - max(row[1], best[1])) / (max(row[2], best[2]) - min(row[1], best[1]))
            row[3] *= math.exp(-(iou**2) / 0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(soft_nms, "BLOCK", block)
        patch.setattr(soft_nms, "PART", 2 * block)
        np.testing.assert_allclose(soft_nms.soft_nms(proposals, 0.5, 0.05, limit), expected, rtol=1e-9)


@given(SEEDS, st.sampled_from([0.7, 1.5, 2]))
def test_positives_follow_their_definition(seed, radius):
    rng, grid, ranges = np.random.default_rng(seed), Grid(48, 4), [(0, 4), (4, 8), (8, 16), (16, math.inf)]
    instances = np.full((2, 7, 3), np.nan)
    for own in instances:  # on half steps, which gives ties and exact limits
        bounds = np.sort([rng.choice(97, 2, replace=False) for _ in range(5)]) / 2
        own[:5] = np.column_stack([bounds, rng.integers(2, size=5)])
        own[5] = [*own[0, :2], rng.integers(2)]
    expected = {}
    for clip, level in np.ndindex(2, 4):
        for point in range(48 >> level):
            at, stride, (low, high) = point * 2**level + 0.5, 2**level, ranges[level]
            fitting = [
                (start, end, label)
                for start, end, label in instances[clip].tolist()
                if start < at < end
                and abs(at - (start + end) / 2) < radius * stride
                and low <= max(at - start, end - at) <= high
            ]
            if fitting:
                start, end, _ = min(fitting, key=lambda one: one[1] - one[0])
                labels = {label for other_start, other_end, label in fitting if other_end - other_start == end - start}
                row = clip * grid.rows + grid.first_rows[level] + point
                answer = [(at - start) / stride, (end - at) / stride, 1 / len(labels)]
                expected |= {(row, label): answer for label in labels}
    picks, distances, share = find_positives(instances, grid, radius)
    assert len(share) == len(expected)
    assert dict(zip(map(tuple, picks[[0, 2]].T), np.column_stack([distances, share]).tolist(), strict=True)) == expected


@pytest.mark.parametrize(("steps", "reach"), [(1, 9), (20, 0), (32, 9), (75, 9), (75, 40)])
def test_local_attention_is_full_attention_in_a_band(steps, reach):
    torch.manual_seed(0)
    tokens, index = torch.randn(3, 2, steps, 8, dtype=torch.float64), torch.arange(steps)
    inside = index < torch.tensor([[steps], [steps // 2 + 1]])
    visible = ((index[:, None] - index).abs() <= reach) & inside[:, None, None]
    expected = F.scaled_dot_product_attention(*tokens.unflatten(-1, (2, 4)).transpose(2, 3), visible)
    found = local_attention(*tokens, inside[..., None].double(), heads=2, reach=reach)
    torch.testing.assert_close(found[inside], expected.transpose(1, 2).flatten(2)[inside])


@BOTH
@pytest.mark.parametrize("steps", [1, 21, 32])
def test_padding_and_other_clips_change_no_output(method, steps):
    network, video = scrambled(method).network, torch.randn(steps, 5, dtype=torch.float64)
    level, point = np.array([(level, point) for level in range(4) for point in range(-(-steps >> level))]).T

    def outputs(grid, clip):
        features, inside = torch.randn(clip + 1, grid.padded_steps, 5).double(), torch.ones(clip + 1, grid.padded_steps)
        features[clip], inside[clip, steps:] = F.pad(video, (0, 0, 0, grid.padded_steps - steps)), 0
        points = network(features, inside[..., None].double())
        picks = Picks(*torch.tensor(grid.picks(clip, level, point, point % 3)))
        return network.classes(*points)[picks.row], network.boundaries(*points, picks)

    torch.testing.assert_close(outputs(Grid(steps, 4), clip=0), outputs(Grid(100, 4), clip=1))


@BOTH
@pytest.mark.parametrize(("steps", "cap"), [(17, None), (96, 20), (301, None)])
@torch.no_grad()
def test_a_video_has_the_same_instances_in_pieces(method, steps, cap, monkeypatch):
    """The features drift, so that no piece has the mean or the variance of the whole."""
    changes = {"model.full_rate_blocks": 2, "decoding.score_threshold": 0.01, "decoding.candidates_per_level": cap}
    built = scrambled(method, TINY | changes)
    built.network.boundaries.head.output.bias += 3  # so that few intervals are empty
    features = torch.randn(steps, 5).double() + torch.linspace(-2, 4, steps)[:, None]
    whole = built.localize(features, rate_hz=1)

    monkeypatch.setattr("ontal_bench.models.offline.pieces.PIECE_STEPS", 16)
    read_steps = []
    for module in built.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.register_forward_hook(lambda _, inputs, __: read_steps.append(inputs[0].shape[1]))
    np.testing.assert_allclose(built.localize(features, rate_hz=1), whole, rtol=1e-8)
    assert len(whole) > steps / 10 and max(read_steps) <= 120


@pytest.mark.parametrize("wanted", [[0], [5, 6, 300], [799], range(0, 800, 9)])
def test_a_head_gives_the_same_outputs_and_gradients_on_the_wanted_rows_alone(wanted):
    head = scrambled("tridet").network.classes
    inside = (torch.rand(2, 400, 1) > 0.1).double()
    tokens = (torch.randn(2, 400, 16).double() * inside).requires_grad_()
    rows = torch.tensor(wanted)
    everywhere = head.output(head.stack(tokens, inside)) * inside
    expected, found = everywhere.flatten(0, 1)[rows], head(tokens, inside, rows)[rows]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(outputs.square().sum(), tokens) for outputs in (found, expected)))


def test_the_trident_head_is_an_expectation_over_neighbours():
    network, grid = scrambled("tridet").network, Grid(48, 4)
    points, head = network(torch.randn(1, 48, 5).double(), torch.ones(1, 48, 1).double()), network.boundaries
    for level, point, label in [(0, 3, 1), (0, 25, 0), (1, 23, 2), (3, 0, 2)]:
        picks = Picks(*torch.tensor(grid.picks(0, *np.array([[level], [point], [label]]))))
        for side, (logits, direction) in enumerate([(head.starts(*points), -1), (head.ends(*points), 1)]):
            own = dict(enumerate(logits[grid.first_rows[level] :, label][: grid.points[level]].tolist()))
            neighbours = torch.tensor([own.get(point + direction * b, 0) for b in range(17)], dtype=torch.float64)
            expected = (neighbours + head.sides(*points, picks)[0, side]).softmax(0) @ torch.arange(17).double()
            assert head(*points, picks)[0, side] == pytest.approx(float(expected))


@pytest.mark.parametrize("max_steps", [24, 500])
def test_targets_follow_the_features_through_cropping_and_stretching(max_steps):
    """Each feature holds its own position, so a positive's distances can be read off the crop."""
    changes = TINY | {"crops.max_steps": max_steps, "crops.stretch": 0.3, "crops.min_instance_share": 1}
    built, instances = scrambled("actionformer", changes), np.array([[10, 16, 0], [40, 55, 1], [70, 73, 2]], float)
    video = TrainingVideo(90, 1, instances, lambda steps: np.repeat(steps[:, None] + 0.5, 5, 1).astype(np.float32))
    data = TrainingSet([video], 5, built.config.data, torch.from_numpy)
    objective, checked = PyramidObjective(built.network, built.config, data), 0
    for update in range(30):
        features, inside, picks, distances, share, *_ = objective(update, np.random.default_rng(update)).inputs
        grid = Grid(features.shape[1], 4)
        for (row, level, label, *_), (before, after) in zip(picks[share > 0].tolist(), distances, strict=False):
            clip, row = divmod(row, grid.rows)
            positions = features[clip, inside[clip, :, 0] > 0, 0].numpy()
            pace, first = np.polyfit(np.arange(len(positions)) + 0.5, positions, 1)
            at = grid.position(level, row - grid.first_rows[level])
            found = first + pace * (at + 2**level * np.array([-before, after]))
            np.testing.assert_allclose(found, instances[label, :2], atol=0.6)
            checked += 1
    assert checked > 50


@BOTH
def test_rows_far_from_the_positives_do_not_matter_to_their_boundaries(method):
    built, instances = scrambled(method), np.array([[0, 4, 0], [150, 165, 1], [152, 230, 2], [396, 400, 0]], float)
    source = np.random.default_rng(0).standard_normal((400, 5))
    data = TrainingSet([TrainingVideo(400, 1, instances, source.__getitem__)], 5, built.config.data, torch.from_numpy)
    objective = PyramidObjective(built.network, built.config, data)
    for update in range(5):
        features, inside, fields, _, share, near_rows, row = objective(update, np.random.default_rng(update)).inputs
        points, picks = built.network(features.double(), inside.double()), Picks(*fields[share > 0].T)
        from_near = built.network.boundaries(*points.only(near_rows), picks._replace(row=row[share > 0]))
        torch.testing.assert_close(from_near, built.network.boundaries(*points, picks))
        assert len(from_near) and len(near_rows) < points.inside.numel() / 2


@BOTH
def test_a_batch_without_instances_trains_the_scores_down(method):
    built, video = scrambled(method).float(), TrainingVideo(9, 1, np.zeros((0, 3)), np.ones((9, 5), "f").__getitem__)
    stage = next(built.requires_grad_().stages(TrainingSet([video], 5, built.config.data, torch.from_numpy)))
    updater = Updater(stage)
    first, *_, last = (updater(update, np.random.default_rng(0)) for update in range(3))
    assert last["boundary"] == 0 and 0 < last["class"] < first["class"]


def test_vectors_can_be_spared_from_weight_decay():
    built, data = scrambled("tridet"), TrainingVideo(9, 1, np.zeros((0, 3)), lambda steps: np.zeros((len(steps), 5)))
    stage = next(built.requires_grad_().stages(TrainingSet([data], 5, built.config.data, torch.from_numpy)))
    groups = Updater(stage).optimizer.param_groups
    decays = {(weight.ndim > 1, group["weight_decay"]) for group in groups for weight in group["params"]}
    assert decays == {(False, 0), (True, 0.05)}


@pytest.mark.parametrize(("method", "released_cap"), [("actionformer", 200), ("tridet", 2000)])
def test_the_released_caps_hold_on_the_thumos14_releases_alone(method, released_cap):
    for dataset in dataset_names():
        is_release = dataset.startswith("thumos14") and find_dataset(dataset).default_preset == "paper"
        decoding = find_method(method).preset_config("paper", dataset).decoding
        caps = (decoding.candidates_per_level, decoding.max_detections)
        assert caps == ((2000, released_cap) if is_release else (None, None))


@BOTH
@torch.no_grad()
def test_the_paper_preset_cuts_nothing_from_a_long_video(method):
    """An untrained model scores every class of every point above the threshold."""
    torch.manual_seed(0)
    entry = find_method(method)
    built = entry.method(entry.changed(entry.preset_config("paper", "a-users-folder"), TINY), Task(5, 3)).eval()
    built.network.boundaries.head.output.bias.fill_(1)  # so that no interval is empty
    assert len(built.localize(torch.randn(4000, 5), rate_hz=1)) > 2000


def test_an_instance_is_dropped_from_a_crop_that_holds_less_than_half_of_it():
    built = scrambled("actionformer", TINY | {"crops.max_steps": 24, "crops.stretch": 0})
    video = TrainingVideo(90, 1, np.array([[40.0, 56, 0]]), lambda steps: np.repeat(steps[:, None] + 0.5, 5, 1))
    data = TrainingSet([video], 5, built.config.data, torch.from_numpy)
    objective = PyramidObjective(built.network, built.config, data)
    for update in range(30):
        features, _, picks, _, share, *_ = objective(update, np.random.default_rng(update)).inputs
        steps_inside = ((features[..., 0] > 40) & (features[..., 0] < 56)).sum(1)
        clips_with_positives = picks[share > 0, 0] // Grid(24, 4).rows
        assert clips_with_positives.unique().tolist() == (steps_inside >= 8).nonzero().flatten().tolist()


@BOTH
def test_is_scored_like_any_method_but_never_streams(method, cli, own_dataset):
    options = ["--method", method, "--dataset", own_dataset, *as_options(TINY | {"decoding.score_threshold": 0})]
    [result] = cli("run", *options, "--out", "run", "--json").json["folds"]
    assert result["map_within"] is result["mean_delay_s"] is None
    saved, features = Path(result["folder"]), own_dataset / "features" / "v7.npy"
    files = ["--annotations", saved / "annotations.json", "--predictions", saved / "predictions.json"]
    assert cli("eval", *files, "--json").json["map"] == result["map"]
    assert cli("report", "run").code == 0

    model, stored = load_model("run"), json.loads((saved / "predictions.json").read_text())["results"]["v7"]
    found = [
        {"label": d.label, "segment": [d.start, d.end], "score": d.score} for d in model.localize(np.load(features))
    ]
    assert found == stored and stored and all(0 <= one["segment"][0] < one["segment"][1] <= 30 for one in stored)
    assert model.localize(np.zeros((0, 6))) == []
    for bad, cause in ((np.zeros((9, 5)), "width 6"), (np.full((9, 6), np.nan), "finite")):
        with pytest.raises(UserError, match=cause):
            model.localize(bad)

    for source in (["--features", features], ["--features", "-"], ["--video", "any.mp4"]):
        cli("stream", "--checkpoint", "run", *source).assert_refused("offline", "whole video")
    cli("stream", "--method", method, "--checkpoint", "none", "--features", features).assert_refused(method, "offline")
    audited = cli("audit", "--method", method)
    assert audited.code == 1 and "offline" in audited.out


def test_a_video_past_the_limit_is_refused_before_training(cli, own_dataset, monkeypatch):
    model = load_model(run("tridet", own_dataset, changes=TINY, out="trained")["folds"][0]["folder"])
    monkeypatch.setattr("ontal_bench.models.offline.method.MAX_STEPS_TIMES_WIDTH", 59 * TINY["model.width"])
    cli("run", "--method", "tridet", "--dataset", own_dataset, *as_options(TINY)).assert_refused("v6", "at most 59")
    assert not list(Path("runs").rglob("losses-*"))
    model.localize(np.zeros((59, 6)))
    with pytest.raises(UserError, match="60 steps"):
        model.localize(np.zeros((60, 6)))


@pytest.mark.parametrize(("method", "changes"), [("tridet", TINY), ("matr", TINY_MATR)])
def test_a_datasets_rate_is_checked_online_and_offline(method, changes, own_dataset):
    (own_dataset / "clock.json").write_text('{"rate_hz": 1e-7}')
    with pytest.raises(UserError, match="The rate must be"):
        run(method, own_dataset, changes=changes)


def test_speed_and_gpu_check_take_an_offline_method(cli, monkeypatch):
    options = ["speed", "--method", "tridet", "--dataset", "demo", "--seconds", 0.01]
    speed = cli(*options, "--json").json
    assert speed["live_step_ms"] is None and speed["replay_steps_per_s"] > 0 and speed["gflop_per_step"] > 0
    assert "whole videos" in cli(*options, "--no-training").out
    cli(*options, "--with-backbone").assert_refused("offline")
    monkeypatch.setattr("ontal_bench.speed.gpu_check.UPDATES", 5)
    monkeypatch.setattr("ontal_bench.speed.gpu_check._timings", lambda *_: ())
    assert cli("gpu-check", "--method", "tridet", "--device", "cpu", "--json").json["passed"]


def test_a_table_gives_offline_rows_no_deadline_even_without_detections(cli, own_dataset, tmp_path, monkeypatch):
    rows = [
        {"name": "G-TAD (offline)"},
        {"name": "TriDet (offline)", "method": "tridet", "changes": TINY | {"decoding.score_threshold": 1}},
        {"name": "MATR", "method": "matr", "changes": TINY_MATR},
    ]
    (tmp_path / "1.yaml").write_text(json.dumps({"title": "Tiny", "measured_on": {}, "rows": rows}))
    monkeypatch.setattr(plans, "FOLDER", tmp_path)
    command = ["reproduce", "--table", 1, "--dataset", own_dataset]
    assert len(cli(*command, "--dry-run", "--json").json["trainings"]) == 2
    published, offline, online = csv.DictReader(io.StringIO(cli(*command, "--format", "csv").out))
    assert published["measured average"] == "published only" and float(offline["measured average"]) == 0
    assert not offline["measured within deadline"] and online["measured within deadline"]


def test_users_can_register_an_offline_method(registry, own_dataset):
    @register("whole-video")
    class WholeVideo(OfflineMethod):
        def stages(self, data):
            yield from ()

        def localize(self, features, rate_hz):
            return [Instance(1, len(features) - 10 * rate_hz, len(features) + 99, 1)]  # clipped to the video

    result = run("whole-video", own_dataset)
    assert result["average_map"] == 50 and result["map_within"] is None


def test_an_online_model_does_not_localize():
    entry = find_method("oad-threshold")
    model = Model(entry.method(entry.preset_config("small", "demo"), Task(5, 1)), ["action"])
    with pytest.raises(UserError, match="open_stream"):
        model.localize(np.zeros((9, 5)), rate_hz=1)
