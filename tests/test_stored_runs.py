"""What an earlier release stored opens whole, and gives the same instances."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ontal_bench import load_model

STORED = Path(__file__).parent / "stored_by_0_1_0"
RUN = STORED / "run" / "test" / "seed-0"


@pytest.mark.parametrize("folder", [RUN, *sorted((STORED / "weights").iterdir())], ids=lambda folder: folder.name)
def test_stored_weights_give_their_stored_instances(folder):
    model = load_model(folder, device="cpu")
    for video, stored in json.loads((folder / "predictions.json").read_text())["results"].items():
        features = np.load(STORED / "dataset" / "features" / f"{video}.npy")
        if model.offline:
            found = model.localize(features)
        else:
            stream = model.open_stream()
            found = stream.replay(features) + stream.finish()
        assert stored and [one.label for one in found] == [one["label"] for one in stored]
        for ours, theirs in zip(found, stored, strict=True):
            emitted = [] if model.offline else [theirs["gentime"]]
            segment = [max(time_s, 0) for time_s in theirs["segment"]]  # that release clipped only the start
            assert list(ours[1:]) == pytest.approx([*segment, theirs["score"], *emitted], abs=1e-3)


def test_a_stored_run_can_be_reported_and_scored_again(cli):
    shutil.copytree(STORED / "run", "old")
    assert cli("report", "old", "--json").json["runs"] == ["matr (small, modified, seed 0)"]
    again = cli("run", "--method", "matr", "--dataset", STORED / "dataset", "--checkpoint", "old", "--json").json
    assert again["map"] == pytest.approx(json.loads((RUN / "result.json").read_text())["map"])
