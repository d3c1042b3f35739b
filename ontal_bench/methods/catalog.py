"""The methods that ship in `methods/`. Listing them imports neither torch nor mmengine."""

from ontal_bench.storage import RESOURCES, read_definition

FOLDER = RESOURCES / "methods"


def built_in_methods() -> dict[str, dict[str, str]]:
    return {path.parent.name: read_definition(path) for path in sorted(FOLDER.glob("*/method.yaml"))}


def list_methods() -> list[dict[str, str]]:
    return [{"name": name, "summary": card["summary"]} for name, card in built_in_methods().items()]
