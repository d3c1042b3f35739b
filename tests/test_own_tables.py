"""A user's own table, and rows that are scored under a protocol of their own."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from ontal_bench import Instance, Method, Stream, UserError, register
from ontal_bench.results import store
from ontal_bench.tables import leaderboard
from ontal_bench.tables.formats import Table
from ontal_bench.tables.paper_tables import paper_table
from ontal_bench.tables.plans import load_table, plan


class FirstInstance(Stream):
    """Finds the instance of `own_dataset` from 5 to 10 s, as it ends."""

    def __init__(self):
        self.step = 0

    def push(self, feature):
        self.step += 1
        return [Instance(0, 10, 20, 1)] if self.step == 20 else []

    def finish(self):
        return []


@pytest.fixture
def reproduce(registry, cli, own_dataset):
    @register("first")
    class Untrained(Method):
        def stages(self, data):
            yield from ()

        def open_stream(self, rate_hz):
            return FirstInstance()

    def command(rows, *options):
        Path("mine.yaml").write_text(json.dumps({"title": "Mine", "rows": rows}))
        return cli("reproduce", "--table", "mine.yaml", "--dataset", own_dataset, *options)

    return command


def test_a_users_table_has_nothing_of_the_paper(reproduce, own_dataset):
    (own_dataset / "protocol.json").write_text('{"tiou": [0.1, 0.25], "deadlines_s": [3]}')
    [table] = reproduce([{"name": "MATR", "method": "first"}], "--json").json["tables"]
    assert table["headers"] == ["Row", "measured 0.1", "measured 0.25", "measured average", "measured ranking mAP"]
    assert table["rows"] == [["MATR", 50, 50, 50, 50]] and table["title"].startswith("Mine: ")
    assert "within 3 s" in table["notes"][0] and not {"published", "paper"} & set(str(table).lower().split())


def test_a_row_is_scored_under_its_own_protocol_without_another_run(reproduce, own_dataset, cli, monkeypatch):
    path = own_dataset / "annotations.json"
    document = json.loads(path.read_text())
    for video in document["database"].values():
        video["fps"] = 1.5  # steps of 4 s turn the instance into one from 4 to 12 s, a tIoU of 0.625
    path.write_text(json.dumps(document))
    rows = [
        {"name": "plain", "method": "first"},
        {"name": "frames", "method": "first", "protocol": "thumos14-frames"},
        {"name": "elsewhere", "method": "first", "only_on": ["gtea"]},
    ]
    printed = csv.DictReader(reproduce(rows, "--format", "csv").out.splitlines())
    assert [row["measured average"] for row in printed] == ["50.0", "40.0", "does not apply"]
    [(kept, record)] = store.results_in(Path("runs/results"))
    assert record.average_map == 50 and record.under("thumos14-frames").average_map == 40

    outdated = record.other_protocols["thumos14-frames"].updated(average_map=1)
    kept.write_text(json.dumps(record.updated(other_protocols={"thumos14-frames": outdated}).to_json()))
    monkeypatch.setattr(leaderboard, "table_names", list)
    assert cli("leaderboard", "--rescore", "--dataset", own_dataset, "--folder", "runs").code == 0
    assert store.read_run(kept) == record


def test_an_unknown_protocol_is_refused_before_any_training():
    Path("mine.yaml").write_text("rows: [{name: a, method: matr, protocol: frames}]")
    with pytest.raises(UserError, match="thumos14-frames"):
        load_table("mine.yaml")


@pytest.mark.parametrize(
    ("dataset", "shown"),
    [("thumos14", "not measured"), ("thumos14-captions", "not measured"), ("muses", "does not apply")],
)
def test_simon_star_shares_the_runs_of_simon_on_thumos14_only(dataset, shown):
    table = load_table("1")
    simon_rows = [row for row in table.rows if row.method == "simon"]
    [one] = plan(table.model_copy(update={"rows": simon_rows}), dataset)
    assert len({run.record.parent for _, runs in one.rows for run in runs}) == 1
    printed = paper_table(one, lambda _: None, lambda _: None)
    assert printed.rows[1][0] == "SimOn*" and printed.rows[1][printed.headers.index("measured average")] == shown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_names_are():
    letters = [chr(code) for code in (*range(32, 0x250), *range(0x370, 0x400), *range(0x2010, 0x2030))]
    names = [*letters, "[1, 7]", "* x_1 ≥ 5% & 記憶 ✓ →"]
    body = Table("Títle\nλ", ["[Row]", "a & b"], [[name, 1.0] for name in names], ["100% ✓"]).render("latex")
    assert r"\ensuremath{\lambda}" in body and " é " in body
    Path("table.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", encoding="utf-8"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "table.tex"], capture_output=True, timeout=60)
    assert done.returncode == 0, [line for line in done.stdout.splitlines() if line.startswith(b"!")]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_fit_the_page_of_an_article():
    record = store.read_run(store.LEADERBOARDS / "results/demo/small/matr/seed-0.json")
    tables = []
    for name in ("1", "S3", "fig4"):
        [one] = plan(load_table(name), "thumos14")
        tables.append(paper_table(one, lambda run: record.updated(config_hash=run.variant.config_hash), lambda _: None))
    headers = ["Row", *(f"measured 0.{digit}" for digit in range(3, 8)), "measured ranking mAP"]
    tables.append(Table("Long names", headers, [["Summary memory; model.memory_segments 7; " * 3, *[88.8] * 6]]))
    body = "\n\n".join(table.render("latex") for table in tables)
    Path("table.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "table.tex"], capture_output=True, timeout=60)
    assert done.returncode == 0 and not [line for line in done.stdout.splitlines() if b"Overfull" in line]


def test_a_row_that_states_what_the_preset_fits_shares_its_run(reproduce):
    rows = [{"name": "stated", "method": "first", "changes": {"data.pool_steps": 1}}]
    [table] = reproduce(rows, "--json").json["tables"]
    assert table["rows"][0][-1] == 50
    [(path, record)] = store.results_in(Path("runs/results"))
    assert path.parent.name == "first" and not record.modified
    assert reproduce([*rows, {"name": "plain", "method": "first"}], "--dry-run", "--json").json["trainings"] == []
