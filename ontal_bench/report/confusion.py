"""Which classes a run takes for which."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ontal_bench.metrics.diagnosis import NO_CLASS, predicted_classes
from ontal_bench.metrics.matching import Matcher

MAX_CLASSES = 70  # in the table; of more, the most confused are shown
MAX_MISTAKES = 8  # in the list above it


class Mistake(NamedTuple):
    true_class: str
    taken_for: str
    instances: int
    of: int  # all instances of the true class


class TrueClass(NamedTuple):
    name: str
    instances: int
    counts: list[int]  # by column


@dataclass(frozen=True)
class Confusion:
    columns: list[str]  # the classes of `rows`, in their order, then what is no shown class
    rows: list[TrueClass]
    mistakes: list[Mistake]  # the commonest first
    hidden_classes: int


def confusion_of(matcher: Matcher) -> Confusion:
    classes = matcher.classes
    true = matcher.truth_label
    predicted = predicted_classes(matcher)
    instances = np.bincount(true, minlength=len(classes))
    is_missed = predicted == NO_CLASS
    is_confused = ~is_missed & (predicted != true)

    pairs, counts = np.unique(np.column_stack([true, predicted])[is_confused], axis=0, return_counts=True)
    mistakes = []
    for index in np.argsort(-counts, kind="stable")[:MAX_MISTAKES]:
        true_label, label = pairs[index]
        mistakes.append(Mistake(classes[true_label], classes[label], int(counts[index]), int(instances[true_label])))

    involvement = np.bincount(np.concatenate([true[is_confused], predicted[is_confused]]), minlength=len(classes))
    shown = np.sort(np.argsort(-involvement, kind="stable")[:MAX_CLASSES])
    hidden_classes = len(classes) - len(shown)
    columns = [classes[label] for label in shown]
    column_of = np.full(len(classes), len(shown))
    column_of[shown] = np.arange(len(shown))
    if hidden_classes:
        columns.append("(another class)")
    columns.append("(nothing)")

    column = np.where(is_missed, len(columns) - 1, column_of[predicted])
    table = coo_array((np.ones(len(true), int), (true, column)), shape=(len(classes), len(columns))).toarray()
    rows = [TrueClass(classes[label], int(instances[label]), table[label].tolist()) for label in shown]
    return Confusion(columns, rows, mistakes, hidden_classes)
