"""Stored results open whole, damaged ones are refused, and a folder's own rules follow its results."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import TINY_MATR, write_predictions

from ontal_bench import UserError, evaluate, run
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_test_annotations
from ontal_bench.results import store
from ontal_bench.tables import leaderboard
from ontal_bench.tables.plans import variant_of

STORED = Path(__file__).parent / "stored_by_0_1_0" / "run" / "test" / "seed-0"
RULES = {"tiou": [0.1, 0.25], "deadlines_s": [0.5, 3, 10], "ranking_deadline_s": 3}


def test_a_record_is_written_back_key_for_key():
    stored = store.read_record(STORED / "result.json")
    result = store.read_run(STORED / "result.json")
    assert json.dumps(result.to_json(), sort_keys=True) == json.dumps(stored, sort_keys=True)
    assert result.is_online and result.ranking_map == stored["map_within"]["5"]
    assert result.updated(later_key=[1]).to_json() == stored | {"later_key": [1]}


@pytest.mark.parametrize(
    "damage", [{"map": [1.0]}, {"f1": "high"}, {"protocol": {}}, {"map_within": {"1": 0}}, {"config": {}}], ids=str
)
def test_a_damaged_record_is_refused(cli, damage):
    path = Path(shutil.copytree(STORED, "old"), "result.json")
    path.write_text(json.dumps(store.read_record(path) | damage))
    with pytest.raises(UserError, match="damaged"):
        store.read_result(path)
    cli("report", "old").assert_refused(path)


def test_a_folders_own_rules_follow_its_results(cli, own_dataset, monkeypatch):
    (own_dataset / "protocol.json").write_text(json.dumps(RULES))
    [result] = run("matr", own_dataset, changes=TINY_MATR, device="cpu")["folds"]
    predictions = Path(result["folder"], "predictions.json")
    assert result["tiou"] == RULES["tiou"] and result["protocol"]["deadlines_s"] == RULES["deadlines_s"]

    monkeypatch.setattr(leaderboard, "table_names", list)
    board = ["--dataset", own_dataset, "--folder", "boards", "--json"]
    added = cli("leaderboard", "add", "--name", "x", "--predictions", predictions, *board).json
    assert cli("leaderboard", "--rescore", *board).json["rescored"] == 1
    places = (own_dataset, own_dataset / "annotations.json", predictions.parent)
    for again in (added, store.read_record(Path(added["path"])), *(evaluate(one, predictions) for one in places)):
        assert all(again[key] == result[key] for key in ("tiou", "map", "budgeted_map_within", "protocol"))
    assert evaluate(own_dataset, predictions, protocol="default")["tiou"] == [0.3, 0.4, 0.5, 0.6, 0.7]

    assert cli("report", result["folder"]).code == 0
    assert "@0.25" in Path("report.html").read_text() and "ithin 3 s" in Path("report.html").read_text()


def test_a_submission_shows_its_files_warnings_and_takes_a_label_column(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(leaderboard, "table_names", list)
    truth = load_test_annotations(find_dataset("demo"), None).instances.rows()
    lines = [f"{video},{label},{start},{end},1,{end}" for video, label, start, end in truth]
    Path("found.csv").write_text("\n".join(["video,guess,start,end,score,moment", *lines]))
    add = ["leaderboard", "add", "--dataset", "demo", "--folder", "boards", "--name", "x", "--label-column", "guess"]
    cli(*add, "--predictions", write_predictions(tmp_path / "plain.json", [(*truth[0], 1)])).assert_refused("guess")
    outcome = cli(*add, "--predictions", "found.csv", "--json")
    assert outcome.json["average_map"] == 100 and "moment" in outcome.err


def test_a_long_variant_name_keeps_its_start_and_stays_distinct():
    config = variant_of("matr", "small", "demo", {}).config
    many = TINY_MATR | {f"loss.{term}_weight": 0.123456789 for term in ("region", "offset", "diou")}
    rates = (config.training.learning_rate * 2, config.training.learning_rate * 3)
    names = {variant_of("matr", "small", "demo", many | {"training.learning_rate": rate}).name for rate in rates}
    assert len(names) == 2 and all(len(name) == 255 and name.startswith("matr+loss.diou_weight=") for name in names)
