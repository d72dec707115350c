"""What users did in production, per day and segment."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ranklens_pipeline.results import Result
from ranklens_pipeline.segments import MISSING, Cut, Cuts, as_cuts, segment_key

if TYPE_CHECKING:
    from ranklens_pipeline.inputs import Queries


@dataclass(frozen=True)
class DailyMetric:
    """The mean, over impressions, of something good. `total` and `squares` name its sums."""

    label: str
    total: str
    squares: str
    is_shortfall: bool = False
    """People read it as the share of impressions that lack the good thing."""

    def as_read(self, mean: Any) -> Any:
        """Turn the mean of the good thing into the figure that people read."""
        return 1 - mean if self.is_shortfall else mean


METRICS = {
    "click_rate": DailyMetric("click rate", "n_clicks", "click_square_sum"),
    "reward_per_impression": DailyMetric(
        "reward per impression", "reward_sum", "reward_square_sum"
    ),
    "reciprocal_rank": DailyMetric(
        "reciprocal rank of the first click", "reciprocal_rank_sum", "reciprocal_rank_square_sum"
    ),
    "no_click_share": DailyMetric("share without a click", "n_clicked", "n_clicked", True),
    "no_result_share": DailyMetric("share without results", "n_answered", "n_answered", True),
}
_SUMS = ["n_impressions", *sorted({n for m in METRICS.values() for n in (m.total, m.squares)})]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class OnlineMetrics(Result):
    """A row per day and segment: day, segment, n_impressions, and a column per metric."""

    cuts: tuple[Cut, ...]
    cells: pa.Table
    """The sums behind the metrics, for each crossing of all the segment columns."""


def online_metrics(
    traffic: pa.Table, *, by: Cuts = None, queries: "Queries | None" = None
) -> OnlineMetrics:
    """Summarise the `traffic` of click statistics, for one day or several.

    A segment column comes from the events if they have it, and otherwise from `queries`.
    """
    wanted = as_cuts(by)
    traffic = _with_query_columns(traffic, {column for cut in wanted for column in cut}, queries)
    cuts = tuple(cut for cut in wanted if set(cut) <= set(traffic.column_names))
    columns = sorted({column for cut in cuts for column in cut})

    answered = pc.subtract(traffic["n_impressions"], traffic["n_empty"])
    traffic = traffic.append_column("n_answered", answered)
    clean = pa.table(
        {"day": traffic["day"]}
        | {name: traffic[name].cast(pa.string()).fill_null(MISSING) for name in columns}
        | {name: traffic[name].cast(pa.float64()).fill_null(0) for name in _SUMS}
    )
    cells = _summed(clean, columns)
    table = pa.concat_tables(_means(_keyed(_summed(cells, cut), cut)) for cut in ((), *cuts))
    return OnlineMetrics(
        table=table.sort_by("day"),
        cuts=cuts,
        cells=_keyed(cells, columns),
        notes=tuple(
            f"Production is not monitored by {' and '.join(cut)}: neither the shows nor the "
            "queries have such a column."
            for cut in wanted
            if cut not in cuts
        ),
    )


def _with_query_columns(traffic: pa.Table, names: set[str], queries: "Queries | None") -> pa.Table:
    if queries is None:
        return traffic
    rows = pc.index_in(traffic["query_id"].cast(pa.string()), queries.table["query_id"])
    for name in names.intersection(queries.segment_columns).difference(traffic.column_names):
        traffic = traffic.append_column(name, queries.table[name].take(rows))
    return traffic


def _summed(table: pa.Table, columns: Cut | list[str]) -> pa.Table:
    keys = ["day", *columns]
    sums = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in _SUMS])
    sums = sums.rename_columns({f"{name}_sum": name for name in _SUMS})
    return sums.sort_by([(key, "ascending") for key in keys])


def _keyed(sums: pa.Table, columns: Cut | list[str]) -> pa.Table:
    """Replace the segment columns with one `segment` key."""
    keys = pa.array(map(segment_key, sums.select(columns).to_pylist()), pa.string())
    return sums.select(["day", *_SUMS]).add_column(1, "segment", keys)


def _means(sums: pa.Table) -> pa.Table:
    impressions = sums["n_impressions"].to_numpy()
    means = {
        name: metric.as_read(sums[metric.total].to_numpy() / impressions)
        for name, metric in METRICS.items()
    }
    keys = {"day": sums["day"], "segment": sums["segment"]}
    return pa.table(keys | {"n_impressions": impressions.astype("int64")} | means)
