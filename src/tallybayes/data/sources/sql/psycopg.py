"""PostgreSQL's `infinity` as a label, where psycopg would raise an error."""

from typing import Any

from psycopg.adapt import Loader
from psycopg.types.datetime import DateLoader, TimestampLoader, TimestamptzLoader

_INFINITE_TIMES = (b"infinity", b"-infinity")


def _make_loader(base_loader: Any) -> type[Loader]:
    def load_time(self: Loader, data: bytes) -> object:
        text = bytes(data)
        return text.decode() if text in _INFINITE_TIMES else base_loader.load(self, data)

    return type(base_loader.__name__, (base_loader,), {"load": load_time})


_LOADERS = {
    "date": _make_loader(DateLoader),
    "timestamp": _make_loader(TimestampLoader),
    "timestamptz": _make_loader(TimestamptzLoader),
}


def register_time_loaders(_connection: object, cursor: Any, *_arguments: object) -> None:
    """Handle SQLAlchemy's `before_cursor_execute`. A pooled connection's adapters are unchanged."""
    for type_name, loader in _LOADERS.items():
        cursor.adapters.register_loader(type_name, loader)
