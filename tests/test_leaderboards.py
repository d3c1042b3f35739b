"""Leaderboards, submissions, and the layout of tables."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from helpers import write_predictions

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_test_annotations
from ontal_bench.results import store
from ontal_bench.tables import entries, leaderboard
from ontal_bench.tables.formats import Table, markdown_text
from ontal_bench.tables.paper_tables import PAPER_DATASETS, paper_table
from ontal_bench.tables.plans import load_table, plan, variant_of
from ontal_bench.tables.published import read_published
from ontal_bench.tables.rankings import DETAILS

NASTY = "=cmd|<b>&x_1 [a](http://x) \\input{y} 5% $"


def test_every_published_row_is_in_its_table():
    for published in read_published():
        if published.dataset not in PAPER_DATASETS:  # it is only on its dataset's page
            page = (store.LEADERBOARDS / f"{published.dataset}.md").read_text()
            assert f"| {markdown_text(published.row)} |" in page
            continue
        table = load_table("1" if published.table == "other" else published.table)
        assert published.row in [row.name for row in table.rows] or "whole-video NMS" in published.row
    assert all(row.method for row in load_table("1").rows)


def test_a_difference_is_shown_only_for_the_papers_data_and_preset():
    record = store.read_run(store.LEADERBOARDS / "results/demo/small/matr/seed-0.json")
    for dataset, preset, shown in (("thumos14", "paper", True), ("thumos14", "small", False), ("demo", "paper", False)):
        [one] = plan(load_table("2"), dataset, preset)
        table = paper_table(one, lambda run: record.updated(config_hash=run.variant.config_hash), lambda _: None)
        first = dict(zip(table.headers, table.rows[0], strict=True))
        assert first.get("difference") == (record.average_map - 49.5 if shown else None)


def test_names_stay_text_in_every_format():
    table = Table(NASTY, ["Method"], [[NASTY], ["[x]\nend"]])
    assert list(csv.reader(io.StringIO(table.render("csv"))))[1] == [f"'{NASTY}"]
    assert r"| =cmd\|&lt;b&gt;&amp;x\_1 \[a\](http\://x) \\input{y} 5% \$ |" in table.render("markdown")
    latex = table.render("latex").partition("\\begin")[2]
    assert r"\textbackslash{}input\{y\} 5\% \$" in latex and "{}[x] end" in latex


@pytest.fixture
def boards(monkeypatch):
    """An empty leaderboards folder. Its page of the paper's tables has only Table 2, to save time."""
    monkeypatch.setattr(leaderboard, "table_names", lambda: ["2"])
    Path("boards").mkdir()
    return Path("boards")


def copy_result(boards, method, dataset="demo", file="seed-0.json", **changes):
    """Copy a committed result, as if it had today's preset."""
    relative = Path("results", dataset, "small", method, file)
    record = store.read_record(store.LEADERBOARDS / relative)
    record["config_hash"] = variant_of(method, "small", dataset, {}).config_hash
    (boards / relative).parent.mkdir(parents=True, exist_ok=True)
    (boards / relative).write_text(json.dumps(record | changes))
    shutil.copy(store.predictions_path(store.LEADERBOARDS / relative), (boards / relative).parent)
    return boards / relative


def edit(path, **changes):
    path.write_text(json.dumps(store.read_record(path) | changes))


def as_version_1(path):
    record = {key: value for key, value in store.read_record(path).items() if not key.startswith("budgeted")}
    record["protocol"]["version"] = 1
    path.write_text(json.dumps(record))


def rows_by_title(page):
    """The first cell of each row of each ranking."""
    sections = [text.splitlines() for text in page.read_text().split("### ")[1:] if not text.startswith(DETAILS)]
    return {lines[0]: [line.split(" | ")[0][2:] for line in lines if line.startswith("|")][2:] for lines in sections}


def write_oracle(path, delay_s=3, dataset="demo"):
    truth = load_test_annotations(find_dataset(dataset), None).instances.rows()
    if delay_s is None:
        return write_predictions(path, [(*row, 1) for row in truth])
    return write_predictions(path, [(*row, 1, row[3] + delay_s) for row in truth])


def test_a_submission_is_rescored_and_kept_apart(cli, boards, tmp_path):
    online = write_oracle(tmp_path / "online.json")
    offline = write_oracle(tmp_path / "offline.json", delay_s=None)
    copy_result(boards, "matr")
    copy_result(boards, "tridet")
    add = ["leaderboard", "add", "--dataset", "demo", "--folder", boards]
    added = cli(*add, "--name", NASTY, "--predictions", online, "--json").json
    assert added["budgeted_map_within"] == {"1": 0, "2": 0, "5": 100}
    cli(*add, "--name", NASTY, "--predictions", offline).assert_refused("already")
    assert cli(*add, "--name", "oracle", "--predictions", offline).code == 0
    sections = Path("boards/demo.md").read_text().partition(f"### {DETAILS}")[0].split("### ")[1:]
    names = ["matr", "tridet", "cmd", "oracle"]  # measured and submitted, each online and offline
    assert [[name for name in names if name in text] for text in sections] == [[name] for name in names]
    assert cli("leaderboard", "--check", "--folder", boards).code == 0
    Path("boards/demo.md").write_text("edited by hand")
    assert cli("leaderboard", "--check", "--folder", boards).code == 1


def test_a_refused_submission_leaves_nothing(cli, boards, tmp_path):
    early = write_oracle(tmp_path / "early.json", delay_s=-9999)
    outcome = cli("leaderboard", "add", "--dataset", "demo", "--folder", boards, "--name", "x", "--predictions", early)
    outcome.assert_refused(early, "cannot be true")
    assert not list(boards.iterdir())


