"""The conventional column names of a table of games between two players."""

PLAYER_COLUMN_NAMES = (
    ("model_a", "model_b"),
    ("left", "right"),
    ("home_team", "away_team"),
    ("home", "away"),
    ("white", "black"),
    ("player1", "player2"),
    ("player_a", "player_b"),
    ("team1", "team2"),
    ("first", "second"),
    ("winner", "loser"),
    ("winner_name", "loser_name"),
)
OUTCOME_COLUMN_NAMES = ("winner", "FTR", "result", "outcome", "Res")
