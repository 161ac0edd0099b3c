"""Normalization and order of group labels."""


def test_group_labels_are_normalized_and_sorted(tally_content):
    content = "id,x\n007,1\n7,1\n7.0,0\n,1\nNA,0\nOslo,1\noslo. ,1\nOslo,0\n10,1\n"
    result = tally_content(content, outcome="x", by="id")
    assert result.groups["id"].to_list() == ["007", "7", "10", "NA", "Oslo", None]
    assert result.counts.tolist() == [[1, 0], [1, 1], [1, 0], [0, 1], [2, 1], [1, 0]]
