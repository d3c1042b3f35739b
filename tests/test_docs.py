"""Runs the Python examples of every page. `mkdocs build --strict` checks the links."""

import re
import runpy
import textwrap
from functools import partial
from pathlib import Path

import pytest
from helpers import TINY_MATR

import ontal_bench
from ontal_bench import Stage

ROOT = Path(__file__).parents[1]
PAGES = ("*.md", "docs/**/*.md", "methods/**/*.md", "leaderboards/*.md")
PYTHON_BLOCK = re.compile(r"^ *(`{3,}|~{3,}) *(?:python3?|py)\b[^\n]*\n(.*?)^ *\1", re.DOTALL | re.MULTILINE)

# Pages whose examples another test runs: that test, and the number of blocks that it covers.
RUN_ELSEWHERE = {
    "docs/change-one-part.md": ("test_change_one_part.py", 4),
    "docs/tutorial.md": ("test_video.py", 1),  # it needs videos and a backbone, which that test makes
}


def python_blocks(text):
    return [textwrap.dedent(code) for _, code in PYTHON_BLOCK.findall(text)]


def examples_by_page():
    paths = sorted(path for pattern in PAGES for path in ROOT.glob(pattern))
    blocks = {path.relative_to(ROOT).as_posix(): python_blocks(path.read_text(encoding="utf-8")) for path in paths}
    return {page: found for page, found in blocks.items() if found}


EXAMPLES = examples_by_page()


@pytest.fixture
def shortened_work(monkeypatch, own_dataset):
    """The examples run as they stand, but with two updates a stage, two videos a run, and a tiny MATR to audit."""
    monkeypatch.setattr(Stage, "updates", 2)
    monkeypatch.setattr(ontal_bench, "run", partial(ontal_bench.run, max_videos=2))
    monkeypatch.setattr(ontal_bench, "audit", partial(ontal_bench.audit, dataset=own_dataset, changes=TINY_MATR))


@pytest.mark.parametrize("page", [page for page in EXAMPLES if page not in RUN_ELSEWHERE])
def test_the_examples_of_a_page_run_as_one_script(page, shortened_work, registry):
    Path("example.py").write_text("\n\n".join(EXAMPLES[page]), encoding="utf-8")
    runpy.run_path("example.py", run_name="__main__")


@pytest.mark.parametrize("page", RUN_ELSEWHERE)
def test_another_test_runs_all_that_is_left_out_here(page):
    test_file, num_blocks = RUN_ELSEWHERE[page]
    assert Path(page).name in (ROOT / "tests" / test_file).read_text(encoding="utf-8")
    assert len(EXAMPLES[page]) == num_blocks, f"Have {test_file} run every block of {page}, and update RUN_ELSEWHERE."


def test_blocks_are_found_however_they_are_fenced():
    page = "```python\na\n```\n\n```sh\nb\n```\n\n1. Then:\n\n   ```py\n   c\n   ```\n\n~~~python title='d'\nd\n~~~\n"
    assert python_blocks(page) == ["a\n", "c\n", "d\n"]
