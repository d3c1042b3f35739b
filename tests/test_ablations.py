"""The rows of the paper's ablation tables."""

import os

import pytest

from ontal_bench import audit
from ontal_bench.methods.interface import Task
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
        ("3", "w/o memory", lambda m: m.open_stream(1).memory._queues.size == 0),
        ("3", "memory 11", lambda m: m.network.heads.start_offset[2].out_features == 13),
        ("4", "MAT memory", lambda m: type(m.network.memory_module).__name__ == "MatMemory"),
        ("4", "E2E-LOAD memory", lambda m: type(m.network.memory_module).__name__ == "E2eLoadMemory"),
        ("5", "start Reg; end Reg", lambda m: m.network.heads.start_offset[2].out_features == 1),
        ("5", "start Reg+Cls; end Reg+Cls", lambda m: m.network.heads.end_offset[2].out_features == 32),
        ("6", "compression 4", lambda m: len(m.network.step_codes) == m.config.model.segment_steps // 8),
        ("7", "MATR; segment 16", lambda m: m.window_steps == 16),
        ("S1", "20 queries", lambda m: m.network.queries.shape[1] == 40),
        ("S2", "NMS 0.6", lambda m: m.open_stream(1).nms._max_iou == 0.6),
        ("S3", "Td 32; Ta 0", lambda m: m.network.heads.anticipation_steps == 0),
    ],
)
def test_each_ablation_changes_what_it_claims(table, row, claim):
    assert claim(built(table, row)) and not claim(built("2", "MATR"))


ABLATIONS = {
    str(row.changes): row for table in ("2", "3", "4", "5", "6", "S1", "S3", "fig4") for row in load_table(table).rows
}


@pytest.mark.skipif(not os.environ.get("ONTAL_TEST_ABLATIONS"), reason="takes minutes; set ONTAL_TEST_ABLATIONS=1")
@pytest.mark.parametrize("row", [row for row in ABLATIONS.values() if row.changes], ids=lambda row: row.name)
def test_every_ablation_passes_the_audit(row):
    changes = row.changes | {"decoding.score_threshold": 0}
    outcome = audit(row.method, changes=changes, updates=20)  # at full length: the NMS takes 4,096 steps to fill
    assert outcome["passed"], [check for check in outcome["checks"] if not check["passed"]]
