"""The training loop, and what a method derives from its weights."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from ontal_bench import Method, Stage, load_model
from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.settings import MethodConfig, Optimization
from ontal_bench.training import updater as updater_module
from ontal_bench.training.adam import Adam
from ontal_bench.training.loss_log import LossLog
from ontal_bench.training.muon import Muon
from ontal_bench.training.updater import Updater

STORED = Path(__file__).parent / "stored_by_0_1_0"


class Scale(Method):
    def __init__(self):
        super().__init__(MethodConfig(), Task(1, 1))
        self.weight = nn.Parameter(torch.ones(()))
        self.register_buffer("offset", torch.zeros(()))

    def losses(self, target):
        return {"error": (self.weight - target) ** 2}

    stages = open_stream = None


def trained(losses_of, device="cpu", updates=12):
    """The loss of each update. There are enough of them for a GPU to record a graph."""
    method = Scale().to(device)
    updater = Updater(Stage("", method, Optimization(updates=updates, learning_rate=0.1), 1, losses_of(method)))
    return [float(updater(update, None)["loss"]) for update in range(updates)]


@pytest.mark.parametrize("with_inputs", [True, False])
def test_each_update_uses_its_own_deferred_function(device, with_inputs):
    inputs = [torch.zeros((), device=device)] if with_inputs else []
    direct = trained(lambda method: lambda update, rng: method.losses(update), device)
    deferred = trained(lambda method: lambda update, rng: Deferred(lambda *_: method.losses(update), inputs), device)
    assert deferred == direct


def test_a_bound_method_keeps_its_cuda_graph(monkeypatch):
    made = []
    graphed = updater_module.Graphed
    monkeypatch.setattr(updater_module, "Graphed", lambda *args, **kw: made.append(1) or graphed(*args, **kw))
    trained(lambda method: lambda update, rng: Deferred(method.losses, [torch.tensor(update)]))
    assert len(made) == 1


def test_terms_that_come_and_go_stay_in_their_columns():
    log = LossLog(Path("losses.csv"), keep_bytes=0, writes=True)
    rows = [[{"loss": 2, "a": 2}, {"loss": 4, "b": 4}], [{"loss": 6, "c": 1, "b": 5}]]
    for number, updates in enumerate(rows):
        for terms in updates:
            log.add({name: torch.tensor(float(value)) for name, value in terms.items()})
        log.write(number, learning_rate=1)
    written = [row[2:] for row in csv.reader(log.path.read_text().splitlines())]
    assert written == [["loss", "a", "b"], ["3", "1", "2"], ["6", "0", "5"]]


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("name", ["weight", "offset"])
def test_what_is_derived_is_kept_until_a_weight_changes(inference, name):
    with torch.inference_mode(inference), torch.no_grad():
        method = Scale()
        first = method.derived("key", object)
        assert method.derived("key", object) is first
        getattr(method, name).add_(1)
        assert method.derived("key", object) is not first


@pytest.mark.parametrize(
    "folder", [STORED / "run" / "test" / "seed-0", *sorted((STORED / "weights").iterdir())], ids=lambda path: path.name
)
def test_a_model_loaded_in_inference_mode_gives_the_same_instances(folder):
    features = np.load(min((STORED / "dataset" / "features").iterdir()))

    def instances(model):
        found = model.localize(features) if model.offline else model.open_stream().replay(features)
        return [value for instance in found for value in instance]

    with torch.inference_mode():
        model = load_model(folder, device="cpu")
        inside = instances(model)
    assert inside == instances(model) == pytest.approx(instances(load_model(folder, device="cpu")), abs=1e-4)


@pytest.mark.parametrize("clip_norm", [None, 4])
@pytest.mark.parametrize("reference", [torch.optim.Adam, torch.optim.AdamW])
def test_adam_equals_torchs_when_a_gradient_is_missing_and_after_resuming(device, reference, clip_norm):
    torch.manual_seed(0)
    ours = [torch.randn(3, 5, device=device), torch.randn(7, device=device)]
    theirs = [weight.clone() for weight in ours]
    settings = {"lr": 0.1, "weight_decay": 0.2}
    optimizer = reference(theirs, betas=(0.8, 0.9), fused=True, **settings)
    state = None
    for update in range(5):
        resumed = Adam([{"params": ours, **settings}], (0.8, 0.9), decoupled_decay=reference is torch.optim.AdamW)
        if state is not None:
            resumed.load_state(state)
        for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
            our.grad = their.grad = None
            if index != update:
                our.grad = torch.randn_like(our) * (update + 1) / 2  # only the later ones are clipped
                their.grad = our.grad.clone()
        resumed.step(clip_norm)
        if clip_norm is not None:
            nn.utils.clip_grad_norm_(theirs, clip_norm)
        optimizer.step()
        state = resumed.state()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(32, 96), (96, 32), (48, 16, 3)])
def test_muon_follows_torchs_for_matrices_and_adamw_for_the_rest(shape):
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(size)) for size in (shape, shape, (4, 64), (64,))]
    theirs = [torch.nn.Parameter(weight.detach().flatten(min(1, weight.ndim - 1)).clone()) for weight in ours]
    starts = [weight.detach().clone() for weight in theirs]
    settings = {"lr": 0.01, "weight_decay": 0.5}
    optimizer = Muon([{"params": ours, **settings}], (0.9, 0.999), decoupled_decay=True)
    references = [
        torch.optim.Muon(theirs[:2], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW(theirs[2:], **settings),
    ]
    for scale in (1e-3, 1, 10):  # the first gradient is not clipped
        for own, other in zip(ours, theirs, strict=True):
            own.grad = scale * torch.randn_like(own)
            other.grad = own.grad.view_as(other).clone()
        optimizer.step(clip_norm=1)
        torch.nn.utils.clip_grad_norm_(theirs, 1)
        for reference in references:
            reference.step()
    for own, other, start in zip(ours, theirs, starts, strict=True):
        assert (own.view_as(other) - other).norm() < 0.01 * (other - start).norm()  # torch's rounds to bfloat16
