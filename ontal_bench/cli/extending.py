"""The commands for authors of methods: `new-method` and `audit`."""

from pathlib import Path
from string import Template
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ontal_bench.cli import options
from ontal_bench.cli.output import report, table
from ontal_bench.errors import UserError
from ontal_bench.registry.catalog import check_new_name

TEMPLATES = Path(__file__).parent / "template"


def new_method(
    name: Annotated[str, Argument(help="Lower-case letters, digits and hyphens.")], as_json: options.Json = False
) -> None:
    """Write a working plugin package to ./NAME."""
    check_new_name(name)
    folder = Path(name)
    if folder.exists():
        raise UserError(f"{folder.resolve()} exists already. Choose another name, or move it away.")
    package = f"ontal_bench_{name.replace('-', '_')}"
    values = {"name": name, "package": package, "class_name": name.title().replace("-", "") + "Method"}
    (folder / package).mkdir(parents=True)
    (folder / package / "__init__.py").touch()
    for target in (folder / "pyproject.toml", folder / "README.md", folder / package / "method.py"):
        target.write_text(Template((TEMPLATES / f"{target.name}.txt").read_text()).substitute(values))
    steps = (
        f"pip install -e ./{name}",
        f"ontal-bench audit --method {name}",
        f"ontal-bench run --method {name} --dataset demo",
    )
    report(
        {"name": name, "folder": str(folder.resolve())},
        as_json,
        lambda _: "\n  ".join([f"Wrote ./{name}. Next:", *steps]),
    )


def audit(
    method: Annotated[str | None, Option(metavar="NAME", help="Not needed with --checkpoint.")] = None,
    preset: Annotated[str, Option(metavar="paper|small")] = "small",
    changes: options.Changes = None,
    checkpoint: Annotated[Path | None, Option(help=f"Audit trained weights. {options.CHECKPOINT_HELP}")] = None,
    dataset: Annotated[str | None, Option(metavar="NAME|DIR", help="Default: demo.")] = None,
    updates: Annotated[int, Option(help="Of the brief training, per stage.")] = 150,
    long_steps: Annotated[int, Option(help="Length of the stream on which state and time must stay flat.")] = 16_384,
    device: options.Device = "cpu",
    precision: Annotated[str, Option(metavar="fp32|int8", help="What the streams compute in.")] = "fp32",
    data_root: options.DataRoot = None,
    as_json: options.Json = False,
) -> None:
    """Check that a method obeys the streaming protocol. Exits with 1 if it does not."""
    from ontal_bench.auditing import audit as auditor

    outcome = auditor.audit(
        method,
        preset=preset,
        changes=options.parse_changes(changes),
        checkpoint=checkpoint,
        dataset=dataset,
        updates=updates,
        long_steps=long_steps,
        device=device,
        precision=precision,
        data_root=data_root,
    )
    report(outcome, as_json, _describe)
    raise Exit(0 if outcome["passed"] else 1)


def _describe(outcome: dict[str, Any]) -> str:
    return table(
        ("ok" if check["passed"] else "FAILED", check["name"], check["problem"] or "") for check in outcome["checks"]
    )
