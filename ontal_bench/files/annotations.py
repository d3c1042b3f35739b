"""Ground truth, whichever format it came in. docs/formats.md describes the formats."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ontal_bench.errors import UserError, some
from ontal_bench.files import class_ids, formats
from ontal_bench.files.formats.reading import Omission, Reading
from ontal_bench.files.segments import Segments, is_in, renamed
from ontal_bench.files.text import counted, loosely
from ontal_bench.files.videos import VideoFacts, collect_facts, with_subsets, without_extension
from ontal_bench.garbage import without_garbage_collection

TEST_SUBSETS = ("test", "testing")
REVERSED = "reversed true instance"
# Public datasets have a few reversed instances. More than both of these limits means that a column was misread.
FEW_REVERSED = 3
FEW_REVERSED_SHARE = 0.25


@dataclass(frozen=True)
class Annotations:
    path: Path
    videos: dict[str, VideoFacts]
    instances: Segments
    ambiguous: Segments  # THUMOS14 marks stretches that its annotators could not decide; they are no class
    classes: tuple[str, ...]  # of the whole file, whichever subset is selected
    class_by_id: dict[str, str] = field(default_factory=dict)  # if the file numbers its classes
    notes: tuple[str, ...] = ()  # about the whole file
    omissions: tuple[Omission, ...] = ()  # entries that are no instances; they matter only if their video is used
    has_fixed_classes: bool = False  # the format fixes what its labels mean, so no other way of counting applies
    counted_frames: bool = False  # the file had frames, which a frame rate turned into seconds

    @property
    def subsets(self) -> list[str]:
        return sorted({facts.subset for facts in self.videos.values()})

    @property
    def warnings(self) -> list[str]:
        """What a user should know about how the file was read. Counts are of the selected videos."""
        warnings = list(self.notes)
        for kind, places in self._omitted_places().items():
            verb = "is" if len(places) == 1 else "are"
            warnings.append(f"{counted(len(places), kind)} {verb} left out. The first is in {places[0]}.")
        empty = int((self.instances.end_s == self.instances.start_s).sum())
        if empty:
            warnings.append(
                f"{self.path} has {counted(empty, 'empty true instance')}. "
                "An instance of zero length counts, and no detection can match it."
            )
        return warnings

    def _omitted_places(self) -> dict[str, list[str]]:
        places = defaultdict(list)
        for omission in self.omissions:
            if omission.video in self.videos:
                places[omission.kind].append(omission.place)
        return places

    def only(self, videos: list[str]) -> "Annotations":
        return replace(
            self,
            videos={name: self.videos[name] for name in videos},
            instances=self.instances.in_videos(videos),
            ambiguous=self.ambiguous.in_videos(videos),
        )

    def subset(self, name: str) -> "Annotations":
        return self.only([video for video, facts in self.videos.items() if facts.subset == name])

    def require_sound(self) -> None:
        """Refuses the selected videos if more than a few of their instances are reversed."""
        places = self._omitted_places().get(REVERSED, [])
        total = len(places) + len(self.instances)
        are_few = len(places) <= max(FEW_REVERSED, FEW_REVERSED_SHARE * total)
        if not are_few or len(places) > total / 2:
            raise UserError(
                f"{places[0]}: the end is before the start, as in {len(places)} of {total} instances. "
                "Are the two columns swapped, or is the second a length? Correct them."
            )

    def to_document(self) -> dict[str, Any]:
        """As ActivityNet-style JSON with no subsets."""
        database: dict[str, Any] = {
            name: {"duration": facts.duration_s, "annotations": []} for name, facts in self.videos.items()
        }
        for video, label, start_s, end_s in self.instances.rows():
            database[video]["annotations"].append({"label": label, "segment": [start_s, end_s]})
        return {"database": database}

    def choose_subset(self, subset: str | None) -> str:
        """The subset asked for, or the test set where the file leaves no doubt. Empty if the file has no subsets."""
        if self.subsets == [""]:
            if subset:
                raise UserError(f"{self.path} has no subsets, so {subset!r} is not one. Leave out --subset.")
            return ""

        wanted = TEST_SUBSETS if subset is None else (loosely(subset),)
        found = [name for name in self.subsets if name in wanted]
        if len(found) != 1:
            problem = "does not say which subset is the test set" if subset is None else f"has no subset {subset!r}"
            raise UserError(f"{self.path} {problem}. Choose with --subset: {some(self.subsets, 20)}.")

        labelled_videos = {*self.instances.video, *(omission.video for omission in self.omissions)}
        labelled = sorted({facts.subset for video, facts in self.videos.items() if video in labelled_videos})
        if found[0] not in labelled:
            raise UserError(
                f"{self.path}: the subset {found[0]!r} has no instances. Choose with --subset: {some(labelled, 20)}."
            )
        return found[0]


@without_garbage_collection()  # parsing makes many objects and no cycles
def read_annotations(path: Path, label_column: str | None = None, fps: float | None = None) -> Annotations:
    """Reads a file of any known format, a dataset folder, or THUMOS14's text folder.

    `label_column` names the column that holds the class, where a file has several. `fps` turns frames into seconds,
    where a file counts in frames; other files ignore it. Reversed instances are left out, as `warnings` then says.
    """
    return _assemble(formats.read(path, label_column, fps))


def _assemble(reading: Reading) -> Annotations:
    records = reading.instances
    rows = Segments.from_columns(
        records.names("video"), records.labels(), records.numbers("start"), records.numbers("end")
    )
    if not len(rows):
        left_out = f" Its {reading.omissions[0].kind}s do not count." if reading.omissions else ""
        raise UserError(f"{records.path} holds no action instances.{left_out}")

    videos = dict.fromkeys(rows.video, VideoFacts())
    if reading.videos is not None:
        videos |= collect_facts(reading.videos)
    videos = with_subsets(videos, records.path)
    notes = [*reading.notes, *_similar_video_notes(videos, records.path)]

    class_by_id = reading.class_by_id
    labels = set(rows.label)
    if class_ids.are_ids(labels):
        rows = replace(rows, label=renamed(rows.label, class_ids.names_of_ids(labels, class_by_id, videos)))
    elif "label_id" in records.columns:
        class_by_id = class_ids.stated_ids(records.columns["label_id"], rows.label)
    if not reading.has_fixed_classes:
        respelled = _respellings(rows.label, numbered=set(class_by_id.values()))
        rows = replace(rows, label=renamed(rows.label, respelled))
        if respelled:
            pairs = some((f"{rare!r} as {usual!r}" for rare, usual in respelled.items()), 20)
            notes.append(f"{records.path}: labels that differ only in case or spacing are one class. Read {pairs}.")

    is_ambiguous = is_in(rows.label, {label for label in set(rows.label) if label.lower() == "ambiguous"})
    is_reversed = rows.end_s < rows.start_s
    omissions = list(reading.omissions)
    for row in np.flatnonzero(is_reversed).tolist():
        omissions.append(Omission(rows.video[row], REVERSED, records.place(row)))
    return Annotations(
        path=records.path,
        videos=videos,
        instances=rows.take(~is_ambiguous & ~is_reversed),
        ambiguous=rows.take(is_ambiguous & ~is_reversed),
        classes=class_ids.sort_classes(rows.label[~is_ambiguous]),
        class_by_id=class_by_id,
        notes=tuple(notes),
        omissions=tuple(omissions),
        has_fixed_classes=reading.has_fixed_classes,
        counted_frames=reading.counted_frames,
    )


def _respellings(labels: Iterable[str], numbered: set[str]) -> dict[str, str]:
    """Maps each slip of typing, such as `Pour` among `pour`, to the most frequent spelling of its label."""
    uses = Counter(labels)
    usual_by_loose_name: dict[str, str] = {}
    respelled = {}
    for label in sorted(uses, key=lambda label: (label not in numbered, -uses[label], label)):
        usual = usual_by_loose_name.setdefault(loosely(label), label)
        is_own_class = label in numbered or len(label) == 1  # `a` and `A` are two keys of a coding scheme
        if usual != label and not is_own_class:
            respelled[label] = usual
    return respelled


def _similar_video_notes(videos: Iterable[str], path: Path) -> list[str]:
    """Such names are not merged as labels are, because ids such as YouTube's may differ in case alone."""
    spellings = defaultdict(list)
    for video in videos:
        spellings[loosely(without_extension(video))].append(video)
    similar = [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]
    if not similar:
        return []
    return [f"{path}: these count as different videos: {some(similar)}. If they are the same, spell them alike."]
