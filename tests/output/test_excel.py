from datetime import date

import openpyxl
import polars as pl
import pytest

from tallybayes import output
from tallybayes.errors import InputError


def test_workbook_stores_labels_as_text(sample_table, tmp_path):
    table = sample_table.with_columns(early_date=date(1847, 6, 1), id=2**60)
    output.save_table(table, tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    label, day, mean, early_date, identifier = (cell.value for cell in sheet[2])
    assert (label, day.date(), mean) == ("=1+2", date(2024, 1, 31), pytest.approx(1 / 3, 1e-15))
    assert (early_date, identifier) == ("1847-06-01", str(2**60))
    assert sheet["C3"].value is None


def test_workbook_rejects_table_above_row_limit(tmp_path):
    with pytest.raises(InputError, match=r"1,048,576 rows.*\.csv or \.parquet"):
        output.save_table(pl.select(step=pl.int_range(2**20)), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())
