"""The diagnosis, and its page."""

import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

from helpers import write_annotations, write_dataset, write_predictions

from ontal_bench import run, write_report
from ontal_bench.files.segments import Detections, Segments
from ontal_bench.metrics.diagnosis import NO_CLASS, diagnose, predicted_classes
from ontal_bench.metrics.matching import Matcher
from ontal_bench.report.confusion import confusion_of

MARKUP = '<script>alert(1)</script>"><img src=x>{{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_each_error_gets_its_kind():
    truth = [("v", "A", 0, 10), ("v", "A", 20, 30), ("v", "A", 40, 50), ("v", "B", 60, 70)]
    found = {
        ("v", "A", 0, 10, 0.9): "correct",
        ("v", "A", 1, 10, 0.8): "duplicate",
        ("v", "A", 20, 23, 0.7): "boundary",
        ("v", "A", 80, 90, 0.6): "background",
        ("v", "B", 40, 50, 0.5): "class",
    }
    matcher = Matcher(Segments.from_rows(truth), Detections.from_columns(*zip(*found, strict=True)))
    kinds, fates = diagnose(matcher)
    assert dict(zip(matcher.detections.rows(), kinds, strict=True)) == found
    assert fates.tolist() == ["correct", "boundary", "class", "missed"]


def test_runs_stand_side_by_side_and_names_stay_text(cli, tmp_path):
    dataset = write_dataset(tmp_path / "mine", labels=(MARKUP, "run"))
    result = run("oad-threshold", dataset, seeds=[0, 1], changes={"training.updates": 30}, out="out")
    assert len(cli("report", "out", "--json").json["runs"]) == 2
    page = Page("report.html")
    assert MARKUP in page.text and not {"script", "img", "link"} & page.tags and not {"src", "href"} & page.attributes
    for fold in result["folds"]:
        assert f"seed {fold['seed']}" in page.text and f"{fold['average_map']:.1f}" in page.text
        assert f"{fold['budgeted_map_within']['5']:.1f}" in page.text
    assert "Accuracy against deadline" in page.text and "Losses" in page.text


def test_any_prediction_files_can_be_reported(cli, tmp_path):
    truth = write_annotations(tmp_path / "a.json", [(MARKUP, "A", 0, 10)])
    offline, empty = (
        write_predictions(tmp_path / "p.json", [(MARKUP, "A", 9, 1, 1)]),
        write_predictions(tmp_path / "q.json", []),
    )
    cli("report", offline).assert_refused("--annotations")
    assert cli("report", offline, empty, "--annotations", truth).code == 0
    page = Page("report.html")
    assert MARKUP in page.text and "script" not in page.tags and "1 reversed" in page.text


def test_an_instance_is_confused_with_the_surest_class_in_its_place():
    truth = [("v", "A", 0, 10), ("v", "A", 20, 30), ("v", "A", 40, 50), ("v", "B", 40, 50), ("v", "B", 60, 70)]
    found = [
        ("v", "A", 0, 10, 0.3),
        ("v", "B", 0, 10, 0.9),
        ("v", "B", 20, 30, 0.5),
        ("v", "A", 40, 50, 0.2),  # two actions at once, both found
        ("v", "B", 40, 50, 0.8),
    ]
    matcher = Matcher(Segments.from_rows(truth), Detections.from_columns(*zip(*found, strict=True)))
    assert predicted_classes(matcher).tolist() == [1, 1, 0, 1, NO_CLASS]
    confusion = confusion_of(matcher)
    assert confusion.mistakes == [("A", "B", 2, 3)]
    assert [row.counts for row in confusion.rows] == [[1, 2, 0], [0, 1, 1]]


def test_videos_stand_by_their_errors_with_a_score_and_class_names(tmp_path):
    truth = [(video, "jump", start, start + 5) for video in ("all", "half", "none") for start in (0, 10)]
    found = [(*row, 0.9, row[3] + 1) for row in truth[:3]]
    annotations = write_annotations(tmp_path / "a.json", truth)
    write_report([write_predictions(tmp_path / "p.json", found)], annotations=annotations)
    text = " ".join(Page("report.html").text.split())
    listed = re.findall(r"(\w+) \(2\) (\d) errors?, mAP ([\d.]+)", text)
    assert listed == [("none", "2", "0.0"), ("half", "1", "50.0"), ("all", "0", "100.0")]
    assert text[text.index("Zoom") :].count("jump") == len(truth) + len(found)
    levels = re.findall(r'text-anchor="end">([\d.]+)<', Path("report.html").read_text(encoding="utf-8"))
    assert float(levels[-1]) == 50  # the deadline plot ends at the best score


def test_training_curves_are_drawn_for_a_variant_and_a_damaged_log_is_named():
    shutil.copytree(Path(__file__).parent / "stored_by_0_1_0/run/test/seed-0", "seed-0")
    shutil.copytree("seed-0", "seed-0/variant-0", ignore=shutil.ignore_patterns("*.csv"))
    Path("seed-0/validation-detector.csv").write_text("update,average_map,ranking_map\n20,3,2\n")
    Path("seed-0/losses-other.csv").write_text("update,learning_rate,loss\n20,0.1,4\n40")
    write_report(["seed-0/variant-0"])
    text = Page("report.html").text
    assert "Losses: detector" in text and "diou" in text and "Validation: detector" in text
    assert "losses-other.csv is damaged" in text


def test_many_classes_and_videos_make_a_small_page(tmp_path):
    truth = [
        (f"video{video}", f"class{(video + index) % 90}", index, index + 3)
        for video in range(212)
        for index in range(80)
    ]
    found = [(*row, 1 / (1 + index)) for index, row in enumerate(truth[::2])]
    annotations = write_annotations(tmp_path / "a.json", truth)
    write_report([write_predictions(tmp_path / "p.json", found)], annotations=annotations)
    html = Path("report.html").read_text(encoding="utf-8")
    assert len(html) < 3_000_000 and html.count('class="name"') == 212 and "20 least confused classes" in html
