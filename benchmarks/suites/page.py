"""Benchmarks of the local page, over HTTP and with the figure. The goal is 300 ms per answer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from benchmarks.timing import Measurement, time_call
from scripts.page_server import open_url, run_server, upload_file
from tallybayes.web.pages import build_example_query

_ROW_COUNT = 1_000_000


def _fetch_answer(url: str) -> None:
    with open_url(url) as response:
        if b'id="headline"' not in response.read():
            raise RuntimeError(f"{url} has no answer.")


def benchmark_typed_counts(_rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the example of each verb that takes typed counts."""
    with run_server() as (_, url):
        for name in "estimate", "forecast", "compare", "plan", "fair", "rank", "report":
            seconds = time_call(partial(_fetch_answer, f"{url}/{name}?{build_example_query(name)}"))
            yield Measurement(f"The page, `{name}` on typed counts", seconds)


def benchmark_upload(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time an upload with its first answer, and a later answer from the cached counts."""
    columns = {
        "variant": rng.choice(["old", "new"], _ROW_COUNT),
        "converted": rng.random(_ROW_COUNT) < 0.1,
    }
    content = pl.DataFrame(columns).write_csv().encode()
    with run_server() as (_, url):
        upload_log = partial(upload_file, url, "log.csv", content)
        yield Measurement(
            "The page, upload of a million rows and first answer", time_call(upload_log)
        )
        seconds = time_call(partial(_fetch_answer, f"{url}{upload_log()}&level=0.9"))
        yield Measurement("The page, second answer on that upload", seconds)
