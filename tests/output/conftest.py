import math
from datetime import date

import polars as pl
import pytest


@pytest.fixture
def sample_table():
    """A table with formula-like labels, control characters, dates and non-finite values."""
    return pl.DataFrame(
        {
            "=name": ["=1+2", "@x", "-1", "\x1b[31m\x9b"],
            "day": [date(2024, 1, 31)] * 4,
            "mean": [1 / 3, math.nan, -0.5, math.inf],
        }
    )
