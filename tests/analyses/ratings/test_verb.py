import json
import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import expit

import tallybayes as tb
from tallybayes.analyses.ratings import has_game_columns
from tallybayes.data.parsing.columns import ColumnResolver

GAMES = pl.DataFrame(
    {
        "home": ["Ann", "Bob", "Cy", "Ann", "Bob", "Cy", "Ann"],
        "away": ["Bob", "Cy", "Ann", "Cy", "Ann", "Bob", "Bob"],
        "result": [1.0, 0.5, 0.0, 1.0, 0.0, 1.0, 0.5],
    }
)


def get_strengths(result, baseline=None):
    strengths = dict(result.table.select("player", "strength").rows())
    return {name: value - strengths.get(baseline, 0) for name, value in strengths.items()}


def build_totals(*rows):
    return pl.DataFrame(rows, schema=["first", "second", "won", "lost"], orient="row")


def test_baseball_matches_published_fit(real_data):
    result = tb.ratings(
        real_data / "baseball_1987.csv",
        players=["home.team", "away.team"],
        wins=["home.wins", "away.wins"],
        advantage=True,
        prior=100,
    )
    expected = {"Milwaukee": 1.619555, "Detroit": 1.4753572, "Toronto": 1.3271104, "Baltimore": 0}
    expected |= {"New York": 1.2813404, "Boston": 1.1438027, "Cleveland": 0.7046945}
    assert get_strengths(result, "Baltimore") == pytest.approx(expected, abs=2e-4)
    assert result.advantage == pytest.approx(0.3023, abs=3e-4)
    assert np.ptp(result.advantage_interval) / 2 / 1.95996 == pytest.approx(0.1309, abs=2e-4)


def test_citations_match_published_fit(real_data):
    result = tb.ratings(real_data / "journal_citations.csv", wins="win1,win2", prior=100)
    expected = {"Biometrika": 0, "Comm Statist": -2.9491, "JASA": -0.4796, "JRSS-B": 0.2690}
    assert get_strengths(result, "Biometrika") == pytest.approx(expected, abs=1e-4)


def test_llmfao_matches_published_scores(real_data):
    scores = pl.read_csv(real_data / "llmfao_reference_scores.csv").filter(
        algorithm="bradley_terry"
    )
    expected = scores.select("item", pl.col("score").log() - pl.col("score").log().mean())
    result = tb.ratings(real_data / "llmfao_votes.csv", prior=100)
    assert get_strengths(result) == pytest.approx(dict(expected.rows()), abs=1e-4)


def test_points_and_outcomes_agree_on_real_files(real_data):
    football, hockey = real_data / "E0_2015-16.csv", real_data / "icehockey_2009.csv"
    assert_frame_equal(tb.ratings(football).table, tb.ratings(football, points="FTHG,FTAG").table)
    by_outcome = tb.ratings(hockey, players="visitor,opponent").table
    by_points = tb.ratings(hockey, players="visitor,opponent", points="v_goals,o_goals").table
    assert_frame_equal(by_outcome, by_points)
    assert (by_outcome.height, by_outcome["games"].sum()) == (58, 2 * 1083)


def test_two_players_match_closed_form():
    result = tb.ratings(build_totals(("a", "b", 75, 25)), wins="won,lost", prior=1000)
    row, scale = result.table.row(0, named=True), 400 / math.log(10)
    assert result.table.columns == [
        *("rank", "rank_lower", "rank_upper", "player", "games", "strength"),
        *("rating", "lower", "upper", "p_best"),
    ]
    assert row["rating"] == pytest.approx(1500 + scale * math.log(3) / 2)
    half_width = 1.959964 * scale * math.sqrt(1 / 75 + 1 / 25) / 2
    assert (row["rating"] - row["lower"], row["upper"] - row["rating"]) == pytest.approx(
        (half_width, half_width)
    )
    assert result.predict("A", "b") == pytest.approx(0.75)
    assert result.advantage is None


