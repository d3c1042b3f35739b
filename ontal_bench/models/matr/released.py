"""Reads the checkpoints of the authors' code (skhcjh231/MATR_codebase), such as `best_epoch.pth`."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from ontal_bench.errors import UserError
from ontal_bench.methods.interface import ImportedWeights, Task

# Layers that the released model builds and never calls, and position tables, which we compute.
UNUSED = ("memory_encoder.", "edcls_head.", "segment_pos_encoding.", "memory_pos_encoding.")
RENAMES = {  # applied in order
    r"^feature_reduction_rgb": "projection.parts.0",
    r"^feature_reduction_flow": "projection.parts.1",
    r"^(segment_encoder.*)\.norm2": r"\1.norm3",
    r"^segment_encoder": "encoder",
    r"^segment_decoder": "end_decoder",
    r"^memory_decoder": "start_decoder",
    r"^classification_head": "heads.classes",
    r"^stcls_head": "heads.start_region",
    r"^streg_head": "heads.start_offset",
    r"^edreg_head": "heads.end_offset",
    r"^segment_flag_head": "flag_head",
    r"\.self_attn\.": ".self_attention.",
    r"\.multihead_attn\.": ".cross_attention.",
    r"\.out_proj\.": ".output.",
    r"\.linear1\.": ".feedforward.0.",
    r"\.linear2\.": ".feedforward.3.",
    r"\.norm1\.": ".after_self.norm.",
    r"\.norm2\.": ".after_cross.norm.",
    r"\.norm3\.": ".after_feedforward.norm.",
}


def translate(checkpoint: Mapping[str, Any]) -> ImportedWeights:
    """Head counts and the segment length leave no trace in the shapes; the preset supplies them."""
    try:
        state = _rename({name.removeprefix("module."): value for name, value in checkpoint["state_dict"].items()})
        state["queries"] = state.pop("decoder_token").transpose(0, 1)
        state["instance_positions"] = state.pop("pos_token")[:, 0]
        queries, width = state["instance_positions"].shape
        part_width, part_inputs = state["projection.parts.0.weight"].shape
        modalities = width // part_width
        if modalities == 1:  # the flow projection exists even when only RGB is used
            del state["projection.parts.1.weight"], state["projection.parts.1.bias"]
        settings = {
            "modalities": modalities,
            "width": width,
            "feedforward_width": len(state["encoder.layers.0.feedforward.0.bias"]),
            "encoder_layers": _depth(state, "encoder"),
            "decoder_layers": _depth(state, "end_decoder"),
            "memory_segments": len(state["heads.start_region.2.bias"]) - 2,
            "queries": queries,
            "use_flag": "flag_token" in state,
        }
        task = Task(part_inputs * modalities, num_classes=len(state["heads.classes.2.bias"]) - 1)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"it is not a checkpoint of the released MATR code ({error!r})") from error
    return ImportedWeights(task, settings, {f"network.{name}": value for name, value in state.items()})


def _rename(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for name, value in released.items():
        if name.startswith(UNUSED):
            continue
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        attention, packed, kind = name.partition("in_proj_")  # torch packs W_q, W_k and W_v into one
        if not packed:
            state[name] = value
            continue
        query_key, state[f"{attention}value.{kind}"] = value.split(len(value) // 3 * 2)
        if attention.endswith("self_attention."):
            state[f"{attention}query_key.{kind}"] = query_key
        else:
            state[f"{attention}query.{kind}"], state[f"{attention}key.{kind}"] = query_key.chunk(2)
    return state


def _depth(state: Mapping[str, Tensor], stack: str) -> int:
    return len({name.split(".")[2] for name in state if name.startswith(f"{stack}.layers.")})
