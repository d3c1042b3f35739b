"""`reproduce`, and training in several processes."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY_MATR, as_options, write_dataset
from safetensors.torch import load_file

from ontal_bench import run
from ontal_bench.experiments.workers import Requeued
from ontal_bench.tables import plans
from ontal_bench.tables.plans import load_table, plan, table_names


@pytest.fixture
def tiny_table(tmp_path, monkeypatch):
    """Table 2 with two models, one of them decoded in two ways, and a row that cannot train."""
    rows = [
        {"name": "MATR", "method": "matr", "changes": TINY_MATR},
        {"name": "other NMS", "method": "matr", "changes": TINY_MATR | {"decoding.nms_iou": 0.6}},
        {"name": "diverges", "method": "matr", "changes": TINY_MATR | {"training.learning_rate": 1.0e30}},
        {"name": "w/o flag token", "method": "matr-no-flag", "changes": TINY_MATR},
    ]
    (tmp_path / "2.yaml").write_text(json.dumps({"title": "Tiny", "measured_on": {}, "rows": rows}))
    monkeypatch.setattr(plans, "FOLDER", tmp_path)


@pytest.mark.parametrize("where", [[], ["--workers", 2], ["--slurm", "time=5"]], ids=["here", "workers", "slurm"])
def test_reproduce_trains_each_model_once_and_carries_on(cli, tiny_table, own_dataset, where):
    if "--slurm" in where and not os.environ.get("ONTAL_TEST_SLURM"):
        pytest.skip("needs ONTAL_TEST_SLURM=1 and a Slurm that shares this file system")
    command = ["reproduce", "--table", 2, "--dataset", own_dataset, "--device", "cpu"]
    outcome = cli(*command, *where, "--format", "csv")
    rows = {row["Row"]: row for row in csv.DictReader(io.StringIO(outcome.out))}
    assert outcome.code == 1 and "diverged" in outcome.err
    assert rows["diverges"]["measured average"] == "not measured" and "difference" not in rows["MATR"]
    assert rows["w/o flag token"]["published average"] == "47.4" and float(rows["other NMS"]["measured average"]) >= 0
    assert len(list(Path("runs").rglob("weights.safetensors"))) == 2

    for folder in Path("runs").glob("matr*"):  # kept results count even without their weights
        shutil.rmtree(folder)
    [[left]] = [training["runs"] for training in cli(*command, "--dry-run", "--json").json["trainings"]]
    assert "learning_rate" in left


def test_changed_data_is_not_finished_work(cli, tiny_table, own_dataset):
    command = ["reproduce", "--table", 2, "--dataset", own_dataset]
    cli(*command)
    annotations = own_dataset / "annotations.json"
    annotations.write_text(annotations.read_text().replace("[5, 10]", "[4, 10]"))
    estimate = cli(*command, "--dry-run", "--json").json
    assert [len(training["runs"]) for training in estimate["trainings"]] == [2, 1, 1] and estimate["seconds"] > 0


def test_reproduce_without_the_data_says_how_to_get_it(cli):
    cli("reproduce", "--table", 1, "--dataset", "thumos14").assert_refused("pickle", "https://")


def test_table_s2_needs_no_training_of_its_own():
    [one] = plan(load_table("S2"))
    assert len({str(runs[0].variant.config.model_dump(exclude={"decoding"})) for _, runs in one.rows}) == 1
    assert len(table_names()) == 11


def test_two_processes_train_one_model(own_dataset, pytestconfig, monkeypatch):
    """With consecutive windows and no noise, two halves of a batch give the whole batch's class loss."""
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    means_over_all = {f"loss.{term}_weight": 0 for term in ("region", "offset", "diou")}
    changes = TINY_MATR | means_over_all | {"training.sampling": "consecutive", "training.updates": 6}
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    arguments = ["run", "--method", "matr", "--dataset", own_dataset, "--device", "cpu", "--out", "two", "--json"]
    command = [sys.executable, "-m", *torchrun, "--local-addr=127.0.0.1", "-m", "ontal_bench", *arguments]
    printed = subprocess.run([*command, *as_options(changes)], stdout=subprocess.PIPE, check=True, timeout=120).stdout
    assert json.loads(printed)["folds"][0]["training"]["processes"] == 2
    run("matr", own_dataset, changes=changes, device="cpu", out="one")
    one, two = (load_file(f"{out}/test/seed-0/weights.safetensors") for out in ("one", "two"))
    head = "method.network.heads.classes.2.weight"
    torch.testing.assert_close(one[head], two[head], atol=1e-5, rtol=0)


def test_a_folder_never_gets_the_numbers_of_another_with_its_name(cli, tiny_table, own_dataset, tmp_path):
    cli("reproduce", "--table", 2, "--dataset", own_dataset)
    namesake = write_dataset(tmp_path / "elsewhere" / own_dataset.name, labels=("sit", "stand"))
    command = ["reproduce", "--table", 2, "--dataset", namesake]
    assert len(cli(*command, "--dry-run", "--json").json["trainings"]) == 3
    (namesake / "features" / "v0.npy").unlink()
    cli(*command).assert_refused("v0.npy")


def test_a_slurm_job_that_runs_out_of_time_is_submitted_again():
    submission = pytest.importorskip("submitit.helpers").DelayedSubmission(Requeued(abs), -3)
    assert submission._checkpoint_function().result() == 3
