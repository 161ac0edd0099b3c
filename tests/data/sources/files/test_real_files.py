"""Unmodified third-party files give their documented counts."""

import pytest

from tallybayes.data.loading import load_counts, load_sequence


def build_totals_options(successes, trials, **options):
    return {"successes": successes, "trials": trials, **options}


RATE_CASES = {
    "fujii.csv": ({"outcome": "result", "by": "first_or_second"}, 2, 168, 200),
    "cookie_cats.csv": ({"outcome": "retention_7", "by": "version"}, 2, 16781, 90189),
    "humaneval+.jsonl": ({"outcome": "pass1", "by": "model"}, 49, 4556, 49 * 164),
    "UCBAdmissions.csv": (
        {"outcome": "Admit", "success": "Admitted", "weight": "Freq", "by": "Gender"},
        *(2, 557 + 1198, 1835 + 2691),
    ),
    "rat-tumors.csv": (build_totals_options("y", "K"), 71, 267, 1739),
    "efron-morris-75-data.tsv": (
        build_totals_options("Hits", "At-Bats", by="LastName"),
        18,
        215,
        810,
    ),
    "baseball-hits-2006.csv": (build_totals_options("y", "K"), 308, 21285, 77243),
    "child-heart-surgery-1991.csv": (
        build_totals_options("Deaths", "Operations", by="Hospital"),
        12,
        397,
        3319,
    ),
    "child-heart-pie-chart.xlsx": (
        build_totals_options("Number of deaths", "Number of operations", by="1"),
        *(13, 263, 12933),
    ),
    "dat.bartos2023.txt": (build_totals_options("same", "flips", by="person"), 48, 178078, 350757),
    "semmelweis_monthly_deaths.csv": (
        build_totals_options("deaths", "births", time="date"),
        98,
        2202,
        26166,
    ),
    "nagano_covid19_test_count.csv": (
        build_totals_options("陽性_人数", "検査実施_人数", time="実施_年月日"),
        *(65, 52, 1401),
    ),
    "junit_pulsar.xml": ({"by": "test"}, 667, 793, 794),  # 3 of 670 are only skipped.
    "inspect_popularity.eval": ({}, 1, 8, 10),
    "inspect_arc_qwen.json": ({}, 1, 1, 3),
    "lm_eval_samples_math.jsonl": ({}, 1, 0, 10),
    "steak-risk-survey.csv": (
        {"outcome": "Do you eat steak?", "success": "Yes", "failure": "No"},
        *(1, 430, 539),
    ),
}


def get_category_counts(count_data):
    return dict(zip(count_data.categories, count_data.counts[0].tolist(), strict=True))


@pytest.mark.parametrize("file_name", RATE_CASES)
def test_rate_counts_match_documented_totals(real_data, file_name):
    options, group_count, successes, trials = RATE_CASES[file_name]
    grouped = load_counts(real_data / file_name, options, rows_as_groups=True)
    assert len(grouped.counts) == group_count
    for count_data in grouped, load_sequence(real_data / file_name, options):
        assert count_data.is_rate
        assert (count_data.counts[:, 0].sum(), count_data.counts.sum()) == (successes, trials)


def test_headerless_dice_rolls_are_counted(real_data):
    rolls = load_counts(real_data / "d20_wizdice_purple_labels.csv", {})
    assert (
        rolls.counts.sum(),
        get_category_counts(rolls)["13"],
        get_category_counts(rolls)["17"],
    ) == (8300, 313, 531)
    assert (
        load_counts(real_data / "d20_wizdice_purple_counts.csv", {"outcome": 1, "weight": 2})
        == rolls
    )
    assert load_counts(real_data / "d20_chessex_gemini_labels.csv", {}).counts.sum() == 2397


def test_day_first_football_dates_are_parsed(real_data):
    count_data = load_sequence(real_data / "E0_2015-16.csv", {"outcome": "FTR", "time": "Date"})
    assert get_category_counts(count_data) == {"A": 112, "D": 95, "H": 138}
    assert str(count_data.sequence.columns["Date"][-1]) == "2016-04-24"
    assert "Left out 1 row with no outcome." in count_data.notes


def test_election_preamble_is_skipped(real_data):
    where = {"Gebietsart": "Bund", "Gruppenart": "Partei", "Stimme": 2}
    options = {"outcome": "Gruppenname", "weight": "Anzahl", "where": where}
    count_data = load_counts(real_data / "btw21_kerg2.csv", options)
    assert (count_data.counts.sum(), get_category_counts(count_data)["SPD"]) == (46442023, 11955434)
    assert "Left out 7 rows with no count." in count_data.notes


def test_wide_ratings_table_is_counted(real_data):
    options = {"counts": [f"ratings_{stars}" for stars in range(1, 6)], "by": "book_id"}
    count_data = load_counts(real_data / "goodbooks_sample_books.csv", options)
    assert count_data.counts[0].tolist() == [66715, 127936, 560092, 1481305, 2706317]
