"""The diagnosis, and its page."""

from html.parser import HTMLParser
from pathlib import Path

from helpers import write_annotations, write_dataset, write_predictions

from ontal_bench import run
from ontal_bench.files.segments import Detections, Segments
from ontal_bench.metrics.diagnosis import diagnose
from ontal_bench.metrics.matching import Matcher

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
    assert "Accuracy against deadline" in page.text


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
