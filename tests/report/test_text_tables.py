import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranklens_pipeline.text_tables import cell, csv_table, html_table, terminal_table


@pytest.mark.parametrize(
    ("column", "value", "shown"),
    [
        ("value", 0.505831, "0.5058"),
        ("value", 0.0000312, "0.00003"),
        ("value", -1e-17, "0.0000"),
        ("ess", 340.4321, "340.4"),
        ("ess", 123456.7, "123,457"),
        ("value", float("inf"), "inf"),
        ("value", float("nan"), "-"),
        ("value", None, "-"),
        ("delta", 0.02, "+0.0200"),
        ("delta", 1e-17, "0.0000"),
        ("p_value", 3e-9, "<0.0001"),
        ("p_harm", 3e-9, "<0.0001"),
        ("n_queries", 7000, "7,000"),
        ("query_id", "007", "007"),
        ("segment", {}, "all queries"),
        ("reasons", ["It fell.", "A lot."], "It fell. A lot."),
        ("text", "a\x1b[2J\n\u202eb", r"a\x1b[2J\n\u202eb"),
    ],
)
def test_cells(column, value, shown):
    assert cell(column, value) == shown


def test_numbers_stand_right_and_wide_letters_take_two_columns():
    rows = [{"text": "牛乳", "n": 5}, {"text": "e\u0301", "n": 1200}]
    assert terminal_table(rows, ["text", "n"]).split("\n") == [
        "text      n",
        "牛乳      5",
        "e\u0301     1,200",
    ]


def test_a_wide_table_closes_up_before_it_continues_below():
    row = {"id": "a", "first": 1, "second": 2}
    assert terminal_table([row], list(row), width=15) == "id first second\na      1      2"
    assert terminal_table([row], list(row), width=14).split("\n\n") == [
        "id  first\na       1",
        "id  second\na        2",
    ]


def test_colour_is_added_only_on_request_and_moves_nothing():
    rows, columns = [{"verdict": "block", "n": 1}], ["verdict", "n"]
    coloured = terminal_table(rows, columns, colour=True)
    assert "\x1b[31mblock" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == terminal_table(rows, columns)


@given(
    st.lists(st.text("ab \n\x1b", max_size=300) | st.floats() | st.none(), min_size=1, max_size=25)
)
def test_any_table_fits_and_loses_nothing(values):
    row = {f"c{index}": value for index, value in enumerate(values)}
    text = terminal_table([row], list(row))
    assert max(map(len, text.split("\n"))) <= 100
    assert "\x1b" not in text
    assert text.count("a") >= sum(value.count("a") for value in values if isinstance(value, str))
    assert all(cell("", value) in text for value in values if isinstance(value, float))


def test_html_escapes_names_and_values():
    text = html_table([{"<b>": "<script>"}], ["<b>"])
    assert "&lt;b&gt;" in text
    assert "&lt;script&gt;" in text
    assert "<script>" not in text


@given(st.text('=+-@\t\r\n",a|ю ', max_size=8))
def test_csv_keeps_text_and_starts_no_formula(text):
    written = csv_table([{"query": text, "delta": -0.1 / 3}], ["query", "delta"])
    _, (query, delta) = csv.reader(io.StringIO(written, newline=""))
    assert query in (text, f" {text}")
    assert not query.startswith(("=", "+", "-", "@", "\t", "\r"))
    assert float(delta) == -0.1 / 3


def test_csv_leaves_undefined_blank_and_disarms_lists():
    assert csv_table([{"a": float("nan"), "b": ["=1+1"]}], ["a", "b"]) == "a,b\n, =1+1\n"
