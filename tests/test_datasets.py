"""The named datasets: their layouts, clocks, identities and validation splits."""

import json
import os
import pickle
import shutil
from itertools import combinations

import numpy as np
import pytest
from helpers import TINY_MATR
from hypothesis import given
from hypothesis import strategies as st

from ontal_bench import UserError, run
from ontal_bench.datasets import holdout
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.datasets.check import oddities
from ontal_bench.datasets.layouts import oadtr
from ontal_bench.datasets.splits import load_split, load_test_annotations
from ontal_bench.results.protocols import load_protocol

VIDEOS = {"video_validation_0000001": "validation", "video_test_0000002": "test"}


def write_release(root, name, steps=40):
    """A named THUMOS14 release in its real layout and width, with two generated videos of 8 s."""
    dataset, rng = find_dataset(name), np.random.default_rng(0)
    folder, options = root / name, dataset.options
    facts = {"duration": 8, "fps": 30, "annotations": [{"label": "Diving", "segment": [1, 3]}]}
    (path := folder / options["annotations"]).parent.mkdir(parents=True)
    path.write_text(json.dumps({"database": {video: {"subset": subset, **facts} for video, subset in VIDEOS.items()}}))
    for video, side in zip(VIDEOS, ("train", "test"), strict=True):
        features = rng.standard_normal((steps, dataset.feature_width), dtype=np.float32)
        parts = np.split(features, [2048], axis=1)
        if side in options:
            (folder / options[side]).write_bytes(pickle.dumps({video: dict(zip(("rgb", "flow"), parts, strict=True))}))
        patterns = options.get("features", "").split()
        for pattern, part in zip(patterns, parts if len(patterns) == 2 else [features], strict=False):
            (path := folder / pattern.format(video)).parent.mkdir(parents=True, exist_ok=True)
            np.save(path, part)
    return features


@pytest.mark.parametrize(
    ("name", "middle_of_step_10_s", "step_10_complete_s"),
    [
        ("thumos14", 10.5 / 5, 11 / 5),
        ("thumos14-oadtr-anet", 10.5 / 5, 11 / 5),
        ("thumos14-actionformer", 48 / 30, 56 / 30),
        ("thumos14-opentad", 48 / 30, 56 / 30),
        ("thumos14-testra", 10.5 / 4, 11 / 4),
    ],
)
def test_each_release_has_its_true_clock(tmp_path, name, middle_of_step_10_s, step_10_complete_s):
    features = write_release(tmp_path, name)
    [video] = load_split(find_dataset(name), data_root=tmp_path).test
    np.testing.assert_array_equal(video.read(slice(None)), features)
    assert video.clock.seconds(10.5) == pytest.approx(middle_of_step_10_s)
    assert video.clock.complete_s(10) == pytest.approx(step_10_complete_s)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickles_are_converted_once_and_again_when_they_change(tmp_path, monkeypatch, protocol):
    write_release(tmp_path, "thumos14")
    first = load_split(find_dataset("thumos14"), data_root=tmp_path)
    with monkeypatch.context() as patched:
        patched.delattr(oadtr, "read_pickled_arrays")
        assert load_split(find_dataset("thumos14"), data_root=tmp_path).test_hash == first.test_hash
    ones = {"video_test_0000002": dict.fromkeys(("rgb", "flow"), np.ones((7, 2048), np.float16))}
    (tmp_path / "thumos14" / "thumos_all_feature_test_V3.pickle").write_bytes(pickle.dumps(ones, protocol))
    second = load_split(find_dataset("thumos14"), data_root=tmp_path)
    assert (second.train_hash, second.test[0].read(slice(None)).sum()) == (first.train_hash, 7 * 4096)


def test_a_pickle_never_runs_its_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_release(tmp_path, "thumos14")
    (tmp_path / "thumos14" / "thumos_all_feature_test_V3.pickle").write_bytes(pickle.dumps({"v": MakesAFolder()}))
    with pytest.raises(UserError, match="asks to run"):
        load_split(find_dataset("thumos14"), data_root=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["thumos14", "muses"])
