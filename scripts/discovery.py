"""Discovery of calibration simulations and benchmarks by module name and function prefix."""

import inspect
import pkgutil
import zlib
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np


def find_module_names(package: ModuleType) -> list[str]:
    """Return the sorted names of the modules in `package`, without importing them."""
    return sorted(module.name for module in pkgutil.iter_modules(package.__path__))


def find_functions(package: ModuleType, module_name: str, prefix: str) -> list[Callable[..., Any]]:
    """Return the functions that a module defines with the name `prefix*`, in definition order."""
    module = import_module(f"{package.__name__}.{module_name}")
    return [
        value
        for name, value in vars(module).items()
        if name.startswith(prefix)
        and inspect.isfunction(value)
        and value.__module__ == module.__name__
    ]


def create_rng(seed: int, function: Callable[..., Any]) -> np.random.Generator:
    """Return a generator that depends only on `seed` and the name of `function`.

    Adding, removing or skipping one function therefore does not change the data of another.
    """
    return np.random.default_rng([seed, zlib.crc32(function.__name__.encode())])
