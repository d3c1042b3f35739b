"""EPIC-Kitchens: the annotation CSV, and the labels of the challenge's detection JSON.

Each instance has a verb and a noun, and the pair is its action. In the CSV, `verb` and `noun` are the narrator's own
words, and the classes are the ids in `verb_class` and `noun_class`. In the JSON, `verb` and `noun` are those ids.
"""

from ontal_bench.errors import UserError
from ontal_bench.files import columns
from ontal_bench.files.fields import find_fields, plain
from ontal_bench.files.formats.reading import Reading
from ontal_bench.files.source import Source
from ontal_bench.files.tables import Table

SIGNATURE = ("video_id", "start_timestamp", "stop_timestamp", "verb_class", "noun_class")
OTHER_COLUMNS = (
    "uid narration_id participant_id narration_timestamp start_frame stop_frame narration verb noun all_nouns "
    "all_noun_classes"
)
TASKS = ("verb", "noun", "action")
TASK_BY_SPELLING = {
    "verb": "verb",
    "verbclass": "verb",
    "noun": "noun",
    "nounclass": "noun",
    "action": "action",
    "actionclass": "action",
    "verbclassnounclass": "action",
}
CHOICES = "Choose with --label-column verb_class, noun_class or action (the pair of both)."


def recognizes(source: Source) -> bool:
    return source.header_with(*SIGNATURE) is not None


def read(source: Source) -> Reading:
    header = source.header_with(*SIGNATURE)
    assert header is not None
    table = source.table(header)
    keys = {
        "video": table.require("video_id"),
        "start": table.require("start_timestamp"),
        "end": table.require("stop_timestamp"),
    }
    found = find_fields(table.keys)
    subset_key = found.get("subset") or columns.find_subset_key(table, keys)  # the released files have none
    if subset_key is not None:
        keys["subset"] = subset_key

    label_column = source.label_column or found.get("label")
    if label_column is None:
        raise UserError(f"{source.path} gives each instance a verb and a noun. {CHOICES}")
    task = TASK_BY_SPELLING.get(plain(label_column)) if source.label_column else None
    if task is None:
        keys["label"] = table.label_key(label_column)
    elif task != "action":
        keys["label"] = table.require(f"{task}_class")
        if plain(label_column) == task:
            source.notes.append(f"{source.path}: `{task}` holds the narrator's words, so `{task}_class` is scored.")
    instances = table.records(keys)
    if task == "action":
        instances.columns["label"] = _actions(table)

    known = set(map(plain, [*SIGNATURE, *OTHER_COLUMNS.split()]))
    source.note_unused([key for key in columns.unused_keys(table, keys) if plain(key) not in known])
    return Reading(instances, videos=instances, has_fixed_classes=task is not None)


def _actions(table: Table) -> list[str]:
    """As the challenge writes them: "9,27" for verb 9 and noun 27."""
    ids = table.records({"verb_class": table.require("verb_class"), "noun_class": table.require("noun_class")})
    return [f"{verb},{noun}" for verb, noun in zip(ids.names("verb_class"), ids.names("noun_class"), strict=True)]


def is_challenge_entry(detections: Table) -> bool:
    return set(TASKS) <= set(detections.keys) and detections.find("label") is None


def challenge_label_key(detections: Table, label_column: str | None) -> str:
    task = TASK_BY_SPELLING.get(plain(label_column or ""))
    if task is None:
        raise UserError(f"{detections.path} gives each detection a verb, a noun and an action. {CHOICES}")
    return task
