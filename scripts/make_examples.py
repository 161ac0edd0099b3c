"""Write the synthetic data files in examples/: python -m scripts.make_examples."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"


def generate_games(rng: np.random.Generator) -> pl.DataFrame:
    """Return 200 games of a player whose win rate is 75% moving first and 62% moving second."""
    is_first = rng.random(200) < 0.5
    day_offsets = np.cumsum(rng.integers(1, 7, 200))
    is_win = rng.random(200) < np.where(is_first, 0.75, 0.62)
    return pl.DataFrame(
        {
            "date": [date(2024, 1, 1) + timedelta(int(offset)) for offset in day_offsets],
            "side": np.where(is_first, "first", "second"),
            "result": np.where(is_win, "win", "loss"),
        }
    )


def generate_ab_test(rng: np.random.Generator) -> pl.DataFrame:
    """Return 14 days of visitors, with conversion rates of 10% (old) and 14% (new)."""
    is_new = rng.random(4200) < 0.5
    return pl.DataFrame(
        {
            "day": [date(2026, 3, 2) + timedelta(index // 300) for index in range(4200)],
            "variant": np.where(is_new, "new", "old"),
            "converted": (rng.random(4200) < np.where(is_new, 0.14, 0.10)).astype(int),
        }
    )


def generate_die_rolls(rng: np.random.Generator) -> pl.DataFrame:
    """Return 600 rolls of a die whose face 6 has probability 0.25."""
    return pl.DataFrame({"face": rng.choice(6, 600, p=[0.15] * 5 + [0.25]) + 1})


def generate_league(rng: np.random.Generator) -> pl.DataFrame:
    """Return the totals of 30 batters with rates from Beta(20, 56) and 3 to 600 at-bats."""
    at_bats = np.round(np.geomspace(3, 600, 30)[rng.permutation(30)]).astype(int)
    hits = rng.binomial(at_bats, rng.beta(20, 56, 30))
    players = [f"P{number:02}" for number in range(1, 31)]
    return pl.DataFrame({"player": players, "hits": hits, "at_bats": at_bats})


def generate_test_runs(rng: np.random.Generator) -> pl.DataFrame:
    """Return 200 runs of 8 tests. The pass rate of test_upload falls to 70% at run 121."""
    features = ["cart", "export", "login", "logout", "payment", "search", "signup", "upload"]
    runs = np.repeat(np.arange(1, 201), 8)
    names = np.tile([f"test_{feature}" for feature in features], 200)
    is_pass = rng.random(1600) < np.where((names == "test_upload") & (runs > 120), 0.7, 0.99)
    return pl.DataFrame({"run": runs, "test": names, "result": np.where(is_pass, "pass", "fail")})


def generate_model_results(rng: np.random.Generator) -> pl.DataFrame:
    """Return the results of 3 models on the same 200 items, whose difficulty varies widely."""
    model_logits = {"baseline": 0.0, "large": 1.1, "tuned": 0.2}
    logits = np.add.outer(list(model_logits.values()), rng.normal(0.3, 2.0, 200)).ravel()
    return pl.DataFrame(
        {
            "model": np.repeat(list(model_logits), 200),
            "item": np.tile(np.arange(1, 201), 3),
            "passed": (rng.logistic(size=600) < logits).astype(int),
        }
    )


def generate_leaderboard(rng: np.random.Generator) -> pl.DataFrame:
    """Return 8 models' passes in 5 tries at 120 tasks. The last two models are equally strong."""
    model_logits = {
        "atlas-70b-instruct": 1.0,
        "atlas-8b-instruct": -0.2,
        "birch-coder-33b": 0.85,
        "birch-coder-7b": 0.1,
        "cobalt-large": 1.5,
        "cobalt-mini": -0.9,
        "delta-base": 0.4,
        "delta-tuned": 0.4,
    }
    logits = np.add.outer(list(model_logits.values()), rng.normal(-0.3, 2.0, 120))
    logits += rng.normal(0, 0.7, logits.shape)  # Each model has its own strong and weak tasks.
    return pl.DataFrame(
        {
            "model": np.repeat(list(model_logits), 120),
            "task_id": np.tile(np.arange(1, 121), 8),
            "passed": rng.binomial(5, 1 / (1 + np.exp(-logits))).ravel(),
            "tries": 5,
        }
    )


def generate_reviews(rng: np.random.Generator) -> pl.DataFrame:
    """Return star ratings of 8 products that have 3 to 150 reviews each."""
    review_counts = np.round(np.geomspace(3, 150, 8)).astype(int)
    qualities = rng.normal(4.0, 0.6, 8).repeat(review_counts)
    products = ["kettle", "lamp", "mixer", "toaster", "blender", "fan", "heater", "scale"]
    stars = np.round(rng.normal(qualities, 1.2)).clip(1, 5).astype(int)
    return pl.DataFrame({"product": np.repeat(products, review_counts), "stars": stars})


# File name -> (generator function, seed). The output in the manual depends on the seeds.
EXAMPLES = {
    "games.csv": (generate_games, 0),
    "ab_test.csv": (generate_ab_test, 1),
    "die.csv": (generate_die_rolls, 2),
    "league.csv": (generate_league, 3),
    "tests.csv": (generate_test_runs, 4),
    "models.csv": (generate_model_results, 5),
    "leaderboard.csv": (generate_leaderboard, 6),
    "reviews.csv": (generate_reviews, 7),
}


def main() -> None:
    """Write every file of `EXAMPLES`."""
    for file_name, (generate_frame, seed) in EXAMPLES.items():
        generate_frame(np.random.default_rng(seed)).write_csv(EXAMPLE_DIRECTORY / file_name)


if __name__ == "__main__":
    main()
