"""Reuse of loaded counts, for files that are known not to change."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Concatenate

from tallybayes.data.options import DataInput, PathArguments

_MAX_CACHED_LOADS = 12


class CachingPathArguments(PathArguments):
    """Private copies of files, such as uploads. Each loader reads them once per set of options."""

    def __init__(self, _paths: Iterable[str]) -> None:
        self._results: dict[str, Any] = {}
        self._lock = threading.RLock()

    @property
    def display_names(self) -> list[str]:
        """The names of the files, without the private directory."""
        return list(map(os.path.basename, self))

    def get_or_load[R](self, key: str, load: Callable[[], R]) -> R:
        """Return the result stored under `key`, calling `load` if there is none."""
        with self._lock:  # Concurrent requests for the same counts wait for one read.
            result = self._results.pop(key) if key in self._results else load()
            self._results[key] = result
            if len(self._results) > _MAX_CACHED_LOADS:
                del self._results[next(iter(self._results))]
            return result


def cache_loads[**P, R](
    loader: Callable[Concatenate[DataInput, P], R],
) -> Callable[Concatenate[DataInput, P], R]:
    """Decorate a loader so that it reuses its results for `CachingPathArguments`."""

    @wraps(loader)
    def load_cached(data: DataInput, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if not isinstance(data, CachingPathArguments):
            return loader(data, *args, **kwargs)
        key = repr((loader.__name__, args, kwargs))
        return data.get_or_load(key, lambda: loader(data, *args, **kwargs))

    return load_cached
