"""Jobs whose cost must follow their size, run under limits on CPU time and memory."""

import subprocess
import sys

import pytest

from tallybayes import Tally, tally
from tallybayes.data.operations import merge, serialization

CPU_LIMIT_SECONDS = 120
MEMORY_LIMIT_KIB = 700_000


def run_with_limits(code, directory):
    """Run `code` under a CPU limit, check its peak memory, and return its output."""
    script = (
        "import resource, tallybayes as tb\n"
        f"resource.setrlimit(resource.RLIMIT_CPU, ({CPU_LIMIT_SECONDS},) * 2)\n"
        f"try:\n    {code}\nexcept tb.InputError as error:\n    print(error)\n"
        "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
    )
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, cwd=directory, text=True)
    *lines, peak_kib = output.splitlines()
    assert int(peak_kib) < MEMORY_LIMIT_KIB
    return "\n".join(lines)


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")


def test_thousand_saved_tallies_merge(tmp_path):
    for index in range(1000):
        rows = [
            f"shop {index}-{shop},{label},{count},{role}"
            for shop in range(20)
            for label, count, role in [("red", 3, "success"), ("blue", 4, "failure")]
        ]
        (tmp_path / f"{index}.csv").write_text("\n".join(["g,category,count,role", *rows, ""]))
    code = "counts = tb.tally('*.csv').counts; print(len(counts), *counts.sum(axis=0))"
    assert run_with_limits(code, tmp_path) == "20000 60000 80000"


@pytest.mark.parametrize("verb", ["tally", "estimate"])
def test_sparse_groups_by_categories_are_refused(tmp_path, verb):
    rows = [f"g{index},c{index % 9900}" for index in range(10_000)]
    (tmp_path / "wide.csv").write_text("\n".join(["g,r", *rows, ""]))
    output = run_with_limits(f"tb.{verb}('wide.csv', outcome='r', by='g')", tmp_path)
    assert "10,000 groups or steps with 9,900 categories" in output


def test_merge_groups_each_saved_row_once(tmp_path, monkeypatch):
    for index in range(30):
        counts = Tally.from_counts([[1, 2]], ["b", "a"], [f"shop {index}"])
        counts.save(tmp_path / f"{index}.csv")
    group_rows, heights = merge.group_rows, []

    def record_height(keys, height, case):
        heights.append(height)
        return group_rows(keys, height, case)

    monkeypatch.setattr(merge, "group_rows", record_height)
    monkeypatch.setattr(serialization, "group_rows", record_height)
    assert tally(tmp_path / "*.csv").counts.tolist() == [[1, 2]] * 30
    assert heights == [60]
