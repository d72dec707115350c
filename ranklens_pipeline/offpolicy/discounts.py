"""What a ranker's order is worth: the discount that it gives each document."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs, metrics
from ranklens_pipeline.config.offpolicy import DISCOUNT_PATTERN
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.offpolicy.ids import encode_rows, sum_by


@dataclass(frozen=True)
class Discount:
    """`dcg@k` is 1 / log2(1 + rank) down to rank k, and `top@k` is 1 down to rank k."""

    kind: str
    cutoff: int

    @classmethod
    def parse(cls, name: str) -> "Discount":
        if not (parts := re.match(DISCOUNT_PATTERN, name)):
            raise UsageError(f"Unknown discount {name!r}. Write it as dcg@10 or top@3.")
        return cls(parts[1].lower(), int(parts[2]))

    def __str__(self) -> str:
        return f"{self.kind}@{self.cutoff}"

    def of(self, ranker: Any, by: Sequence[str] = ()) -> pa.Table:
        """Return query_id, the `by` columns, doc_id and discount for the top of each list.

        A pair has a row per list and seed, scaled so that their sum is its mean over them.
        """
        seeds = inputs.ranker(ranker)
        return pa.concat_tables(self._of_run(run, by, share=1 / len(seeds)) for run in seeds)

    def _of_run(self, run: "inputs.Run", by: Sequence[str], share: float) -> pa.Table:
        top = metrics.ranked(run, depth=self.cutoff)
        keys, list_keys = ["query_id", *by], ["query_id", "list_id"]
        if by:
            top = top.join(run.table.group_by([*list_keys, *by]).aggregate([]), list_keys)
        rank = top["rank"].to_numpy()
        discount = share / np.log2(1.0 + rank) if self.kind == "dcg" else np.full(len(rank), share)
        if run.has_lists:
            context, _ = encode_rows(top.select(keys))
            discount /= sum_by(context, rank == 1)[context]
        return top.select([*keys, "doc_id"]).append_column("discount", [discount])


def varying_columns(seeds: Sequence["inputs.Run"]) -> list[str]:
    """Return the segment columns by which a ranker may have several lists for one query."""
    return [
        name
        for name in seeds[0].segment_columns
        if all(run.has_lists and name in run.segment_columns for run in seeds)
    ]
