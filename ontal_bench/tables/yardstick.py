"""Which results may stand in one table: those scored by the same rules, against the same ground truth."""

from collections import Counter
from typing import NamedTuple

from ontal_bench.results.records import RunResult
from ontal_bench.tables.entries import Rules
from ontal_bench.tables.plans import PlannedRun

OTHER_RULES = "other protocol"
OTHER_TRUTH = "other ground truth"


class Found(NamedTuple):
    """The result that is kept in a planned run's place."""

    run: PlannedRun
    result: RunResult

    @property
    def is_current(self) -> bool:
        return self.run.variant.is_config_of(self.result)

    @property
    def basis(self) -> tuple[Rules, int | None, str]:
        return Rules.of(self.result), self.result.fold, self.result.annotations_hash


class Yardstick:
    """The rules and the ground truth of a table: those of its latest, current and most common results.

    Rows that name a protocol of their own are held only against each other.
    """

    def __init__(self, found: list[Found]) -> None:
        votes = Counter(one.basis for one in found)

        def authority(one: Found) -> tuple[int, bool, int]:
            return one.result.protocol.version, one.is_current, votes[one.basis]

        self._rules: dict[str | None, Rules] = {}  # by the row's protocol
        self._truth: dict[tuple[str | None, int | None], str] = {}  # by that and the fold
        for run, result in sorted(found, key=authority, reverse=True):
            self._rules.setdefault(run.protocol, Rules.of(result))
            self._truth.setdefault((run.protocol, result.fold), result.annotations_hash)

    def misfit(self, found: list[Found]) -> str | None:
        """Why a row with these results cannot be shown, if it cannot."""
        if any(Rules.of(result) != self._rules[run.protocol] for run, result in found):
            return OTHER_RULES
        if any(result.annotations_hash != self._truth[run.protocol, result.fold] for run, result in found):
            return OTHER_TRUTH
        return None
