import pandas as pd
import pytest

from tallybayes import tally


@pytest.mark.parametrize(
    "scale",
    [
        "Strongly disagree|Disagree|Neither agree nor disagree|Agree|Strongly Agree",
        "Strongly disagree|Disagree|Somewhat disagree|Somewhat agree|Agree|Don't know",
        "very_dissatisfied|dissatisfied|neutral|satisfied|very_satisfied",
        "Low|Medium|High",
        "Poor|Fair|Good|Very good|Excellent",
        "Never|Rarely|Sometimes|Often|Always",
        "Not at all important|Slightly important|Very important|Extremely important",
        "Agree|Disagree|Pizza",
    ],
)
def test_responses_keep_their_order(scale, tmp_path):
    labels = scale.split("|")
    result = tally(labels[::-1])
    result.save(tmp_path / "tally.csv")
    total = tally(labels[-2:]) + tally(labels[:-2])
    assert result.categories == tally(tmp_path / "tally.csv").categories == tuple(labels)
    assert total.categories == tuple(labels)


def test_ordered_categorical_keeps_its_order():
    sizes = pd.Categorical(["L", "S", "M"], ["S", "M", "L"], ordered=True)
    assert tally(pd.Series(sizes)).categories == ("S", "M", "L")
