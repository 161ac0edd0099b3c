import pytest

from scripts.calibration.verbs.plan import measure_design_power_error, measure_power_error


def test_simulated_power_matches_requested_power(rng):
    assert abs(measure_power_error(rng, 3000, rate=0.2, lift=0.1, arm_count=3, power=0.7)) <= 0.03


@pytest.mark.parametrize(
    ("design", "goal"),
    [("open", {"margin": 0.05}), ("horizon", {"lift": 0.2}), ("final", {"trials": 500})],
)
def test_simulated_power_matches_plan_for_each_design(rng, design, goal):
    assert abs(measure_design_power_error(rng, 2500, design, 0.3, **goal)) <= 0.03
