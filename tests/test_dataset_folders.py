"""Users' dataset folders: formats, folds, and the mistakes that are caught before training."""

import json
import os
import pickle
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ontal_bench import UserError, run
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.check import oddities
from ontal_bench.datasets.splits import load_split
from ontal_bench.files import feature_files
from ontal_bench.files.feature_files import read_feature_file

CASES = Path(__file__).parent / "cases" / "folders"
VALUES = np.arange(24, dtype=np.float32).reshape(6, 4)


def load(folder, fold=None):
    return load_split(find_dataset(folder), fold)


def copy_case(name, tmp_path, **files):
    """A copy of a case, with a JSON file for each keyword."""
    folder = shutil.copytree(CASES / name, tmp_path / name)
    for stem, document in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(document))
    return folder


def detections(folder):
    result = run("oad-threshold", folder, fold=1, changes={"training.updates": 20}, device="cpu")["folds"][0]
    return json.loads((Path(result["folder"]) / "predictions.json").read_text())["results"]


def test_the_reference_has_its_counts_and_no_warning(cli):
    assert cli("data", "check", CASES / "reference-dataset", "--json").json["folds"] == [
        {
            "fold": None,
            "train": {"videos": 4, "steps": 592, "instances": 12},
            "test": {"videos": 2, "steps": 300, "instances": 6},
            "classes": ["pour", "stir", "wipe"],
            "feature_width": 6,
            "rate_hz": {"min": 4, "median": 4, "max": 4},
            "warnings": [],
        }
    ]


@pytest.mark.parametrize(
    "case", ["features-npz", "features-pt", "features-pkl", "features-rgb-flow", "names-with-extension", "ms-tcn"]
)
def test_other_layouts_are_as_the_reference(tmp_path, case):
    folder = copy_case(case, tmp_path, clock={"rate_hz": 4}) if case == "ms-tcn" else CASES / case
    split, reference = load(folder, 1), load(CASES / "reference-dataset")
    assert split.annotations.instances.rows() == reference.annotations.instances.rows()
    assert split.annotations.classes == reference.annotations.classes and oddities(split) == []
    for side in ("train", "test"):
        for video, expected in zip(getattr(split, side), getattr(reference, side), strict=True):
            assert (video.name, video.clock) == (expected.name, expected.clock)
            np.testing.assert_array_equal(video.read(slice(None)), expected.read(slice(None)))


def test_ms_tcn_needs_a_rate_and_has_folds(cli, tmp_path):
    cli("data", "check", CASES / "ms-tcn").assert_refused("rate", "clock.json")
    folder = copy_case("ms-tcn", tmp_path, clock={"rate_hz": 4})
    for _ in ("(width, steps)", "(steps, width)"):
        folds = cli("data", "check", folder, "--json").json["folds"]
        assert [(fold["train"]["steps"], fold["test"]["steps"]) for fold in folds] == [(592, 300), (588, 304)]
        for path in folder.glob("features/*"):
            np.save(path, np.load(path).T)
    assert detections(folder) == detections(CASES / "reference-dataset")
    (folder / "groundTruth" / "cook-2.txt").write_text("pour\npuor\n")
    cli("data", "check", folder).assert_refused("cook-2.txt, line 2", "puor")
    (folder / "groundTruth" / "cook-2.txt").write_text("")
    cli("data", "check", folder).assert_refused("cook-2.txt is empty")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("times-in-minutes", ["minutes", "all 18 instances are shorter than a step", "first 2%"]),
        ("times-in-frames", ["frames", "All 18 instances start after their video ends"]),
        ("features-transposed", ["(6, 160)", "looks transposed"]),
        ("no-usable-training", ["no training instance lies within the features"]),
    ],
)
def test_what_cannot_be_right_is_refused_before_training(cli, case, words):
    cli("data", "check", CASES / case).assert_refused(*words)
    cli("run", "--method", "commitnet", "--dataset", CASES / case).assert_refused(*words)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("times-and-durations-in-frames", ["frames", "one step in 7.5 s"]),
        ("clock-half-rate", ["clock.json", "No instance reaches the second half of any video"]),
        ("features-cut-short", ["cook-5 has 3", "4 steps a second"]),
        ("instances-past-end", ["cook-2, cook-6."]),
    ],
)
def test_what_is_suspicious_gets_one_warning(cli, case, words):
    [warning] = cli("data", "check", CASES / case, "--json").json["folds"][0]["warnings"]
    assert all(word in warning for word in words)
    outcome = cli("run", "--method", "oad-threshold", "--dataset", CASES / case, "--set", "training.updates=1")
    assert outcome.code == 0 and warning in outcome.err


@pytest.mark.parametrize(
    ("clock", "words"),
    [
        ({"rate_hz": 1e-7}, "The rate must be"),
        ({"rate_hz": 1e7}, "The rate must be"),
        ({"rate_hz": 30}, "clock.json is too high"),
        ({"rate": 4}, "rate_hz"),
        ({"rate_hz": 4, "clip_steps": 0}, "clip_steps"),
        ([4], "not a JSON object"),
    ],
)
def test_a_clock_that_cannot_be_right_is_refused(tmp_path, clock, words):
    with pytest.raises(UserError, match=words):
        load(copy_case("clock-half-rate", tmp_path, clock=clock))


