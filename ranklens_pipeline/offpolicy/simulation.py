"""Click logs with a known truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs, metrics
from ranklens_pipeline.config.offpolicy import ESTIMATORS, ClickModel
from ranklens_pipeline.errors import DataError, UsageError
from ranklens_pipeline.inputs.arrays import Floats, Indices, Mask, ratio
from ranklens_pipeline.inputs.grouping import ABSENT, matching_rows, positions_in
from ranklens_pipeline.offpolicy.discounts import Discount
from ranklens_pipeline.offpolicy.ids import encode
from ranklens_pipeline.results import Result

Shares = Sequence[float] | Floats


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Simulation(Result):
    """An impression log: impression_id, query_id, doc_id, position, reward and ranker."""

    truth: pa.Table
    """query_id, doc_id and attractiveness."""
    traffic: pa.Table
    """query_id and share: the chance that an impression is of that query."""

    def true_value(self, run: Any, *, discount: str = "dcg@10", shown_only: bool = False) -> float:
        """Return the expected sum of discount x attractiveness in one impression.

        With `shown_only`, a query that came up in this log counts only the documents shown.
        """
        top = Discount.parse(discount).of(run)
        gain = top["discount"].to_numpy() * _attractiveness(top, self.truth)
        if shown_only:
            came_up = positions_in(top["query_id"], self.table["query_id"]) != ABSENT
            gain[came_up & (matching_rows(top, self.table) == ABSENT)] = 0
        share = np.append(self.traffic["share"].to_numpy(), 0.0)
        return float(gain @ share[positions_in(top["query_id"], self.traffic["query_id"])])


def simulate(
    truth: Any,
    rankers: Any,
    *,
    n_impressions: int,
    depth: int = 10,
    jitter: float = 1.0,
    explore: float = 0.0,
    traffic: Mapping[str, float] | None = None,
    shares: Shares | None = None,
    click_model: ClickModel = "position",
    eta: float = 1.0,
    examination: Shares | None = None,
    continuation: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Show rankers' lists to simulated users, and log their clicks.

    Args:
        truth: query_id, doc_id and attractiveness, the chance of a click once examined.
            A document that it does not list is never clicked.
        rankers: the run that serves the traffic, or a list of runs that split it by `shares`.
        depth: how many documents an impression shows.
        jitter: the standard deviation of the noise added to each rank before a list is shown.
        explore: the share of impressions whose whole list is shuffled before it is cut.
        traffic: a weight for each query id. By default they are equal.
        click_model: `position` examines rank r with probability r^-eta, or `examination[r - 1]`.
            `cascade` reads downwards, and goes on after a click with probability `continuation`.
    """
    _require(click_model in ESTIMATORS, f"click_model must be {' or '.join(ESTIMATORS)}")
    _require(n_impressions >= 1 and depth >= 1, "n_impressions and depth must be at least 1")
    _require(jitter >= 0 and eta >= 0, "jitter and eta must not be negative")
    _require(_are_chances([explore, continuation]), "explore and continuation must be in [0, 1]")
    curve = np.arange(1.0, depth + 1) ** -eta if examination is None else np.asarray(examination)
    _require(
        len(curve) >= depth and _are_chances(curve),
        f"examination needs a probability for each of the {depth} positions",
    )
    truth = _read_truth(truth)
    traffic_table = _traffic(truth, traffic)
    given = rankers if isinstance(rankers, list | tuple) else [rankers]
    runs = [inputs.run(ranker) for ranker in given]
    shares = np.ones(len(runs)) if shares is None else shares
    _require(len(shares) == len(runs) > 0, "give at least one ranker, and a share for each")
    documents, lists = _lists(runs, traffic_table["query_id"])

    rng = np.random.default_rng(seed)
    query = rng.choice(traffic_table.num_rows, n_impressions, p=traffic_table["share"].to_numpy())
    ranker = rng.choice(len(runs), n_impressions, p=_normalised(shares, "shares"))
    # Noise this small brings no document up from further down.
    pool = None if explore else depth + int(np.ceil(8 * jitter))
    shown = _reordered(lists[ranker, query, :pool], jitter, explore, rng)[:, :depth]
    attractiveness = _attractiveness(documents, truth)
    clicked = rng.random(shown.shape) < attractiveness[shown]
    if click_model == "position":
        clicked &= rng.random(shown.shape) < curve[: shown.shape[1]]
    else:
        leaves = clicked & (rng.random(shown.shape) >= continuation)
        clicked &= np.cumsum(leaves, axis=1) == leaves

    log = _log(documents, shown, clicked)
    counts = {"impressions": n_impressions, "clicks": int(log["reward"].to_numpy().sum())}
    return Simulation(table=log, counts=counts, truth=truth, traffic=traffic_table)


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise UsageError(f"Cannot simulate: {rule}.")


