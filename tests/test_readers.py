"""Annotation and prediction files in the forms that people write, and in broken ones."""

import json
import subprocess
import sys

import pytest
from helpers import write_annotations, write_predictions

from ontal_bench import UserError, evaluate
from ontal_bench.files import unpacking
from ontal_bench.files.annotations import read_annotations
from ontal_bench.files.predictions import read_predictions

TRUTH = [("a", "jump", 1.5, 4.0), ("a", "run", 61.0, 70.0)]
FOUND = [("a", "jump", 1.5, 4.0, 0.25)]
ITEMS = [{"label": "jump", "segment": [1.5, 4]}, {"label": "run", "segment": [61, 70]}]
CSV = "video,label,start,end\na,jump,1.5,4\na,run,61,70\n"

ANNOTATION_FORMS = {
    "no wrapper": {"a": {"subset": "Testing", "annotations": ITEMS}},
    "lists by video": {"a": ITEMS},
    "flat list": [{"video_id": "a", **item} for item in ITEMS],
    "times as strings": {"a": [{**item, "segment": list(map(str, item["segment"]))} for item in ITEMS]},
    "label lists": {"database": {"a": {"annotations": [{**item, "label": [item["label"]]} for item in ITEMS]}}},
    "names under class": {"a": [{**item, "label": i, "class": item["label"]} for i, item in enumerate(ITEMS)]},
    "ids and a class list": {"classes": ["jump", "run"], "database": {"a": {"actions": [[0, 1.5, 4], [1, 61, 70]]}}},
    "ambiguous is no class": {"a": [*ITEMS, {"label": "Ambiguous", "segment": [0, 1]}]},
    "csv": CSV,
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "title and blank rows": "My labels\n\n" + CSV.replace("\na", "\n,,,\n\na"),
    "other header": CSV.replace("video,label,start,end", " Video-Name , TYPE , Start (s) , t-end "),
    "subset typed once": "video,label,start,end,split\na,jump,1.5,4,Test.\na,run,61,70,\n",
    "instance durations": "video,label,start,end,duration\na,jump,1.5,4,2.5\na,run,61,70,9\n",
    "clock times": CSV.replace("61,70", "01:01,00:01:10.00"),
}
PREDICTION_FORMS = {
    "no wrapper": {"a": [{**ITEMS[0], "score": 0.25}]},
    "flat list": [{"video": "a", "label": "jump", "start": 1.5, "end": 4, "confidence": "0.25"}],
    "columns": {"video-id": ["a"], "t-start": [1.5], "t-end": [4], "label": ["jump"], "score": [0.25]},
    "csv": "Video;Label;Start;End;Score\na;jump;1,5;4;0,25\n",
    "thumos text": "a 1.5  4\tjump 2.5e-1\n\n",
}


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8", newline="")
    return path


@pytest.mark.parametrize("form", ANNOTATION_FORMS)
def test_annotation_forms_give_the_same_instances(tmp_path, form):
    annotations = read_annotations(write(tmp_path / "file", ANNOTATION_FORMS[form]))
    assert annotations.subset(annotations.choose_subset(None)).instances.rows() == TRUTH
    assert annotations.classes == ("jump", "run")


@pytest.mark.parametrize("form", PREDICTION_FORMS)
def test_prediction_forms_give_the_same_detections(tmp_path, form):
    assert read_predictions(write(tmp_path / "file", PREDICTION_FORMS[form])).rows() == FOUND


def test_matr_text_carries_emission_times(tmp_path):
    assert read_predictions(write(tmp_path / "p.txt", "a   4.2   1.5   4   jump   0.25\r\n")).rows() == [
        (*FOUND[0], 4.2)
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["empty"]),
        ('{"results": {"a": [{"label": "ju', ["line 1", "cut short"]),
        ('{"results": {"a": [], "a": []}}', ["'a'", "twice"]),
        ({"a": [{**ITEMS[0], "score": 1}, {**ITEMS[0], "score": float("inf")}]}, ["video 'a', entry 2", "score"]),
        ({"a": [{**ITEMS[0], "score": 1, "gentime": 5}, {**ITEMS[0], "score": 1}]}, ["entry 2", "missing"]),
        ({"a": [{"label": "jump", "segment": [1], "score": 1}]}, ["entry 1", "[start, end]"]),
        ({"a": [{"label": None, "segment": [1, 2], "score": 1}]}, ["entry 1", "label"]),
        ({"a": [ITEMS[0]]}, ["no score"]),
        ({"a": [[0, 5]]}, ["entry 1", "object"]),
        ({"database": {}}, ["swapped"]),
        ({"format_version": 99, "results": {}}, ["99", "Upgrade"]),
        ("a 1 2 jump 0.5\na 1 nan jump 0.5\n", ["line 2", "end"]),
        ("a 1 2 jump 0.5\na 1 2", ["line 2"]),
        ("video,label,start,end,score\na,jump,1,2,0.5\na,jump,1", ["line 3", "3 values"]),
        ('video,label,start,end,score\na,jump,"1,200","1,300",0.5\n', ["line 2", "thousands"]),
        ("[" * 100_000, ["JSON"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_predictions_are_refused_with_the_place(cli, tmp_path, content, words):
    annotations, bad = write_annotations(tmp_path / "a.json", TRUTH), write(tmp_path / "bad", content)
    cli("eval", "--annotations", annotations, "--predictions", bad).assert_refused(bad, *words)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("start,end", "end,start"), "line 2.*before the start.*2 of 2"),
        (CSV + "a,jump,1,2\n" * 6 + "a,jump,9,8\n" * 4, "line 10.*4 of 12"),
        ("video,label,start,end,subset\na,x,1,2,test\na,x,3,4,train\n", "line 3.*another subset"),
        ("video,label,start,end,subset\na,x,1,2,test\nb,x,3,4,\n", "have a subset, but not b"),
        ("video,label,startFrame,endFrame\na,x,1,2\n", "in seconds"),
        ({"database": {"a": {"subset": "test", "annotations": []}}}, "no action instances"),
    ],
)
def test_bad_annotations_are_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_annotations(write(tmp_path / "bad", content)).require_sound()


