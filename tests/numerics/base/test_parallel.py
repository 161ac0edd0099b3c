import os
import threading

import numpy as np
import pytest

from tallybayes.numerics.base.parallel import apply_to_unique_rows, run_concurrently, run_in_blocks


@pytest.mark.parametrize("row_count", [0, 1, 10, 11, 1234])
def test_run_in_blocks_visits_each_row_once(row_count):
    visit_counts = np.zeros(row_count)

    def count_visits(block):
        visit_counts[block] += 1

    run_in_blocks(count_visits, row_count, block_size=10)
    assert visit_counts.tolist() == [1] * row_count


def test_run_in_blocks_propagates_exceptions():
    with pytest.raises(ZeroDivisionError):
        run_in_blocks(lambda block: 1 / (block.start - 500), 1000, block_size=10)


@pytest.mark.parametrize("cpu_count", [1, None])
def test_run_in_blocks_uses_calling_thread_without_multiple_cpus(monkeypatch, cpu_count):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
    initial_thread_count, thread_counts = threading.active_count(), set()
    run_in_blocks(lambda _: thread_counts.add(threading.active_count()), 1000, block_size=10)
    assert thread_counts == {initial_thread_count}


def test_apply_to_unique_rows_evaluates_duplicates_once():
    a, b = np.random.default_rng(0).integers(0, 5, (2, 1000)).astype(float)
    row_counts = []

    def compute_difference_and_product(a, b):
        row_counts.append(len(a))
        return np.array([a - b, a * b])

    actual = apply_to_unique_rows(compute_difference_and_product, a, b)
    assert row_counts == [25]
    assert np.array_equal(actual, [a - b, a * b])


def test_apply_to_unique_rows_handles_hash_collisions():
    a, b = np.full(300, 1e30), np.arange(300.0)
    assert np.array_equal(apply_to_unique_rows(lambda a, b: b, a, b), b)


@pytest.mark.parametrize("row_count", [1, 10**6])
def test_run_concurrently_keeps_order_and_propagates_errors(row_count):
    assert run_concurrently([list, int, str], row_count) == [[], 0, ""]
    with pytest.raises(ZeroDivisionError):
        run_concurrently([list, lambda: 1 / 0], row_count)
