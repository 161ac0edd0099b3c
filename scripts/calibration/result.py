"""The result of one calibration simulation."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CalibrationResult:
    """A proportion measured over `run_count` runs, and its goal."""

    name: str
    goal_kind: Literal["at most", "at least", "within"]
    goal: float | None
    """None if the proportion is only reported."""
    measured: float
    """A proportion, or a signed difference of proportions if `goal_kind` is "within"."""
    run_count: int

    @property
    def is_goal_reached(self) -> bool:
        """Whether `measured` satisfies the goal. True if `goal` is None."""
        if self.goal is None:
            return True
        if self.goal_kind == "at least":
            return self.measured >= self.goal
        return abs(self.measured) <= self.goal