def test_a_reversed_instance_matters_only_in_the_scored_subset(tmp_path):
    annotations = write(tmp_path / "a.csv", "video,label,start,end,subset\na,jump,1.5,4,test\nb,jump,9,8,train\n")
    assert evaluate(annotations, write_predictions(tmp_path / "p", FOUND))["average_map"] == 100
    with pytest.raises(UserError, match="line 3"):
        evaluate(annotations, tmp_path / "p", subset="train")


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (path := tmp_path / "huge.json").open("wb") as file:
        file.truncate(unpacking.MAX_BYTES + 1)
    with pytest.raises(UserError, match="limit"):
        read_predictions(path)


def test_the_subset_is_never_guessed(cli, tmp_path):
    database = {name: {"subset": name, "annotations": ITEMS} for name in ("training", "validation")}
    files = [
        "--annotations",
        write(tmp_path / "a.json", database),
        "--predictions",
        write_predictions(tmp_path / "p", []),
    ]
    cli("eval", *files).assert_refused("--subset", "training, validation")
    cli("eval", *files, "--subset", "valdation").assert_refused("valdation", "training, validation")
    result = cli("eval", *files, "--subset", "Validation", "--tiou", 0.1, "0.2,0.5", "--json").json
    assert (result["subset"], result["tiou"]) == ("validation", [0.1, 0.2, 0.5])


def test_class_ids_are_resolved_only_when_one_scheme_fits(tmp_path):
    annotations = write_annotations(tmp_path / "a.json", TRUTH)

    def scored(label, **options):
        return evaluate(annotations, write_predictions(tmp_path / "p", [("a.mp4", label, 61, 70, 1)]), **options)

    assert (scored(2)["class_ids"], scored(2)["average_map"]) == ("one-based", 50)
    with pytest.raises(UserError, match="--class-ids zero-based or one-based"):
        scored(1)
    assert [scored(1, class_ids=scheme)["average_map"] for scheme in ("zero-based", "one-based")] == [50, 0]


def test_oddities_are_reported_by_name_and_count(cli, tmp_path):
    rows = [*FOUND, ("b", "jump", 0, 1, 1), ("a", "fly\x1b[2J", 0, 1, 1), ("a", "run", 5, 1, 1), ("a", "run", 5, 5, 1)]
    files = write_annotations(tmp_path / "a.json", TRUTH), write_predictions(tmp_path / "p.json", rows)
    outcome = cli("eval", "--annotations", files[0], "--predictions", files[1], "--json")
    counts = outcome.json["counts"]
    assert (counts["reversed"], counts["empty"], counts["unknown_videos"]) == (1, 1, {"b": 1})
    assert "b (1)" in outcome.err and "fly\\x1b[2J (1)" in outcome.err


def test_step_labels_snap_and_merge_the_ground_truth(tmp_path):
    truth = write_annotations(tmp_path / "a.json", [("a", "x", 0.13, 1.0), ("a", "x", 1.05, 2.05)], fps=30)
    found = write_predictions(tmp_path / "p.json", [("a", "x", 0.2, 2.0, 1)])
    result = evaluate(truth, found, protocol="thumos14-frames", tiou=[0.99])
    assert (result["average_map"], result["counts"]["instances"]) == (100, 1)
    assert not result["protocol"]["standard_ground_truth"]


@pytest.mark.parametrize(
    "arguments",
    [["eval", "--annotations", "a", "--predictions", "p"], ["list", "methods"], ["list", "datasets"], ["--help"]],
)
def test_light_commands_import_neither_torch_nor_mmengine(tmp_path, pytestconfig, monkeypatch, arguments):
    write_annotations(tmp_path / "a", TRUTH), write_predictions(tmp_path / "p", FOUND)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=":")
    command = [sys.executable, "-X", "importtime", "-m", "ontal_bench", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "ontal_bench.cli" in imports and not {"torch", "mmengine"} & set(imports)
