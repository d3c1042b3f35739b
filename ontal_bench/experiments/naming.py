"""Naming runs by what differs between them."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ontal_bench.experiments.finished import settings_of
from ontal_bench.results.records import RunResult

MAX_SETTINGS_IN_A_NAME = 4


def differing_settings(results: Sequence[RunResult]) -> list[dict[str, Any]]:
    """For each result, its values of the settings that differ among the results of its method and preset.

    Its rarest values come first. A setting that some of them lack, being older than it, is passed over.
    """
    settings = [settings_of(result) for result in results]
    families = defaultdict(list)
    for result, own in zip(results, settings, strict=True):
        families[result.method, result.preset].append(own)

    keys_of = {}
    for name, family in families.items():
        shared = [key for key in family[0] if all(key in other for other in family)]
        keys_of[name] = [key for key in shared if any(other[key] != family[0][key] for other in family)]

    differing = []
    for result, own in zip(results, settings, strict=True):
        name = (result.method, result.preset)
        sharers = {key: sum(other[key] == own[key] for other in families[name]) for key in keys_of[name]}
        differing.append({key: own[key] for key in sorted(sharers, key=sharers.__getitem__)})
    return differing


def describe_settings(settings: dict[str, Any]) -> str:
    """As for `--set`, and only the first few."""
    parts = [f"{key}={_as_typed(value)}" for key, value in settings.items()]
    rest = len(parts) - MAX_SETTINGS_IN_A_NAME
    if rest > 1:
        parts = [*parts[:MAX_SETTINGS_IN_A_NAME], f"and {rest} more"]
    return " ".join(parts)


def told_apart(names: Sequence[str], additions: Sequence[str]) -> list[str]:
    """A name that several have gets its addition, unless they all have that in common too."""
    counts = Counter(names)
    pair_counts = Counter(zip(names, additions, strict=True))
    return [
        name if pair_counts[name, addition] == counts[name] else f"{name} {addition}".strip()
        for name, addition in zip(names, additions, strict=True)
    ]


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
