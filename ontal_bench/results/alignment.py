"""Puts a detector's video names and labels into the annotations' terms, and reports what does not fit."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ontal_bench.errors import UserError, some
from ontal_bench.files import class_ids
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Detections, renamed
from ontal_bench.files.text import loosely


def align(
    detections: Detections, annotations: Annotations, scheme: str | None, path: Path
) -> tuple[Detections, str | None]:
    """Returns the renamed detections and the scheme by which their class ids were read, if any."""
    videos = _same_names(set(detections.video), list(annotations.videos), _plain_video_name)
    labels, classes = set(detections.label), annotations.classes
    names = _same_names(labels, list(classes), loosely)
    if scheme == "names" or not class_ids.are_ids(labels) or (scheme is None and labels <= set(classes)):
        scheme = None
    else:
        schemes = class_ids.id_schemes(classes, annotations.class_by_id)
        if scheme is None and class_ids.are_ids(classes):
            raise UserError(
                f"{path} has class ids that {annotations.path} lacks: {some(sorted(labels - set(classes)))}. Use "
                f"--class-ids names if both files count alike, otherwise one of: {some(schemes)}."
            )
        scheme = class_ids.choose_scheme(labels, schemes, scheme, path)
        names = schemes[scheme]
    return replace(detections, video=renamed(detections.video, videos), label=renamed(detections.label, names)), scheme


def _plain_video_name(name: str) -> str:
    """Without an extension, and without the `v_` that ActivityNet's ids have in some files."""
    return re.sub(r"^v_|\.(mp4|avi|mkv|mov|webm|mpe?g|npy)$", "", name, flags=re.IGNORECASE)


def _same_names(used: set[str], known: list[str], simplify: Callable[[str], str]) -> dict[str, str]:
    """Maps each unknown name to the known one that it equals once simplified, if there is just one."""
    counts = Counter(map(simplify, known))
    by_simple = {simplify(name): name for name in known if counts[simplify(name)] == 1}
    return {name: by_simple[simplify(name)] for name in used - set(known) if simplify(name) in by_simple}
