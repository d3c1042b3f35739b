"""`run` refuses the score of a `replay` that is not stepping, and never refuses one for rounding."""

from pathlib import Path

import pytest
import torch

from ontal_bench import Instance, Method, Stream, UserError, audit, register, run

pytestmark = pytest.mark.usefixtures("registry")


class Honest(Stream):
    """Emits a step whenever its first value is high."""

    def __init__(self):
        self.step = 0

    def push(self, feature):
        self.step += 1
        return [Instance(0, self.step - 1, self.step, float(feature[1].sigmoid()))] if feature[0] > 1 else []

    def finish(self):
        return []


class RoundsOtherwise(Honest):
    """Every value moves by a few units in its last place, in a way that depends on the whole batch."""

    def replay(self, features):
        noise = torch.rand(features.shape, generator=torch.manual_seed(int(features.float().abs().sum() * 1000)))
        return super().replay(features * (1 + 2 * torch.finfo(features.dtype).eps * (noise - 0.5)).to(features.dtype))


class PeeksAhead(Honest):
    def replay(self, features):
        return super().replay(features.roll(-1, 0))


class NudgesScoresByTheFuture(Honest):
    def replay(self, features):
        steps = zip(super().replay(features), features[:, 0].roll(-1).tolist(), strict=True)
        return [[one._replace(score=one.score + 1e-3 * later) for one in found] for found, later in steps]


class PeeksOnlyInFloat32(Honest):
    def replay(self, features):
        return super().replay(features.roll(-1, 0) if features.dtype is torch.float32 else features)


class UsesTheLength(Honest):
    def replay(self, features):
        return [[one._replace(score=one.score / len(features)) for one in found] for found in super().replay(features)]


def register_with(stream):
    @register("suspect")
    class Untrained(Method):
        def stages(self, data):
            yield from ()

        def open_stream(self, rate_hz):
            return stream()


@pytest.mark.parametrize(
    ("stream", "precision", "cause"),
    [
        (PeeksAhead, "fp32", "looks ahead"),
        (PeeksAhead, "bf16", "looks ahead"),
        (NudgesScoresByTheFuture, "fp32", "looks ahead"),
        (PeeksOnlyInFloat32, "fp32", "looks ahead"),
        (UsesTheLength, "fp32", "than stepping"),
        (UsesTheLength, "bf16", "than stepping"),
    ],
)
def test_a_false_replay_gets_no_score(stream, precision, cause):
    register_with(stream)
    with pytest.raises(UserError, match=cause):
        run("suspect", "demo", precision=precision, out="out")
    assert not list(Path("out").rglob("result.json")) and list(Path("out").rglob("weights.safetensors"))


def test_a_look_ahead_is_found_in_two_short_videos(own_dataset):
    register_with(PeeksAhead)
    with pytest.raises(UserError, match="no score"):
        run("suspect", own_dataset)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_rounding_is_never_refused(precision):
    register_with(RoundsOtherwise)
    assert run("suspect", "demo", precision=precision)["detections_per_instance"] > 1


def test_the_audit_finds_a_look_ahead_that_exists_only_in_float32():
    register_with(PeeksOnlyInFloat32)
    failed = [check["name"] for check in audit("suspect", long_steps=1024)["checks"] if not check["passed"]]
    assert failed == ["replay is honest in float32"]
