"""The contract that every registered method keeps."""

from pathlib import Path

import pytest
import torch
from helpers import shortened
from safetensors.torch import load_file

from ontal_bench import audit, run
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.methods.interface import Task
from ontal_bench.registry.catalog import BUILT_IN, listings
from ontal_bench.registry.entries import find_method
from ontal_bench.training import loop

METHODS = [listing.name for listing in listings() if listing.package == BUILT_IN]
ONLINE = [name for name in METHODS if not find_method(name).offline]
DISTINCT = [name for name in METHODS if not name.startswith(("matr-", "oat-naive", "oat-online"))]
# Method, THUMOS14 feature release, module, parameters. The cards explain each difference from its source.
PAPER_SIZES = [
    ("matr", "thumos14", "network", 159_677_481),
    ("oat-osn", "thumos14", "network", 92_432_407),
    ("oat-osn", "thumos14", "osn", 8_449),
    ("hat", "thumos14", "network", 248_142_124),
    ("simon", "thumos14", "frames", 3_829_524),
    ("cag-qil", "thumos14", "agent", 8_110),
    ("testra", "thumos14-testra", "frames", 58_881_045),
    ("mat", "thumos14-testra", "frames", 107_258_901),
    ("actionswitch", "thumos14", "switches", 114_391_852),
    ("actionformer", "thumos14-actionformer", "network", 29_251_612),
    ("tridet", "thumos14-actionformer", "network", 15_989_604),
]


def build(method, preset, dataset):
    entry, sizes = find_method(method), find_dataset(dataset)
    with torch.device("meta"):
        return entry.method(entry.preset_config(preset, dataset), Task(sizes.feature_width, sizes.num_classes))


@pytest.mark.parametrize(("method", "dataset", "module", "parameters"), PAPER_SIZES)
def test_paper_sizes(method, dataset, module, parameters):
    assert sum(p.numel() for p in build(method, "paper", dataset).get_submodule(module).parameters()) == parameters


@pytest.mark.parametrize("method", METHODS)
def test_every_preset_is_valid_on_every_dataset_and_has_a_card(method):
    entry = find_method(method)
    assert entry.presets == ["paper", "small"] and (entry.preset_folder / "README.md").is_file()
    for dataset in dataset_names():
        assert entry.preset_config(find_dataset(dataset).default_preset, dataset).training.batch_size > 0


@pytest.mark.parametrize("method", ONLINE)
def test_passes_the_audit(method, device):
    outcome = audit(method, updates=60, long_steps=4096, device=device)
    assert outcome["passed"], [check for check in outcome["checks"] if not check["passed"]]


@pytest.mark.parametrize("method", DISTINCT)
def test_trains_and_streams_in_bfloat16(method, own_dataset, device):
    [result] = run(method, own_dataset, changes=shortened(method, updates=12), precision="bf16", device=device)["folds"]
    assert result["training"]["precision"] == result["streaming"]["precision"] == "bf16"


@pytest.mark.parametrize("method", DISTINCT)
def test_cuda_graphs_change_no_result(method, own_dataset, monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    for graphs in "01":
        monkeypatch.setenv("ONTAL_CUDA_GRAPHS", graphs)
        run(method, own_dataset, changes=shortened(method, updates=40), device="cuda", out=graphs)
    torch.testing.assert_close(*(load_file(f"{graphs}/test/seed-0/weights.safetensors") for graphs in "01"))


@pytest.mark.parametrize("method", DISTINCT)
def test_training_resumes_exactly_from_any_stage(method, own_dataset, monkeypatch, device):
    """Interrupted after every few updates, a run ends with the weights and losses of one left alone."""
    options = {"changes": shortened(method, updates=6), "device": device}
    monkeypatch.setattr(loop, "LOG_EVERY_UPDATES", 2)
    run(method, own_dataset, out="alone", **options)

    def interrupting(log, updates_done, learning_rate):
        write(log, updates_done, learning_rate)
        if (log.path, updates_done) not in interrupted:
            interrupted.add((log.path, updates_done))
            raise KeyboardInterrupt

    write, interrupted = loop.LossLog.write, set()
    monkeypatch.setattr(loop.LossLog, "write", interrupting)
    monkeypatch.setattr(loop, "MIN_SAVE_INTERVAL_S", 0)
    monkeypatch.setattr(loop, "MAX_SHARE_SPENT_SAVING", float("inf"))
    for _ in range(3 * len(options["changes"])):
        with pytest.raises(KeyboardInterrupt):
            run(method, own_dataset, out="interrupted", **options)
    run(method, own_dataset, out="interrupted", **options)
    for path in [*Path("alone").rglob("losses-*.csv"), *Path("alone").rglob("predictions.json")]:
        assert path.read_text() == ("interrupted" / path.relative_to("alone")).read_text()
