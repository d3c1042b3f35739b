"""Puts a detector's video names and labels into the annotations' terms, and refuses times that cannot be seconds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ontal_bench.errors import UserError, some
from ontal_bench.files import class_ids
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Detections, renamed
from ontal_bench.files.text import loosely
from ontal_bench.files.videos import plain_video_name, without_folder
from ontal_bench.results.time_units import require_seconds


def align(
    detections: Detections, annotations: Annotations, scheme: str | None, path: Path
) -> tuple[Detections, str | None]:
    """Returns the renamed detections and the scheme by which their class ids were read, if any."""
    detections = align_videos(detections, annotations)
    require_seconds(detections, annotations, path)

    labels = set(detections.label)
    scheme = _class_id_scheme(labels, annotations, scheme, path)
    if scheme is None:
        new_labels = same_names(labels, list(annotations.classes), loosely)
    else:
        new_labels = class_ids.id_schemes(annotations.classes, annotations.class_by_id)[scheme]
    return replace(detections, label=renamed(detections.label, new_labels)), scheme


def align_videos(detections: Detections, annotations: Annotations) -> Detections:
    """A name may differ from the annotations' by an extension, by ActivityNet's `v_`, or by having a folder."""
    used = set(detections.video)
    known = list(annotations.videos)
    new_names = same_names(used, known, plain_video_name)

    def file_name(name: str) -> str:
        return plain_video_name(without_folder(name))

    uses = Counter(map(file_name, used))
    for name, known_name in same_names(used - new_names.keys(), known, file_name).items():
        both_have_folders = name != without_folder(name) and known_name != without_folder(known_name)
        if uses[file_name(name)] == 1 and not both_have_folders:  # train/1 is not test/1
            new_names[name] = known_name
    return replace(detections, video=renamed(detections.video, new_names))


def _class_id_scheme(labels: set[str], annotations: Annotations, chosen: str | None, path: Path) -> str | None:
    """None if the labels are to be taken as names."""
    if chosen == "names" or not class_ids.are_ids(labels):
        return None
    classes = annotations.classes
    schemes = class_ids.id_schemes(classes, annotations.class_by_id)
    if chosen is None and labels <= set(classes):
        return None
    if chosen is None and class_ids.are_ids(classes):
        if annotations.has_fixed_classes:  # a detector may know classes that this part of the dataset lacks
            return None
        raise UserError(
            f"{path} has class ids that {annotations.path} lacks: {some(sorted(labels - set(classes)))}. Use "
            f"--class-ids names if both files count alike, otherwise one of: {some(schemes)}."
        )
    return class_ids.choose_scheme(labels, schemes, chosen, path)


def same_names(used: set[str], known: list[str], simplify: Callable[[str], str]) -> dict[str, str]:
    """Maps each unknown name to the known one that it equals once simplified, if there is just one."""
    unknown = used - set(known)
    if not unknown:
        return {}
    simple_names = list(map(simplify, known))
    uses = Counter(simple_names)
    known_by_simple = {simple: name for simple, name in zip(simple_names, known, strict=True) if uses[simple] == 1}
    return {name: known_by_simple[simplify(name)] for name in unknown if simplify(name) in known_by_simple}
