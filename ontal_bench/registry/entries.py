"""From a method's name to its class and its validated config."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ontal_bench.errors import UserError, some, unknown
from ontal_bench.methods.interface import Method, OfflineMethod
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.registry import catalog, engine
from ontal_bench.registry.fingerprint import fingerprint

MethodClass = TypeVar("MethodClass", bound=type[Method | OfflineMethod])
DEFAULT_PRESETS = ("paper", "small")


@dataclass(frozen=True)
class Entry:
    name: str
    method: type[Method | OfflineMethod]
    preset_folder: Path | None  # without one, every preset is the config's defaults
    weights_of: str

    @property
    def offline(self) -> bool:
        return issubclass(self.method, OfflineMethod)

    @property
    def source_hash(self) -> str | None:
        """Of a method from outside this package, so that editing its code never reuses an old run."""
        return None if self.method.__module__.startswith("ontal_bench.") else fingerprint(self.method)

    @property
    def presets(self) -> list[str]:
        if self.preset_folder is None:
            return list(DEFAULT_PRESETS)
        return sorted(path.stem for path in self.preset_folder.glob("*.yaml") if path.stem != "method")

    def preset_config(self, preset: str, dataset: str) -> MethodConfig:
        """The preset, with what its `datasets` section says about this dataset."""
        if preset not in self.presets:
            raise unknown(f"{self.name} preset", preset, self.presets)
        if self.preset_folder is None:
            return self.validate({}, source=f"The defaults of {self.name}")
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


def register(name: str) -> Callable[[MethodClass], MethodClass]:
    """A class decorator that makes a method available to `run`, `audit` and `load_model` in this process."""

    def add(method: MethodClass) -> MethodClass:
        _require_method(method, name)
        listing, earlier = catalog.find_listing(name), engine.registered().get(name)
        if listing is None or (listing.target.module, listing.target.attr) != _origin(method):
            catalog.check_new_name(name)
        if earlier is not None and _origin(earlier) != _origin(method):  # a notebook cell may be run again
            raise UserError(f"The method name {name!r} is taken by {'.'.join(_origin(earlier))}. Choose another.")
        engine.add(name, method)
        return method

    return add


def find_method(name: str) -> Entry:
    listing = catalog.find_listing(name)
    if name not in engine.registered():
        if listing is None:
            raise unknown("method", name, dict.fromkeys([*(x.name for x in catalog.listings()), *engine.registered()]))
        try:
            engine.add(name, _require_method(listing.target.load(), name))
        except (Exception, SystemExit) as error:
            if listing.package == catalog.BUILT_IN:
                raise
            raise UserError(
                f"The plugin {listing.package} cannot load its method {name}: {type(error).__name__}: {error}. "
                f"Fix {listing.target.module}, or uninstall the plugin."
            ) from error
    method = engine.registered()[name]
    return Entry(
        name,
        method,
        (listing and listing.preset_folder) or method.preset_folder,
        (listing and listing.weights_of) or name,
    )


def _require_method(method: Any, name: str) -> Any:
    if not (isinstance(method, type) and issubclass(method, Method | OfflineMethod)):
        raise UserError(f"Method {name} must be a subclass of ontal_bench.Method or OfflineMethod, not {method!r}")
    if lacking := method.__abstractmethods__:
        raise UserError(f"Method {name} must define {some(sorted(lacking))}")
    return method


def _origin(method: type) -> tuple[str, str]:
    return method.__module__, method.__qualname__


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