def test_paper_presets_run_on_generated_features_with_the_real_annotations(tmp_path, data_root, name):
    dataset, rng = find_dataset(name), np.random.default_rng(0)
    (folder := tmp_path / name).mkdir()
    (folder / dataset.options["annotations"]).symlink_to(source := data_root / name / dataset.options["annotations"])
    database = json.loads(source.read_text())["database"]
    for side, subsets in (("train", ["train"]), ("test", ["test", "val"])):
        shortest = sorted((facts["duration"], video) for video, facts in database.items() if facts["subset"] in subsets)
        arrays = {v: rng.random((int(s * dataset.rate_hz), dataset.feature_width), np.float32) for s, v in shortest[:3]}
        if name == "thumos14":
            halves = {video: {"rgb": array[:, :2048], "flow": array[:, 2048:]} for video, array in arrays.items()}
            (folder / dataset.options[side]).write_bytes(pickle.dumps(halves))
        for video, array in arrays.items() if name == "muses" else ():
            (folder / "muses_i3d_features").mkdir(exist_ok=True)
            np.save(folder / "muses_i3d_features" / video, array)
    with pytest.raises(UserError, match="--max-videos"):
        run("matr", name, data_root=tmp_path)
    result = run("matr", name, data_root=tmp_path, max_videos=3, changes=TINY_MATR)
    assert (result["preset"], result["modified"], result["protocol"]["name"]) == ("paper", True, name)
    assert result["folds"][0]["counts"]["videos"] == 3


@pytest.mark.parametrize(
    ("name", "fold", "videos", "instances"),
    [
        ("gtea", 2, 28, 526),
        ("50salads", 1, 50, 898),
        ("thumos14-actionness", None, 412, 6004),
        ("hapt", None, 61, 1214),
    ],
)
def test_real_datasets_have_their_known_sizes(data_root, name, fold, videos, instances):
    split = load_split(dataset := find_dataset(name), fold, data_root=data_root)
    assert (len(split.train + split.test), len(split.annotations.instances)) == (videos, instances)
    assert len(split.annotations.classes) == dataset.num_classes
    assert oddities(split) == []
    if name == "hapt":
        tuning = load_split(dataset, split="validation", data_root=data_root)
        people = [{video.name[-2:] for video in side} for side in (tuning.train, tuning.test, split.test)]
        assert [len(side) for side in people] == [17, 4, 9] and len(set.union(*people)) == 30
        assert ("exp01_user01", "STANDING", 249 / 50, 1232 / 50) in split.annotations.instances.rows()


def test_validation_holds_out_training_videos_only():
    full, tuning = (load_split(find_dataset("demo"), split=split) for split in ("test", "validation"))
    assert sorted(video.name for video in tuning.train + tuning.test) == [video.name for video in full.train]
    assert len(tuning.test) == 8


@pytest.mark.parametrize("name", sorted(set(dataset_names()) - {"demo"}))
def test_a_missing_dataset_says_what_to_get(cli, name):
    outcome = cli("run", "--method", "matr", "--dataset", name)
    outcome.assert_refused(name, "Looked in")
    assert "data download" in outcome.err or "https://" in outcome.err


def test_the_captions_have_one_identity_on_every_machine(data_root):
    split = load_split(find_dataset("thumos14-captions"), data_root=data_root)
    assert (split.train_hash, split.test_hash) == ("26727849047b6207", "e42c14ebd290d774")
    assert (len(split.train), len(split.test), len(split.annotations.instances)) == (200, 212, 3007 + 3358)
    assert oddities(split) == []


