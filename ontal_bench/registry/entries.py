"""From a method's name to its class and its presets."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ontal_bench.errors import UserError, some, unknown
from ontal_bench.methods.interface import Method, OfflineMethod
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.registry import catalog, configs, engine
from ontal_bench.registry.presets import Preset, read_preset
from ontal_bench.registry.sources import source_hash
from ontal_bench.registry.tuned import TUNED_PRESET, Tuned, read_section, section_path

MethodClass = TypeVar("MethodClass", bound=type[Method | OfflineMethod])
DEFAULT_PRESETS = ("paper", "small")
SEARCH_FILE = "search.yaml"
NO_PRESETS = ("method.yaml", SEARCH_FILE)
# Every run passes through these, whatever its method imports.
SHARED_MODULES = ("ontal_bench.experiments.fitting", "ontal_bench.harness.detection")


@dataclass(frozen=True)
class Entry:
    name: str
    method: type[Method | OfflineMethod]
    preset_folder: Path | None  # without one, every preset is the config's defaults
    weights_of: str
    ablation_of: str | None = None  # the built-in method whose tuned settings it takes

    @property
    def offline(self) -> bool:
        return issubclass(self.method, OfflineMethod)

    def source_hash(self) -> str:
        """Of the code that trains and runs this method. Code without a file gets a new hash every time."""
        files_hash = source_hash(self._modules) if self.method.reuses_runs else None
        return files_hash or uuid.uuid4().hex[:16]

    def has_source_hash(self, expected: str) -> bool:
        """False if its files show that the code has been edited."""
        return not self.method.reuses_runs or source_hash(self._modules) in (expected, None)

    @property
    def _modules(self) -> list[str]:
        return [self.method.__module__, self.method.Config.__module__, *SHARED_MODULES]

    @property
    def presets(self) -> list[str]:
        if self.preset_folder is None:
            return list(DEFAULT_PRESETS)
        return sorted(path.stem for path in self.preset_folder.glob("*.yaml") if path.name not in NO_PRESETS)

    def preset(self, name: str, dataset: str) -> Preset:
        """With the settings that `tune` has found for this dataset, if any were adopted."""
        untuned = self.untuned_preset(name, dataset)
        tuned = self.tuned(name, dataset)
        if tuned is None:
            return untuned
        path = self.tuned_path(dataset)
        try:
            return untuned.changed(tuned.settings, "Its settings")
        except UserError as error:
            raise UserError(f"{path} no longer fits the preset. {error} Run `tune --adopt` again.") from error

    def untuned_preset(self, name: str, dataset: str) -> Preset:
        if name not in self.presets:
            raise unknown(f"{self.name} preset", name, self.presets)
        return read_preset(self.name, self.method.Config, name, self.preset_folder, dataset)

    def tuned(self, preset: str, dataset: str) -> Tuned | None:
        """The search whose winner is part of the preset on this dataset."""
        path = self.tuned_path(dataset)
        if preset != TUNED_PRESET or path is None or not path.exists():
            return None
        return read_section(path)

    def tuned_path(self, dataset: str) -> Path | None:
        """A preset that inherits from another does not inherit its winners. Only an ablation has its method's."""
        if self.ablation_of is not None:
            return section_path(catalog.FOLDER / self.ablation_of, self.ablation_of, dataset)
        return None if self.preset_folder is None else section_path(self.preset_folder, self.name, dataset)

    def preset_config(self, name: str, dataset: str) -> MethodConfig:
        """The preset's config as it stands, before it is fitted to any data."""
        return self.preset(name, dataset).config

    def changed(self, config: MethodConfig, changes: Mapping[str, Any]) -> MethodConfig:
        """Apply changes such as {"decoding.nms_iou": 0.5}."""
        return configs.changed(config, changes, self.name)


def register(name: str) -> Callable[[MethodClass], MethodClass]:
    """A class decorator that makes a method available to `run`, `audit` and `load_model` in this process."""

    def add(method: MethodClass) -> MethodClass:
        _require_method(method, name)
        listing = catalog.find_listing(name)
        if listing is None or not _lists(listing, method):
            catalog.check_new_name(name)
        earlier = engine.registered().get(name)
        if earlier is not None and _origin(earlier) != _origin(method):  # a notebook cell may be run again
            raise UserError(f"The method name {name!r} is taken by {'.'.join(_origin(earlier))}. Choose another.")
        engine.add(name, method)
        source_hash([method.__module__])  # notes what its files held when they were imported
        return method

    return add


def find_method(name: str) -> Entry:
    listing = catalog.find_listing(name)
    if name not in engine.registered():
        if listing is None:
            names = [*(known.name for known in catalog.listings()), *engine.registered()]
            raise UserError(
                f"{unknown('method', name, dict.fromkeys(names))} A method that a script registers is known only in "
                "that script; `ontal-bench new-method` makes a plugin, which every command knows."
            )
        engine.add(name, _load(listing))
    method = engine.registered()[name]
    if listing is not None and listing.package == catalog.BUILT_IN:
        return Entry(name, method, listing.preset_folder, listing.weights_of or name, listing.ablation_of)
    base = None if method.preset_folder else _base_with_presets(method)
    if base is not None:
        return Entry(name, method, base.preset_folder, name, ablation_of=base.name)
    return Entry(name, method, method.preset_folder, name)


def _load(listing: catalog.Listing) -> Any:
    try:
        return _require_method(listing.target.load(), listing.name)
    except (Exception, SystemExit) as error:
        if listing.package == catalog.BUILT_IN:
            raise
        raise UserError(
            f"The plugin {listing.package} cannot load its method {listing.name}: {type(error).__name__}: {error}. "
            f"Fix {listing.target.module}, or uninstall the plugin."
        ) from error


def _base_with_presets(method: type[Method | OfflineMethod]) -> catalog.Listing | None:
    """A subclass of a built-in method keeps that method's presets, unless its `Config` has defaults for everything."""
    if not any(field.is_required() for field in method.Config.model_fields.values()):
        return None
    trainers = [known for known in catalog.listings() if known.preset_folder and not known.weights_of]
    for base in method.__mro__:
        of_base = [known for known in trainers if _lists(known, base)]
        # A method comes before its ablations, which carry its name. Unrelated methods of one class leave it open.
        if of_base and all(known.name.startswith(of_base[0].name) for known in of_base):
            return of_base[0]
    return None


def _lists(listing: catalog.Listing, method: type) -> bool:
    """A package may name a class that one of its modules defines."""
    module, name = _origin(method)
    return listing.target.attr == name and f"{module}.".startswith(f"{listing.target.module}.")


def _require_method(method: Any, name: str) -> Any:
    if not (isinstance(method, type) and issubclass(method, Method | OfflineMethod)):
        raise UserError(f"Method {name} must be a subclass of ontal_bench.Method or OfflineMethod, not {method!r}")
    if method.__abstractmethods__:
        raise UserError(f"Method {name} must define {some(sorted(method.__abstractmethods__))}")
    return method


def _origin(method: type) -> tuple[str, str]:
    return method.__module__, method.__qualname__
