"""Editing and running again: an old result is never shown as a new one, and nothing is lost."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_MATR, as_options

from ontal_bench import UserError, load_model, register, run
from ontal_bench.experiments import job
from ontal_bench.registry import engine, sources
from ontal_bench.registry.entries import find_method
from ontal_bench.tables.plans import variant_of

QUICK = {"training.updates": 30, "model.width": 16, "training.learning_rate": 0.05}
SCRIPT = """
from ontal_bench import Instance, Method, Stream, register
from ontal_bench.methods.settings import MethodConfig, Settings
{top}

class Decoding(Settings):
    start: int = 10

class Config(MethodConfig):
    decoding: Decoding = Decoding()

@register("scripted")
class Scripted(Method, Stream):
    Config = Config
    def stages(self, data): yield from ()
    def open_stream(self, rate_hz): return self
    def push(self, feature): return []
    def finish(self):
        {inside}
        return [Instance(0, self.config.decoding.start, sibling.END, 1)]
"""


@pytest.fixture
def fresh_script(registry, own_dataset, tmp_path, monkeypatch):
    """Runs script.py as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("script", "sibling"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def run_script():
        forget()
        importlib.import_module("script")
        return run("scripted", own_dataset)["folds"][0]

    yield run_script
    forget()


@pytest.fixture
def quick(cli, own_dataset):
    return lambda *more: cli("run", "--method", "oad-threshold", "--dataset", own_dataset, *as_options(QUICK), *more)


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.mark.parametrize(
    "imports",
    [
        {"top": "import sibling", "inside": ""},
        {"top": "", "inside": "import sibling"},
        {"top": "import importlib; sibling = importlib.import_module('sibling')", "inside": ""},
    ],
)
def test_an_edit_to_an_imported_module_or_a_default_is_a_new_run(fresh_script, imports):
    Path("script.py").write_text(SCRIPT.format(**imports))
    Path("sibling.py").write_text("END = 20")
    first = fresh_script()
    edit("sibling.py", "20", "20  # a comment changes nothing")
    assert first["average_map"] == 50 and fresh_script() == first
    edit("sibling.py", "20", "11")
    assert fresh_script()["average_map"] == 0
    edit("sibling.py", "11", "20")
    edit("script.py", "= 10", "= 19")
    assert fresh_script()["average_map"] == 0


def test_a_run_of_code_that_was_edited_after_its_import_is_never_reused(fresh_script, own_dataset):
    Path("script.py").write_text(SCRIPT.format(top="import sibling", inside=""))
    Path("sibling.py").write_text("END = 20")
    fresh_script()
    edit("sibling.py", "20", "11")
    assert run("scripted", own_dataset)["average_map"] == 50  # the old code is still running
    assert fresh_script()["average_map"] == 0


def test_code_without_a_file_is_never_reused(registry, own_dataset):
    names = {"__name__": "notebook"}
    exec(SCRIPT.format(top="class sibling: END = 20", inside=""), names)
    assert run("scripted", own_dataset)["average_map"] == 50
    names["sibling"].END = 11
    assert run("scripted", own_dataset)["average_map"] == 0


@pytest.mark.parametrize(
    ("edited", "matters"),
    [
        ("models/matr/heads.py", True),
        ("parts/attention.py", True),
        ("training/loop.py", True),
        ("oat/network.py", False),
    ],
)
def test_a_built_in_method_depends_on_just_its_own_files(monkeypatch, edited, matters):
    monkeypatch.setattr(sources, "_first_seen", {})
    before, read_bytes = find_method("matr").source_hash(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + b"\nEDIT = 1" * path.match(edited))
    assert (find_method("matr").source_hash() != before) == matters


def test_a_changed_default_makes_a_kept_result_stale(registry):
    built_in = find_method("oad-threshold").method
    before = variant_of("oad-threshold", "small", "demo", {}).config_hash

    class Training(built_in.Config.model_fields["training"].annotation):
        betas: tuple[float, float] = (0.5, 0.9)

    class Config(built_in.Config):
        training: Training

    engine.add("oad-threshold", type("Edited", (built_in,), {"Config": Config}))
    assert variant_of("oad-threshold", "small", "demo", {}).config_hash != before


def test_a_subclass_keeps_the_presets_of_its_base(registry):
    register("my-matr")(type("MyMatr", (find_method("matr").method,), {}))
    for preset in ("paper", "small"):
        assert (
            find_method("my-matr").preset(preset, "demo").identity()
            == find_method("matr").preset(preset, "demo").identity()
        )


def test_the_default_folder_never_conflicts_and_never_mixes_data(quick, own_dataset):
    first = quick("--json").json["folds"][0]["folder"]
    edit(own_dataset / "annotations.json", "[5, 10]", "[4, 10]")
    fixed = [fold["folder"] for fold in quick("--seed", 1, "--json").json["folds"] + quick("--json").json["folds"]]
    assert Path(fixed[0]).parent == Path(fixed[1]).parent != Path(first).parent
    edit(own_dataset / "annotations.json", "[4, 10]", "[5, 10]")
    again = quick("--json")
    assert again.json["folds"][0]["folder"] == first and "Reusing" in again.err


def test_force_keeps_the_old_files_until_the_new_ones_are_complete(quick, cli, monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in Path("out/test/seed-0").glob("[!.]*")}

    def interrupt(*_):
        raise KeyboardInterrupt

    quick("--out", "out")
    Path("out/test/seed-0/notes.txt").write_text("mine")
    old, other = files(), ["--out", "out", "--set", "training.updates=40"]
    quick(*other).assert_refused("training.updates", "--force")
    with monkeypatch.context() as patched:
        patched.setattr(job.Job, "_test", interrupt)
        assert quick(*other, "--force").code == 130
    assert files() == old and load_model("out").method.config.training.updates == 30

    assert "Training" not in quick(*other, "--force").err  # it goes on from the weights of the interrupted one
    assert files().keys() == old.keys() and load_model("out").method.config.training.updates == 40
    assert "Reusing" in quick(*other).err and "Training" in quick(*other, "--force").err


def test_stream_takes_the_decoding_of_the_folder_that_it_is_given(quick, cli, own_dataset):
    def streamed(folder):
        outcome = cli("stream", "--checkpoint", folder, "--features", own_dataset / "features" / "v7.npy")
        assert outcome.code == 0, outcome.err
        return len(outcome.out.splitlines())

    plain = quick("--out", "out", "--json").json["folds"][0]["folder"]
    silent = quick("--out", "out", "--set", "decoding.threshold=1", "--json").json["folds"][0]["folder"]
    assert "variant-" in silent and streamed(plain) > 0 and streamed(silent) == streamed("out") == 0
    quick("--out", "out")
    assert streamed("out") == streamed(plain)


def test_a_model_loads_under_inference_mode_and_works_outside_it(own_dataset):
    folder = run("matr", own_dataset, changes=TINY_MATR | {"decoding.score_threshold": 0})["folds"][0]["folder"]
    features = np.load(own_dataset / "features" / "v7.npy")
    with torch.inference_mode():
        model = load_model(folder)
        inside = model.open_stream().replay(features)
    assert inside and model.open_stream().replay(features) == inside


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.width", 10**9),
        ("model.width", 65_536),
        ("model.decoder_layers", 10**6),
        ("model.segment_steps", 10**12),
        ("training.batch_size", 10**10),
        ("training.updates", 10**30),
        ("training.learning_rate", 1e300),
        ("decoding.flush_steps", 10**11),
    ],
)
def test_oversized_settings_get_a_message(own_dataset, monkeypatch, key, value):
    monkeypatch.setattr("os.sysconf", lambda _: 2**15)  # a machine of 1 GiB
    with pytest.raises(UserError, match=r"too large|more memory"):
        run("matr", own_dataset, changes=TINY_MATR | {key: value})


