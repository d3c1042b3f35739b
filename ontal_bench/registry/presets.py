"""A preset: a method's config, and which of its settings are left to the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ontal_bench.methods.settings import DataSettings, MethodConfig
from ontal_bench.registry import configs, engine, rules
from ontal_bench.registry.rules import USUAL_MEASURES, Measures, Rule
from ontal_bench.registry.tuned import TAKES_SETTINGS_OF

POOLING_PRESET = "small"  # the one preset that pools dense features unasked
POOLING_KEYS = ("pool_steps", "pool_deviation")  # in the `data` section


@dataclass(frozen=True)
class Preset:
    method: str
    name: str
    config: MethodConfig  # fitted settings have their values for `USUAL_MEASURES`, without pooling
    rules: dict[str, Rule] = field(default_factory=dict)  # by dotted key
    fitted_pooling: tuple[str, ...] = ()  # those of `POOLING_KEYS` that nobody has set, as dotted keys

    def changed(self, changes: Mapping[str, Any], source: str = "--set") -> "Preset":
        """A setting that the user gives is no longer fitted."""
        return replace(
            self,
            config=configs.changed(self.config, changes, self.method, source),
            rules={key: rule for key, rule in self.rules.items() if key not in changes},
            fitted_pooling=tuple(key for key in self.fitted_pooling if key not in changes),
        )

    def is_fitted(self, key: str) -> bool:
        return key in self.rules or key in self.fitted_pooling

    def choices(self, measures: Measures) -> dict[str, Any]:
        """The value of each fitted setting, by dotted key."""
        chosen: dict[str, Any] = {}
        if "data.pool_steps" in self.fitted_pooling:
            chosen["data.pool_steps"] = measures.pool_steps()
        pool_steps = chosen.get("data.pool_steps", self.config.data.pool_steps)
        if "data.pool_deviation" in self.fitted_pooling:
            chosen["data.pool_deviation"] = measures.pool_deviation(pool_steps)
        for key, rule in self.rules.items():
            chosen[key] = rule.value(measures, pool_steps)
        return chosen

    def fitted(self, measures: Measures) -> MethodConfig:
        source = f"The {self.name} preset, once fitted to the data"
        return configs.changed(self.config, self.choices(measures), self.method, source)

    def identity(self) -> dict[str, Any]:
        """All that decides the config on given data, defaults included."""
        pooling_constants = {name: value for name, value in vars(rules).items() if type(value) is int}
        return {
            "config": self.config.model_dump(mode="json"),
            "rules": {key: rule.model_dump(exclude_none=True) for key, rule in self.rules.items()},
            "pooling": [self.fitted_pooling, pooling_constants] if self.fitted_pooling else None,
        }


def read_preset(method: str, kind: type[MethodConfig], name: str, folder: Path | None, dataset: str) -> Preset:
    """With what its `datasets` section says about this dataset. Without a folder, a preset is the config's defaults."""
    path = None if folder is None else folder / f"{name}.yaml"
    source = str(path or f"The defaults of {method}")
    values = {} if path is None else for_dataset(engine.read_preset(path), dataset)
    stated_rules = _take_rules(values, source)
    usual_values = {key: rule.value(USUAL_MEASURES, pool_steps=1) for key, rule in stated_rules.items()}
    config = configs.validated(kind, engine.merged(values, usual_values), source)
    if name != POOLING_PRESET:
        return Preset(method, name, config, stated_rules)
    unset = [key for key in POOLING_KEYS if key not in config.data.model_fields_set]
    open_pooling = tuple(f"data.{key}" for key in unset if getattr(config.data, key) == getattr(DataSettings(), key))
    return Preset(method, name, config, stated_rules, open_pooling)


def for_dataset(values: dict[str, Any], dataset: str) -> dict[str, Any]:
    """A file's values, with what its `datasets` section says about this dataset in place of that section."""
    sections = values.get("datasets", {})
    values = {key: value for key, value in values.items() if key != "datasets"}
    if dataset in TAKES_SETTINGS_OF:
        values = engine.merged(values, sections.get(TAKES_SETTINGS_OF[dataset], {}))
    return engine.merged(values, sections.get(dataset, {}))


def _take_rules(section: dict[str, Any], source: str, prefix: str = "") -> dict[str, Rule]:
    """Remove each setting that is written as `{fit: {...}}`, and return its rule under its dotted key."""
    found = {}
    for key, value in list(section.items()):
        if isinstance(value, dict) and list(value) == ["fit"]:
            found[prefix + key] = configs.validated(Rule, value["fit"], f"{source}, the rule for {prefix}{key}")
            del section[key]
        elif isinstance(value, dict):
            found |= _take_rules(value, source, f"{prefix}{key}.")
    return found
