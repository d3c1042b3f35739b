"""The rows of the paper's ablation tables."""

import os

import numpy as np
import pytest
import torch
from helpers import TINY_MATR
from matr_helpers import plain_outputs

from ontal_bench import audit
from ontal_bench.auditing.checks import Checks
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Task
from ontal_bench.registry.entries import find_method
from ontal_bench.tables.plans import load_table, plan


def built(table, row):
    [one] = plan(load_table(table), "demo")
    variant = next(runs[0].variant for known, runs in one.rows if known.name == row)
    return variant.entry.method(variant.config, Task(6, 3))


@pytest.mark.parametrize(
    ("table", "row", "claim"),
    [
        ("2", "w/o flag token", lambda m: m.network.flag_head is None and m.network.flag_token is None),
        ("2", "w/o segment encoder", lambda m: m.network.encoder is None),
        ("2", "single decoder", lambda m: m.network.start_decoder is None),
        ("2", "w/o splitting query", lambda m: m.network.queries.shape[1] == m.config.model.queries),
        ("2", "w/o sampling", lambda m: len(m.network.step_codes) == m.config.model.segment_steps),
        ("2", "w/o pos embedding", lambda m: m.network.query_positions is None),
        ("2", "w/o DIoU loss", lambda m: m.config.loss.diou_weight == 0),
        ("3", "w/o memory", lambda m: m.new_queue().slots() == []),
        ("3", "memory 11", lambda m: m.network.heads.start_offset[2].out_features == 13),
        ("4", "MAT memory", lambda m: type(m.network.memory_module).__name__ == "MatMemory"),
        ("4", "E2E-LOAD memory", lambda m: type(m.network.memory_module).__name__ == "E2eLoadMemory"),
        ("5", "start Reg; end Reg", lambda m: m.network.heads.start_offset[2].out_features == 1),
        ("5", "start Reg+Cls; end Reg+Cls", lambda m: m.network.heads.end_offset[2].out_features == 32),
        ("6", "compression 4", lambda m: len(m.network.step_codes) == m.config.model.segment_steps // 8),
        ("7", "MATR; segment 16", lambda m: m.window_steps == 16),
        ("S1", "20 queries", lambda m: m.network.queries.shape[1] == 40),
        ("S2", "NMS 0.6", lambda m: m.open_plain_stream(1).nms._max_iou == 0.6),
        ("S3", "Td 32; Ta 0", lambda m: m.network.heads.anticipation_steps == 0),
    ],
)
def test_each_ablation_changes_what_it_claims(table, row, claim):
    assert claim(built(table, row)) and not claim(built("2", "MATR"))


ROWS = [row for table in ("2", "3", "4", "5", "6", "S1", "S3", "fig4") for row in load_table(table).rows]
ABLATIONS = {str(row.changes): row for row in ROWS}


def kind(row):
    """Rows that differ only in their numbers are of one kind."""
    return row.method, *((key, value) if isinstance(value, str) else key for key, value in row.changes.items())


SMALLEST_OF_EACH_KIND = {kind(row): row for row in reversed(ROWS)}


@pytest.mark.parametrize("row", SMALLEST_OF_EACH_KIND.values(), ids=lambda row: row.name)
def test_every_kind_of_ablation_passes_a_quick_audit(row):
    """Untrained and tiny, on videos just long enough to fill the memory. The long stream is left to the full audit."""
    entry = find_method(row.method)
    config = entry.preset_config("small", "demo")
    if row.method.startswith("matr"):
        memory = {"model.memory_segments": min(2, config.model.memory_segments)}
        config = entry.changed(config, TINY_MATR | memory | {"model.segment_steps": 4, "decoding.flush_steps": 2})
    torch.manual_seed(0)
    method = entry.method(entry.changed(config, row.changes | {"decoding.score_threshold": 0}), Task(6, 3))
    model = Model(method, ["a", "b", "c"]).compute_in(torch.float64).eval()
    videos = list(np.random.default_rng(0).standard_normal((2, 16, 6), dtype=np.float32))
    if row.method.startswith("matr"):
        with torch.no_grad():
            method.network.heads.end_offset[2].bias += 20 if method.config.model.end_regions else 2  # in the past
            if method.config.model.use_flag:  # so that half the flags are set
                flag_logit = plain_outputs(method, model.prepare(videos[0])).flag_logit
                method.network.flag_head[2].bias -= flag_logit.quantile(0.5)

    checks = Checks(model, videos, rate_hz=1, long_steps=0).all()
    del checks["state and time stay flat"]
    assert {name: check() for name, check in checks.items()} == dict.fromkeys(checks)


@pytest.mark.skipif(not os.environ.get("ONTAL_TEST_ABLATIONS"), reason="takes minutes; set ONTAL_TEST_ABLATIONS=1")
@pytest.mark.parametrize("row", [row for row in ABLATIONS.values() if row.changes], ids=lambda row: row.name)
def test_every_ablation_passes_the_audit(row):
    changes = row.changes | {"decoding.score_threshold": 0}
    outcome = audit(row.method, changes=changes, updates=20)  # at full length: the NMS takes 4,096 steps to fill
    assert outcome["passed"], [check for check in outcome["checks"] if not check["passed"]]
