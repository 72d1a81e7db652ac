import csv

import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rllib_aprl import files
from rllib_aprl.errors import InputError, NewerFormatError
from rllib_aprl.runs.tables import read_table, write_table


@given(name=st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
@example(name="=1+1")
@example(name="@SUM(A1)")
@example(name="a\r=1+1")
def test_text_stays_text_and_numbers_stay_numbers(name, tmp_path_factory):
    stem = tmp_path_factory.mktemp("tables") / "noise_0.5"
    write_table(stem, pd.DataFrame({"run": [name], "value": [-1.5]}))
    assert read_table(stem).to_dict("records") == [{"run": name, "value": -1.5}]
    with (stem.parent / "noise_0.5.csv").open(newline="", encoding="utf-8") as file:
        _, (cell, value) = csv.reader(file)
    assert cell in (name, f"'{name}")
    assert cell[0] not in "=+-@\t\r"
    assert value == "-1.5"


def test_a_damaged_or_newer_table_is_refused_by_name(tmp_path):
    assert read_table(tmp_path / "t") is None
    (tmp_path / "t.parquet").write_bytes(b"PAR1 cut")
    with pytest.raises(InputError, match=r"t\.parquet is damaged"):
        read_table(tmp_path / "t")
    newer = pyarrow.table({"a": [1]}, metadata={"format_version": "2"})
    pyarrow.parquet.write_table(newer, tmp_path / "t.parquet")
    with pytest.raises(NewerFormatError, match="version 2"):
        read_table(tmp_path / "t")


@given(first=st.text(), second=st.text())
@example(first="a b", second="a_b")
@example(first="../x", second="x")
def test_labels_give_plain_and_distinct_file_names(first, second):
    name = files.safe_name(first)
    assert name.isascii()
    assert name.replace("_", "").isalnum()
    assert (name == files.safe_name(second)) == (first == second)
