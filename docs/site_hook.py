"""Makes the site from the pages where they lie, in docs/ and outside it. mkdocs.yml names this file as a hook.

The site keeps the repository's layout, so a relative link that works on a git host works there unchanged.
"""

import re
import runpy
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = (
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
    "docs/**/*.md",
    "docs/**/*.svg",
    "methods/**/*.md",
    "leaderboards/*.md",
    "leaderboards/*.svg",
    "leaderboards/*.csv",
    "tests/**/README.md",  # they say how the vectors that the cards cite were made
)
PUBLIC_NAMES_MARK = "<!-- The site lists every name of ontal_bench.__all__ here. -->"
BEFORE_SHAPE_LINE = re.compile(r"(?<=\S)\n(?=\w+(, \w+)*: |Returns )")

Navigation = list[Any]  # each item is a path, or {title: a path or a Navigation}


def on_config(config: MkDocsConfig) -> None:
    config.nav = _expand_patterns(config.nav, named=set(_paths_in(config.nav)))


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """MkDocs has found the theme's files and those of docs/. The latter are replaced by paths from the root."""
    site_files = [file for file in files if file.src_dir != config.docs_dir]
    for pattern in PUBLISHED:
        for path in _matches(pattern):
            # Without a suffix, a browser would download the licence instead of showing it.
            destination = None if Path(path).suffix else f"{path}.txt"
            site_files.append(File(path, str(ROOT), config.site_dir, config.use_directory_urls, dest_uri=destination))
    return Files(site_files)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """The package loads its names on first use, so mkdocstrings cannot find their list by reading the source."""
    if PUBLIC_NAMES_MARK not in markdown:
        return markdown
    names = runpy.run_path(str(ROOT / "ontal_bench" / "__init__.py"))["__all__"]
    functions_first = sorted(names, key=lambda name: (not name.islower(), name))
    return markdown.replace(PUBLIC_NAMES_MARK, "\n\n".join(f"::: ontal_bench.{name}" for name in functions_first))


class KeepShapeLines(griffe.Extension):
    """Docstrings give each tensor a line, such as `scores: (steps, classes)`. Markdown would run those together."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is not None:
            obj.docstring.value = BEFORE_SHAPE_LINE.sub("<br>\n", obj.docstring.value)


def _matches(pattern: str) -> list[str]:
    paths = sorted(ROOT.glob(pattern), key=lambda path: path.with_suffix(""))  # so `matr` precedes `matr-no-flag`
    return [path.relative_to(ROOT).as_posix() for path in paths]


def _paths_in(navigation: Navigation | dict[str, Any] | str) -> list[str]:
    if isinstance(navigation, str):
        return [navigation]
    items = navigation.values() if isinstance(navigation, dict) else navigation
    return [path for item in items for path in _paths_in(item)]


def _expand_patterns(navigation: Navigation, named: set[str]) -> Navigation:
    expanded: Navigation = []
    for item in navigation:
        if isinstance(item, dict):
            [(title, target)] = item.items()
            expanded.append({title: target if isinstance(target, str) else _expand_patterns(target, named)})
        elif "*" in item:
            expanded += [path for path in _matches(item) if path not in named]
        else:
            expanded.append(item)
    return expanded