def _are_chances(values: Shares) -> bool:
    return bool(np.all(np.greater_equal(values, 0) & np.less_equal(values, 1)))


def _normalised(weights: Shares, name: str) -> Floats:
    values = np.asarray(weights, float)
    valid = (values >= 0).all() and 0 < values.sum() < np.inf
    _require(bool(valid), f"{name} must be finite, not negative and not all 0")
    return ratio(values, values.sum())


def _read_truth(source: Any) -> pa.Table:
    table = inputs.qrels(source, relevance="attractiveness").table
    if not _are_chances(table["relevance"].to_numpy()):
        raise DataError("Attractiveness is a probability: every value must be in [0, 1].")
    return table.rename_columns({"relevance": "attractiveness"})


def _attractiveness(pairs: pa.Table, truth: pa.Table) -> Floats:
    or_zero: Floats = np.append(truth["attractiveness"].to_numpy(), 0.0)
    return or_zero[matching_rows(pairs, truth)]


def _traffic(truth: pa.Table, weights: Mapping[str, float] | None) -> pa.Table:
    if weights is None:
        _, queries = encode(truth["query_id"])
        return pa.table({"query_id": queries, "share": np.full(len(queries), 1 / len(queries))})
    shares = _normalised([*weights.values()], "traffic weights")
    return pa.table({"query_id": [*map(str, weights)], "share": shares})


def _lists(runs: Sequence["inputs.Run"], queries: pa.ChunkedArray) -> tuple[pa.Table, Indices]:
    """Return the ranked documents, and their row numbers as (ranker, query, rank)."""
    tables = [metrics.ranked(run) for run in runs]
    _require(all("list_id" not in t.column_names for t in tables), "give one list per query")
    longest = max(table["rank"].to_numpy().max() for table in tables)
    lists = np.full((len(runs), len(queries), longest), ABSENT)
    parts, first_row = [], 0
    for run, table, slots in zip(runs, tables, lists, strict=True):
        query = positions_in(table["query_id"], queries)
        rows = np.flatnonzero(query != ABSENT)
        slots[query[rows], table["rank"].to_numpy()[rows] - 1] = first_row + rows
        if len(lacking := np.flatnonzero(slots[:, 0] == ABSENT)):
            raise DataError(
                f"{run.name} ranks nothing for query {queries[lacking[0]].as_py()!r}. "
                "A logging ranker must answer every query that has traffic."
            )
        ids = {name: table[name].cast(pa.string()) for name in ("query_id", "doc_id")}
        parts.append(pa.table({**ids, "ranker": pa.repeat(run.name, table.num_rows)}))
        first_row += table.num_rows
    return pa.concat_tables(parts), lists


def _reordered(lists: Indices, jitter: float, explore: float, rng: np.random.Generator) -> Indices:
    noise = rng.standard_normal(lists.shape, dtype=np.float32)
    shuffled = rng.random((len(lists), 1)) < explore
    keys = np.where(shuffled, noise, np.arange(lists.shape[1], dtype=np.float32) + jitter * noise)
    keys[lists == ABSENT] = np.inf
    return np.take_along_axis(lists, np.argsort(keys, axis=1), axis=1)


def _log(documents: pa.Table, shown: Indices, clicked: Mask) -> pa.Table:
    impression, slot = np.nonzero(shown != ABSENT)
    rows = documents.take(shown[impression, slot])
    return pa.table(
        {
            "impression_id": pa.array(impression).cast(pa.string()),
            "query_id": rows["query_id"],
            "doc_id": rows["doc_id"],
            "position": (slot + 1).astype(np.int32),
            "reward": clicked[impression, slot].astype(float),
            "ranker": rows["ranker"],
        }
    )
