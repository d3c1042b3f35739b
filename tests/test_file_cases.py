"""Small files with the structure of public datasets and labelling tools, and their right scores.

Names and values are invented. The scores were worked out in exact fractions by ActivityNet's rules.
"""

from pathlib import Path

import pytest

from ontal_bench import UserError, evaluate

CASES = Path(__file__).parent / "cases" / "files"
REFERENCE = 520 / 9  # of the 8 instances and 10 detections that most cases hold
JSON = "predictions.json"

# annotations, predictions beside them, options, average mAP, videos, instances, a phrase of each warning
SCORED = [
    ("reference/annotations.csv", JSON, {}, REFERENCE, 2, 8, []),
    ("activitynet-subsets-beside/anet_anno_action.json", JSON, {"subset": "validation"}, REFERENCE, 2, 8, []),
    ("epic-kitchens/annotations.csv", "predictions-verbs.json", {"label_column": "verb_class"}, REFERENCE, 2, 8, []),
    ("epic-kitchens/annotations.csv", "challenge.json", {"label_column": "verb_class"}, REFERENCE, 2, 8, []),
    ("epic-kitchens/annotations.csv", "challenge.json", {"label_column": "verb"}, REFERENCE, 2, 8, ["`verb_class`"]),
    ("epic-kitchens/annotations.csv", "challenge.json", {"label_column": "noun_class"}, 42.5, 2, 8, []),
    ("epic-kitchens/annotations.csv", "challenge.json", {"label_column": "action"}, 655 / 18, 2, 8, ["2,5 (1)"]),
    ("predictions-in-frames/annotations.json", JSON, {"fps": 25}, REFERENCE, 2, 8, ["read as frames"]),
    ("multithumos-reversed/annotations.json", JSON, {}, 1390 / 27, 2, 9, ["2 reversed", "1 empty"]),
    ("charades/annotations.csv", JSON, {}, 1390 / 27, 3, 8, []),
    ("ego4d-moments/moments_val.json", JSON, {"subset": "val"}, 2465 / 54, 2, 10, ["1 non-primary label is left"]),
    ("boris-aggregated/events.tsv", JSON, {}, REFERENCE, 2, 8, ["1 point event is left out"]),
    ("boris-tabular/events.csv", JSON, {}, 40, 1, 4, []),
    ("boris-tabular/events-older.csv", JSON, {}, 40, 1, 4, []),
    ("via/export.csv", JSON, {}, REFERENCE, 2, 8, []),
    ("elan/kitchen-b.txt", "predictions-kitchen-b.json", {}, 40, 1, 4, ["left hand, right hand"]),
    ("elan/several-files.txt", JSON, {}, REFERENCE, 2, 8, ["left hand, right hand"]),
    ("label-studio/export.json", JSON, {"fps": 25}, REFERENCE, 2, 8, []),
    ("excel/cp1252.csv", JSON, {}, REFERENCE, 2, 8, ["Windows-1252"]),
    ("excel/unicode-text.txt", JSON, {}, REFERENCE, 2, 8, []),
    ("excel/workbook.xlsx", JSON, {}, REFERENCE, 2, 8, []),
    ("column-set/annotations.csv", JSON, {}, REFERENCE, 2, 8, []),
    ("column-emit-time/annotations.csv", "predictions.csv", {}, REFERENCE, 2, 8, []),
    ("label-case/annotations.csv", JSON, {}, REFERENCE, 2, 8, ["'Pour' as 'pour'"]),
]
REFUSED = [
    ("activitynet-subsets-beside/anet_anno_action.json", JSON, "'testing' has no instances.*training, validation"),
    ("epic-kitchens/annotations.csv", "predictions-verbs.json", "--label-column verb_class, noun_class"),
    ("predictions-in-frames/annotations.json", JSON, "8 of 10 detections start after their video ends.*frames"),
    ("label-studio/export.json", JSON, "frame rate.*--fps"),
]


def score(annotations, predictions, **options):
    return evaluate(CASES / annotations, (CASES / annotations).with_name(predictions), **options)


@pytest.mark.parametrize("case", SCORED, ids=lambda case: f"{case[0]} {case[2]}")
def test_each_case_gets_its_right_score(case):
    annotations, predictions, options, average_map, videos, instances, phrases = case
    result = score(annotations, predictions, **options)
    assert result["average_map"] == pytest.approx(average_map)
    assert (result["counts"]["videos"], result["counts"]["instances"]) == (videos, instances)
    assert len(result["warnings"]) == len(phrases), result["warnings"]
    for phrase, warning in zip(phrases, result["warnings"], strict=True):
        assert phrase in warning


@pytest.mark.parametrize(("annotations", "predictions", "message"), REFUSED)
def test_a_case_that_needs_an_option_says_which(annotations, predictions, message):
    with pytest.raises(UserError, match=message):
        score(annotations, predictions)


def test_emit_time_gives_the_online_metrics():
    within = score("column-emit-time/annotations.csv", "predictions.csv")["map_within"]
    assert within == pytest.approx({"1": 27.78, "2": 32.22, "5": 44.44}, abs=0.005)


@pytest.mark.parametrize("name", ["cp1252.csv", "unicode-text.txt", "workbook.xlsx"])
def test_excel_keeps_its_accents(name):
    assert "sauté" in score(f"excel/{name}", JSON)["ap_per_class"]


def test_the_command_takes_the_options_and_prints_the_notes(cli):
    def run(annotations, predictions, *options):
        path = CASES / annotations
        return cli("eval", "--annotations", path, "--predictions", path.with_name(predictions), *options, "--json")

    nouns = run("epic-kitchens/annotations.csv", "challenge.json", "--label-column", "noun_class")
    assert nouns.json["average_map"] == pytest.approx(42.5)
    assert run("label-studio/export.json", JSON, "--fps", 25).json["average_map"] == pytest.approx(REFERENCE)
    run("label-studio/export.json", JSON, "--fps", 0).assert_refused("--fps must be a positive")
    assert "2 reversed true instances are left out" in run("multithumos-reversed/annotations.json", JSON).err
