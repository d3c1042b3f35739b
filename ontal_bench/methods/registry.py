"""From a method's name to its class and its validated config."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ontal_bench.errors import UserError, some, unknown
from ontal_bench.methods import catalog, engine
from ontal_bench.methods.interface import Method
from ontal_bench.methods.settings import MethodConfig


@dataclass(frozen=True)
class Entry:
    name: str
    method: type[Method]
    preset_folder: Path

    @property
    def presets(self) -> list[str]:
        return sorted(path.stem for path in self.preset_folder.glob("*.yaml") if path.stem != "method")

    def preset_config(self, preset: str, dataset: str) -> MethodConfig:
        """The preset, with what its `datasets` section says about this dataset."""
        if preset not in self.presets:
            raise unknown(f"{self.name} preset", preset, self.presets)
        path = self.preset_folder / f"{preset}.yaml"
        values = engine.read_preset(path)
        for_dataset = values.pop("datasets", {}).get(dataset, {})
        return self.validate(engine.merged(values, for_dataset), source=str(path))

    def changed(self, config: MethodConfig, changes: Mapping[str, Any]) -> MethodConfig:
        """Apply changes such as {"decoding.nms_iou": 0.5}."""
        keys = list(flatten(config.model_dump()))
        for key in changes:
            if key not in keys:
                nearby = [name for name in keys if name.endswith(f".{key}")] or get_close_matches(key, keys, 3)
                raise UserError(f"{self.name} has no setting {key!r}. Choose from: {some(nearby or keys, 99)}.")
        return self.validate(engine.merged(config.model_dump(), dict(changes)), source="--set")

    def validate(self, values: Any, source: str) -> MethodConfig:
        try:
            return self.method.Config.model_validate(values)
        except ValidationError as error:
            raise UserError(f"{source}: {'; '.join(_problems(error, self.method.Config))}.") from error


def find_method(name: str) -> Entry:
    built_in = catalog.built_in_methods()
    if name not in built_in:
        raise unknown("method", name, built_in)
    if name not in engine.registered():
        engine.add(name, EntryPoint(name, built_in[name]["class"], group="").load())
    return Entry(name, engine.registered()[name], catalog.FOLDER / name)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _problems(error: ValidationError, config: type[BaseModel]) -> Iterator[str]:
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            section: Any = config
            for name in problem["loc"][:-1]:
                section = getattr(getattr(section, "model_fields", {}).get(name), "annotation", None)
            choices = some(getattr(section, "model_fields", ()), 99)
            yield f"{key} is not a setting" + (f" (choose from: {choices})" if choices else "")
        else:
            value = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r}"
            yield f"{key}{value}: {problem['msg'].removeprefix('Value error, ')}"
