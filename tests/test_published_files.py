"""Other projects' real files, and the scores that their evaluators give."""

import json

import numpy as np
import pytest

from ontal_bench import evaluate
from ontal_bench.files.annotations import read_annotations

PREDICTIONS = ["stpn_results.json", "rc3d_results.json", "rc3d_tmp_run.txt"]


@pytest.fixture
def expected(formats):
    return lambda name: json.loads((formats / "expected.json").read_text())["files"][f"predictions/{name}"]


@pytest.fixture
def oat_annotations(data_root):
    return data_root / "thumos14" / "thumos14_v2.json"


@pytest.mark.parametrize("name", PREDICTIONS)
def test_scores_match_matrs_evaluator(formats, oat_annotations, expected, name):
    result = evaluate(oat_annotations, formats / "predictions" / name)
    tolerance = 1e-9 if name == "rc3d_results.json" else 0.05
    assert result["map"] == pytest.approx(100 * np.array(expected(name)["matr_evaluator"]["mAP"]), abs=tolerance)
    assert result["protocol"]["name"] == "thumos14"
    assert result["counts"]["reversed"] == expected(name)["reversed_segments"]


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"protocol": "thumos14-211"}, "opentad_ground_truth_211_dropping_predictions"),
        ({"protocol": "thumos14-210"}, "gtad_ground_truth_210_dropping_predictions"),
        ({"ignore_ambiguous": True}, "ambiguous_ignored"),
    ],
)
def test_each_protocol_changes_its_one_rule(formats, expected, options, rule):
    result = evaluate(
        formats / "annotations" / "thumos14_txt", formats / "predictions" / "rc3d_results.json", **options
    )
    assert result["map"] == pytest.approx(
        100 * np.array(expected("rc3d_results.json")["one_rule_changed"][rule]), abs=1e-9
    )
    assert result["protocol"]["standard_ground_truth"]


@pytest.mark.parametrize("name", ["stpn_results.json", "stpn_results.txt"])
def test_stpn_gets_its_published_row(formats, expected, name):
    result = evaluate(
        formats / "annotations" / "stpn_gt.json", formats / "predictions" / name, tiou=np.arange(1, 10) / 10
    )
    published = [52.1, 44.2, 34.7, 26.1, 17.7, 10.1, 4.9, 1.3, 0.1]
    # STPN's README has 4.9 where its own evaluator gives 4.988.
    recomputed = expected("stpn_results.json")["stated_by_source"]["recomputed"]
    assert result["map"] == pytest.approx(100 * np.array(recomputed), abs=1e-6)
    assert result["map"] == pytest.approx(published, abs=0.1)


@pytest.mark.parametrize(
    "name",
    [
        "actionformer_thumos14.json",
        "afsd_test_Annotation_ours.csv",
        "gtad_test_Annotation.csv",
        "gtad_thumos14_test_groundtruth.csv",
        "rtd_thumos14_anno_action.json",
        "thumos14_txt",
    ],
)
def test_every_copy_of_the_212_videos_has_the_same_instances(formats, oat_annotations, name):
    ours, theirs = (read_annotations(path).subset("test") for path in (oat_annotations, formats / "annotations" / name))
    assert sorted(theirs.instances.rows()) == sorted(ours.instances.rows())
    assert theirs.classes == ours.classes and len(ours.classes) == 20


@pytest.mark.parametrize(
    ("name", "subset", "protocol"),
    [("opentad_thumos_14_anno.json", "validation", "thumos14-211"), ("gtad_thumos_gt.json", None, "thumos14-210")],
)
def test_protocols_rebuild_other_projects_ground_truth(formats, oat_annotations, name, subset, protocol):
    predictions = formats / "predictions" / "stpn_results.json"
    theirs = evaluate(formats / "annotations" / name, predictions, subset=subset)
    assert theirs["annotations_hash"] == evaluate(oat_annotations, predictions, protocol=protocol)["annotations_hash"]


def test_muses_has_its_own_deadlines(formats, data_root):
    predictions = formats / "predictions" / "hat_fork_muses_gentime_EXCERPT.json"
    result = evaluate(data_root / "muses" / "muses_v1.0.json", predictions, subset="val")
    assert list(result["map_within"]) == ["10", "30", "60"] and result["counts"]["instances"] == 9278