def test_the_annotations_of_a_run_can_be_read_whatever_its_videos_are_called(cli, own_dataset):
    database = json.loads((own_dataset / "annotations.json").read_text())["database"]
    for name in database:
        (own_dataset / "features" / f"{name}.npy").rename(
            own_dataset / "features" / f"video_validation_000000{name[1]}.npy"
        )
    renamed = {f"video_validation_000000{name[1]}": entry for name, entry in database.items()}
    (own_dataset / "annotations.json").write_text(json.dumps({"database": renamed}))
    run("oad-threshold", own_dataset, changes=QUICK, out="out")
    assert cli("report", "out").code == 0


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_library_installed_into_any_folder_is_not_taken_for_the_users_code(tmp_path, monkeypatch, is_installed):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_script.py").write_text("import some_library")
    (tmp_path / "some_library.py").write_text("VALUE = 1")
    if is_installed:
        (tmp_path / "some_library-1.0.dist-info").mkdir()
        (tmp_path / "some_library-1.0.dist-info" / "RECORD").write_text("some_library.py,,\n")
    hashes = [sources.source_hash(["own_script"])]
    for name in ("some_library.py", "own_script.py"):
        (tmp_path / name).write_text((tmp_path / name).read_text() + "\nMORE = 2")
        hashes.append(sources.source_hash(["own_script"]))
    assert (hashes[0] == hashes[1]) == is_installed
    assert hashes[1] != hashes[2]
