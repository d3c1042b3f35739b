"""Leaderboards, submissions, and the layout of tables."""

import csv
import io
import shutil
from pathlib import Path

from helpers import write_predictions

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_test_annotations
from ontal_bench.results import store
from ontal_bench.tables.formats import Table
from ontal_bench.tables.paper_tables import paper_table
from ontal_bench.tables.plans import load_table, plan
from ontal_bench.tables.published import read_published

NASTY = "=cmd|<b>&x_1 [a](http://x) \\input{y} 5% $"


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
