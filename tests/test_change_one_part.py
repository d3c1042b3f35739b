"""The examples of docs/change-one-part.md, as they stand but on a tiny model and dataset."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_MATR, write_dataset
from matr_helpers import fast_outputs, plain_outputs
from safetensors.torch import load_file
from torch import nn

import ontal_bench
from ontal_bench import load_model, register, run
from ontal_bench.models.matr import Matr
from ontal_bench.training.updater import seed_everything

PAGE = Path(__file__).parents[1] / "docs" / "change-one-part.md"
EXAMPLES = {
    re.search(r'register\("(.+)"\)', code)[1]: code
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
}
TINY = TINY_MATR | {"decoding.score_threshold": 0}


def run_tiny(name):
    """The folder of a run."""
    if not Path("mine").exists():
        write_dataset(Path("mine"))
    run(name, "mine", changes=TINY, out=name, device="cpu")
    return Path(name) / "test" / "seed-0"


@pytest.fixture
def run_example(registry, monkeypatch):
    def run_it(name):
        folders = []
        monkeypatch.setattr(ontal_bench, "run", lambda name, *_, **__: folders.append(run_tiny(name)), raising=False)
        Path("example.py").write_text(EXAMPLES[name])
        runpy.run_path("example.py", run_name="__main__")
        return folders[0]

    return run_it


def weights(folder):
    return load_file(folder / "weights.safetensors")


def emissions(model):
    stream = model.open_stream()
    return stream.replay(np.load("mine/features/v7.npy")) + stream.finish()


def test_every_example_is_tested_and_short():
    assert list(EXAMPLES) == ["matr-summary", "matr-forgetful", "matr-cosine", "matr-smooth"]
    assert max(len([line for line in code.splitlines() if line]) for code in EXAMPLES.values()) <= 20


@pytest.mark.parametrize(
    ("name", "weight"),
    [("matr-summary", "network.memory_module.embed.0.weight"), ("matr-cosine", "network.heads.classes.vectors")],
)
def test_a_new_module_is_trained_and_streamed(run_example, name, weight):
    folder = run_example(name)
    model = load_model(folder, device="cpu")
    assert model.method.config.training.sampling == "shuffled"  # from MATR's preset
    trained = model.method.get_parameter(weight)
    seed_everything(0, 0)
    initial = type(model.method)(model.method.config, model.method.task).get_parameter(weight)
    assert 0 < (trained - initial).abs().max() < 0.01  # three small steps away

    before = emissions(model)
    with torch.no_grad():
        trained.neg_()
    assert before and emissions(model) != before


def test_a_new_queue_is_used_in_training_and_in_both_streams(run_example):
    folder = run_example("matr-forgetful")
    assert not torch.equal(
        weights(folder)["method.network.queries"], weights(run_tiny("matr"))["method.network.queries"]
    )

    method = load_model(folder, device="cpu").method.double()
    features = torch.randn(100, 6, generator=torch.manual_seed(0)).double()
    with torch.no_grad():  # so that about half the flags are set
        method.network.flag_head[2].bias -= plain_outputs(method, features).flag_logit.quantile(0.503)
    expected = plain_outputs(method, features)
    torch.testing.assert_close(fast_outputs(method, features), expected)
    method.new_queue = lambda: Matr.new_queue(method)
    assert not torch.allclose(plain_outputs(method, features).start_offsets, expected.start_offsets)


def test_a_new_loss_is_what_training_minimises(run_example):
    folders = [run_example("matr-smooth"), run_tiny("matr")]
    ours, theirs = (weights(folder)["method.network.heads.classes.2.weight"] for folder in folders)
    assert not torch.equal(ours, theirs)


def test_a_loss_can_have_weights_of_its_own(registry):
    @register("matr-weighted")
    class Weighted(Matr):
        def __init__(self, config, task):
            super().__init__(config, task)
            self.gain = nn.Parameter(torch.ones(()))

        def loss_terms(self, outputs, targets):
            return super().loss_terms(outputs, targets) | {"own": (self.gain - 2) ** 2}

    folder = run_tiny("matr-weighted")
    assert weights(folder)["method.gain"] > 1
    assert (folder / "losses-detector.csv").read_text().splitlines()[0].endswith(",own")
