"""Users' own methods, and the audit that catches those that cheat."""

import sys
import time
import tomllib
from pathlib import Path

import pytest

from ontal_bench import Instance, Method, Stream, UserError, audit, register, run

pytestmark = pytest.mark.usefixtures("registry")


class Honest(Stream):
    """Emits a step whenever its first value is high."""

    def __init__(self, method):
        self.method, self.step = method, 0

    def push(self, feature):
        self.step += 1
        return [Instance(0, self.step - 1, self.step, self.score(feature))] if feature[0] > 1 else []

    def score(self, feature):
        return float(feature[1])

    def finish(self):
        return []


class PeeksAhead(Honest):
    def replay(self, features):
        steps = super().replay(features)
        return [*steps[1:], []]


class UsesTheLength(Honest):
    def replay(self, features):
        return [[i._replace(score=i.score / len(features)) for i in found] for found in super().replay(features)]


class ReplaysDifferently(Honest):
    def replay(self, features):
        return super().replay(2 * features)


class KeepsHistoryInTheModel(Honest):
    def __init__(self, method):
        super().__init__(method)
        method.last = 0.0

    def score(self, feature):
        score, self.method.last = self.method.last, float(feature[1])
        return score


class RemembersOtherVideos(Honest):
    def score(self, feature):
        self.method.seen = getattr(self.method, "seen", 0) + 1
        return self.method.seen


class NeedsAStep(Honest):
    def finish(self):
        return [Instance(0, 0, 1, 1 / self.step)]


class KeepsEverything(Honest):
    history = ()

    def push(self, feature):
        self.history = self.history or []
        self.history.append(feature.clone())
        return super().push(feature)


class HoardsInTheModel(Honest):
    def push(self, feature):
        vars(self.method).setdefault("hoard", []).append(feature.clone())
        return super().push(feature)


class SlowsDown(Honest):
    """Advances a fake clock, so that the test does not depend on the machine's speed."""

    now_ns = 0

    def push(self, feature):
        SlowsDown.now_ns += self.step
        return super().push(feature)


class Silent(Honest):
    def push(self, feature):
        return []


def method_with(stream):
    class Untrained(Method):
        def stages(self, data):
            yield from ()

        def open_stream(self, rate_hz):
            return stream(self)

    return Untrained


@pytest.mark.parametrize(
    ("stream", "failed_check"),
    [
        (Honest, None),
        (PeeksAhead, "the future does not change the past"),
        (UsesTheLength, "the future does not change the past"),
        (ReplaysDifferently, "replay equals stepping"),
        (KeepsHistoryInTheModel, "streams are independent"),
        (RemembersOtherVideos, "a stream repeats"),
        (NeedsAStep, "empty and one-step streams work"),
        (KeepsEverything, "state and time stay flat"),
        (HoardsInTheModel, "state and time stay flat"),
        (SlowsDown, "state and time stay flat"),
        (Silent, "emits instances"),
    ],
)
def test_the_audit_catches_each_cheat(cli, monkeypatch, stream, failed_check):
    monkeypatch.setattr(time, "perf_counter_ns", lambda: SlowsDown.now_ns)
    register("suspect")(method_with(stream))
    outcome = cli("audit", "--method", "suspect", "--long-steps", 2048)
    assert outcome.code == bool(failed_check)
    assert f"FAILED  {failed_check}" in outcome.out if failed_check else "FAILED" not in outcome.out


def test_a_taken_name_is_an_error_but_a_cell_can_be_run_again():
    for _ in range(2):
        register("mine")(method_with(Honest))
    with pytest.raises(UserError, match="taken"):
        register("mine")(type("Other", (method_with(Honest),), {}))
    with pytest.raises(UserError, match="taken by ontal-bench"):
        register("matr")(method_with(Honest))


def install(folder, name, entry_points):
    """What an installer leaves behind for a package's entry points."""
    (info := folder / f"{name.replace('-', '_')}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    lines = [f"[{group}]\n" + "\n".join(map(" = ".join, points.items())) for group, points in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(lines))


def test_a_new_method_is_listed_audited_and_run_unchanged(cli, monkeypatch, pytestconfig):
    assert cli("new-method", "my-idea").code == 0
    cli("new-method", "my-idea").assert_refused("exists")
    cli("new-method", "../idea").assert_refused("lower-case")
    project = tomllib.loads(Path("my-idea/pyproject.toml").read_text())["project"]
    install(Path("my-idea"), project["name"], project["entry-points"])
    monkeypatch.syspath_prepend(Path("my-idea").resolve())
    assert "my-idea" in [method["name"] for method in cli("list", "methods", "--json").json]
    assert audit("my-idea", updates=60, long_steps=1024)["passed"]
    assert run("my-idea", "demo", changes={"training.updates": 300}, out="out")["average_map"] > 30

    source = Path(sys.modules["ontal_bench_my_idea.method"].__file__)
    documented = source.read_text().partition("import numpy")[2]
    assert documented in (pytestconfig.rootpath / "docs" / "add-a-method.md").read_text()
    source.write_text(source.read_text().replace("32", "16"))
    with pytest.raises(UserError, match="source_code"):
        run("my-idea", "demo", changes={"training.updates": 300}, out="out")


def test_a_broken_or_duplicate_plugin_breaks_only_itself(cli, tmp_path, monkeypatch):
    (tmp_path / "broken_plugin.py").write_text("raise RuntimeError('no CUDA')")
    install(tmp_path, "bad-plugin", {"ontal_bench.methods": {"broken": "broken_plugin:X", "hat": "broken_plugin:X"}})
    monkeypatch.syspath_prepend(tmp_path)
    listed = cli("list", "methods", "--json")
    assert "broken" in [method["name"] for method in listed.json] and "'hat'" in listed.err
    cli("audit", "--method", "broken").assert_refused("bad-plugin", "no CUDA")
    cli("audit", "--method", "hat").assert_refused("ontal-bench and bad-plugin")
    assert run("oad-threshold", "demo", changes={"training.updates": 1})["method"] == "oad-threshold"
