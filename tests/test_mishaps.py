"""What happens around a command: pipes, Ctrl-C and a full disk."""

import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_MATR, as_options

from ontal_bench.training import loop

VECTORS = Path(__file__).parent / "matr_vectors"
STREAM = ["stream", "--method", "matr", "--checkpoint", VECTORS / "checkpoint.pth", "--rate", "5", "--features", "-"]
LINES = [json.dumps(feature) + "\n" for feature in np.load(VECTORS / "features.npy")[:300].tolist()]


def test_an_instance_is_printed_while_the_pipe_is_open_and_a_closed_one_is_quiet(pytestconfig, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "ontal_bench", *STREAM], text=True, **pipes) as process:
        process.stdin.writelines(LINES[:111])
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["emitted_at"] == pytest.approx(22.2)
        process.stdout.close()
        process.stdin.writelines(LINES[111:130])
        process.stdin.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize(("bad", "cause"), [("nan " * 24, "not a finite"), ("1,2,3", "24 numbers"), ("x", "as text")])
def test_a_bad_live_feature_is_named_and_earlier_instances_stand(cli, monkeypatch, bad, cause):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("".join([*LINES[:112], bad]).encode())))
    outcome = cli(*STREAM)
    assert outcome.code == 2 and "line 113" in outcome.err and cause in outcome.err
    assert len(outcome.out.splitlines()) == 1


@pytest.mark.parametrize(
    ("mishap", "code", "words"),
    [(KeyboardInterrupt(), 130, "Interrupted"), (OSError(errno.ENOSPC, "No space left on device"), 2, "No space left")],
)
def test_a_mishap_while_saving_keeps_the_last_checkpoint(cli, own_dataset, monkeypatch, mishap, code, words):
    def second_save_fails(path, data):
        if path.with_name("resume.pt").exists():
            write_bytes(path, data[:100])
            raise mishap
        write_bytes(path, data)

    command = ["run", "--method", "matr", "--dataset", own_dataset, *as_options(TINY_MATR | {"training.updates": 50})]
    write_bytes = Path.write_bytes
    with monkeypatch.context() as patched:
        patched.setattr(loop, "MIN_SAVE_INTERVAL_S", 0)
        patched.setattr(Path, "write_bytes", second_save_fails)
        outcome = cli(*command)
    assert outcome.code == code and words in outcome.err and not list(Path().rglob(".partial-*"))
    outcome = cli(*command)
    assert outcome.code == 0 and "Resuming from update 20" in outcome.err
