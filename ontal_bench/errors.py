"""The one exception that stands for a user's mistake, and helpers for its messages."""

from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the file, the cause and the fix; the command line exits with 2."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """A list for a message: the first few items, then a count of the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def unknown(kind: str, name: object, choices: Iterable[object]) -> UserError:
    return UserError(f"Unknown {kind} {name!r}. Choose from: {some(choices, limit=40)}.")
