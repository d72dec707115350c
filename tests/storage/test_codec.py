import datetime as dt
import json

import numpy as np
import pyarrow as pa
import pytest

from ranklens_pipeline.checks import Check
from ranklens_pipeline.gate.verdict import Verdict
from ranklens_pipeline.results import Result
from ranklens_pipeline.storage.codec import decode, encode


def test_a_result_comes_back_whole(tmp_path):
    counts = {"../day": dt.date(2026, 1, 2), "v": Verdict.SHIP, "n": np.int64(3), "l": [(1, None)]}
    result = Result(
        table=pa.table({"id": ["007"]}),
        counts={**counts, "a/b": np.arange(3)},
        checks=(Check(name="c", observed=1.5, message="m"),),
    )
    restored = decode(json.loads(json.dumps(encode(result, tmp_path))), tmp_path)
    assert restored.table.equals(result.table)
    assert restored.checks == result.checks
    assert restored.counts.pop("a/b").tolist() == [0, 1, 2]
    assert restored.counts == counts


def test_a_stored_name_reaches_records_alone(tmp_path):
    with pytest.raises(TypeError, match="not a record"):
        decode({"class": "files:write_text", "fields": {}}, tmp_path)
