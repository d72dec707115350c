"""What the gate reads from an off-policy comparison."""

from dataclasses import dataclass, field

import pyarrow as pa

EVIDENCE_SCHEMA = pa.schema(
    [
        ("propensity", pa.string()),
        ("segment", pa.string()),
        ("n_queries", pa.int64()),
        ("n_impressions", pa.int64()),
        ("baseline", pa.float64()),
        ("delta", pa.float64()),
        ("std_error", pa.float64()),
        ("delta_worst", pa.float64()),
        ("std_error_worst", pa.float64()),
        ("delta_best", pa.float64()),
        ("std_error_best", pa.float64()),
        ("ess", pa.float64()),
        ("support", pa.float64()),
    ]
)


@dataclass(frozen=True, eq=False)
class RewardEvidence:
    """The candidate's reward minus the baseline's, under each assumption that might hold.

    `table` has a row per propensity and segment. `propensity` labels an end of the curve's range,
    a measured curve, or the cascade model; a verdict must hold under all of them. `delta` covers
    the documents that the log showed. `delta_worst` credits the others against the candidate and
    decides a ship; `delta_best` credits them in its favour and decides a block. `ess` takes for
    each row the larger of the two rankers' weights, and `support` is the lower of theirs. An
    undefined number is NaN.

    `refusal` says why nothing can be concluded, and the table is then empty.
    """

    table: pa.Table = field(default_factory=EVIDENCE_SCHEMA.empty_table)
    refusal: str | None = None