@pytest.mark.parametrize(
    "labels",
    [
        ("H", "D", "A"),
        ("1-0", "1/2-1/2", "0-1"),
        ("1–0", "½–½", "0–1"),
        ("home", "tie (bothbad)", "AWAY"),
        ("home", "both_bad", "away"),
        ("1.0", "0.5", "0.0"),
        (1, 0, -1),
        ("1", "Draw", "0"),
        (pl.col("home").str.to_uppercase(), "tie", pl.col("away")),
    ],
    ids=str,
)
def test_outcome_notations_agree(labels):
    win, tie, loss = (label if isinstance(label, pl.Expr) else pl.lit(label) for label in labels)
    outcome = pl.when(result=1).then(win).when(result=0).then(loss).otherwise(tie)
    result = tb.ratings(GAMES.with_columns(result=outcome), advantage=True)
    assert_frame_equal(result.table, tb.ratings(GAMES, advantage=True).table)


def test_home_notation_follows_column_names_in_either_order():
    games = GAMES.with_columns(pl.col("result").replace_strict({1.0: "H", 0.5: "D", 0.0: "A"}))
    assert_frame_equal(tb.ratings(games, players="away,home").table, tb.ratings(GAMES).table)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"away_win": 1 - pl.col("result")}, {}),
        ({"AwayResult": 1 - 2 * pl.col("result")}, {"outcome": "AwayResult"}),
        ({"result_vs_away": "result"}, {}),
        ({"away_score": 1 - pl.col("result"), "home_score": "result"}, {}),
        ({"away_pts": 1 - pl.col("result"), "home_pts": "result"}, {"points": "away_pts,home_pts"}),
    ],
)
def test_result_column_belongs_to_the_side_in_its_name(columns, options):
    result = tb.ratings(GAMES.select("home", "away", **columns), **options)
    assert_frame_equal(result.table, tb.ratings(GAMES).table)


def test_arena_votes_with_one_flag_per_result_need_no_options():
    votes = GAMES.select(
        model_a="home",
        model_b="away",
        **{
            f"winner_{name}": (pl.col("result") == score).cast(int)
            for name, score in {"model_a": 1, "model_b": 0, "tie": 0.5}.items()
        },
    )
    assert_frame_equal(tb.ratings(votes).table, tb.ratings(GAMES).table)


def test_tie_flag_applies_to_winner_and_loser_columns():
    games = {"winner": ["a", "a", "b"], "loser": ["b", "b", "a"], "Draw": [False, True, True]}
    assert tb.ratings(games, prior=1000).predict("a", "b") == pytest.approx(2 / 3, abs=1e-4)


def test_where_does_not_change_the_meaning_of_zero():
    games = pl.DataFrame(
        {"home": "a", "away": "b", "result": [1, 0, 0, -1], "season": [1, 1, 1, 2]}
    )
    with pytest.raises(tb.InputError, match="tie or a loss"):
        tb.ratings(games, where={"season": 1})
    result = tb.ratings(games, by="season", prior=1000)
    assert result.predict("a", "b", group=1) == pytest.approx(2 / 3, abs=1e-4)
    for data, where in (games, {"result": [0, 1]}), (games.head(3), {"season": 1}):
        result = tb.ratings(data, where=where, prior=1000)
        assert result.predict("a", "b") == pytest.approx(1 / 3, abs=1e-4)


def test_names_with_commas_are_quoted():
    games = {"white": ["Tal, M"], "black": ["Ding"], "result": ["1/2-1/2"]}
    assert "Ding and 'Tal, M' share" in tb.ratings(games).summary


def test_numeric_player_ids_are_not_read_as_winners():
    games = GAMES.with_columns(pl.col("home", "away").replace_strict({"Ann": 0, "Bob": 1, "Cy": 2}))
    assert_allclose(tb.ratings(games).table["strength"], tb.ratings(GAMES).table["strength"])


