"""Telling the spellings of one segment value from different values.

Left apart, a hand-typed `Mobile` would slip out of the protected segment `mobile`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.inputs.arrays import from_numpy, strings, table_of, to_numpy
from ranklens_pipeline.inputs.grouping import first_rows, value_codes


def folded(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Drop letter case and width, the encoding of accents, extra blanks and a last full stop.

    All else counts: `C#` is not `C`, `1.5` is not `15`, and `10²` is not `102`.
    """
    has_other_width = pc.match_substring_regex(values, r"[\x{ff00}-\x{ffef}]")
    plain = pc.if_else(has_other_width, *(pc.utf8_normalize(values, f) for f in ("NFKD", "NFD")))
    words = pc.utf8_split_whitespace(pc.utf8_lower(plain))
    spaced = pc.binary_join(words, strings([" "])[0])
    return pc.replace_substring_regex(spaced, r"([\pL\pM])\.$", r"\1")


def one_spelling(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Give values that are equal once `folded` their commonest spelling."""
    spellings = value_codes(values)
    distinct = values.take(from_numpy(first_rows(spellings)))
    words = value_codes(folded(distinct))
    if words.max() + 1 == len(words):
        return values
    # Ties go by the text, so that the order of rows makes no difference.
    usage = table_of({"n": np.bincount(spellings), "text": distinct})
    best_first = to_numpy(pc.sort_indices(usage, [("n", "descending"), ("text", "descending")]))
    chosen = best_first[np.unique(words[best_first], return_index=True)[1]]
    return distinct.take(from_numpy(chosen[words][spellings]))
