"""A hash of the source files that a method depends on, so that an edit to any of them means a new run."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from importlib.util import decode_source, resolve_name
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ontal_bench.storage import digest

# The rest of our package reads data, which has a hash of its own, or decides no number.
OUR_DECIDING_PACKAGES = tuple(
    f"ontal_bench.{name}"
    for name in ("methods", "models", "training", "harness", "overlap", "torch_private", "experiments.fitting")
)
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class Source(NamedTuple):
    code_hash: str  # comments and layout do not count
    imports: frozenset[str]


# For each import of a module: the spec that the import made, and the hash that its file had when first seen.
_first_seen: dict[str, tuple[object, str]] = {}


def source_hash(modules: Iterable[str]) -> str | None:
    """Of `modules` and all that they import, apart from the standard library and other installed packages.

    None for code without a file, as in a notebook, which cannot be shown to be unchanged.
    """
    pending = list(modules)
    own_packages = {name.partition(".")[0] for name in pending}
    if any(_file_of(name) is None for name in pending):
        return None
    hashes = {}
    visited = set()
    while pending:
        name = pending.pop()
        if name in visited:
            continue
        visited.add(name)
        path = _followed_file(name, own_packages)
        if path is not None:
            source = _read(path, name)
            hashes[name] = _running_and_saved(name, source.code_hash)
            pending += [*source.imports, *_held_modules(name), name.rpartition(".")[0]]
    return digest(hashes)


def _running_and_saved(name: str, saved_hash: str) -> list[str]:
    """A file that was edited after its import is not the code that runs, so such a run matches neither version."""
    module = sys.modules.get(name)
    if module is None:
        return [saved_hash]
    this_import = module.__spec__ or module  # a reload makes a new spec
    if name not in _first_seen or _first_seen[name][0] is not this_import:
        _first_seen[name] = (this_import, saved_hash)
    return list(dict.fromkeys([_first_seen[name][1], saved_hash]))


def _followed_file(name: str, own_packages: set[str]) -> Path | None:
    package = name.partition(".")[0]
    if not name or (package == "ontal_bench" and not name.startswith(OUR_DECIDING_PACKAGES)):
        return None
    path = _file_of(name)
    if path is None or package in own_packages:
        return path
    if path.is_relative_to(STANDARD_LIBRARY) or {"site-packages", "dist-packages"} & set(path.parts):
        return None
    return None if any(map(path.is_relative_to, _installed_elsewhere(tuple(sys.path)))) else path


@cache
def _installed_elsewhere(folders: tuple[str, ...]) -> set[Path]:
    """The packages that `pip install --target` or an unpacked wheel has put on the path."""
    unusual = [folder for folder in folders if not folder.endswith("-packages")]
    installed = [one for one in distributions(path=unusual) if one.read_text("RECORD")]  # a checkout has no RECORD
    return {Path(str(one.locate_file(file.parts[0]))) for one in installed for file in one.files or ()}


def _file_of(name: str) -> Path | None:
    """Without importing anything: a module may be imported only inside a function that has not run yet."""
    file = getattr(sys.modules[name], "__file__", None) if name in sys.modules else _find_unimported(name)
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None


def _find_unimported(name: str) -> str | None:
    folders = None
    spec = None
    parts = name.split(".")
    for depth, part in enumerate(parts, 1):
        loaded = sys.modules.get(".".join(parts[:depth]))
        spec = getattr(loaded, "__spec__", None) or PathFinder.find_spec(part, folders)
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or ())
    return spec.origin if spec else None


def _held_modules(name: str) -> Iterator[str]:
    """Where a user's module got its globals from. This finds what `importlib` loaded, which no statement names."""
    if name.startswith("ontal_bench.") or name not in sys.modules:
        return
    for value in list(vars(sys.modules[name]).values()):
        origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if isinstance(origin, str):
            yield origin


def _read(path: Path, name: str) -> Source:
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    if name == "__main__":
        package = sys.modules[name].__package__ or ""
    return _parse(path.read_bytes(), package)


@cache
def _parse(content: bytes, package: str) -> Source:
    try:
        tree = ast.parse(decode_source(content))
    except (SyntaxError, ValueError):  # half edited; if it is ever imported, the import says so
        return Source(digest(content.hex()), frozenset())
    package_depth = len(package.split(".")) if package else 0
    imports = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level <= package_depth:
            parent = resolve_name("." * node.level + (node.module or ""), package)
            imports |= {parent, *(f"{parent}.{alias.name}" for alias in node.names)}  # a name may be a module
    return Source(digest(ast.unparse(tree)), frozenset(imports))
