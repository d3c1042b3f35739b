"""`tune --adopt`: the winner of a search becomes a dataset's section of the `small` preset."""

from collections.abc import Sequence
from pathlib import Path

from ontal_bench.errors import UserError
from ontal_bench.experiments.trials import Trial, write_table
from ontal_bench.registry.entries import Entry
from ontal_bench.registry.tuned import NEVER_TUNED, TAKES_SETTINGS_OF, TUNED_PRESET, Tuned, write_section
from ontal_bench.results.store import default_folder

TABLES_FOLDER = "tuning"  # in a leaderboards folder


def section_to_write(entry: Entry, preset: str, dataset: str) -> Path:
    """Where the winner will go. Ask before the search, since a refusal after it would come hours late."""
    instead = "Leave out --adopt, and give best.json to `run --settings`."
    if dataset in NEVER_TUNED:
        raise UserError(f"No preset is tuned on {dataset}, which shows what a user gets out of the box. {instead}")
    if dataset in TAKES_SETTINGS_OF:
        raise UserError(f"{dataset} takes the settings of {TAKES_SETTINGS_OF[dataset]}. Tune on that dataset.")
    if preset != TUNED_PRESET:
        raise UserError(f"Only the {TUNED_PRESET} preset adopts tuned settings, and this is {preset}. {instead}")
    if entry.ablation_of is not None:
        raise UserError(
            f"{entry.name} has no settings of its own: it is {entry.ablation_of} with a change, and takes that "
            f"method's tuned settings. {instead}"
        )
    path = entry.tuned_path(dataset)
    if path is None:
        raise UserError(f"{entry.name} has no presets to write to. Give its class a `preset_folder`. {instead}")
    if {"site-packages", "dist-packages"} & set(path.parts):
        raise UserError(
            f"{path.parent.parent} is an installed copy, which the next install would replace. Install "
            f"{entry.name} from its source with `pip install -e`. {instead}"
        )
    return path


def table_path(leaderboards: Path, method: str, dataset: str) -> Path:
    return leaderboards / TABLES_FOLDER / dataset / f"{method}.csv"


def adopt_winner(section: Path, winner: Tuned, trials: Sequence[Trial]) -> list[Path]:
    """Returns the files that were written."""
    table = table_path(default_folder(writing=True), winner.method, winner.dataset)
    write_table(table, trials)  # first, so that no section is ever without its table
    write_section(section, winner)
    return [section, table]
