"""G-TAD, P-GCN, ContextLoc and the MUSES baseline give the outputs and losses of their released code.

The weights and inputs come from the seeds here, and `vectors/<method>/` holds what the released code made of them.
"""

import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from ontal_bench.methods.interface import Task
from ontal_bench.models.two_stage.common import balanced_cross_entropy
from ontal_bench.models.two_stage.g_tad.alignment import cell_intervals
from ontal_bench.models.two_stage.g_tad.objective import map_losses
from ontal_bench.models.two_stage.refiners.neighbours import find_candidates
from ontal_bench.models.two_stage.refiners.objective import Targets, refiner_losses
from ontal_bench.models.two_stage.refiners.refiner import Graph, Outputs
from ontal_bench.registry.entries import find_method

VECTORS = Path(__file__).parent / "vectors"
CLASSES = 5
STEPS = 48
PROPOSALS = 40
# The feature width, and changes to the `paper` preset. Whatever the released code fixes keeps its size.
SIZES = {
    "g-tad": (8, {"model.window_steps": STEPS, "model.nodes": STEPS, "model.max_length_nodes": 20}),
    "p-gcn": (16, {}),
    "contextloc": (1024, {}),
    "muses-baseline": (16, {"model.trunk_widths": [12, 10], "model.head_width": 24}),
}


def seeded(name, *shape):
    """Uniform in -1 to 1. Unlike `default_rng`, `RandomState` gives the same numbers in every NumPy version."""
    return torch.tensor(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape), dtype=torch.float32)


def seeded_network(name, feature_width, changes):
    entry = find_method(name)
    method = entry.method(entry.changed(entry.preset_config("paper", "demo"), changes), Task(feature_width, CLASSES))
    network = method.network if name == "g-tad" else method.network.streams[0]
    state = {}
    for key, tensor in network.state_dict().items():
        values = seeded(key, *tensor.shape)
        if key.endswith("running_var"):
            values = 1 + values / 2
        if tensor.ndim > 1:
            values *= (3 / tensor[0].numel()) ** 0.5
        state[key] = values.to(tensor.dtype)
    network.load_state_dict(state)
    return network.eval().requires_grad_(False)


def seeded_proposals(count, steps):
    """Intervals of 1 to 24 steps, some at the video's edges, and a graph in which each has four children."""
    rng = np.random.RandomState(0)
    lengths = 24 ** rng.rand(count)
    starts = (rng.uniform(-4, steps + 4, count) - lengths / 2).clip(0, steps - lengths)
    return np.column_stack([starts, starts + lengths]), Graph(np.arange(count), rng.randint(count, size=(count, 4)))


def seeded_crowd(count=150):
    """Some of these intervals overlap more than eight others well, some fewer, and some none."""
    rng = np.random.RandomState(0)
    starts = rng.uniform(0, 30, count)
    return np.column_stack([starts, starts + 40 ** rng.rand(count)])


def seeded_refiner_batch(groups=12):
    roots = 8 * groups
    outputs = Outputs(
        logits=2 * seeded("logits", roots, 1 + CLASSES),
        completeness=2 * seeded("completeness", roots, CLASSES) - 1,
        offsets=2 * seeded("offsets", roots, CLASSES, 2),
    )
    labels = (CLASSES * seeded("labels", groups, 8).abs()).long()
    return outputs, Targets(labels, torch.ones(groups, 8, dtype=torch.bool), seeded("targets", groups, 2))


def seeded_map_batch(nodes=16, max_length_nodes=8):
    """As many IoUs are high as are middling and low, so the regression takes them all, and draws nothing at random."""
    fits = torch.from_numpy(cell_intervals(nodes, max_length_nodes)[:, 1] <= nodes)
    iou = torch.zeros(2, len(fits))
    iou[:, fits] = torch.tensor([0.95, 0.8, 0.6, 0.4, 0.2, 0.1, 0, 0]).repeat(25).view(2, -1)
    return (
        3 * seeded("map", 2, len(fits), 2),
        iou,
        fits,
        3 * seeded("start", 2, nodes),
        seeded("starts", 2, nodes) > 0.6,
    )


def assert_released(method, **values):
    released = np.load(VECTORS / method / "outputs.npz")
    for name, value in values.items():
        np.testing.assert_allclose(value, released[name], rtol=1e-4, atol=1e-5, err_msg=name)


def test_g_tad_outputs():
    width, changes = SIZES["g-tad"]
    network = seeded_network("g-tad", width, changes)
    nodes = network.encode(seeded("features", 2, STEPS, width))
    start, end = network.boundary_logits(nodes)
    assert_released("g-tad", map=network.map_logits(nodes), start=start, end=end)


def test_g_tad_losses():
    logits, iou, fits, start_logits, starts = seeded_map_batch()
    terms = map_losses(logits, iou, fits, find_method("g-tad").preset_config("paper", "demo").loss)
    start_loss = balanced_cross_entropy(start_logits, starts, torch.ones_like(starts))
    assert_released("g-tad", start_loss=start_loss, **{f"{name}_loss": value for name, value in terms.items()})


@pytest.mark.parametrize("method", ["p-gcn", "contextloc", "muses-baseline"])
def test_refiner_outputs(method):
    width, changes = SIZES[method]
    refiner = seeded_network(method, width, changes)
    intervals, graph = seeded_proposals(PROPOSALS, STEPS)
    outputs = refiner(refiner.pool(seeded("features", STEPS, width), intervals), graph)
    assert_released(method, **outputs._asdict())


def test_refiner_losses():
    terms = refiner_losses(*seeded_refiner_batch())
    assert_released("p-gcn", **{f"{name}_loss": value for name, value in terms.items()})


def test_candidate_children():
    intervals = seeded_crowd()
    assert_released("p-gcn", candidates=np.sort(find_candidates(intervals, len(intervals))))