@pytest.mark.parametrize("name", ["multithumos", "multithumos-captions"])
def test_multithumos_has_its_whole_test_set(data_root, name):
    annotations = load_test_annotations(find_dataset(name), None, data_root)
    assert load_protocol("multithumos").mismatch(annotations) is None
    assert (len(annotations.instances), len(annotations.classes)) == (20_208, 65)


def write_captions(root):
    """Ten training videos and one test video, whose captions draw on 150 words."""
    rng = np.random.default_rng(0)
    words = [first + second for first in "abcdefghij" for second in "abcdefghijklmno"]
    videos = [f"video_validation_{number:07d}" for number in range(10)] + ["video_test_0000001"]
    facts = {"duration": 8, "annotations": [{"label": "Diving", "segment": [1, 3]}]}
    (root / "thumos14").mkdir()
    (root / "thumos14" / "thumos14_v2.json").write_text(json.dumps({"database": dict.fromkeys(videos, facts)}))
    folder = root / "thumos14-captions" / "captions"
    folder.mkdir(parents=True)
    for video in videos:
        lines = [f"{frame:04d}.png - {' '.join(rng.choice(words, 9))} . \n" for frame in range(1, 82)]
        (folder / f"{video}.txt").write_text("".join(lines))
    return folder


def read_all(videos):
    return np.concatenate([video.read(slice(None)) for video in videos])


@pytest.mark.parametrize(
    ("split", "scored"), [("test", "video_test_0000001"), ("validation", "video_validation_0000004")]
)
def test_caption_features_are_causal_and_fitted_on_training_videos_only(tmp_path, split, scored):
    path = write_captions(tmp_path) / f"{scored}.txt"
    before = load_split(find_dataset("thumos14-captions"), split=split, data_root=tmp_path)
    trained, tested = read_all(before.train), read_all(before.test[:1])
    lines = path.read_text().splitlines(keepends=True)
    ending = [f"{frame:04d}.png - AA unheard\n" for frame in range(41, 82)]
    path.write_text("".join(reversed(lines[:40] + ending)))

    after = load_split(find_dataset("thumos14-captions"), split=split, data_root=tmp_path)
    assert after.train_hash == before.train_hash and after.test_hash != before.test_hash
    np.testing.assert_allclose(read_all(after.train), trained, atol=1e-6)
    unchanged = np.isclose(read_all(after.test[:1]), tested, atol=1e-6).all(axis=1)
    assert unchanged.tolist() == [True] * 20 + [False] * 20


def test_caption_features_do_not_depend_on_the_eigensolver(tmp_path, monkeypatch):
    write_captions(tmp_path)
    first = load_split(find_dataset("thumos14-captions"), data_root=tmp_path)
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (None, -(1 + 1e-6) * eigh(matrix)[1]))
    monkeypatch.setenv("ONTAL_CACHE", str(tmp_path / "another machine"))
    second = load_split(find_dataset("thumos14-captions"), data_root=tmp_path)
    assert (first.train_hash, first.test_hash) == (second.train_hash, second.test_hash)
    assert 0 < np.abs(read_all(first.test) - read_all(second.test)).max() < 1e-4


@given(st.lists(st.sets(st.sampled_from("abcdef"), max_size=3), min_size=5, max_size=8))
def test_validation_has_every_class_on_both_sides_whenever_that_is_possible(label_sets):
    classes_of = {f"v{number}": labels for number, labels in enumerate(label_sets)}
    everything = set().union(*label_sets)

    def classes(videos):
        return set().union(*(classes_of[video] for video in videos))

    def covers(held_out):
        return classes(held_out) == classes(classes_of.keys() - set(held_out)) == everything

    chosen = holdout.cover_classes(classes_of, {"v4"})
    can_spare_one = any(classes(classes_of.keys() - {video}) == everything for video in classes_of)
    assert chosen and (classes(classes_of.keys() - chosen) == everything) == can_spare_one
    assert covers(chosen) == any(covers(some) for size in range(1, 5) for some in combinations(classes_of, size))
    assert chosen == {"v4"} or not covers({"v4"})


