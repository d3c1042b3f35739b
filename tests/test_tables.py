"""`reproduce`, the leaderboards, and training in several processes."""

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
from helpers import TINY_MATR, as_options, write_predictions
from safetensors.torch import load_file

from ontal_bench import run
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_test_annotations
from ontal_bench.methods.interface import Task
from ontal_bench.report.formats import Table
from ontal_bench.report.paper_tables import paper_table
from ontal_bench.report.published import read_published
from ontal_bench.results import store
from ontal_bench.runner import plans
from ontal_bench.runner.plans import load_table, plan, table_names

NASTY = "=cmd|<b>&x_1 [a](http://x) \\input{y} 5% $"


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


def test_every_published_row_is_in_its_table():
    for published in read_published():
        table = load_table("1" if published.table == "other" else published.table)
        assert published.row in [row.name for row in table.rows] or "whole-video NMS" in published.row


def test_a_difference_is_shown_only_for_the_papers_data_and_preset():
    record = store.read_record(next(store.LEADERBOARDS.glob("results/demo/small/matr/seed-0.json")))
    for dataset, preset, shown in (("thumos14", "paper", True), ("thumos14", "small", False), ("demo", "paper", False)):
        table = paper_table(*plan(load_table("2"), dataset, preset), lambda _: record, lambda _: None)
        first = dict(zip(table.headers, table.rows[0], strict=True))
        assert first.get("difference") == (record["average_map"] - 49.5 if shown else None)


def built(table, row):
    [one] = plan(load_table(table), "demo")
    variant = next(runs[0].variant for known, runs in one.rows if known.name == row)
    return variant.entry.method(variant.config, Task(6, 3))


@pytest.mark.parametrize(
    ("table", "row", "claim"),
    [
        ("2", "w/o flag token", lambda m: m.network.flag_head is None and m.network.flag_token is None),
        ("2", "w/o segment encoder", lambda m: m.network.encoder is None),
        ("2", "single decoder", lambda m: m.network.start_decoder is None),
        ("2", "w/o splitting query", lambda m: m.network.queries.shape[1] == m.config.model.queries),
        ("2", "w/o sampling", lambda m: len(m.network.step_codes) == m.config.model.segment_steps),
        ("2", "w/o pos embedding", lambda m: m.network.query_positions is None),
        ("2", "w/o DIoU loss", lambda m: m.config.loss.diou_weight == 0),
        ("3", "w/o memory", lambda m: m.open_stream(1).memory._queues.size == 0),
        ("3", "memory 11", lambda m: m.network.heads.start_offset[2].out_features == 13),
        ("4", "MAT memory", lambda m: type(m.network.memory_module).__name__ == "MatMemory"),
        ("4", "E2E-LOAD memory", lambda m: type(m.network.memory_module).__name__ == "E2eLoadMemory"),
        ("5", "start Reg; end Reg", lambda m: m.network.heads.start_offset[2].out_features == 1),
        ("5", "start Reg+Cls; end Reg+Cls", lambda m: m.network.heads.end_offset[2].out_features == 32),
        ("6", "compression 4", lambda m: len(m.network.step_codes) == m.config.model.segment_steps // 8),
        ("7", "MATR; segment 16", lambda m: m.window_steps == 16),
        ("S1", "20 queries", lambda m: m.network.queries.shape[1] == 40),
        ("S2", "NMS 0.6", lambda m: m.open_stream(1).nms._max_iou == 0.6),
        ("S3", "Td 32; Ta 0", lambda m: m.network.heads.anticipation_steps == 0),
    ],
)
def test_each_ablation_changes_what_it_claims(table, row, claim):
    assert claim(built(table, row)) and not claim(built("2", "MATR"))


def test_table_s2_needs_no_training_of_its_own():
    [one] = plan(load_table("S2"))
    assert len({str(runs[0].variant.config.model_dump(exclude={"decoding"})) for _, runs in one.rows}) == 1
    assert len(table_names()) == 11


def test_names_stay_text_in_every_format():
    table = Table(NASTY, ["Method"], [[NASTY], ["[x]\nend"]])
    assert list(csv.reader(io.StringIO(table.render("csv"))))[1] == [f"'{NASTY}"]
    assert r"| =cmd\|&lt;b&gt;&amp;x\_1 \[a\](http\://x) \\input{y} 5% \$ |" in table.render("markdown")
    latex = table.render("latex").partition("\\begin")[2]
    assert r"\textbackslash{}input\{y\} 5\% \$" in latex and "{}[x] end" in latex


def test_a_submission_is_rescored_and_kept_apart(cli, tmp_path):
    truth = load_test_annotations(find_dataset("demo"), None).instances.rows()
    online = write_predictions(tmp_path / "online.json", [(*row, 1, row[3] + 3) for row in truth])
    offline = write_predictions(tmp_path / "offline.json", [(*row, 1) for row in truth])
    shutil.copytree(store.LEADERBOARDS / "results" / "demo", tmp_path / "boards" / "results" / "demo")
    add = ["leaderboard", "add", "--dataset", "demo", "--folder", "boards"]
    assert cli(*add, "--name", NASTY, "--predictions", online, "--json").json["map_within"] == {
        "1": 0,
        "2": 0,
        "5": 100,
    }
    cli(*add, "--name", NASTY, "--predictions", offline).assert_refused("already")
    assert cli(*add, "--name", "oracle", "--predictions", offline).code == 0
    sections = Path("boards/demo.md").read_text().split("### ")[1:]
    names = ["matr", "tridet", "cmd", "oracle"]  # measured and submitted, each online and offline
    assert [[name for name in names if name in text] for text in sections] == [[name] for name in names]
    assert cli("leaderboard", "--check", "--folder", "boards").code == 0
    Path("boards/demo.md").write_text("edited by hand")
    assert cli("leaderboard", "--check", "--folder", "boards").code == 1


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
