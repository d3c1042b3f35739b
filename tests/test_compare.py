"""`compare` and `list runs`, on run folders whose detections are made up."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
from helpers import write_annotations, write_predictions

import ontal_bench
from ontal_bench.files.annotations import read_annotations
from ontal_bench.files.predictions import read_predictions
from ontal_bench.results import store
from ontal_bench.results.protocols import load_protocol
from ontal_bench.results.scoring import Scorer

OLD_RUN = Path(__file__).parent / "stored_by_0_1_0" / "run"
OLD_RESULT = json.loads((OLD_RUN / "test/seed-0/result.json").read_text())
SYNTAX = r"=a_b & 5% $#{}~^\x|<i>"


def write_result(folder, skill, seed=0, fold=None, videos=12, online=True, decoding=None, model=None, **facts):
    """A finished fold and seed, whose detector finds the share `skill` of the instances."""
    folder.mkdir(parents=True)
    truth = [
        (f"f{fold}v{video}", "ab"[index % 2], 10 * index, 10 * index + 5)
        for video in range(videos)
        for index in range(6)
    ]
    rng = np.random.default_rng([seed, fold or 0, round(1000 * skill)])
    found = []
    for video, label, start, end in truth:
        shift = 0 if rng.random() < skill else 4
        emitted = [end + shift + 3 * rng.random()] if online else []
        found.append((video, label, start + shift, end + shift, rng.random(), *emitted))
    scorer = Scorer(read_annotations(write_annotations(folder / "annotations.json", truth)), load_protocol("default"))
    scores = scorer.score(read_predictions(write_predictions(folder / "predictions.json", found))).result
    config = OLD_RESULT["config"]
    config = config | {"decoding": config["decoding"] | (decoding or {}), "model": config["model"] | (model or {})}
    result = OLD_RESULT | scores.to_json() | {"seed": seed, "fold": fold, "config": config} | facts
    (folder / "result.json").write_text(json.dumps(result))
    return result


def write_run(name, skills, folds=(None,), **options):
    """A seed for each of `skills`."""
    results = []
    for seed, skill in enumerate(skills):
        for fold in folds:
            part = "test" if fold is None else f"fold-{fold}"
            results.append(write_result(Path(name, part, f"seed-{seed}"), skill, seed, fold, **options))
    return results


def ranking(results):
    return [result["budgeted_map_within"]["5"] for result in results]


def test_rows_have_the_mean_and_sd_and_are_named_by_what_differs(cli):
    base = ranking(write_run("a", [0.4] * 3, folds=(1, 2)))
    wide = ranking(write_run("b", [0.9] * 3, folds=(1, 2), model={"width": 99}))
    compared = cli("compare", "a", "b", "--json").json
    first, second = compared["rows"]
    assert [first["name"], second["name"]] == ["model.width=8", "model.width=99"]
    assert [first["mean"], first["sd"]] == pytest.approx([fmean(base), stdev(base)])
    assert second["difference"] == pytest.approx(fmean(wide) - fmean(base))
    assert 0 < second["interval"][0] < second["difference"] < second["interval"][1] and second["p_value"] < 0.05
    assert second["noise"] == ["seeds", "videos"] and first["p_value"] is None
    assert compared["includes_fold_1"] and compared == ontal_bench.compare(["a", "b"])

    held_out = cli("compare", "a", "b", "--without-fold-1", "--json").json
    assert held_out["rows"][0]["mean"] == pytest.approx(fmean(base[1::2])) and not held_out["includes_fold_1"]


def test_each_row_of_an_ablation_is_named_by_its_own_change():
    write_run("runs/a", [0.5])
    keys = ["width", "queries", "encoder_layers", "decoder_layers", "memory_segments", "segment_steps"]
    for index, key in enumerate(keys):
        write_run(f"runs/b{index}", [0.5], model={key: 77})
    rows = ontal_bench.compare(["runs"])["rows"]
    assert [row["name"] for row in rows[1:]] == [f"model.{key}=77" for key in keys]


def test_a_copy_does_not_differ_and_unsteady_seeds_prove_nothing():
    write_run("a", [0.5, 0.5, 0.5])
    shutil.copytree("a", "copy")
    write_run("lucky", [0.3, 0.95, 1.0], model={"width": 9})
    first, copy, lucky = ontal_bench.compare(["a", "copy", "lucky"])["rows"]
    assert (copy["difference"], copy["p_value"]) == (0, 1) and "copy" in copy["name"] != first["name"]
    assert lucky["difference"] > 20 and lucky["p_value"] > 0.1


def test_one_seed_is_said_to_count_only_videos(cli):
    write_run("a", [0.3])
    write_run("b", [0.9], method="other")
    text = cli("compare", "a", "b").out
    assert "videos only" in text and "One seed cannot show" in text and "other" in text
    assert ontal_bench.compare(["a", "b"])["rows"][1]["sd"] is None


def test_each_metric_is_the_stored_one_and_counts_the_videos(cli):
    [base] = write_run("a", [0.3])
    write_run("b", [0.9])
    expected = {key: base[key] for key in ("average_map", "f1", "recall", "mean_delay_s", "p95_delay_s")}
    for key, value in (expected | {"map@0.5": base["map"][2], "map_within.1": base["map_within"]["1"]}).items():
        first, second = ontal_bench.compare(["a", "b"], key)["rows"]
        assert first["mean"] == value and second["interval"][0] < second["difference"] < second["interval"][1]
    cli("compare", "a", "b", "--metric", "mAP").assert_refused("average_map", "map_within.2")


def test_a_score_of_steps_counts_only_the_seeds():
    for name, values in {"a": (40, 42), "b": (50, 53)}.items():
        for seed, value in enumerate(values):
            write_result(Path(f"{name}/test/seed-{seed}"), 0.5, seed, frame_map=value)
    compared = ontal_bench.compare(["a", "b"], "frame_map")
    assert (compared["rows"][1]["difference"], compared["rows"][1]["noise"]) == (10.5, ["seeds"])
    assert "these videos only" in " ".join(compared["notes"])


def test_variants_are_never_averaged_with_their_run():
    plain = ranking(write_run("a", [0.5, 0.5]))
    folders = [Path(f"a/test/seed-{seed}/variant-{seed}f") for seed in (0, 1)]
    other = ranking([write_result(folders[seed], 0.9, seed, decoding={"nms_iou": 0.7}) for seed in (0, 1)])
    compared = ontal_bench.compare(["a", folders[1]])
    assert [row["scores"] for row in compared["rows"]] == [plain, other[1:]]
    assert "variant-0f" in compared["warnings"][0]
    rows = ontal_bench.compare(["a"], variants=True)["rows"]
    assert {row["name"]: row["scores"] for row in rows} == {
        "decoding.nms_iou=0.3": plain,
        "decoding.nms_iou=0.7": other,
    }


def test_seeds_with_other_settings_stay_apart_but_fitted_folds_do_not():
    kept = [
        write_result(Path(f"a/fold-{fold}/seed-0"), 0.5, 0, fold, model={"width": fold}, fitted={"model.width": fold})
        for fold in (1, 2)
    ]
    for fold in (1, 2):
        write_result(Path(f"a/fold-{fold}/seed-1"), 0.9, 1, fold, model={"queries": 1})
    assert ontal_bench.compare("a")["rows"][0]["scores"] == ranking(kept)


def test_rows_are_aligned_on_shared_folds_and_whole_seeds(cli):
    results = write_run("a", [0.5, 0.6], folds=(1, 2, 3))
    shutil.rmtree("a/fold-3/seed-1")
    write_run("b", [0.7], folds=(2, 3))
    compared = ontal_bench.compare(["a", "b"])
    assert compared["folds"] == [2, 3] and compared["rows"][0]["scores"] == ranking(results[1:3])
    assert len(compared["warnings"]) == 2 and compared["rows"][1]["noise"] == ["folds", "videos"]
    cli("compare", "a/fold-1", "b").assert_refused("no fold in common")


def test_other_ground_truth_or_splits_are_refused(cli):
    write_run("a", [0.5])
    write_run("fewer", [0.5], videos=5)
    write_run("tuning", [0.5], split="validation")
    cli("compare", "a", "fewer").assert_refused("different ground truth", "5 videos")
    cli("compare", "a", "tuning").assert_refused("split", "validation")
    cli("compare", "a", "typo").assert_refused("typo", "neither a folder")
    cli("compare", "a", "--plot", "p.png").assert_refused(".pdf")


def test_an_offline_row_takes_the_deadline_from_all(cli):
    [online] = write_run("a", [0.5])
    write_run("b", [0.5], online=False)
    compared = ontal_bench.compare(["a", "b"], plot="p.pdf")
    assert compared["metric"] == "budgeted_map" and compared["rows"][0]["mean"] == online["budgeted_map"]
    assert "offline" in compared["warnings"][0] and Path("p.pdf").read_bytes().startswith(b"%PDF")
    cli("compare", "a", "b", "--metric", "ranking_map").assert_refused("offline")


def test_a_run_of_0_1_0_is_scored_under_todays_protocol():
    shutil.copytree(OLD_RUN, "old")
    truth = Path("old/test/seed-0/annotations.json")
    today = ontal_bench.evaluate(truth, truth.with_name("predictions.json"))
    truth.write_text(truth.read_text().replace('"test"', '"validation"'))  # as it named some test videos
    compared = ontal_bench.compare(["old"])
    assert compared["rows"][0]["scores"] == ranking([today]) and "scored again" in compared["warnings"][0]
    assert len(ontal_bench.write_report(["old"])["runs"]) == 1


def test_a_leaderboards_method_is_a_row_and_is_marked_if_stale():
    from ontal_bench.tables.plans import variant_of

    write_run("a", [0.5], dataset="demo", method="mine", modified=False)
    stored = write_result(Path("b"), 0.8, dataset="demo")
    scorer = Scorer(read_annotations(Path("b/annotations.json")), load_protocol("default"))
    path = Path("leaderboards/results/demo/small/matr/seed-0.json")
    current_hash = variant_of("matr", "small", "demo", {}).config_hash
    for config_hash, name in ((current_hash, "matr (leaderboard)"), ("earlier", "matr (leaderboard, stale)")):
        result = store.read_run(Path("b/result.json")).updated(config_hash=config_hash)
        store.keep(path, result, read_predictions(Path("b/predictions.json")), scorer)
        board, mine = ontal_bench.compare(["matr", "a"])["rows"]
        assert (board["name"], board["scores"], mine["name"]) == (name, ranking([stored]), "mine")
        assert board["stale"] == ("stale" in name)


def test_names_stay_text_in_every_format(cli):
    write_run("a", [0.9, 0.9], method=SYNTAX)
    write_run("b", [0.4, 0.4])
    rows = list(csv.DictReader(io.StringIO(cli("compare", "a", "b", "--format", "csv").out)))
    assert rows[0]["name"] == f"'{SYNTAX}"
    assert float(rows[1]["difference"]) == ontal_bench.compare(["a", "b"])["rows"][1]["difference"] < 0
    assert "<i>" not in cli("compare", "a", "b", "--format", "markdown", "--plot", "p.svg").out
    assert "&lt;i&gt;" in Path("p.svg").read_text()

    table = cli("compare", "a", "b", "--format", "latex").out
    assert r"a\_b \& 5\% \$\#" in table
    if shutil.which("pdflatex"):
        Path("t.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{table}\n\\end{{document}}")
        subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"], check=True)


def test_runs_are_listed_with_their_variants_settings_and_scores(cli):
    assert cli("list", "runs", "--json").json == []
    plain = write_run("runs/a", [0.5, 0.6])
    write_result(Path("runs/a/test/seed-0/variant-0f"), 0.9, decoding={"nms_iou": 0.7})
    write_run("runs/b", [0.5], model={"width": 99})
    write_run("runs/damaged", [0.5])
    Path("runs/damaged/test/seed-0/result.json").write_text("{")
    Path("runs/c/test/seed-0").mkdir(parents=True)
    Path("runs/c/test/seed-0/config.json").write_text("{}")

    outcome = cli("list", "runs", "--json")
    a, variant, b, c = outcome.json
    assert a["ranking_map"] == pytest.approx(fmean(ranking(plain))) and a["seeds"] == [0, 1]
    assert (variant["settings"], b["settings"]) == ({"decoding.nms_iou": 0.7}, {"model.width": 99})
    assert not c["finished"] and "damaged" in outcome.err
    assert "model.width=99" in cli("list", "runs").out


def test_listing_and_comparing_runs_import_no_torch():
    write_run("runs/a", [0.5])
    code = "import sys, ontal_bench.cli as c, ontal_bench as o; o.list_runs(); o.compare(['runs/a', 'runs/a'])"
    code += "; assert 'torch' not in sys.modules"
    source = Path(ontal_bench.__file__).parents[1]
    subprocess.run([sys.executable, "-c", f"import sys; sys.path.insert(0, {str(source)!r}); {code}"], check=True)
