"""Intervals and verdicts on the leaderboards, the overall page, and the README's table."""

import json
from pathlib import Path

import numpy as np
import pytest
from comparison_simulation import WORLDS
from interval_simulation import coverage

from ontal_bench import leaderboard
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import folds_of, load_test_annotations
from ontal_bench.files.predictions import read_predictions
from ontal_bench.files.segments import Detections
from ontal_bench.results import store
from ontal_bench.results.evidence import evidence_of
from ontal_bench.results.protocols import load_protocol
from ontal_bench.results.scoring import Scorer
from ontal_bench.tables import entries, readme
from ontal_bench.tables import leaderboard as pages
from ontal_bench.tables.overall import RANKED_DATASETS
from ontal_bench.tables.plans import variant_of
from ontal_bench.tables.uncertainty import Estimate, Measured, mean_over_datasets

DEMO = store.LEADERBOARDS / "results/demo/small"
VIDEO_NOISE = np.random.default_rng(0).normal(0, 2, 300)  # it is the same for all methods


@pytest.fixture
def boards(monkeypatch):
    """An empty leaderboards folder, without the paper's tables, and with plots that are quick to draw."""
    monkeypatch.setattr(pages, "table_names", list)
    monkeypatch.setattr(pages, "plot_trade_offs", lambda entries, name, path: path.touch())
    Path("boards").mkdir()
    return Path("boards")


def result(method, score, dataset="demo", seed=0, fold=None):
    """With a ranking score of `score`. Videos suit one method more than another by about half a point."""
    is_online = method != "tridet"
    record = store.read_run(DEMO / ("matr" if is_online else "tridet") / "seed-0.json")
    own_noise = np.random.default_rng([len(method), seed, fold or 0]).normal(0, 0.5, 300)
    curve = [[0, 0], [5, score]] if is_online else []
    return record.updated(
        method=method,
        dataset=dataset,
        seed=seed,
        fold=fold,
        config=record.config | {"model": {"name": method}},
        config_hash=variant_of(method, "small", dataset, {}).config_hash,
        budgeted_map=score,
        budgeted_map_within={"1": score / 2, "5": score} if is_online else None,
        evidence={"videos": 50, "draws_hash": "a", "draws": list(score + VIDEO_NOISE + own_noise), "curve": curve},
    )


def write(boards, method, score, dataset="demo", seed=0):
    for fold in folds_of(find_dataset(dataset), None):
        path = boards / "results" / dataset / "small" / method / f"fold-{fold}-seed-{seed}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result(method, 99 if fold == 1 else score, dataset, seed, fold).to_json()))


def first_table(text):
    """Each row's cells by header, under the row's name."""
    lines = next(part for part in text.split("\n\n") if part.startswith("|")).splitlines()
    headers, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(headers, row, strict=True)) for row in rows}


def test_a_fresh_seed_lands_within_its_interval_in_simulation():
    one_seed, _, three_seeds = coverage(WORLDS["mostly videos"], trials=40)
    assert min(one_seed, three_seeds) >= 90
    assert coverage(WORLDS["mostly seeds"], trials=40)[-1] >= 85


def test_the_interval_holds_the_noise_of_videos_and_of_seeds():
    def margin(scores):
        return Measured.of([result("matr", score, seed=seed) for seed, score in enumerate(scores)]).score.margin

    assert margin([50, 50, 50]) == pytest.approx(2 * 2, rel=0.1)
    assert margin([50]) == pytest.approx(2 * 2 * 2**0.5, rel=0.1)
    assert margin([45, 50, 55]) == pytest.approx(4.303 * 5 * (1 + 1 / 3) ** 0.5, rel=0.01)  # Student's, by hand


def test_verdicts_are_paired_and_unequal_tuning_is_said(boards, monkeypatch):
    monkeypatch.setattr(entries, "tuning_trials", lambda method, *_: 8 if method.name == "matr" else 0)
    for method, score in (("matr", 50), ("hat", 49.5), ("simon", 47)):
        write(boards, method, score)
    leaderboard(boards)
    page = (boards / "demo.md").read_text()
    rows = list(first_table(page).values())
    assert [row["Against leader"] for row in rows] == ["leader", "level", "behind"]  # though all intervals overlap
    assert [(row["Tuning trials"], row["Within 1 s"]) for row in rows] == [("8", "25.0"), ("0", "24.8"), ("0", "23.5")]
    assert "Tuning is unequal" in page


