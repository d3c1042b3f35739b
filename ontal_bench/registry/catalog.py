"""The methods that ship in `methods/`, and those of installed plugins. Listing them imports none of them."""

import re
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from ontal_bench.errors import UserError
from ontal_bench.storage import RESOURCES, read_definition

FOLDER = RESOURCES / "methods"
PLUGIN_GROUP = "ontal_bench.methods"
NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+){0,9}")
BUILT_IN = "ontal-bench"


@dataclass(frozen=True)
class Listing:
    name: str
    summary: str
    package: str
    target: EntryPoint
    preset_folder: Path | None = None  # a plugin's class names its own
    weights_of: str | None = None  # a method that trains the same weights and only decodes them differently
    ablation_of: str | None = None  # it is that method with one change, and so takes its tuned settings


def listings() -> list[Listing]:
    """Built-in methods first. A name may occur twice; using it is then an error."""
    found = []
    for path in sorted(FOLDER.glob("*/method.yaml"), key=lambda path: path.parent.name):
        name = path.parent.name
        card = read_definition(path)
        target = EntryPoint(name, card["class"], PLUGIN_GROUP)
        relatives = {key: card.get(key) for key in ("weights_of", "ablation_of")}
        found.append(Listing(name, card["summary"], BUILT_IN, target, path.parent, **relatives))
    for point in sorted(entry_points(group=PLUGIN_GROUP), key=lambda point: point.name):
        package = point.dist.name if point.dist else ""
        summary = str(point.dist.metadata.json.get("summary", "")) if point.dist else ""
        found.append(Listing(point.name, summary, package, point))
    return found


def find_listing(name: str) -> Listing | None:
    found = [listing for listing in listings() if listing.name == name]
    if len(found) > 1:
        packages = " and ".join(listing.package for listing in found)
        raise UserError(f"{packages} both provide a method named {name!r}. Rename or uninstall the plugin.")
    return found[0] if found else None


def check_new_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise UserError(f"{name!r} cannot name a method. Use lower-case letters, digits and hyphens, as in my-method.")
    listing = find_listing(name)
    if listing is not None:
        raise UserError(f"The method name {name!r} is taken by {listing.package}. Choose another.")
