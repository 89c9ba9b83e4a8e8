"""Lets `pickle.load` find the modules and classes of softcount 0.1.0 that are gone since.

A pickle names a class by its module. Only when such a name is missing is `released_pickles` asked.
"""

import re
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

CONVERSION = "softcount.released_pickles"
# The name of a class or of a function: not that of a submodule, nor one of Python's own.
PICKLED_NAME = re.compile(r"[A-Z]|_[a-z]|(select|evaluate|\w+_curve|gradient_descent)$")


def new_module(spec: ModuleSpec) -> ModuleType:
    """Make an empty module that falls back on the names that it had in the release."""
    module = ModuleType(spec.name)
    vars(module)["__getattr__"] = partial(_released, spec.name)
    return module


def _released(module: str, name: str) -> object:
    found = import_module(CONVERSION).find(module, name) if PICKLED_NAME.match(name) else None
    if found is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return found


class PresentModuleLoader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return new_module(spec)


class ReleasedPathFinder:
    """Finds softcount's modules as Python would, and also those that only the release had."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("softcount.") or name == CONVERSION:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:  # a folder that holds only caches is no module
            spec = import_module(CONVERSION).former_module(name)
        elif type(spec.loader) is SourceFileLoader:
            spec.loader = PresentModuleLoader(name, spec.origin)
        return spec


def install() -> None:
    """Put the finder before Python's own."""
    sys.meta_path.insert(0, ReleasedPathFinder())