def write_field_dataset(folder, name):
    """A training and a test video of 20 s in the released layout. Returns the test video's features."""
    rng = np.random.default_rng(0)
    videos = ["video_validation_0000001", "video_test_0000950"] if name == "multithumos" else ["v_a", "v_b"]
    instances = [{"label": "Cut", "segment": [2, 9]}]

    def write(path, document):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(document if isinstance(document, str) else json.dumps(document))

    def database(*subsets):
        entries = [{"subset": subset, "duration": 20, "annotations": instances} for subset in subsets]
        return {"database": dict(zip(videos, entries, strict=True))}

    if name == "egtea":
        write("egtea_annotations_split1.json", database("test", "train"))
        write("egtea_annotations_split2.json", database("train", "test"))
    elif name == "epic-kitchens-verbs":
        write("annotations/epic_kitchens_100_verb.json", database("training", "validation"))
    elif name == "multithumos":
        write("multithumos.json", {key: {"subset": "any", "duration": 20, "actions": [[7, 2, 9]]} for key in videos})
    else:
        labelled = {key: {"duration_second": 20, "annotations": instances} for key in videos}
        write("anet_anno_action.json", labelled | {"v_c": {"duration_second": 9, "annotations": []}})
        write(
            "video_info_new.csv", "video,seconds,fps,subset\nv_a,20,30,training\nv_b,20,25,validation\nv_c,9,30,testing"
        )

    dataset = find_dataset(name)
    for video in videos:
        rate_hz = dataset.frame_rates.get(video, 30) / 30 * dataset.rate_hz
        features = rng.standard_normal((int(20 * rate_hz) - 2, dataset.feature_width), dtype=np.float32)
        path = folder / dataset.options["features"].format(video)
        path.parent.mkdir(exist_ok=True)
        if name == "egtea":
            np.savez(path, flow=features[:, 1024:], rgb=features[:, :1024])
        elif path.suffix == ".npz":
            np.savez(path, feats=features)
        else:
            np.save(path, features)
    return features


@pytest.mark.parametrize(
    ("name", "fold", "middle_of_step_10_s", "step_10_complete_s", "tiou"),
    [
        ("egtea", 2, 152 / 24, 184 / 24, (0.1, 0.5)),
        ("epic-kitchens-verbs", None, 176 / 30, 192 / 30, (0.1, 0.5)),
        ("multithumos", None, 48 / 25, 56 / 25, (0.1, 0.9)),  # its test video here has 25 frames a second
        ("activitynet", None, 168 / 15, 176 / 15, (0.5, 0.95)),
    ],
)
def test_the_fields_other_datasets(tmp_path, name, fold, middle_of_step_10_s, step_10_complete_s, tiou):
    features = write_field_dataset(tmp_path / name, name)
    dataset = find_dataset(name)
    split = load_split(dataset, fold, data_root=tmp_path)
    [video] = split.test
    np.testing.assert_array_equal(video.read(slice(None)), features)
    assert video.clock.seconds(10.5) == pytest.approx(middle_of_step_10_s)
    assert video.clock.complete_s(10) == pytest.approx(step_10_complete_s)
    thresholds = load_protocol(dataset.protocol).tiou
    assert (thresholds[0], thresholds[-1]) == tiou
    assert oddities(split) == []

    shutil.rmtree(tmp_path / name / dataset.options["features"].partition("/")[0])
    assert list(load_test_annotations(dataset, fold, tmp_path).videos) == [video.name]


def test_features_of_a_named_dataset_that_were_cut_short_get_a_warning(tmp_path):
    features = write_field_dataset(tmp_path / "activitynet", "activitynet")
    np.save(tmp_path / "activitynet" / "tsp_features" / "v_b.npy", features[:5])
    [warning] = oddities(load_split(find_dataset("activitynet"), data_root=tmp_path))
    assert "v_b" in warning and "cut short" in warning
