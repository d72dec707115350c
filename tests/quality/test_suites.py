import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from ranklens_pipeline.checks import Check
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.quality.limits import held_to_limits, schema_checks
from ranklens_pipeline.quality.suites import suite_checks

AT_MOST_3 = {
    "type": "expect_column_values_to_be_between",
    "kwargs": {"column": "a", "max_value": 3},
}


@pytest.fixture
def checked(tmp_path):
    def run(suite, values):
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
        pq.write_table(pa.table({"a": pa.array(values, pa.float64())}), tmp_path / "table.parquet")
        return suite_checks(tmp_path / "suite.yaml", tmp_path / "table.parquet")

    return run


@pytest.mark.parametrize(
    ("observed", "passed"),
    [(0.0, True), (0.05, True), (0.0501, False), (math.nan, False), (math.inf, False)],
)
def test_a_limit_includes_its_end_and_fails_the_undefined(observed, passed):
    check = Check(name="share", observed=observed, high=0.05, message="")
    (held,) = held_to_limits([check])
    assert (held.outcome, check.passed) == (passed, passed)


def test_outcomes_come_back_in_order():
    checks = [Check(name="same", observed=n, high=n % 2 * 100, message="") for n in range(1, 13)]
    assert [check.passed for check in held_to_limits(checks)] == [True, False] * 6


def test_the_schema_needs_rows_and_values():
    def outcomes(table):
        return [check.passed for check in held_to_limits(schema_checks(table, ["a"]))]

    assert outcomes(pa.table({"a": [1]})) == [True, True]
    assert outcomes(pa.table({"a": [1, None]})) == [True, False]
    assert outcomes(pa.table({"b": [1]})) == [True, False]
    assert outcomes(pa.table({"a": []})) == [False, True]


def test_a_users_expectation_shows_its_samples(checked):
    (check,) = checked({"expectations": [AT_MOST_3]}, [1, 5])
    assert (check.passed, check.blocking, check.samples) == (False, True, ({"value": "5.0"},))
    assert checked([AT_MOST_3], [1, 2])[0].passed


@pytest.mark.parametrize("values", [[], [None, None]])
def test_no_values_do_not_pass(checked, values):
    assert not checked([AT_MOST_3], values)[0].passed


def test_a_missing_column_is_named(checked):
    (check,) = checked([{**AT_MOST_3, "kwargs": {"column": "b", "max_value": 3}}], [1])
    assert not check.passed
    assert '"b"' in check.message


def test_a_warning_does_not_block(checked):
    (check,) = checked([{**AT_MOST_3, "severity": "warning"}], [5])
    assert (check.passed, check.blocking) == (False, False)


@pytest.mark.parametrize(
    "suite", [[], {"name": "x"}, [{"type": "expect_miracles", "kwargs": {}}], [3]]
)
def test_a_suite_that_checks_nothing_is_refused(checked, suite):
    with pytest.raises(ConfigError, match=r"suite\.yaml"):
        checked(suite, [1])
