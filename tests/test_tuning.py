"""`tune`, and users' own tables."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from ontal_bench import Instance, Method, Stream, UserError, leaderboard, register, reproduce, run, tune
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.experiments import trials
from ontal_bench.experiments.adopting import table_path
from ontal_bench.experiments.fitting import untrained_model
from ontal_bench.experiments.network_cache import NetworkCache
from ontal_bench.experiments.proposals import Proposer
from ontal_bench.experiments.trials import Trial, best_of
from ontal_bench.harness.detection import detect
from ontal_bench.methods.settings import MethodConfig, Settings
from ontal_bench.registry import catalog
from ontal_bench.registry.catalog import listings
from ontal_bench.registry.entries import find_method
from ontal_bench.registry.search import SHARED_RANGES, SIZES, as_settings, search_space
from ontal_bench.registry.tuned import Tuned, read_section, section_path, write_section
from ontal_bench.results.store import LEADERBOARDS
from ontal_bench.storage import flatten
from ontal_bench.tables.plans import load_table, plan

TUNED_DATASETS = ("thumos14-captions", "50salads", "gtea")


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
    (tmp_path / "presets" / "search.yaml").write_text("model: {start: [10, 16]}\ndecoding: {end: [11, 20]}")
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


def test_each_decoding_is_streamed_once_and_never_the_presets_own(guess, own_dataset, monkeypatch):
    ends = []
    monkeypatch.setattr(
        trials, "detect", lambda model, videos: ends.append(model.method.config.decoding.end) or detect(model, videos)
    )
    assert tune("guess", own_dataset, "tuned", trials=1) == tune("guess", own_dataset, "tuned", trials=1)
    assert ends == [20]


@pytest.mark.parametrize("method", ["oat-osn", "hat", "simon", "testra", "mat", "cmert"])
def test_cached_network_outputs_change_no_detection(method, own_dataset):
    entry = find_method(method)
    split = load_split(find_dataset(own_dataset))
    preset = entry.preset("small", "")
    decoding = {key: one.choices for key, one in search_space(entry).items() if key.startswith("decoding.")}
    cache = NetworkCache()
    found = []
    for place in (-1, 0):
        config = preset.changed({key: choices[place] for key, choices in decoding.items()}).config
        model = untrained_model(entry, config, split, seed=0).eval()
        plain = list(detect(model, split.test[:1]).rows())
        cache.serve(model)
        assert list(detect(model, split.test[:1]).rows()) == plain
        found += plain
    assert found


def test_an_adopted_winner_is_the_preset_and_the_search_still_starts_untuned(guess, cli, own_dataset):
    Path("leaderboards").mkdir()
    arguments = ("tune", "--method", "guess", "--dataset", own_dataset, "--trials", 3, "--json")
    best = cli(*arguments, "--out", "first", "--adopt").json
    result = run("guess", own_dataset)
    assert result["average_map"] == 50 and not result["modified"]
    assert not run("guess", own_dataset, settings="first/best.json")["modified"]
    assert cli(*arguments, "--out", "again").json["trials"] == best["trials"]
    assert_section_is_its_tables_winner(Path(best["adopted"][0]), Path("leaderboards"))

    tune("guess", own_dataset, "short", trials=1)  # the untuned model wins, and its file must say so
    assert run("guess", own_dataset, settings="short/best.json")["folds"][0]["config"]["model"]["start"] == 17


def assert_section_is_its_tables_winner(path, leaderboards):
    section = read_section(path)
    rows = list(csv.DictReader(table_path(leaderboards, section.method, section.dataset).read_text().splitlines()))
    scores = ("ranking_map", "highest_ranking_map", "detections_per_instance")
    winner = best_of(
        [
            Trial(
                int(row["number"]),
                {key: value for key, value in row.items() if "." in key and value},
                **{name: float(row[name]) for name in scores},
            )
            for row in rows
            if not row["failure"]
        ]
    )
    assert (section.trials, section.trial) == (len(rows), winner.number)
    assert {key: str(value) for key, value in section.settings.items()} == winner.settings


def test_each_committed_section_is_the_winner_of_its_table():
    sections = sorted(catalog.FOLDER.glob("*/tuned/*.yaml"))
    tables = [path for path in LEADERBOARDS.glob("tuning/*/*.csv") if (catalog.FOLDER / path.stem).is_dir()]
    assert len(sections) == len(tables)
    for path in sections:
        section = read_section(path)
        assert path == find_method(section.method).tuned_path(section.dataset) and section.dataset in TUNED_DATASETS
        assert_section_is_its_tables_winner(path, LEADERBOARDS)
        find_method(section.method).preset("small", section.dataset)


def test_who_takes_whose_winners(registry, monkeypatch):
    shutil.copytree(catalog.FOLDER, "methods", ignore=shutil.ignore_patterns("tuned"))
    monkeypatch.setattr(catalog, "FOLDER", Path("methods").resolve())
    register("my-matr")(type("MyMatr", (find_method("matr").method,), {}))
    search = {"dataset": "thumos14-captions", "tuned_on": "validation", "seed": 0, "trials": 8, "trial": 1}
    for method in ("matr", "oat-osn", "p-gcn"):
        winner = Tuned(method=method, settings={"data.blend": 0.77}, **search)
        write_section(section_path(catalog.FOLDER / method, method, winner.dataset), winner)

    def is_tuned(method, dataset="thumos14-captions", preset="small"):
        return find_method(method).preset_config(preset, dataset).data.blend == 0.77

    assert all(map(is_tuned, ["matr", "matr-no-flag", "my-matr", "oat-osn", "p-gcn"]))
    assert not any(map(is_tuned, ["hat", "oat-naive", "oat-online-nms", "contextloc"]))
    assert is_tuned("matr", "multithumos-captions")
    assert not is_tuned("matr", "hapt") and not is_tuned("matr", preset="paper")
    assert find_method("g-tad").preset_config("small", "multithumos-captions").classifier.scope == "video"


@pytest.mark.parametrize("dataset", TUNED_DATASETS)
def test_the_ablations_are_matr_with_one_change(dataset):
    plain = flatten(find_method("matr").preset_config("small", dataset).model_dump())
    for method in ("matr-no-flag", "matr-no-memory", "matr-single-decoder"):
        changed = flatten(find_method(method).preset_config("small", dataset).model_dump())
        assert sum(changed[key] != value for key, value in plain.items()) == 1


@pytest.mark.parametrize(
    ("method", "dataset", "options", "cause"),
    [
        ("matr", "hapt", {}, "out of the box"),
        ("matr", "multithumos-captions", {}, "Tune on that dataset"),
        ("matr", "gtea", {"preset": "paper"}, "Only the small preset"),
        ("matr", "gtea", {"max_core_s": 9}, "machine's speed"),
        ("matr-no-flag", "gtea", {}, "no settings of its own"),
    ],
)
def test_adopting_is_refused_before_any_training(method, dataset, options, cause):
    with pytest.raises(UserError, match=cause):
        tune(method, dataset, "tuned", adopt=True, **options)
    assert not Path("tuned").exists()


def test_of_near_ties_the_one_with_fewer_detections_wins():
    scores = [(50, 9), (49.9, 2), (49, 1)]
    assert best_of([Trial(n, {}, score, 0, count) for n, (score, count) in enumerate(scores)]).number == 1


def test_near_ties_do_not_add_up():
    gave_way = Trial(0, {}, 49.85, 0, 5, highest_ranking_map=50)
    assert best_of([gave_way, Trial(1, {}, 49.7, 0, 1, highest_ranking_map=49.7)]) == gave_way


def first_round(method):
    space = search_space(find_method(method), "gtea")
    proposer = Proposer({key: one for key, one in space.items() if not key.startswith("decoding.")}, seed=0)
    return [proposer.ask(number) for number in range(8)]


def test_methods_try_the_same_shared_values_and_the_oat_methods_the_same_trainings():
    oat = first_round("oat-osn")
    assert oat == first_round("oat-naive") == first_round("oat-online-nms")
    for ours, theirs in zip(oat[1:], first_round("tridet")[1:], strict=True):
        assert [ours[key] for key in SHARED_RANGES] == [theirs[key] for key in SHARED_RANGES]


@pytest.mark.parametrize("method", [listing.name for listing in listings()])
def test_every_search_space_is_valid_and_has_the_shared_ranges(method):
    entry = find_method(method)
    space = search_space(entry, "thumos14-captions")
    preset = entry.untuned_preset("small", "thumos14-captions")
    assert space.items() > SHARED_RANGES.items()
    assert SIZES not in space or len(space[SIZES].choices) <= 7  # so that the first round tries each
    for key, one in space.items():
        for value in one.choices or [one.low, one.high]:
            preset.changed(as_settings(key, value))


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