def test_rows_are_ranked_by_the_budgeted_scores(boards):
    for method, budgeted, plain in (("matr", 1.0, 99.0), ("hat", 2.0, 3.0)):
        copy_result(boards, method, budgeted_map_within={"5": budgeted}, map_within={"5": plain}, average_map=plain)
    copy_result(boards, "tridet", budgeted_map=0.5, average_map=99.0)
    copy_result(boards, "actionformer", budgeted_map=0.7, average_map=3.0)
    ranked = entries.read_board(boards, "demo").entries
    assert [entry.name.split()[0] for entry in ranked] == ["hat", "matr", "actionformer", "tridet"]


def test_stale_results_are_shown_apart(cli, boards):
    copy_result(boards, "matr")
    copy_result(boards, "hat", config_hash="earlier")
    copy_result(boards, "matr", "thumos14-captions", config_hash="earlier")
    assert cli("leaderboard", "--folder", boards).code == 0
    assert rows_by_title(boards / "demo.md") == {
        "Measured here, online": ["matr (small)"],
        "Stale, measured with earlier settings, online": ["hat (small)"],
    }
    assert "hat (small), stale" in (boards / "demo.svg").read_text()
    assert "| measured, stale |" in (boards / "paper-tables.md").read_text()


def test_a_run_needs_every_fold_and_is_stale_if_one_is(boards):
    paths = [copy_result(boards, "hat", "gtea", f"fold-{fold}-seed-0.json") for fold in range(1, 5)]
    edit(paths[2], config_hash="earlier")
    [entry] = entries.read_board(boards, "gtea").entries
    assert entry.kind is entries.Kind.STALE
    paths[2].unlink()
    assert entries.read_board(boards, "gtea") == entries.Board(lacking_folds={"hat (small)"})


def test_a_table_never_mixes_ground_truths_or_protocol_versions(cli, boards):
    copy_result(boards, "matr")
    copy_result(boards, "mat")
    copy_result(boards, "hat", annotations_hash="other labels")
    as_version_1(copy_result(boards, "simon"))
    assert cli("leaderboard", "--folder", boards).code == 0
    tables = rows_by_title(boards / "demo.md")
    assert list(map(sorted, tables.values())) == [["mat (small)", "matr (small)"], ["hat (small)"], ["simon (small)"]]
    assert "default v1" in list(tables)[2] and "hat" not in (boards / "demo.svg").read_text()


def test_a_table_of_the_paper_never_mixes_them_either():
    record = store.read_run(store.LEADERBOARDS / "results/demo/small/matr/seed-0.json")
    odd_ones = {
        "matr-no-flag": record.updated(annotations_hash="other labels"),
        "matr-single-decoder": record.updated(protocol=record.protocol.updated(version=1)),
    }
    [one] = plan(load_table("2"), "demo")
    table = paper_table(one, lambda run: odd_ones.get(run.variant.name, record), lambda _: None)
    averages = {row[table.headers.index("measured average")] for row in table.rows}
    assert averages == {record.average_map, "other ground truth", "other protocol"}


def test_rescoring_updates_old_results_of_the_same_ground_truth(cli, boards):
    old = copy_result(boards, "matr")
    expected = store.read_record(old)["budgeted_map_within"]
    as_version_1(old)
    other = copy_result(boards, "hat", annotations_hash="other labels")
    untouched = other.read_bytes()
    outcome = cli("leaderboard", "--rescore", "--folder", boards)
    assert outcome.code == 1 and "Rescored 1 " in outcome.out and str(other) in outcome.err
    assert store.read_record(old)["budgeted_map_within"] == expected and other.read_bytes() == untouched


def test_a_lab_folder_holds_its_own_datasets_and_methods(cli, boards, own_dataset, tmp_path):
    oracle = write_oracle(tmp_path / "oracle.json", dataset=own_dataset)
    add = ["leaderboard", "add", "--folder", boards, "--dataset", own_dataset, "--predictions", oracle]
    edit(copy_result(boards, "matr"), method="our-plugin")
    record = cli(*add, "--name", "oracle", "--json").json
    page = boards / f"{record['dataset']}.md"
    assert list(rows_by_title(page).values()) == [["oracle"]]
    assert list(rows_by_title(boards / "demo.md").values()) == [["our-plugin (small)"]]
    assert "not comparable with published results" in (boards / "thumos14-captions.md").read_text()
    assert cli("leaderboard", "--rescore", "--dataset", own_dataset, "--folder", boards, "--json").json["rescored"] == 1

    backup = shutil.copy(page, boards / "backup.md")
    shutil.rmtree(boards / "submitted")
    assert cli("leaderboard", "--folder", boards, "--json").json["stale"] == [page.name]
    assert backup.exists() and not page.exists()


def test_the_default_folder_is_the_clones_and_never_a_wheels(tmp_path, monkeypatch):
    assert store.default_folder(writing=True) == store.LEADERBOARDS  # a checkout, used from elsewhere
    monkeypatch.setattr(store, "RESOURCES", Path(store.__file__).parents[1] / "_resources")
    assert store.default_folder(writing=True).resolve() == tmp_path / "leaderboards"
    for name in ("leaderboards", "docs"):
        (tmp_path / name).mkdir()
    (tmp_path / "leaderboards" / "published.csv").touch()
    for place in (tmp_path, tmp_path / "docs"):
        monkeypatch.chdir(place)
        assert store.default_folder(writing=False).resolve() == tmp_path / "leaderboards"
