"""Weights on other data, and models that were trained elsewhere."""

import shutil

import numpy as np
import pytest
import torch
from helpers import write_dataset
from safetensors.torch import load_file

from ontal_bench import UserError, audit, from_instances, from_step_scores, register, run

QUICK = {"training.updates": 80, "model.width": 16, "training.learning_rate": 0.02}
FROZEN = {"training.updates": 1, "training.learning_rate": 1e-20}


@pytest.fixture
def trained(own_dataset):
    return run("oad-threshold", own_dataset, changes=QUICK, out="trained")


def other_dataset(folder, **options):
    for file in (write_dataset(folder, **options) / "features").iterdir():
        np.save(file, np.load(file) + 0.01)
    return folder


def test_a_checkpoint_is_scored_on_another_dataset_and_the_result_says_so(trained, tmp_path):
    result = run("oad-threshold", other_dataset(tmp_path / "other"), checkpoint="trained")
    assert result["average_map"] == pytest.approx(trained["average_map"], abs=10) and result["average_map"] > 50
    assert result["folds"][0]["trained_on"] == "mine" and "trained on mine" in result["warnings"][-1]
    with pytest.raises(UserError, match="does not know these classes"):
        run("oad-threshold", other_dataset(tmp_path / "third", labels=("a", "b")), checkpoint="trained")


@pytest.mark.parametrize("option", ["checkpoint", "init_from"])
def test_a_training_video_is_refused_under_any_name(trained, own_dataset, tmp_path, option):
    other = other_dataset(tmp_path / "other")
    (other / "features" / "v2.npy").write_bytes((other / "features" / "v7.npy").read_bytes())
    shutil.copy(own_dataset / "features" / "v2.npy", other / "features" / "v7.npy")
    with pytest.raises(UserError, match="was trained on v7"):
        run("oad-threshold", other, **{option: "trained"})


def test_a_checkpoint_is_refused_once_its_features_have_been_made_again(trained, own_dataset):
    for file in (own_dataset / "features").iterdir():
        np.save(file, -np.load(file))
    with pytest.raises(UserError, match="other features"):
        run("oad-threshold", own_dataset, checkpoint="trained")


@pytest.mark.parametrize(("labels", "new_tensors"), [(("jump", "run"), 0), (("a", "b"), 2), (("a", "a"), 2)])
def test_training_starts_from_a_run_with_a_new_head_for_other_classes(trained, tmp_path, labels, new_tensors):
    run(
        "oad-threshold",
        other_dataset(tmp_path / "other", labels=labels),
        init_from="trained",
        changes=FROZEN,
        out="new",
    )
    before, after = (load_file(f"{out}/test/seed-0/weights.safetensors") for out in ("trained", "new"))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert len(changed) == new_tensors and all(len(after[name]) == len(set(labels)) + 1 for name in changed)


def test_a_trained_model_is_audited_on_its_own_data(trained, own_dataset, cli):
    options = ["audit", "--checkpoint", "trained", "--long-steps", 1024]
    assert cli(*options, "--dataset", own_dataset, "--json").json["passed"]
    cli(*options).assert_refused("--dataset")


def planted(features):
    """Probabilities of run, background and jump in `own_dataset`, from a window of features."""
    jump, runs = (features[:, :2].mean(0) > 1.5).float()
    return torch.stack([runs, 1 - torch.maximum(jump, runs), jump])


def test_a_function_that_scores_steps_is_an_online_method(registry, own_dataset):
    register("planted")(from_step_scores(planted, ["run", "background", "jump"], window_steps=3))
    assert run("planted", own_dataset)["map"][2] == 100
    assert audit("planted", dataset=own_dataset, long_steps=1024)["passed"]


def test_a_module_is_used_as_it_is_now_and_left_as_it_was(registry, own_dataset):
    module = torch.nn.Sequential(torch.nn.Linear(6, 2), torch.nn.Sigmoid())
    module[0].weight.data, module[0].bias.data = 9 * torch.eye(2, 6), torch.full((2,), -13.0)
    register("linear")(from_step_scores(module, ["jump", "run"]))
    options = {"changes": {"decoding.smoothing": 0.6, "decoding.min_steps": 3}, "precision": "bf16"}
    assert run("linear", own_dataset, **options)["map"][0] == 100 and module[0].weight.dtype is torch.float32
    module[0].weight.data.zero_()
    assert run("linear", own_dataset, **options)["map"][0] == 0


def test_a_function_that_finds_instances_is_offline_or_reads_a_window(registry, own_dataset):
    def detector(features, rate_hz):
        sums = features[:, 0].unfold(0, 10, 1).sum(1) if len(features) >= 10 else torch.zeros(1)
        return [("jump", sums.argmax() / rate_hz, (sums.argmax() + 10) / rate_hz, 1)] if sums.max() > 24 else []

    register("whole")(from_instances(detector, ["jump", "run"]))
    register("window")(from_instances(detector, ["jump", "run"], window_steps=16))
    whole, window = run("whole", own_dataset), run("window", own_dataset)
    assert (whole["map"][2], whole["map_within"], window["map"][2]) == (50, None, 50) and window["mean_delay_s"] < 2


@pytest.mark.parametrize(
    ("model", "classes", "cause"),
    [
        (planted, ["a", "b", "jump"], "no class named run"),
        (planted, ["run", "jump"], r"shape \(3,\)"),
        (lambda features: features[-1, :2], ["run", "jump"], "probabilities"),
    ],
)
def test_a_model_that_does_not_fit_gets_a_message(registry, own_dataset, model, classes, cause):
    register("unfit")(from_step_scores(model, classes))
    with pytest.raises(UserError, match=cause):
        run("unfit", own_dataset)
