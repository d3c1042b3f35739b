"""`ontal-bench tune`: search a method's settings on the development data, in the same way for every method."""

import csv
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.experiments.run import run
from ontal_bench.experiments.workers import Failure, cause_of, run_all
from ontal_bench.progress import note
from ontal_bench.registry.entries import find_method
from ontal_bench.registry.search import Range, search_space
from ontal_bench.results.records import RunResult
from ontal_bench.storage import PathLike, atomic, exclusive, write_json

FORMAT_VERSION = 1
MAX_TRIALS = 10_000
NEAR_TIE = 0.2  # points of mAP
# Trials are proposed in rounds of fixed sizes, so that the number of workers cannot change them.
FIRST_ROUND_TRIALS = 8  # the untuned preset, and then random ones
ROUND_TRIALS = 4


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    ranking_map: float | None = None  # None for a trial that failed
    average_map: float | None = None
    detections_per_instance: float | None = None
    before_decoding_search: float | None = None  # the ranking mAP with the preset's own decoding
    training_core_s: float | None = None
    failure: str | None = None


def tune(
    method: str,
    dataset: PathLike,
    out: PathLike,
    *,
    trials: int = 8,
    preset: str | None = None,
    seed: int = 0,
    max_core_s: float | None = None,
    workers: int = 1,
    slurm: dict[str, Any] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    data_root: PathLike | None = None,
) -> dict[str, Any]:
    """Maximise the ranking metric on fold 1 or the validation split, and return what `best.json` holds.

    Called again, it reuses the runs in `out`, so it resumes after a kill, and a larger `trials` adds to them.
    """
    if not 1 <= trials <= MAX_TRIALS or not 0 <= seed < 2**32:
        raise UserError(f"--trials must be from 1 to {MAX_TRIALS:,}, and --seed from 0 to {2**32 - 1}.")
    entry = find_method(method)
    definition = find_dataset(dataset)
    preset = preset or definition.default_preset
    space = search_space(entry)
    entry.preset(preset, definition.name).changed({key: (one.choices or [one.low])[0] for key, one in space.items()})
    where: dict[str, Any] = {"fold": 1} if definition.folds else {"split": "validation"}
    root = None if data_root is None else Path(data_root).resolve()
    load_split(definition, data_root=root, **where)  # bad data is one error, and not one for each trial

    folder = Path(out).resolve()
    options: dict[str, Any] = {
        "preset": preset,
        "seeds": [seed],
        "device": device,
        "precision": precision,
        "data_root": root,
    }
    run_once = partial(run, method, definition.folder or definition.name, **options, **where)
    decoding = {key: one.choices for key, one in space.items() if key.startswith("decoding.")}
    perform = partial(_perform, run_once, decoding, folder)
    proposer = Proposer({key: one for key, one in space.items() if key not in decoding}, seed)

    done: list[Trial] = []
    with exclusive(folder):
        while len(done) < trials:
            size = ROUND_TRIALS if done else FIRST_ROUND_TRIALS
            proposed = [proposer.ask(number) for number in range(len(done), min(len(done) + size, trials))]
            for trial, outcome in zip(
                proposed, run_all(perform, proposed, workers, slurm, folder / "slurm"), strict=True
            ):
                if isinstance(outcome, Failure):
                    outcome = Trial(trial.number, trial.settings, failure=outcome.cause)
                done.append(outcome)
                proposer.tell(outcome.number, outcome.ranking_map if _may_win(outcome, max_core_s) else None)
                _write_table(folder / "trials.csv", done)
                if done[0].failure is not None:
                    raise UserError(f"The untuned preset failed: {done[0].failure}")
        best = _best([trial for trial in done if _may_win(trial, max_core_s)])
        record = {
            "format_version": FORMAT_VERSION,
            "method": method,
            "dataset": definition.name,
            "preset": preset,
            "tuned_on": "fold 1" if definition.folds else "validation",
            "seed": seed,
            "settings": best.settings,
            "trial": best.number,
            "ranking_map": best.ranking_map,
            "untuned_ranking_map": done[0].before_decoding_search,
            "trials": list(map(asdict, done)),
        }
        write_json(folder / "best.json", record)
    return record


class Proposer:
    """Optuna's TPE, asked for the settings that decide the weights. It keeps nothing: a seed repeats its proposals."""

    def __init__(self, space: dict[str, Range], seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=FIRST_ROUND_TRIALS - 1)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._space = space
        self._asked: dict[int, Any] = {}

    def ask(self, number: int) -> Trial:
        if number == 0:
            return Trial(0, {})
        asked = self._study.ask()
        self._asked[number] = asked
        settings = {}
        for key, one in self._space.items():
            if one.choices:  # by index, since a choice may be a list
                settings[key] = one.choices[asked.suggest_categorical(key, range(len(one.choices)))]
            else:
                settings[key] = float(f"{asked.suggest_float(key, one.low, one.high, log=one.log):.2g}")
        return Trial(number, settings)

    def tell(self, number: int, score: float | None) -> None:
        if number in self._asked:
            self._study.tell(self._asked[number], score or 0)


def _perform(run_once: Any, decoding: dict[str, list[Any]], folder: Path, trial: Trial) -> Trial:
    """One training, then one pass over the decoding settings, each in turn, on the same weights."""

    def scored(settings: dict[str, Any]) -> Trial:
        [fold] = run_once(changes=settings, out=folder / f"trial-{trial.number}")["folds"]
        result = RunResult.model_validate(fold)
        training = result.training
        return Trial(
            trial.number,
            settings,
            result.ranking_map,
            result.average_map,
            result.detections_per_instance,
            training_core_s=0 if training is None else training.seconds * training.hardware.threads,
        )

    try:
        first = scored(trial.settings)
        tried = [first]
        for key, choices in decoding.items():
            settings = _best(tried).settings
            tried += [scored(settings | {key: choice}) for choice in choices]
    except Exception as error:  # such as a learning rate that diverges
        note(f"Trial {trial.number} failed: {cause_of(error)}")
        return Trial(trial.number, trial.settings, failure=cause_of(error))
    best = _best(tried)
    note(f"Trial {trial.number}: ranking mAP {best.ranking_map:.1f}")
    return replace(best, before_decoding_search=first.ranking_map)


def _may_win(trial: Trial, max_core_s: float | None) -> bool:
    if trial.failure is not None:
        return False
    return trial.number == 0 or max_core_s is None or (trial.training_core_s or 0) <= max_core_s


def _best(trials: Sequence[Trial]) -> Trial:
    """Of those that nearly tie for the best score, the one with the fewest detections."""
    top = max(trial.ranking_map or 0 for trial in trials)
    near_ties = [trial for trial in trials if (trial.ranking_map or 0) >= top - NEAR_TIE]
    return min(near_ties, key=lambda trial: trial.detections_per_instance or 0)


def _write_table(path: Path, trials: Sequence[Trial]) -> None:
    """A setting's cell is empty where the trial has the preset's value."""
    rows = []
    for trial in trials:
        row = asdict(trial)
        rows.append(row | row.pop("settings") | {"failure": trial.failure and f"Failed: {trial.failure}"})
    columns = [name for name in dict.fromkeys(name for row in rows for name in row) if name != "settings"]
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