def test_a_stated_clock_replaces_durations(own_dataset):
    (own_dataset / "clock.json").write_text('{"rate_hz": 2.5, "clip_steps": 4}')
    assert load(own_dataset).test[0].clock.complete_s(0) == 1.6


def test_transposed_features_are_caught_in_other_shapes(tmp_path, own_dataset):
    with pytest.raises(UserError, match="looks transposed"):
        load(copy_case("features-transposed", tmp_path, clock={"rate_hz": 4}))
    folder = copy_case("reference-dataset", tmp_path)
    for path in folder.glob("features/*"):
        np.save(path, np.load(path).T)
    with pytest.raises(UserError, match="look transposed"):
        load(folder)

    rng = np.random.default_rng(0)
    for path in own_dataset.glob("features/*"):
        np.save(path, rng.standard_normal((64, 128)).cumsum(axis=0))
    assert oddities(load(own_dataset)) == []
    for path in own_dataset.glob("features/*"):
        np.save(path, np.load(path).T)
    [warning] = oddities(load(own_dataset))
    assert "(128, 64)" in warning


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), ["lacks features/v3.npy", "holds v0.npy"]),
        (lambda path: np.save(path, np.zeros((60, 5))), ["width 6", "v3.npy has 5"]),
        (lambda path: np.save(path, np.zeros(60)), ["v3.npy", "(steps, width)"]),
        (lambda path: np.save(path, np.zeros((0, 6))), ["v3.npy", "no steps"]),
        (lambda path: np.save(path, np.pad([[np.nan]], [(7, 52), (2, 3)])), ["v3.npy, step 7, column 2"]),
        (lambda path: np.save(path, np.full((60, 6), None)), ["v3.npy"]),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), ["v3.npy", "complete"]),
        (lambda path: path.rename(path.with_suffix(".npz")), ["v3.npz", "numpy.savez"]),
        (lambda path: path.rename(path.with_suffix(".pt")), ["v3.pt", "complete"]),
    ],
)
def test_damaged_features_are_refused_even_after_a_good_check(cli, own_dataset, damage, words):
    assert cli("data", "check", own_dataset, "--json").json["ok"]
    damage(own_dataset / "features" / "v3.npy")
    cli("data", "check", own_dataset).assert_refused(*words)


def test_a_csv_dataset_is_checked_for_oddities(cli, own_dataset):
    (own_dataset / "annotations.json").unlink()
    rows = ["v0;train;30;jump;5;10", "v1;Train;30;;;", "v2;test;30;fly;900;950", "v3;test;3;jump;1;2"]
    (own_dataset / "annotations.csv").write_text("\n".join(["video;subset;duration;label;start;end", *rows]))
    [fold] = cli("data", "check", own_dataset, "--json").json["folds"]
    assert fold["train"] == {"videos": 2, "steps": 120, "instances": 1}
    rate, late, untrained = fold["warnings"]
    assert "v3 has 20" in rate and late.endswith(": v2.") and untrained.endswith(": fly.")


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8])
@pytest.mark.parametrize("saver", ["zip", "before torch 1.6", "pickle"])
def test_tensors_are_read_as_torch_reads_them(tmp_path, dtype, saver):
    tensor = (torch.from_numpy(VALUES) / 3).to(dtype).T[1:, ::2]
    path = tmp_path / "v.pt"
    if saver == "pickle":
        path.write_bytes(pickle.dumps(tensor))
    else:
        torch.save({"feats": tensor, "fps": 30}, path, _use_new_zipfile_serialization=saver == "zip")
    [features] = read_feature_file(path)
    np.testing.assert_array_equal(features, tensor.float().numpy())


@pytest.mark.parametrize("suffix", [".pt", ".pkl", ".npz"])
def test_a_feature_file_never_runs_its_code(tmp_path, suffix):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / f"v{suffix}"
    savers = {".pt": torch.save, ".pkl": lambda value, path: path.write_bytes(pickle.dumps(value))}
    savers.get(suffix, lambda value, path: np.savez(path, np.array([[value]])))(MakesAFolder(), path)
    with pytest.raises(UserError, match="plain arrays"):
        read_feature_file(path)
    assert not (tmp_path / "ran").exists()


def test_a_small_file_cannot_unpack_to_a_huge_array(tmp_path, monkeypatch):
    torch.save(torch.zeros(1, 1).expand(10**7, 10**4), tmp_path / "v.pt")
    with pytest.raises(UserError, match="more values than are stored"):
        read_feature_file(tmp_path / "v.pt")
    monkeypatch.setattr(feature_files, "MAX_LOADED_BYTES", 10_000)
    np.savez_compressed(tmp_path / "v.npz", np.zeros((100, 100)))
    assert zipfile.ZipFile(tmp_path / "v.npz").infolist()[0].compress_size < 1000
    with pytest.raises(UserError, match="limit"):
        read_feature_file(tmp_path / "v.npz")


