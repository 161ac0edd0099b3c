"""One module of simulations for each verb, discovered by `python -m scripts.calibration`.

Each function `calibrate_*(rng, run_count=DEFAULT)` yields a `CalibrationResult` for each table
row. Its quick version is in tests/calibration/test_<verb>.py. For speed, the runs are usually the
groups or partitions of one call, which analyzes each independently.
"""
