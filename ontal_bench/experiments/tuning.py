"""`ontal-bench tune`: search a method's settings on the development data, in the same way for every method."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.experiments.adopting import adopt_winner, section_to_write
from ontal_bench.experiments.job import Job
from ontal_bench.experiments.proposals import FIRST_ROUND_TRIALS, ROUND_TRIALS, Proposer
from ontal_bench.experiments.recipe import Recipe
from ontal_bench.experiments.trials import Trial, best_of, perform, write_table
from ontal_bench.experiments.workers import Failure, run_all
from ontal_bench.hardware import choose_device, choose_dtype
from ontal_bench.progress import note
from ontal_bench.registry.entries import SEARCH_FILE, find_method
from ontal_bench.registry.search import SIZES, Range, as_settings, search_space
from ontal_bench.registry.tuned import TUNED_PRESET, Tuned
from ontal_bench.storage import PathLike, exclusive, flatten, write_json

FORMAT_VERSION = 1
MAX_TRIALS = 10_000
MIN_INSTANCES_FOR_SIZES = 200  # with fewer to train on, minutes of training for each trial are wasted

RunTrials = Callable[[Sequence[Trial]], Iterator[Trial | Failure]]


def tune(
    method: str,
    dataset: PathLike,
    out: PathLike,
    *,
    trials: int = 8,
    preset: str | None = None,
    seed: int = 0,
    adopt: bool = False,
    max_core_s: float | None = None,
    workers: int = 1,
    slurm: dict[str, Any] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    data_root: PathLike | None = None,
) -> dict[str, Any]:
    """Maximise the ranking metric on fold 1 or the validation split, and return what `best.json` holds.

    The search starts from the untuned preset, whatever has been adopted. Called again, it reuses the runs in `out`,
    so it resumes after a kill, and a larger `trials` adds to them.
    """
    if not 1 <= trials <= MAX_TRIALS or not 0 <= seed < 2**32:
        raise UserError(f"--trials must be from 1 to {MAX_TRIALS:,}, and --seed from 0 to {2**32 - 1}.")
    if adopt and max_core_s is not None:
        raise UserError("A preset must not depend on a machine's speed. Leave out --max-core-seconds or --adopt.")
    choose_dtype(precision)
    if slurm is None:  # a login node need not have the device
        choose_device(device)
    entry = find_method(method)
    definition = find_dataset(dataset)
    preset = preset or definition.default_preset
    section = section_to_write(entry, preset, definition.name) if adopt else None
    recipe = Recipe(entry, entry.untuned_preset(preset, definition.name), True, entry.source_hash(), precision)

    where: dict[str, Any] = {"fold": 1} if definition.folds else {"split": "validation"}
    split = load_split(definition, data_root=None if data_root is None else Path(data_root).resolve(), **where)
    folder = Path(out).resolve()
    untuned = Job(recipe, split, seed, folder)
    space = _checked_space(untuned)
    decoding = {key: one.choices for key, one in space.items() if key.startswith("decoding.")}
    proposer = Proposer({key: one for key, one in space.items() if key not in decoding}, seed)
    one_trial = partial(perform, untuned, device, decoding)
    run_trials = partial(run_all, one_trial, workers=workers, slurm=slurm, log_folder=folder / "slurm")

    with exclusive(folder), redirect_stdout(sys.stderr):  # submitit logs to standard output
        done = _search(proposer, run_trials, trials, max_core_s, folder / "trials.csv")
        best = best_of([trial for trial in done if _may_win(trial, max_core_s)])
        winner = Tuned(
            method=method,
            dataset=definition.name,
            tuned_on="fold 1" if definition.folds else "validation",
            seed=seed,
            trials=trials,
            trial=best.number,
            settings=best.settings,
        )
        adopted = [] if section is None else adopt_winner(section, winner, done)
        record = {"format_version": FORMAT_VERSION, "preset": preset} | winner.model_dump(mode="json")
        record |= {
            "settings": _undoing_adopted(untuned, best.settings),
            "ranking_map": best.ranking_map,
            "untuned_ranking_map": done[0].before_decoding_search,
            "adopted": list(map(str, adopted)),
            "trials": list(map(asdict, done)),
        }
        write_json(folder / "best.json", record)
    return record


def _checked_space(untuned: Job) -> dict[str, Range]:
    """A value that the config refuses is one error now, and not a failed trial later."""
    entry = untuned.recipe.entry
    preset = untuned.recipe.preset
    dataset = untuned.split.dataset
    space = search_space(entry, dataset.name)
    for key, one in space.items():
        for value in one.choices or [one.low, one.high]:
            preset.changed(as_settings(key, value), f"The {SEARCH_FILE} of {entry.name}")

    is_toy = dataset.synthetic or untuned.measures.instances < MIN_INSTANCES_FOR_SIZES
    if SIZES in space and (is_toy or preset.name != TUNED_PRESET):
        note(
            f"The model keeps its size and its number of updates. `{SIZES}` are searched for the {TUNED_PRESET} "
            f"preset, on real data with at least {MIN_INSTANCES_FOR_SIZES} training instances."
        )
        del space[SIZES]
    return space


def _search(
    proposer: Proposer, run_trials: RunTrials, trials: int, max_core_s: float | None, table: Path
) -> list[Trial]:
    done: list[Trial] = []
    while len(done) < trials:
        size = ROUND_TRIALS if done else FIRST_ROUND_TRIALS
        numbers = range(len(done), min(len(done) + size, trials))
        proposed = [Trial(number, proposer.ask(number)) for number in numbers]
        for trial, outcome in zip(proposed, run_trials(proposed), strict=True):
            if isinstance(outcome, Failure):  # it says nothing about the settings, so it must not count as a trial
                cause = outcome.cause.rstrip(".")
                raise UserError(f"Trial {trial.number} was cut short: {cause}. Run the command again to resume.")
            done.append(outcome)
            proposer.tell(outcome.number, outcome.ranking_map if _may_win(outcome, max_core_s) else None)
            write_table(table, done)
            if done[0].failure is not None:
                raise UserError(f"The untuned preset failed: {done[0].failure}")
    return done


def _may_win(trial: Trial, max_core_s: float | None) -> bool:
    if trial.failure is not None:
        return False
    return trial.number == 0 or max_core_s is None or (trial.training_core_s or 0) <= max_core_s


def _undoing_adopted(untuned: Job, settings: dict[str, Any]) -> dict[str, Any]:
    """`run --settings` goes on top of an earlier search's adopted winner, so what only that changed is set back."""
    adopted = untuned.recipe.entry.tuned(untuned.recipe.preset.name, untuned.split.dataset.name)
    if adopted is None:
        return settings
    values = flatten(untuned.config.model_dump(mode="json"))
    return {key: values[key] for key in adopted.settings if key in values} | settings
