"""The committed numbers can still be derived, and the code behind them has not drifted."""

import os

import pytest

from ontal_bench import run
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.files import MissingFiles
from ontal_bench.datasets.splits import load_test_annotations
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Task
from ontal_bench.registry.entries import find_method
from ontal_bench.results import store
from ontal_bench.results.protocols import load_protocol
from ontal_bench.results.scoring import Scorer
from ontal_bench.speed.timing import count_gflop_per_step
from ontal_bench.tables.entries import SOURCES
from ontal_bench.tables.plans import variant_of

SCORED = [found for source in SOURCES for found in store.results_in(store.LEADERBOARDS / source)]
SPLITS = sorted({(record.dataset, record.fold) for _, record in SCORED} | {("demo", None)}, key=str)
SCORES = (
    "map",
    "map_within",
    "budgeted_map",
    "budgeted_map_within",
    "mean_delay_s",
    "f1",
    "annotations_hash",
    "protocol",
)


@pytest.mark.parametrize(("dataset", "fold"), SPLITS)
def test_committed_results_follow_from_their_predictions(request, monkeypatch, tmp_path_factory, dataset, fold):
    monkeypatch.setenv("ONTAL_CACHE", str(tmp_path_factory.getbasetemp() / "shared-cache"))
    definition = find_dataset(dataset)
    try:
        annotations = load_test_annotations(
            definition, fold, None if dataset == "demo" else request.getfixturevalue("data_root")
        )
    except MissingFiles:
        pytest.skip(f"ONTAL_DATA lacks fold {fold} of {dataset}")
    scorer = Scorer(annotations, load_protocol(definition.protocol))
    records = [(path, record) for path, record in SCORED if (record.dataset, record.fold) == (dataset, fold)]
    assert records
    for path, record in records:
        rescored = store.rescore(path, scorer)
        assert rescored.model_dump(include=set(SCORES)) == record.model_dump(include=set(SCORES)), path


def test_the_leaderboards_are_not_stale(cli):
    assert cli("leaderboard", "--check", "--json").json["stale"] == []


def test_the_stored_results_leave_the_repository_under_35_mib():
    files = [path for path in store.LEADERBOARDS.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 29 * 2**20  # all else is under 6 MiB


def test_a_seeded_training_stays_within_a_point_of_its_committed_result():
    committed = store.read_record(store.LEADERBOARDS / "results/demo/small/oad-threshold/seed-0.json")
    [result] = run("oad-threshold", "demo", device="cpu")["folds"]
    assert committed["config_hash"] == variant_of("oad-threshold", "small", "demo", {}).config_hash
    assert result["average_map"] == pytest.approx(committed["average_map"], abs=1)


@pytest.mark.parametrize(("method", "gflop"), [("matr", 7.643), ("oat-osn", 4.015), ("commitnet", 0.006001)])
def test_operations_per_step_at_the_paper_size(method, gflop):
    entry = find_method(method)
    model = Model(entry.method(entry.preset_config("paper", "thumos14"), Task(4096, 20)), ["action"] * 20)
    assert count_gflop_per_step(model, 5) == pytest.approx(gflop, rel=1e-3)


@pytest.mark.skipif(not os.environ.get("ONTAL_MATR_CHECKPOINT"), reason="needs ONTAL_MATR_CHECKPOINT and THUMOS14")
def test_the_authors_checkpoint_gets_the_published_score(data_root, pytestconfig):
    checkpoint = pytestconfig.invocation_params.dir / os.environ["ONTAL_MATR_CHECKPOINT"]
    result = run("matr", "thumos14", checkpoint=checkpoint, data_root=data_root)
    assert result["average_map"] == pytest.approx(49.5, abs=0.3) and not result["modified"]
