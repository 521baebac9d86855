"""One race a file; `same_work.py` is the race `same-work`.

A race has a docstring, which is printed as its title and description, and `run(arena)`, which times
jobs through the `Arena` and prints through `report`. It may have `add_arguments(parser)`, and may add
its own peers to `CONTESTANTS` at import. Every race is imported for `--help`, so import peers lazily.
"""

import pkgutil
from importlib import import_module
from types import ModuleType


def discover() -> dict[str, ModuleType]:
    names = (found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_"))
    return {name.replace("_", "-"): import_module(f"{__name__}.{name}") for name in names}
