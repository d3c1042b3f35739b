"""Numeric class ids. Files rarely say how they count, so a scheme is chosen only if it alone fits."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ontal_bench.errors import UserError, some, unknown

# THUMOS14's detection classes in alphabetical order, with their ids in UCF101.
THUMOS14_CLASSES = {
    "BaseballPitch": 7, "BasketballDunk": 9, "Billiards": 12, "CleanAndJerk": 21, "CliffDiving": 22,
    "CricketBowling": 23, "CricketShot": 24, "Diving": 26, "FrisbeeCatch": 31, "GolfSwing": 33,
    "HammerThrow": 36, "HighJump": 40, "JavelinThrow": 45, "LongJump": 51, "PoleVault": 68,
    "Shotput": 79, "SoccerPenalty": 85, "TennisSwing": 92, "ThrowDiscus": 93, "VolleyballSpiking": 97,
}  # fmt: skip
THUMOS14_VIDEO = re.compile(r"video_(test|validation)_\d{7}")
Schemes = dict[str, dict[str, str]]  # name of a scheme -> id -> class


def are_ids(labels: Collection[str]) -> bool:
    return bool(labels) and all(re.fullmatch(r"-?\d{1,18}", label) for label in labels)


def sort_classes(labels: Iterable[str]) -> tuple[str, ...]:
    """In alphabetical order, or by number if all are ids."""
    ordered = sorted(set(labels))
    if are_ids(ordered):
        ordered.sort(key=int)
    return tuple(ordered)


def stated_ids(ids: Iterable[object], labels: Iterable[str]) -> dict[str, str]:
    """Id -> class, from a file that gives each instance both. Empty if an id stands for two classes."""
    pairs = set(zip(map(str, ids), labels, strict=True))
    class_by_id = dict(pairs)
    return class_by_id if len(class_by_id) == len(pairs) else {}


def names_of_ids(ids: set[str], listed: dict[str, str], videos: Iterable[str]) -> dict[str, str]:
    """Id -> class for annotations that have ids alone: from their own list of classes, or else from THUMOS14's."""
    if ids <= listed.keys():
        return listed
    if any(map(THUMOS14_VIDEO.fullmatch, videos)):
        for name, scheme in id_schemes(list(THUMOS14_CLASSES), {}).items():
            ambiguous_id = "0" if name == "ucf101" else "-1"
            if ids - {ambiguous_id} == scheme.keys():
                return {ambiguous_id: "Ambiguous"} | scheme
    return {}


def id_schemes(classes: Sequence[str], ids_in_annotations: dict[str, str]) -> Schemes:
    """The ways in which a detector could have numbered these classes."""
    is_thumos = set(classes) <= THUMOS14_CLASSES.keys()
    counted = list(THUMOS14_CLASSES) if is_thumos else classes
    schemes = {
        "zero-based": {str(index): name for index, name in enumerate(counted)},
        "one-based": {str(index): name for index, name in enumerate(counted, 1)},
    }
    if is_thumos:
        schemes["ucf101"] = {str(index): name for name, index in THUMOS14_CLASSES.items()}
    if ids_in_annotations:
        schemes["annotations"] = ids_in_annotations
    return schemes


def choose_scheme(ids: Collection[str], schemes: Schemes, chosen: str | None, path: Path) -> str:
    """The scheme that the user chose, or else one that has all `ids`, if all such schemes read them alike."""
    if chosen is not None:
        if chosen not in schemes:
            raise unknown("--class-ids scheme", chosen, [*schemes, "names"])
        return chosen
    fitting = [name for name, scheme in schemes.items() if set(ids) <= scheme.keys()]
    readings = {tuple(schemes[name][label] for label in ids) for name in fitting}
    if len(readings) == 1:
        return fitting[0]
    problem = "several ways of counting fit" if fitting else "no way of counting fits them all"
    raise UserError(
        f"{path} gives classes as ids ({some(sort_classes(ids), 8)}), and {problem}. "
        f"Say which is meant with --class-ids {' or '.join(fitting or schemes)}, or write class names."
    )
