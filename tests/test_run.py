"""`run`, `stream` and `speed`, as users call them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from helpers import TINY_MATR, as_options, write_dataset
from safetensors.torch import load_file

from ontal_bench import UserError, load_model, run

VECTORS = Path(__file__).parent / "matr_vectors"
TINY = as_options(TINY_MATR)


@pytest.fixture
def matr(cli, own_dataset):
    return lambda *more: cli("run", "--method", "matr", "--dataset", own_dataset, *TINY, "--out", "out", *more)


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("[!.]*") if path.is_file()}


def test_matr_learns_the_demo(cli, device):
    result = cli("run", "--method", "matr", "--dataset", "demo", "--device", device, "--json").json
    assert result["average_map"] > 60 and len(result["map"]) == 5 and list(result["map_within"]) == ["1", "2", "5"]
    assert result["synthetic"] and not result["modified"] and result["preset"] == "small"
    losses = np.loadtxt(Path(result["folds"][0]["folder"]) / "losses-detector.csv", delimiter=",", skiprows=1)
    assert losses[-1, 0] == 1500 and losses[-1, 2] < losses[0, 2] / 2


def test_eval_and_stream_reproduce_a_run(cli, matr, own_dataset):
    result, folder = matr("--json").json, Path("out/test/seed-0")
    rescored = cli("eval", "--annotations", own_dataset, "--predictions", folder / "predictions.json", "--json").json
    assert all(rescored[key] == result[key] for key in ("map", "map_within", "mean_delay_s", "f1"))
    streamed = cli("stream", "--checkpoint", "out", "--features", own_dataset / "features" / "v7.npy", "--rate", 2)
    lines = [json.loads(line) for line in streamed.out.splitlines()]
    stored = json.loads((folder / "predictions.json").read_text())["results"]["v7"]
    assert lines and [[*line.values()] for line in lines] == [
        [d["label"], *d["segment"], d["score"], d["gentime"]] for d in stored
    ]


def test_a_second_run_reuses_and_a_decoding_change_keeps_both_results(matr):
    first, files = matr("--json").json, files_in("out")
    assert matr("--json").json == first
    changed = matr("--set", "decoding.score_threshold=0.99", "--json")
    assert "Training" not in changed.err and changed.json["detections_per_instance"] < first["detections_per_instance"]
    assert files.items() < files_in("out").items()


def test_other_settings_or_data_never_reuse_or_replace_a_run(matr, own_dataset):
    matr()
    files = files_in("out")
    matr("--set", "training.learning_rate=1e-5").assert_refused("training.learning_rate", "1e-05", "--out")
    np.save(own_dataset / "features" / "v0.npy", np.ones((60, 6)))
    matr().assert_refused("training_data")
    assert files_in("out") == files


def test_test_data_cannot_change_the_weights(matr, own_dataset):
    matr()
    np.save(own_dataset / "features" / "v7.npy", np.full((99, 6), 50.0))
    matr("--out", "other")
    torch.testing.assert_close(
        *(load_file(f"{out}/test/seed-0/weights.safetensors") for out in ("out", "other")), rtol=0, atol=0
    )


def test_seeds_differ_and_are_averaged(matr):
    result = matr("--seed", 1, "--seed", 2, "--json").json
    assert [fold["seed"] for fold in result["folds"]] == [1, 2]
    assert result["f1"] == pytest.approx(np.mean([fold["f1"] for fold in result["folds"]]))
    assert (
        Path("out/test/seed-1/losses-detector.csv").read_text()
        != Path("out/test/seed-2/losses-detector.csv").read_text()
    )


def test_a_killed_run_ends_like_one_left_alone(own_dataset, pytestconfig, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    changes = TINY_MATR | {"training.updates": 200, "model.dropout": 0.1}
    saving_often = (
        "from ontal_bench.training import loop; loop.MIN_SAVE_INTERVAL_S = 0; from ontal_bench.cli import main; main()"
    )
    arguments = [
        "run",
        "--method",
        "matr",
        "--dataset",
        own_dataset,
        "--device",
        "cpu",
        "--out",
        "killed",
        *as_options(changes),
    ]
    killed, alone = Path("killed/test/seed-0"), Path("alone/test/seed-0")
    with subprocess.Popen([sys.executable, "-c", saving_often, *arguments]) as process:
        while not (killed / "resume.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (killed / "weights.safetensors").exists()
    for out in ("killed", "alone"):
        run("matr", own_dataset, changes=changes, device="cpu", out=out)
    for name in ("predictions.json", "losses-detector.csv"):
        assert (killed / name).read_text() == (alone / name).read_text()


def test_two_runs_cannot_share_a_folder(matr):
    Path("out/test/seed-0").mkdir(parents=True)
    with FileLock("out/test/seed-0/.lock"):
        matr().assert_refused("Another run")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "model.widht=8"], ["model.widht", "model.width"]),
        (["--set", "model.width=10"], ["multiple"]),
        (["--set", "training.learning_rate=fast"], ["training.learning_rate", "fast"]),
        (["--set", "training.learning_rate=1e30"], ["diverged"]),
        (["--set", "width"], ["KEY=VALUE"]),
        (["--method", "os.path"], ["os.path", "matr"]),
        (["--dataset", "thumos"], ["thumos14"]),
        (["--dataset", "gtea", "--fold", 0], ["1 to 4"]),
        (["--preset", "tiny"], ["paper, small"]),
        (["--device", "cuda:99"], ["--device cpu"]),
        (["--checkpoint", "none.pth"], ["none.pth"]),
    ],
)
def test_mistakes_get_one_message(matr, arguments, words):
    matr(*arguments).assert_refused(*words)


def test_the_paper_preset_warns_before_training_on_a_cpu(cli, own_dataset):
    options = as_options(TINY_MATR | {"training.updates": None, "training.epochs": 1})
    outcome = cli("run", "--method", "matr", "--dataset", own_dataset, "--preset", "paper", "--device", "cpu", *options)
    assert outcome.code == 0 and "--preset small" in outcome.err


def test_a_checkpoint_is_refused_where_it_would_leak_or_not_fit(matr):
    trained = matr("--json").json
    assert matr("--checkpoint", "out/test/seed-0", "--json").json["map"] == trained["map"]
    matr("--checkpoint", "out", "--split", "validation").assert_refused("was trained on v4")
    matr("--checkpoint", "out", "--dataset", "demo").assert_refused("trained on mine")
    matr("--checkpoint", "out", "--set", "model.encoder_heads=2").assert_refused("only decoding")
    weights = Path("out/test/seed-0/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-9])
    matr("--checkpoint", weights).assert_refused(weights, "complete")


def test_a_checkpoint_keeps_to_its_fold(data_root):
    run("matr", "gtea", fold=2, changes=TINY_MATR, max_videos=2, data_root=data_root, out="out")
    with pytest.raises(UserError, match="--fold 2"):
        run("matr", "gtea", fold=3, checkpoint="out", data_root=data_root)
    [fold] = run("matr", "gtea", checkpoint="out", max_videos=1, data_root=data_root)["folds"]
    assert fold["fold"] == 2 and fold["modified"]


def test_the_authors_checkpoint_works_in_run_and_stream(cli, tmp_path):
    released = ["--method", "matr", "--checkpoint", VECTORS / "checkpoint.pth"]
    dataset = write_dataset(tmp_path / "sports", width=24, labels=("Diving", "Billiards"))
    assert cli("run", *released, "--dataset", dataset, "--json").json["folds"][0]["training"] is None
    lines = cli("stream", *released, "--features", VECTORS / "features.npy", "--rate", 5).out.splitlines()
    assert len(lines) >= 29 and list(json.loads(lines[0])) == ["label", "start", "end", "score", "emitted_at"]
    cli("stream", *released, "--features", VECTORS / "features.npy", "--rate", 0).assert_refused("rate")
    cli("stream", *released, "--features", VECTORS / "features.npy", "--rate", 30).assert_refused("far from the 5")
    np.save("narrow.npy", np.zeros((5, 3)))
    cli("stream", *released, "--features", "narrow.npy", "--rate", 5).assert_refused("narrow.npy", "24")


def test_a_checkpoint_never_runs_its_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": MakesAFolder()}, "bad.pth")
    with pytest.raises(UserError, match="never loaded"):
        load_model("bad.pth", "matr")
    assert not (tmp_path / "ran").exists()


def test_speed_needs_no_data(cli, device):
    speed = cli(
        "speed", "--method", "matr", "--dataset", "muses", *TINY, "--seconds", 0.05, "--device", device, "--json"
    ).json
    assert sum(speed["parameters_by_module"].values()) == speed["parameters"]
    assert 0 < speed["live_step_ms"]["median"] <= speed["live_step_ms"]["p99"]
    assert speed["gflop_per_step"] > 0 and speed["training"]["samples_per_s"] > 0
