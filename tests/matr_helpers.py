"""A tiny MATR with each of its switches, and the raw outputs of its two streams."""

import numpy as np
import torch
from helpers import TINY_MATR

from ontal_bench.methods.interface import Task
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.matr import Matr, Outputs
from ontal_bench.models.matr.fast.network import FastNetwork
from ontal_bench.models.matr.objective import Objective
from ontal_bench.registry.entries import find_method

MATR = find_method("matr")
RANGES = {"loss.detection_steps": 16, "loss.anticipation_steps": 16}
CONFIG = MATR.changed(MATR.preset_config("small", "demo"), TINY_MATR | RANGES | {"decoding.score_threshold": 0})
SWITCHES = [
    {},
    {"model.use_flag": False},
    {"model.memory_segments": 0},
    {"model.encoder_layers": 0},
    {"model.encoder_layers": 2, "model.modalities": 2},
    {"model.split_queries": False},
    {"model.memory_stride": 1},
    {"model.query_positions": False},
    {"model.segment_steps": 5},
    {"model.single_decoder": True},
    {"model.start_regions": False},
    {"model.end_regions": True},
    {"model.compression": 4},
    {"model.memory_module": "mat", "model.use_flag": False, "model.encoder_layers": 0},
    {"model.memory_module": "e2e-load", "model.use_flag": False, "model.encoder_layers": 0},
]
FEATURES = torch.randn(100, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@torch.no_grad()
def tiny_matr(changes=None, method_class=Matr):
    """In float64, with no weight left at 0 or 1. It sets about half its flags on `FEATURES`, and emits often."""
    torch.manual_seed(0)
    method = method_class(MATR.changed(CONFIG, changes or {}), Task(6, 3)).double().eval()
    for parameter in method.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    method.network.heads.end_offset[2].bias += 1
    if method.config.model.use_flag:
        method.network.flag_head[2].bias -= plain_outputs(method, FEATURES).flag_logit.quantile(0.503)
    return method


def objective_of(method, features=FEATURES, instances=((3, 20, 0), (50, 58, 2))):
    video = TrainingVideo(len(features), 1, np.array(instances, float), features.numpy().__getitem__)
    data = TrainingSet([video], 6, method.config.data, lambda array: torch.from_numpy(array).to(features.dtype))
    return Objective(method.network, method.new_queue, method.loss_terms, method.config, data)


def joined(outputs):
    return Outputs(*(None if parts[0] is None else torch.cat(parts).cpu() for parts in zip(*outputs, strict=True)))


@torch.no_grad()
def plain_outputs(method, features, chunk_steps=None):
    stream = method.open_plain_stream(1)
    return joined([stream.predict(chunk) for chunk in features.split(chunk_steps or method.window_steps)])


def fast_outputs(method, features, chunk_steps=37):
    """Whether or not the method would choose the fast stream."""
    network = FastNetwork(method.network, method.config.decoding.flag_threshold)
    memory = network.new_memory(method.new_queue)
    return joined([network([memory], chunk[None])[0] for chunk in features.split(chunk_steps)])