def test_of_several_arrays_none_is_guessed(tmp_path):
    np.savez(tmp_path / "v.npz", logits=VALUES, embeddings=VALUES)
    with pytest.raises(UserError, match="logits, embeddings"):
        read_feature_file(tmp_path / "v.npz")


def test_names_may_have_folders_but_two_videos_never_share_a_file(tmp_path):
    folder = copy_case("names-with-extension", tmp_path, protocol={"folds": [{"test": ["clips/cook-1.mp4"]}]})
    path = folder / "annotations.csv"
    path.write_text(path.read_text().replace("cook-1", "clips/cook-1"))
    assert [(video.name, video.num_steps) for video in load(folder).test] == [("clips/cook-1", 160)]
    path.write_text(path.read_text().replace("cook-2", "other/cook-1"))
    with pytest.raises(UserError, match="features of both"):
        load(folder)


def test_flow_may_be_one_step_short(tmp_path):
    folder = copy_case("features-rgb-flow", tmp_path)
    path = folder / "features" / "flow" / "cook-5.npy"
    np.save(path, np.load(path)[:-1])
    assert load(folder).test[0].read(slice(None)).shape == (159, 6)
    np.save(path, np.load(path)[:-1])
    with pytest.raises(UserError, match="158, 160"):
        load(folder)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, features: np.save(path, features),
        lambda path, features: np.save(path, features.astype(np.float16)),
        lambda path, features: np.savez(path, feats=np.asfortranarray(features, np.float32)),
        lambda path, features: torch.save(torch.from_numpy(features).bfloat16(), f"{path}.pt"),
    ],
)
def test_a_copy_of_a_training_video_is_refused(own_dataset, save):
    features = np.random.default_rng(1).standard_normal((60, 6)) * np.geomspace(1e-7, 100, 6)
    np.save(own_dataset / "features" / "v2.npy", features)
    (own_dataset / "features" / "v7.npy").unlink()
    save(own_dataset / "features" / "v7", features)
    with pytest.raises(UserError, match="'v7' has the features of training video 'v2'"):
        load(own_dataset)


@pytest.mark.parametrize("kind", ["far from zero", "tiny", "blank", "equal but for one step"])
def test_similar_videos_are_not_copies(own_dataset, kind):
    base = np.load(own_dataset / "features" / "v0.npy")
    for number, path in enumerate(sorted(own_dataset.glob("features/*"))):
        features = np.load(path)
        almost = base.copy()
        almost[3] = number
        np.save(
            path, {"far from zero": features + 1e4, "tiny": features * 1e-12, "blank": features * 0}.get(kind, almost)
        )
    assert len(load(own_dataset).test) == 2


def test_a_folder_states_its_folds_and_protocol(tmp_path):
    folds = [{"test": ["cook-1", "cook-2"]}, {"test": ["cook-3"], "train": ["cook-5", "cook-1"]}]
    protocol = {"folds": folds, "tiou": [0.5, 0.1], "deadlines_s": [10, 0.5]}
    dataset = find_dataset(copy_case("reference-dataset", tmp_path, protocol=protocol))
    assert (dataset.folds, dataset.tiou) == (2, [0.1, 0.5])
    assert (dataset.deadlines_s, dataset.ranking_deadline_s) == ([0.5, 10], 10)
    splits = [load_split(dataset, fold) for fold in (1, 2)]
    sides = ["".join(video.name[-1] for video in side) for split in splits for side in (split.train, split.test)]
    assert sides == ["3456", "12", "15", "3"]
    plain = find_dataset(CASES / "reference-dataset")
    assert {plain.folds, plain.tiou, plain.deadlines_s, plain.ranking_deadline_s} == {None}


@pytest.mark.parametrize(
    ("protocol", "words"),
    [
        ({"tious": [0.5]}, "protocol.json, tious"),
        ({"tiou": [50]}, "protocol.json, tiou"),
        ({"deadlines_s": [-1]}, "protocol.json, deadlines_s"),
        ({"folds": [{"test": ["cook-9"]}]}, "cook-9"),
        ({"folds": [{"test": ["cook-1"], "train": ["cook-1", "cook-2"]}]}, "both training and testing"),
    ],
)
def test_a_wrong_protocol_is_refused(tmp_path, protocol, words):
    with pytest.raises(UserError, match=words):
        load(copy_case("reference-dataset", tmp_path, protocol=protocol))


@pytest.mark.parametrize("pattern", ["converted/*/index.json", "converted/*/*.npy", "scans/*.json"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"160", b"161", 1).replace(b'["0"]', b"[]"),
        lambda data: b"[]",
    ],
)
def test_a_corrupt_cache_is_rebuilt(tmp_path, pattern, damage):
    first = load(CASES / "features-npz")
    expected = first.test[0].read(slice(None))
    files = list((tmp_path / "cache").glob(pattern))
    for file in files:
        file.write_bytes(damage(file.read_bytes()))
    second = load(CASES / "features-npz")
    assert files and second == replace(first, annotations=second.annotations)
    np.testing.assert_array_equal(second.test[0].read(slice(None)), expected)