def test_other_draws_of_videos_are_never_paired():
    ours = result("matr", 50)
    theirs = result("hat", 40)
    theirs = theirs.updated(evidence=theirs.evidence | {"draws_hash": "b"})
    assert Measured.of([ours]).less(Measured.of([theirs])) == Estimate(10, None)


def test_datasets_with_the_same_videos_are_not_independent():
    assert mean_over_datasets({"gtea": Estimate(10, 3), "hapt": Estimate(20, 4)}) == (15, 2.5)
    shared = {"thumos14-captions": Estimate(10, 3), "multithumos-captions": Estimate(20, 4)}
    assert mean_over_datasets(shared) == (15, 3.5)


def test_the_overall_page_ranks_only_methods_with_every_dataset(boards):
    for number, dataset in enumerate(RANKED_DATASETS):
        write(boards, "matr", 40 + number, dataset)
        write(boards, "tridet", 50 + number, dataset)
    write(boards, "hat", 90, "hapt")
    write(boards, "matr", 1, "thumos14-actionness")
    leaderboard(boards)
    page = (boards / "overall.md").read_text()
    rows = first_table(page)
    assert [(name, row["Overall"], row["hapt"]) for name, row in rows.items()] == [
        ("matr", "42.0", "44.0"),
        ("hat", "", "90.0"),
    ]
    assert first_table(page.partition("cost of being online")[2])["Overall"]["Cost"] == "10.0"
    assert "best offline" in (boards / "overall.svg").read_text()


def test_the_readme_is_written_only_between_the_marks_of_its_folder(boards, monkeypatch):
    monkeypatch.setattr(pages, "plot_deadlines", lambda everyone, path: path.touch())
    write(boards, "matr", 40, "thumos14-captions")
    path = Path("README.md")
    other_marks = f"{readme.start_mark(Path('leaderboards'))}\n{readme.END_MARK}\n"
    for text in ("Mine\n", other_marks, readme.start_mark(boards)):
        path.write_text(text)
        assert "../README.md" not in leaderboard(boards)["stale"] and path.read_text() == text

    path.write_text(f"Before\n{readme.start_mark(boards)}\n{readme.END_MARK}\nAfter\n")
    assert leaderboard(boards, check=True)["stale"] == leaderboard(boards)["stale"] == ["../README.md"]
    text = path.read_text(encoding="utf-8")
    assert text.startswith("Before\n") and text.endswith("\nAfter\n") and "| matr | 40.0 ± " in text
    assert not leaderboard(boards, check=True)["stale"]


def test_rescoring_completes_a_result_without_draws(boards):
    stored = store.read_record(DEMO / "matr/seed-0.json")
    path = boards / "results/demo/small/matr/seed-0.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({key: value for key, value in stored.items() if key not in ("evidence", "ranking_map")}))
    store.predictions_path(path).write_bytes((DEMO / "matr/seed-0.json.xz").read_bytes())
    leaderboard(boards)
    assert "--rescore" in (boards / "demo.md").read_text()

    leaderboard(boards, rescore=True)
    assert " to " in first_table((boards / "demo.md").read_text())["matr (small)"]["95% interval"]
    record = store.read_run(path)
    assert record.to_json()["ranking_map"] == stored["budgeted_map_within"]["5"]
    assert dict(evidence_of(record).curve)[5] == pytest.approx(record.ranking_map, abs=0.01)
    assert np.mean(evidence_of(record).draws) == pytest.approx(record.ranking_map, abs=1)


@pytest.mark.parametrize(("score_step", "is_rounded"), [(0.4, True), (1e-7, False)])
def test_a_large_log_is_rounded_only_if_that_keeps_its_scores(score_step, is_rounded):
    annotations = load_test_annotations(find_dataset("demo"), None)
    truth = list(annotations.instances.rows())
    hits = [(video, label, start + 1e-4, end, 0.5 + score_step) for video, label, start, end in truth]
    misses = [(video, label, start, start + 0.01, 0.5) for video, label, start, _ in truth for _ in range(12)]
    scorer = Scorer(annotations, load_protocol("default"))
    kept = store.keep(Path("kept.json"), result("tridet", 0), Detections.from_rows(hits + misses).offline(), scorer)
    starts_s = read_predictions(Path("kept.json.xz")).start_s
    assert kept.average_map == pytest.approx(100) and (starts_s == starts_s.round(2)).all() == is_rounded
