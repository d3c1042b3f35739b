"""`tune`, and users' own tables."""

import csv
import json
from pathlib import Path

import pytest

from ontal_bench import Instance, Method, Stream, UserError, leaderboard, register, reproduce, run, tune
from ontal_bench.experiments.tuning import Trial, _best
from ontal_bench.methods.settings import MethodConfig, Settings
from ontal_bench.registry.catalog import listings
from ontal_bench.registry.entries import find_method
from ontal_bench.registry.search import SHARED_RANGES, search_space
from ontal_bench.tables.plans import load_table, plan


class Start(Settings):
    start: int = 17


class End(Settings):
    end: int = 11


class Guess(Method, Stream):
    """Finds the first instance of `own_dataset`, from step 10 to 20, if its settings say so."""

    class Config(MethodConfig):
        model: Start = Start()
        decoding: End = End()

    def stages(self, data):
        yield from ()

    def open_stream(self, rate_hz):
        self.step = 0
        return self

    def push(self, feature):
        self.step += 1
        return [Instance(0, self.config.model.start, self.config.decoding.end, 1)] if self.step == 20 else []

    def finish(self):
        return []


@pytest.fixture
def guess(registry, tmp_path, monkeypatch):
    (tmp_path / "presets").mkdir()
    (tmp_path / "presets" / "small.yaml").write_text("model: {start: 17}")
    (tmp_path / "presets" / "search.yaml").write_text("model: {start: [10, 16]}\ndecoding: {end: [20]}")
    monkeypatch.setattr(Guess, "preset_folder", tmp_path / "presets")
    register("guess")(Guess)


def test_tuning_finds_the_best_settings_without_the_test_videos(guess, cli, own_dataset):
    hidden = {name: (own_dataset / "features" / name).rename(name) for name in ("v6.npy", "v7.npy")}
    best = cli("tune", "--method", "guess", "--dataset", own_dataset, "--trials", 4, "--out", "tuned", "--json").json
    assert (best["settings"]["model.start"], best["settings"]["decoding.end"]) == (10, 20)
    assert (best["untuned_ranking_map"], best["ranking_map"]) == (0, 50)
    assert best == json.loads(Path("tuned/best.json").read_text()) and best["trials"][0]["settings"].keys() <= {
        "decoding.end"
    }
    assert len(list(csv.DictReader(Path("tuned/trials.csv").read_text().splitlines()))) == 4

    for name, path in hidden.items():
        path.rename(own_dataset / "features" / name)
    assert run("guess", own_dataset, settings="tuned/best.json")["average_map"] == 50
    assert run("guess", own_dataset, settings="tuned/best.json", changes={"model.start": 19})["average_map"] == 0


def test_a_longer_search_goes_on_from_a_shorter_one(guess, own_dataset, capsys):
    short = tune("guess", own_dataset, "tuned", trials=2)
    capsys.readouterr()
    assert tune("guess", own_dataset, "tuned", trials=3)["trials"][:2] == short["trials"]
    assert capsys.readouterr().err.count("Training guess") == 1


def test_of_near_ties_the_one_with_fewer_detections_wins():
    scores = [(50, 9), (49.9, 2), (49, 1)]
    assert _best([Trial(n, {}, score, 0, count) for n, (score, count) in enumerate(scores)]).number == 1


@pytest.mark.parametrize("method", [listing.name for listing in listings()])
def test_every_search_space_is_valid_and_has_the_shared_ranges(method):
    entry = find_method(method)
    space, preset = search_space(entry), entry.preset("small", "")
    assert space.items() > SHARED_RANGES.items()
    for key, one in space.items():
        for value in one.choices or [one.low, one.high]:
            preset.changed({key: value})


def test_a_users_table_runs_its_grid(guess, cli, own_dataset):
    Path("mine.yaml").write_text(
        "title: Starts\nseeds: 2\nrows:\n"
        "  - {name: g, method: guess, changes: {decoding.end: 20}, grid: {model.start: [10, 19]}}\n"
    )
    [one] = plan(load_table("mine.yaml"), str(own_dataset))
    assert [(row.name, len(runs)) for row, runs in one.rows] == [("g; model.start 10", 2), ("g; model.start 19", 2)]
    outcome = cli("reproduce", "--table", "mine.yaml", "--dataset", own_dataset, "--format", "csv")
    assert [float(row["measured average"]) for row in csv.DictReader(outcome.out.splitlines())] == [50, 0]
    [table] = reproduce(Path("mine.yaml"), own_dataset)["tables"]
    assert [row[0] for row in table["rows"]] == ["g; model.start 10", "g; model.start 19"]
    assert leaderboard("runs")["stale"] and not leaderboard("runs", check=True)["stale"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rows: [{name: a, method: matr, chnages: {}}]", "chnages is not a setting"),
        ("rows: [{name: a}]", "needs a `method`"),
        ("rows: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("rows: [{name: a, method: matr}]", "--dataset"),
    ],
)
def test_a_bad_table_gets_a_message(text, cause):
    Path("mine.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        plan(load_table("mine.yaml"))
    assert not Path("ran").exists()
