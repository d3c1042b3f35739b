"""With the same weights, our `paper` presets give the outputs, losses and instances of the released code.

The README in each folder of `vectors/` says how its numbers were made.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from oad_helpers import always_draw, loss_terms, paper_method, training_set, training_video
from safetensors.torch import load_file

from ontal_bench.models.oad.imitation import Imitation

VECTORS = Path(__file__).parent / "vectors"


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def released(name):
    """Our method with the released weights, the released numbers, and their video as a training set."""
    folder = VECTORS / name
    method = paper_method(name, json.loads((folder / "settings.json").read_text()))
    method.load_state_dict(load_file(folder / "weights.safetensors"))
    vectors = dict(np.load(folder / "vectors.npz"))
    video = training_video(vectors["features"], vectors["instances"], vectors.get("ambiguous", ()))
    return method, vectors, training_set(video)


def uneven_chunks(vectors):
    return torch.from_numpy(vectors["features"]).tensor_split([1, 2, 9])


def stream_scores(method, vectors):
    scorer = method.frames.open_scorer(method.graphed)
    return torch.cat([scorer(chunk) for chunk in uneven_chunks(vectors)]).numpy()


def stream_instances(method, vectors):
    """Those emitted on the way, and those emitted at the end."""
    stream = method.open_stream(rate_hz=1)
    steps = [emitted for chunk in uneven_chunks(vectors) for emitted in stream.replay(chunk)]
    return [instance for emitted in steps for instance in emitted], stream.finish()


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["simon", "testra", "mat", "cag-qil", "miniroad", "cmert"])
def test_a_stream_gives_the_released_probabilities(name):
    method, vectors, _ = released(name)
    num_steps, num_columns = vectors["probabilities"].shape
    assert_close(stream_scores(method, vectors)[-num_steps:, :num_columns], vectors["probabilities"])


@pytest.mark.parametrize("name", ["testra", "mat", "miniroad", "cmert"])
def test_a_batch_of_windows_has_the_released_loss(name):
    method, vectors, data = released(name)
    always_draw(data, vectors["newest_steps"])
    terms = loss_terms(next(method.stages(data)).losses)
    assert_close(sum(terms.values()), vectors["loss"])
    assert_close(terms.get("future", 0), vectors.get("future_loss", 0))


def test_simon_has_the_released_loss_at_every_step_of_a_clip():
    method, vectors, data = released("simon")
    objective = method.frames.objective(data, batch_size=1)
    losses = [loss_terms(objective, update)["class"] for update in range(data.num_steps)]
    assert_close(losses, vectors["losses"])


def test_simon_emits_the_released_instances():
    """The release closes what is open at the last step, and we close it after that step."""
    method, vectors, data = released("simon")
    emitted, _ = stream_instances(method, vectors)
    last_step = data.num_steps - 1
    ours = sorted(instance for instance in emitted if instance.end_step < last_step)
    theirs = sorted(row for row in vectors["detections"].tolist() if row[2] < last_step)
    assert len(ours) > 5
    assert_close(ours, theirs)


def test_cag_qil_has_the_released_frame_losses():
    method, vectors, data = released("cag-qil")
    terms = loss_terms(next(method.stages(data)).losses)
    assert_close(terms["classes"], vectors["classes_loss"])
    assert_close(terms["actionness"], vectors["actionness_loss"])


def test_cag_qil_has_the_released_q_loss():
    method, vectors, data = released("cag-qil")
    imitation = Imitation(method.agent, method.config.grouping, data, vectors["probabilities"])
    imitation.target.load_state_dict(
        {name: torch.from_numpy(vectors[f"target.{name}"]) for name in imitation.target.state_dict()}
    )
    expert = imitation.expert_transitions(vectors["expert_steps"])
    assert_close(imitation.loss(expert, vectors["played"]), vectors["q_loss"])


def test_cag_qil_emits_the_released_intervals():
    method, vectors, _ = released("cag-qil")
    emitted, flushed = stream_instances(method, vectors)
    assert [[one.start_step, one.end_step] for one in emitted + flushed] == vectors["intervals"].tolist()


def test_actionswitch_has_the_released_logits_and_losses():
    method, vectors, data = released("actionswitch")
    logits, _ = method.switches(torch.from_numpy(vectors["features"])[None])
    assert_close(logits[0], vectors["logits"])
    terms = loss_terms(next(method.stages(data)).losses)
    assert_close(terms["state"], vectors["state_loss"])
    assert_close(terms["conservativeness"], vectors["conservativeness_loss"])


def test_actionswitch_emits_the_released_instances():
    """They include intervals that are padded and resampled, and pairs that must not share a label."""
    method, vectors, _ = released("actionswitch")
    emitted, _ = stream_instances(method, vectors)
    assert_close(emitted, vectors["detections"])
