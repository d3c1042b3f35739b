"""Dataset layouts, their clocks, and getting their files."""

import hashlib
import json
import os
import pickle
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import TINY_MATR

from ontal_bench import UserError, run
from ontal_bench.datasets import fetch, layouts
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.datasets.splits import load_split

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
        patched.delattr(layouts, "read_pickled_arrays")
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
    [("gtea", 2, 28, 526), ("50salads", 1, 50, 898), ("thumos14-actionness", None, 412, 6004)],
)
def test_real_datasets_have_their_known_sizes(data_root, name, fold, videos, instances):
    split = load_split(dataset := find_dataset(name), fold, data_root=data_root)
    assert (len(split.train + split.test), len(split.annotations.instances)) == (videos, instances)
    assert len(split.annotations.classes) == dataset.num_classes


def test_validation_holds_out_training_videos_only():
    full, tuning = (load_split(find_dataset("demo"), split=split) for split in ("test", "validation"))
    assert sorted(video.name for video in tuning.train + tuning.test) == [video.name for video in full.train]
    assert len(tuning.test) == 8


@pytest.mark.parametrize("name", sorted(set(dataset_names()) - {"demo"}))
def test_a_missing_dataset_says_what_to_get(cli, name):
    outcome = cli("run", "--method", "matr", "--dataset", name)
    outcome.assert_refused(name, "Looked in")
    assert "data download" in outcome.err or "https://" in outcome.err


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), ["lacks features/v3.npy"]),
        (lambda path: np.save(path, np.zeros((60, 5))), ["width 6", "v3.npy has 5"]),
        (lambda path: np.save(path, np.zeros(60)), ["v3.npy", "(steps, width)"]),
        (lambda path: np.save(path, np.zeros((0, 6))), ["v3.npy", "no steps"]),
        (lambda path: np.save(path, np.pad([[np.nan]], [(7, 52), (2, 3)])), ["v3.npy, step 7, column 2"]),
        (lambda path: np.save(path, np.full((60, 6), None)), ["v3.npy"]),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), ["v3.npy", "complete"]),
    ],
)
def test_damaged_features_are_refused_even_after_a_good_check(cli, own_dataset, damage, words):
    assert cli("data", "check", own_dataset, "--json").json["folds"][0]["test"] == {
        "videos": 2,
        "steps": 120,
        "instances": 4,
    }
    damage(own_dataset / "features" / "v3.npy")
    cli("data", "check", own_dataset).assert_refused(*words)


def test_a_csv_dataset_is_checked_for_oddities(cli, own_dataset):
    (own_dataset / "annotations.json").unlink()
    rows = ["v0;train;30;jump;5;10", "v1;Train;30;;;", "v2;test;30;fly;900;950", "v3;test;3;jump;1;2"]
    (own_dataset / "annotations.csv").write_text("\n".join(["video;subset;duration;label;start;end", *rows]))
    [fold] = cli("data", "check", own_dataset, "--json").json["folds"]
    assert fold["train"] == {"videos": 2, "steps": 120, "instances": 1}
    assert [warning.rpartition(": ")[2] for warning in fold["warnings"]] == ["v2.", "fly.", "v3."]


def test_a_stated_clock_replaces_durations(own_dataset):
    (own_dataset / "clock.json").write_text('{"rate_hz": 8, "clip_steps": 4}')
    assert load_split(find_dataset(own_dataset)).test[0].clock.complete_s(0) == 0.5


def test_import_finds_files_that_were_dropped_into_one_folder(cli, tmp_path):
    write_release(tmp_path, "thumos14-actionformer")
    for file in list((tmp_path / "thumos14-actionformer").glob("*/*")):
        file.rename(tmp_path / file.name)
    assert cli("data", "import", "thumos14-actionformer", "--from", tmp_path, "--json").json["ok"]
    assert cli("data", "check", "--dataset", "thumos14-actionformer", "--json").json["ok"]


@pytest.fixture
def mirror(tmp_path):
    (root := tmp_path / "served").mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield root, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_downloads_are_verified_and_not_repeated(mirror, monkeypatch):
    (root, url), dataset = mirror, find_dataset("muses")
    monkeypatch.setattr(fetch, "checksums", lambda _: {"muses_v1.0.json": hashlib.sha256(b"right").hexdigest()})
    with pytest.raises(UserError, match="404"):
        fetch.download(dataset, None, mirror=url)
    (root / "muses").mkdir()
    (root / "muses" / "muses_v1.0.json").write_bytes(b"wrong")
    with pytest.raises(UserError, match="SHA256"):
        fetch.download(dataset, None, mirror=url)
    assert not list(dataset.cache.iterdir())
    (root / "muses" / "muses_v1.0.json").write_bytes(b"right")
    assert [fetch.download(dataset, None, mirror=url) for _ in range(2)] == [1, 0]
    assert (dataset.cache / "muses_v1.0.json").read_bytes() == b"right"


def test_a_real_fold_downloads_with_the_shipped_checksums(cli, mirror, data_root):
    (mirror[0] / "gtea").symlink_to(data_root / "gtea")
    assert cli("data", "download", "gtea", "--fold", 3, "--mirror", mirror[1], "--json").json["ok"]
    cli("run", "--method", "matr", "--dataset", "gtea").assert_refused("Folds 1, 2, 4 are missing", "--fold 3")
