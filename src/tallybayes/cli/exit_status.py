"""The exit statuses of the command."""

from enum import IntEnum


class ExitStatus(IntEnum):
    """The exit statuses that the manual documents."""

    SUCCESS = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    INTERRUPTED = 130
    BROKEN_PIPE = 141
