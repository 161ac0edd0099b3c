"""One benchmark suite for each verb, and one for the distributions.

`python -m benchmarks` discovers the modules. Each function `benchmark_*(rng)` yields a
`Measurement` for each table row; `--skip-large` omits those named `benchmark_large_*`. Suites use
only the public API, so that they also run against an earlier version.
"""
