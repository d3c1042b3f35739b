"""The generated part of the README that lies beside a leaderboards folder."""

from pathlib import Path

from ontal_bench.storage import atomic

END_MARK = "<!-- End of the generated table. -->"


def start_mark(folder: Path) -> str:
    """It names the folder, so that another folder of results in the same clone leaves the README alone."""
    return f"<!-- Generated from {folder.resolve().name}/ by `ontal-bench leaderboard`. -->"


def update_readme(folder: Path, table: str, check: bool) -> bool:
    """Whether the table between the marks was out of date. A README without both marks is never touched."""
    path = folder.resolve().parent / "README.md"
    if not path.is_file():
        return False
    old = path.read_bytes()
    before, start, rest = old.partition(start_mark(folder).encode())
    _, end, after = rest.partition(END_MARK.encode())
    if not start or not end:
        return False
    new = before + start + f"\n\n{table}\n".encode() + end + after
    if new.splitlines() == old.splitlines():  # git may have changed the ends of lines
        return False
    if not check:
        with atomic(path) as scratch:
            scratch.write_bytes(new)
    return True
