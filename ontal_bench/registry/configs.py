"""Validating and changing a method's config, with messages that name the key."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ontal_bench.errors import UserError, some
from ontal_bench.registry import engine
from ontal_bench.storage import flatten

Config = TypeVar("Config", bound=BaseModel)


def validated(kind: type[Config], values: Any, source: str) -> Config:
    """`source` says in a message where the values came from."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{source}: {'; '.join(_problems(error, kind))}.") from error


def changed(config: Config, changes: Mapping[str, Any], method: str, source: str = "--set") -> Config:
    """Apply changes such as {"decoding.nms_iou": 0.5}."""
    keys = list(flatten(config.model_dump()))
    for key in changes:
        if key not in keys:
            nearby = [name for name in keys if name.endswith(f".{key}")] or get_close_matches(key, keys, 3)
            raise UserError(f"{method} has no setting {key!r}. Choose from: {some(nearby or keys, 99)}.")
    return validated(type(config), engine.merged(config.model_dump(), dict(changes)), source)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Each dotted key whose value differs, with both values."""
    old = flatten(old)
    new = flatten(new)
    return [f"{key} ({old.get(key)} -> {new.get(key)})" for key in old | new if old.get(key) != new.get(key)]


def _problems(error: ValidationError, config: type[BaseModel]) -> Iterator[str]:
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            choices = _keys_of_section(config, problem["loc"][:-1])
            advice = f" (choose from: {some(choices, 99)})" if choices else ""
            yield f"{key} is not a setting{advice}"
        else:
            value = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r:.60}"
            yield f"{key}{value}: {problem['msg'].removeprefix('Value error, ')}"


def _keys_of_section(config: type[BaseModel], path: tuple[int | str, ...]) -> list[str]:
    """Empty for a section that can be one of several kinds."""
    section: Any = config
    for name in path:
        field = getattr(section, "model_fields", {}).get(name)
        section = getattr(field, "annotation", None)
    return list(getattr(section, "model_fields", ()))
