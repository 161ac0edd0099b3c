import sys
from pathlib import Path

import pytest

import tallybayes as tb
from scripts.calibration import verbs
from scripts.calibration.__main__ import main
from scripts.calibration.result import CalibrationResult
from scripts.discovery import find_functions, find_module_names

MODULE_SOURCE = """
from scripts.calibration.result import CalibrationResult
from scripts.calibration.verbs.track import calibrate_bands  # Imported, so it must not run.

def calibrate_example(rng, run_count=100):
    yield CalibrationResult("Example", "at most", 0.05, {measured}, run_count)
"""


@pytest.mark.parametrize("verb", find_module_names(verbs))
def test_module_is_named_after_verb_and_has_simulations_and_tests(verb):
    assert callable(getattr(tb, verb))
    assert find_functions(verbs, verb, "calibrate_")
    assert Path(__file__).with_name(f"test_{verb}.py").exists()


@pytest.mark.parametrize(
    ("measured", "expected_cell", "expected_status"),
    [(0.04, "4.0%", 0), (0.06, "6.0% (missed)", 1)],
)
def test_main_discovers_new_module_and_runs_it_alone(
    measured, expected_cell, expected_status, tmp_path, monkeypatch, capsys
):
    (tmp_path / "example.py").write_text(MODULE_SOURCE.format(measured=measured))
    monkeypatch.setattr(verbs, "__path__", [*verbs.__path__, str(tmp_path)])
    status = main(["example", "--scale", "0.5"])
    del sys.modules[f"{verbs.__name__}.example"]
    assert status == expected_status
    assert capsys.readouterr().out.splitlines()[5:] == [
        f"| Example | at most 5% | {expected_cell} | 50 |"
    ]


def test_rows_do_not_depend_on_other_selected_verbs(capsys):
    main(["plan", "--scale", "0.01"])
    plan_output = capsys.readouterr().out
    main(["rank", "plan", "--scale", "0.01"])
    assert capsys.readouterr().out.endswith(plan_output)
    main(["plan", "--scale", "0.01", "--seed", "2"])
    assert capsys.readouterr().out != plan_output


@pytest.mark.parametrize(
    ("goal_kind", "goal", "measured", "expected"),
    [
        ("at least", 0.9, 0.9, True),
        ("at least", 0.9, 0.89, False),
        ("at least", 0.9, float("nan"), False),
        ("within", 0.03, -0.02, True),
        ("within", 0.03, -0.04, False),
        ("at most", None, 1.0, True),
    ],
)
def test_result_compares_measured_value_with_goal(goal_kind, goal, measured, expected):
    assert CalibrationResult("", goal_kind, goal, measured, 1).is_goal_reached is expected
