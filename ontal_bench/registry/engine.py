"""The only module that touches mmengine, which we use for its Registry and Config and nothing else."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry
from yaml import YAMLError

from ontal_bench.errors import UserError

_REGISTRY = Registry("ontal_bench methods", scope="ontal_bench")


def add(name: str, method: type) -> None:
    _REGISTRY.register_module(name, force=True, module=method)


def registered() -> dict[str, Any]:
    """Not `Registry.get`, which imports an unknown name as a module."""
    return dict(_REGISTRY.module_dict)


def read_preset(path: Path) -> dict[str, Any]:
    """A preset with its `_base_` files merged in. The loader can run code, so give it a method's own files only."""
    try:
        return dict(Config.fromfile(path, use_predefined_variables=False, use_environment_variables=False).to_dict())
    except (YAMLError, KeyError, OSError, TypeError) as error:
        raise UserError(f"{path} is not a valid preset: {error}") from error


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`changes` may be nested, or have dotted keys."""
    config = Config(base)
    config.merge_from_dict(changes)
    return dict(config.to_dict())
