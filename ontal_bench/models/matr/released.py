"""Reads the checkpoints of the authors' code (skhcjh231/MATR_codebase), such as `best_epoch.pth`.

Their loader ignores keys that it does not know, so we do too. A key that the network needs must be there.
"""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from ontal_bench.errors import UserError, some
from ontal_bench.methods.interface import ImportedWeights, Task
from ontal_bench.progress import note

# Layers that the released model builds and may never call, and position tables, which we compute.
UNUSED = ("memory_encoder.", "edcls_head.", "feature_reduction_flow.", "segment_pos_encoding.", "memory_pos_encoding.")
KINDS = ("weight", "bias")

# The tables below go from their names to ours.
HEADS = {
    "classification_head": "heads.classes",
    "stcls_head": "heads.start_region",
    "streg_head": "heads.start_offset",
    "edreg_head": "heads.end_offset",
}
FLAG_HEAD = {"segment_flag_head": "flag_head"}
ENCODERS = {"segment_encoder": "encoder"}
DECODERS = {"segment_decoder": "end_decoder", "memory_decoder": "start_decoder"}
# Each of these is the start of two keys, which end in "weight" and in "bias".
ENCODER_LAYER = {
    "self_attn.in_proj_": "self_attention.packed.",
    "self_attn.out_proj.": "self_attention.output.",
    "norm1.": "after_self.norm.",
    "linear1.": "feedforward.0.",
    "linear2.": "feedforward.3.",
    "norm2.": "after_feedforward.norm.",
}
DECODER_LAYER = ENCODER_LAYER | {
    "multihead_attn.in_proj_": "cross_attention.packed.",
    "multihead_attn.out_proj.": "cross_attention.output.",
    "norm2.": "after_cross.norm.",
    "norm3.": "after_feedforward.norm.",
}

State = Mapping[str, Tensor]


def translate(checkpoint: Mapping[str, Any]) -> ImportedWeights:
    """The checkpoint's weights under our names, and the sizes that their shapes give away.

    Head counts and the segment length leave no trace in the shapes; the preset supplies them.
    """
    try:
        released = {str(key).removeprefix("module."): value for key, value in checkpoint["state_dict"].items()}
        task, settings = _sizes(released)
        names = _names(settings)
        missing = [key for key in names if key not in released]
        if missing:
            raise UserError(f"it lacks {some(missing)}, which MATR needs")
        state = _rearranged({ours: released[theirs] for theirs, ours in names.items()})
    except KeyError as error:
        raise UserError(f"it is not a checkpoint of the released MATR code: it lacks {error}") from error
    except (AttributeError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise UserError(f"it is not a checkpoint of the released MATR code ({error!r})") from error

    unknown = [key for key in released if key not in names and not key.startswith(UNUSED)]
    if unknown:
        note(f"Ignoring the keys of the checkpoint that MATR does not use, {len(unknown)} in all: {some(unknown)}.")
    return ImportedWeights(task, settings, {f"network.{name}": value for name, value in state.items()})


def _sizes(released: State) -> tuple[Task, dict[str, Any]]:
    """The task, and the settings of the `model` section."""
    queries, _, width = released["pos_token"].shape
    part_width, part_inputs = released["feature_reduction_rgb.weight"].shape
    modalities = width // part_width
    flag_keys = ["flag_token", *_keys(_head_stems(FLAG_HEAD))]
    settings = {
        "modalities": modalities,
        "width": width,
        "feedforward_width": len(released["segment_encoder.layers.0.linear1.bias"]),
        "encoder_layers": _depth(released, "segment_encoder", ENCODER_LAYER),
        "decoder_layers": max(_depth(released, stack, DECODER_LAYER) for stack in DECODERS),
        "memory_segments": len(released["stcls_head.2.bias"]) - 2,
        "queries": queries,
        "use_flag": any(key in released for key in flag_keys),
    }
    num_classes = len(released["classification_head.2.bias"]) - 1
    return Task(part_inputs * modalities, num_classes), settings


def _depth(released: State, stack: str, layer: Mapping[str, str]) -> int:
    """How many layers a stack has, so that a layer with missing keys counts, and a stray key does not.

    A layer counts if it has some of its keys and follows one that counts, or if it has all of them.
    """
    matches = [re.match(rf"{stack}\.layers\.(\d{{1,3}})\.", key) for key in released]
    depth = 0
    for index in sorted({int(match[1]) for match in matches if match}):
        present = [f"{stack}.layers.{index}.{key}" in released for key in _keys(layer)]
        if all(present) or (any(present) and index == depth):
            depth = index + 1
    return depth


def _names(settings: Mapping[str, Any]) -> dict[str, str]:
    """Our name for every key that a network with these settings needs."""
    names = {"decoder_token": "queries", "pos_token": "instance_positions"}
    stems = {"feature_reduction_rgb.": "projection.parts.0."}
    if settings["modalities"] > 1:
        stems["feature_reduction_flow."] = "projection.parts.1."
    if settings["use_flag"]:
        names["flag_token"] = "flag_token"
        stems |= _head_stems(FLAG_HEAD)
    stems |= _head_stems(HEADS)
    stems |= _stack_stems(ENCODERS, ENCODER_LAYER, settings["encoder_layers"])
    stems |= _stack_stems(DECODERS, DECODER_LAYER, settings["decoder_layers"])
    return names | _keys(stems)


def _head_stems(heads: Mapping[str, str]) -> dict[str, str]:
    """A head's two Linears are its modules 0 and 2."""
    return {f"{theirs}.{index}.": f"{ours}.{index}." for theirs, ours in heads.items() for index in (0, 2)}


def _stack_stems(stacks: Mapping[str, str], layer: Mapping[str, str], depth: int) -> dict[str, str]:
    stems = {}
    for their_stack, our_stack in stacks.items():
        stems[f"{their_stack}.norm."] = f"{our_stack}.norm."
        for index in range(depth):
            for theirs, ours in layer.items():
                stems[f"{their_stack}.layers.{index}.{theirs}"] = f"{our_stack}.layers.{index}.{ours}"
    return stems


def _keys(stems: Mapping[str, str]) -> dict[str, str]:
    return {theirs + kind: ours + kind for theirs, ours in stems.items() for kind in KINDS}


def _rearranged(renamed: State) -> dict[str, Tensor]:
    """Their tensors in our layout. torch packs W_q, W_k and W_v into one, and their tokens have the batch second."""
    state = {}
    for name, value in renamed.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"the weights for {name} are not a tensor")
        attention, packed, kind = name.partition("packed.")
        if not packed:
            state[name] = value
            continue
        width = len(value) // 3
        state[f"{attention}value.{kind}"] = value[2 * width :]
        if attention.endswith("self_attention."):
            state[f"{attention}query_key.{kind}"] = value[: 2 * width]
        else:
            state[f"{attention}query.{kind}"] = value[:width]
            state[f"{attention}key.{kind}"] = value[width : 2 * width]
    state["queries"] = state["queries"].transpose(0, 1)
    state["instance_positions"] = state["instance_positions"][:, 0]
    return state
