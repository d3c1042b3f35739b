"""A hash of a user's method, which changes when they edit it."""

import sys
from pathlib import Path
from types import CodeType, FunctionType

from ontal_bench.storage import digest


def fingerprint(method: type) -> str:
    """Of the files of the method's package; for a script or a notebook, of what is defined in it."""
    module = sys.modules.get(method.__module__.partition(".")[0])
    if folders := getattr(module, "__path__", None):
        return digest([path.read_bytes().hex() for folder in folders for path in sorted(Path(folder).rglob("*.py"))])
    names = vars(module) if module else {}
    own = [item for item in (method, *names.values()) if getattr(item, "__module__", None) == method.__module__]
    members = [member for item in own for member in (vars(item).values() if isinstance(item, type) else [item])]
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    constants = {name: names[name] for code in codes for name in code.co_names if type(names.get(name)) in (int, float)}
    return digest([sorted(set(map(_bytecode, codes))), constants])


def _bytecode(value: object) -> str:
    """What a function does, whichever file, cell or line it stands in."""
    if isinstance(value, CodeType):
        return digest([value.co_code.hex(), value.co_names, list(map(_bytecode, value.co_consts))])
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
