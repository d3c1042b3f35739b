"""Decides whether the fast stream may stand in for the plain one.

The fast stream takes the network apart, so it holds only for the code that it was tested against, and for a network
that is still as that code built it. Only the values of the weights may differ. Comparing the two streams on a short
video would not do: it misses a change that shows only late in a video, or only near a threshold.
"""

import ast
from pathlib import Path
from typing import Any

from torch import nn

from ontal_bench import torch_private
from ontal_bench.models.matr.stream import MatrStream
from ontal_bench.storage import digest

PACKAGE = Path(__file__).parents[3]

# A hash of the code in each file that the fast stream depends on. Comments, docstrings and layout do not count.
# After an edit that the fast stream follows too, run tests/test_matr_fast.py, which prints the new values.
TESTED_CODE = {
    "methods/parts/attention.py": "b4c62605b9a45a2a",
    "methods/parts/layers.py": "fbeb028d203d4f01",
    "methods/parts/linear.py": "9607526df3e7faa6",
    "methods/parts/transformer.py": "b87681e40ab0ad96",
    "methods/parts/windows.py": "d4ed178ef6e570e8",
    "models/matr/__init__.py": "32acbff7fb118500",
    "models/matr/heads.py": "f94762b0d977b3b8",
    "models/matr/memory.py": "d92efa0ace264ede",
    "models/matr/memory_modules.py": "dd8b88dc31aa2b7f",
    "models/matr/network.py": "22d014beaade79ea",
    "models/matr/stream.py": "ad19b2c1ad6ea5c5",
}

Description = dict[str, Any]  # by the name of each module

_ATTRIBUTES_OF_ANY_MODULE = frozenset(vars(nn.Module()))


def find_change(network: nn.Module, as_built: Description) -> str | None:
    """Why the fast stream is not known to equal the plain one, or None if it is. `as_built` comes from `describe`."""
    if _EDITED_FILES:
        return f"{_EDITED_FILES[0]} has been edited"
    if torch_private.has_global_forward_hooks():
        return "a hook is registered for all modules"

    description = describe(network)
    for name in description | as_built:
        if description.get(name) != as_built.get(name):
            return f"{name} has been changed"

    classes = {MatrStream}
    for name, module in network.named_modules(prefix="network"):
        if torch_private.call_is_intercepted(module):
            return f"{name} has a hook or is compiled"
        if module.training:
            return f"{name} is in training mode"
        classes.add(type(module))
    for our_class in _our_bases(classes):
        if _is_patched(our_class):
            return f"the class {our_class.__name__} has been patched"
    return None


def describe(network: nn.Module) -> Description:
    """All about a network but the values of its weights: each module's class, attributes and parameters."""
    description: Description = {}
    for name, module in network.named_modules(prefix="network", remove_duplicate=False):
        attributes = {}
        for key, value in vars(module).items():  # a patched `forward` is among them
            if key not in _ATTRIBUTES_OF_ANY_MODULE and value is not None:
                attributes[key] = (type(value), value)  # the type keeps a tensor from being compared with a number
        description[name] = (type(module), attributes)
    for name, parameter in network.named_parameters(prefix="network", remove_duplicate=False):
        description[name] = (type(parameter), parameter.shape)
    return description


def _our_bases(classes: set[Any]) -> set[type]:
    """Those of the classes and their bases that this package defines. Both streams call torch's in the same way."""
    return {base for one in classes for base in one.__mro__ if base.__module__.startswith("ontal_bench.")}


def _is_patched(our_class: type) -> bool:
    """Whether one of its methods comes from outside its own module."""
    for member in vars(our_class).values():
        function = member.fget if isinstance(member, property) else member
        if callable(function) and getattr(function, "__globals__", {}).get("__name__") != our_class.__module__:
            return True
    return False


def code_hash(source: str) -> str:
    """A hash of Python source that ignores comments, docstrings and layout."""
    return digest(_outline(ast.parse(source)))


def _outline(node: Any) -> Any:
    """A syntax tree as plain values. Empty fields are left out, since new versions of Python add them."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        fields = {name: _outline(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    return None if node is None else repr(node)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def current_code() -> dict[str, str]:
    """What `TESTED_CODE` would be for the files as they are now."""
    return {name: code_hash((PACKAGE / name).read_text(encoding="utf-8")) for name in TESTED_CODE}


# The files are read on import, when they still hold the code that this process runs.
_EDITED_FILES = [name for name, current in current_code().items() if current != TESTED_CODE[name]]
