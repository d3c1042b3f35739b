"""The harness owns the clock."""

import numpy as np
import pytest

from ontal_bench import Instance, Method, Stream, UserError
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Task


class Echo(Method, Stream):
    """Emits each feature as an instance."""

    def stages(self, data):
        yield from ()

    def open_stream(self, rate_hz):
        return self

    def push(self, feature):
        return [Instance(*feature.tolist())]

    def finish(self):
        return [Instance(0, 1, 2, 0.5)]


def open_echo(clip_steps=1):
    return Model(Echo(None, Task(4, 2)), ["a", "b"], clip_steps).open_stream(rate_hz=4)


def test_instances_are_stamped_when_their_step_is_complete():
    stream = open_echo()
    assert stream.push([1, -2, 3, 0.5]) == [("b", 0, 0.75, 0.5, 0.25)]
    assert [emission.emitted_at for emission in stream.replay(np.zeros((2, 4))) + stream.finish()] == [0.5, 0.75, 0.75]
    with pytest.raises(UserError, match="finished"):
        stream.push(np.zeros(4))


def test_overlapping_clips_shift_positions_and_delay_stamps():
    assert open_echo(clip_steps=5).push([0, 0, 1, 1]) == [("a", 0.5, 0.75, 1, 1.25)]


@pytest.mark.parametrize("feature", [[0, 0, np.nan, 0], [0, 0, 0], ["a", "b", "c", "d"], [0, 0, 1e300, 0]])
def test_a_bad_feature_is_refused_and_does_not_advance_the_clock(feature):
    stream = open_echo()
    with pytest.raises(UserError):
        stream.push(feature)
    assert stream.push(np.zeros(4))[0].emitted_at == 0.25


def test_a_label_outside_the_classes_is_refused():
    with pytest.raises(UserError, match="label below 2"):
        open_echo().push([2, 0, 1, 1])


def test_clipping_at_the_start_never_reverses_an_instance():
    assert open_echo().push([1, -8, -3, 0.5]) == [("b", 0, 0, 0.5, 0.25)]
