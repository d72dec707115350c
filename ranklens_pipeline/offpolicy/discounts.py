"""What a ranker's order is worth: the discount that it gives each document."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs, metrics
from ranklens_pipeline.config.offpolicy import DISCOUNT_PATTERN
from ranklens_pipeline.errors import UsageError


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

    def of(self, ranker: Any) -> pa.Table:
        """Return query_id, doc_id and discount for the top of each of a ranker's lists.

        A pair has a row per list and seed, scaled so that their sum is its mean over them.
        """
        seeds = inputs.ranker(ranker)
        return pa.concat_tables(self._of_run(run, share=1 / len(seeds)) for run in seeds)

    def _of_run(self, run: "inputs.Run", share: float) -> pa.Table:
        top = metrics.ranked(run, depth=self.cutoff)
        rank = top["rank"].to_numpy()
        query = top["query_id"].combine_chunks().dictionary_encode().indices.to_numpy()
        n_lists = np.bincount(query, weights=rank == 1)[query]
        worth = 1 / np.log2(1.0 + rank) if self.kind == "dcg" else 1.0
        ids = {name: top[name].cast(pa.string()) for name in ("query_id", "doc_id")}
        return pa.table({**ids, "discount": share * worth / n_lists})