def test_pgn_needs_no_options(tmp_path):
    notation = {1: "1-0", 0.5: "1/2-1/2", 0: "0-1", None: "*"}
    path = tmp_path / "games.pgn"
    path.write_text(
        "".join(
            f'[Event "x"]\n[White "{white}"]\n[Black "{black}"]\n[Result "{notation[score]}"]\n\n'
            f"1. e4 {notation[score]}\n\n"
            for white, black, score in [*GAMES.rows(), ("Dee", "Ann", None)]
        )
    )
    result = tb.ratings(path)
    assert_frame_equal(result.table, tb.ratings(GAMES).table)
    assert "Left out 1 row with no result." in result.notes


def test_winner_and_loser_columns_need_no_outcome():
    games = {"winner": ["a", "a", "b"], "loser": ["b", "b", "a"]}
    assert tb.ratings(games, prior=1000).predict("a", "b") == pytest.approx(2 / 3, abs=1e-4)
    with pytest.raises(tb.InputError, match="winner of every game"):
        tb.ratings(games, advantage=True)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["H", "A", "void"], "Cannot read 'void' .* labels 'A', 'H' and 'void'"),
        (["Ann", "Cy", "Bob"], "Cannot read 'Bob'"),
        (["1", "0.5", "-1"], "Cannot read '-1'"),
    ],
)
def test_unknown_outcome_lists_labels(labels, message):
    with pytest.raises(tb.InputError, match=message):
        tb.ratings(GAMES.head(3).with_columns(result=pl.Series(labels)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"players": "home"}, "two different columns"),
        ({"outcome": "result", "wins": "home,away"}, "both give the results"),
        ({"outcome": "result,home"}, "a game has one result"),
        ({"outcome": "home"}, "two roles"),
        ({"success": 1}, "success does not apply"),
        ({"prior": 0}, "prior is 0"),
        ({"prior": 1e300}, "must be from"),
        ({"half_life": -1}, "half_life is -1"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.ratings(GAMES, **options)


def test_invalid_points_are_rejected():
    with pytest.raises(tb.InputError, match="'y' must hold numbers of points, but has 'two'"):
        tb.ratings(GAMES.with_columns(x=1, y=pl.lit("two")), points="x,y")


def test_self_play_is_dropped():
    games = pl.concat([GAMES, pl.DataFrame({"home": ["Dee"], "away": ["Dee"], "result": [1.0]})])
    result = tb.ratings(games)
    assert_frame_equal(result.table, tb.ratings(GAMES).table)
    assert "Left out 1 row with the same player on both sides." in result.notes
    with pytest.raises(tb.InputError, match="no games between two players"):
        tb.ratings(games.tail(1))


@pytest.mark.parametrize("prior", [None, 100, 1e6])
@pytest.mark.parametrize("win_count", [1, 50, 10**12])
def test_unbeaten_players_stay_finite(prior, win_count):
    totals = build_totals(("a", "b", win_count, 0), ("b", "c", win_count, 0), ("c", "d", 3, 2))
    for advantage in True, False:
        table = tb.ratings(totals, wins="won,lost", prior=prior, advantage=advantage).table
        assert np.isfinite(table.drop("player").to_numpy()).all()
    assert table["player"][0] == "a"


def test_disconnected_sets_are_named():
    totals = build_totals(("a", "b", 6, 3), ("b", "c", 6, 3), ("x", "y", 5, 4))
    summary = tb.ratings(totals, wins="won,lost").summary
    assert "2 sets that never met" in summary
    assert "a, b and c; x and y." in summary
    assert "never met" not in tb.ratings(GAMES).summary


def test_only_ties_give_shared_rank():
    result = tb.ratings(GAMES.with_columns(result=0.5))
    assert result.table["rank"].to_list() == [1, 1, 1]
    assert result.summary.startswith("Ann, Bob and Cy share the highest rating, 1500.")


def test_half_life_weights_games_by_age():
    games = pl.DataFrame({"first": "a", "second": "b", "result": [1, 1, 0, 1, 0], "day": range(5)})
    expected = np.average(games["result"], weights=0.5 ** (np.arange(4, -1, -1) / 2))
    for data, time in (games, None), (games.reverse(), "day"):
        result = tb.ratings(data, half_life=2, prior=1000, time=time)
        assert result.predict("a", "b") == pytest.approx(expected, abs=1e-4)
        assert result.table["games"].to_list() == [5, 5]


@pytest.mark.parametrize(
    "times", [{"played": ["2026-01-02", "2026-01-01"]}, {"tstamp": [1.7e9 + 0.5, 1.7e9]}], ids=str
)
def test_half_life_follows_date_column_unless_disabled(times):
    games = pl.DataFrame({"first": "a", "second": "b", "result": [1, 0], **times})
    for time, expected in (None, 2 / 3), (False, 1 / 3):
        result = tb.ratings(games, half_life=1, prior=1000, time=time)
        assert result.predict("a", "b") == pytest.approx(expected, abs=1e-4)


def test_half_life_uses_row_order_if_dates_are_unreadable():
    games = {"white": ["a"] * 2, "black": ["b"] * 2, "result": [1, 0]}
    result = tb.ratings(games | {"Date": ["2026.01.02", "2026.??.??"]}, half_life=1, prior=1000)
    assert result.predict("a", "b") == pytest.approx(1 / 3, abs=1e-4)
    assert "Used the order of the rows" in result.notes[-1]


def test_half_life_counts_periods():
    dates = ["2026-01-05", "2026-01-20", "2026-02-01", "2026-02-15", "2026-02-16"]
    games = pl.DataFrame({"first": "a", "second": "b", "result": [1, 1, 0, 0, 0], "date": dates})
    result = tb.ratings(games, half_life=1, period="month", prior=1000)
    assert result.predict("a", "b") == pytest.approx(1 / 4, abs=1e-4)


def test_groups_are_rated_alone():
    other = GAMES.head(5).with_columns(result=1 - pl.col("result"))
    games = pl.concat([GAMES.with_columns(season=1), other.with_columns(season=2)])
    result, expected = (
        tb.ratings(games, by="season", advantage=True),
        tb.ratings(other, advantage=True),
    )
    assert_frame_equal(result.table.filter(season=2).drop("season"), expected.table)
    assert_frame_equal(result.pairwise.filter(season=2).drop("season"), expected.pairwise)
    assert result.fits["advantage"][1] == pytest.approx(expected.advantage)
    assert result.predict("Ann", "Cy", group=2) == pytest.approx(expected.predict("Ann", "Cy"))
    assert result.summary.startswith("season 1: Ann has the highest rating")
    with pytest.raises(tb.InputError, match="must be one of: 1 and 2"):
        result.predict("Ann", "Cy")


def test_predict_includes_advantage_unless_neutral():
    result = tb.ratings(GAMES, advantage=True)
    difference = get_strengths(result, "Bob")["Ann"]
    assert result.predict("Ann", "Bob") == pytest.approx(expit(difference + result.advantage))
    assert result.predict("Ann", "Bob", neutral=True) == pytest.approx(expit(difference))
    with pytest.raises(tb.InputError, match="Did you mean 'Ann'"):
        result.predict("Anne", "Bob")


def test_pairwise_and_json_agree_with_p_best():
    result = tb.ratings(build_totals(("a", "b", 4, 7)), wins="won,lost")
    best, other = result.table["p_best"]
    assert result.pairwise.rows() == [("b", "a", best), ("a", "b", other)]
    assert json.loads(result.to_json())["pairwise"] == result.pairwise.to_dicts()


def test_too_many_players_are_rejected(monkeypatch):
    monkeypatch.setattr("tallybayes.analyses.ratings.verb.MAX_PLAYERS", 2)
    with pytest.raises(tb.InputError, match="3 players, and the limit is 2"):
        tb.ratings(GAMES)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("White Black Result", True),
        ("winner loser", True),
        ("left right", False),
        ("a result", False),
    ],
)
def test_game_columns_are_recognized_by_name(names, expected):
    assert has_game_columns(ColumnResolver(names.split(), "the data")) is expected
