"""Simulated searches with a known truth, for the tests and the benchmarks."""

import gzip
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

import ranklens_pipeline as rl
from ranklens_pipeline.config.offpolicy import Limits, OffPolicySettings
from ranklens_pipeline.events import ClickStatistics, click_statistics
from ranklens_pipeline.metrics import ranked
from ranklens_pipeline.offpolicy import estimate_for_gate, fit_propensity, sources
from ranklens_pipeline.offpolicy.discounts import Discount
from ranklens_pipeline.offpolicy.estimates import Estimation, Options
from ranklens_pipeline.offpolicy.study import BASELINE, CANDIDATE, studies

SECOND = 1 / np.log2(3)


class World:
    """Queries with Zipf traffic, whose documents' attractiveness is mostly told by features."""

    def __init__(self, n_queries=30, n_docs=15, *, seed=0, skew=1.0, hidden=0.3):
        self.rng = np.random.default_rng(seed)
        query, doc = np.divmod(np.arange(n_queries * n_docs), n_docs)
        self.pairs = {
            "query_id": pa.array(query).cast(pa.string()),
            "doc_id": pa.array(query * n_docs + doc).cast(pa.string()),
        }
        match, price, unseen, useless = self.rng.standard_normal((4, len(query)))
        self.quality = 0.9 * match - 0.5 * price + hidden * unseen
        self.attractiveness = 1 / (1 + np.exp(1.3 - self.quality))
        self.truth = self.table(attractiveness=self.attractiveness)
        self.features = self.table(match=match, price=price, useless=useless)
        self.traffic = {str(query): (query + 1.0) ** -skew for query in range(n_queries)}

    def table(self, **columns):
        return pa.table({**self.pairs, **columns})

    def ranker(self, noise, name="ranker"):
        """Return a run that sees the truth through this much noise."""
        score = self.quality + noise * self.rng.standard_normal(len(self.quality))
        return rl.run(self.table(score=score), name=name)

    def log(self, rankers, n_impressions, **options):
        return rl.simulate(
            self.truth, rankers, n_impressions=n_impressions, traffic=self.traffic, **options
        )

    def logs(self, rankers, n_logs, n_impressions, *, seed=0, **options):
        """Yield the statistics of independent logs, each with a simulation that knows its truth.

        Many are simulated and aggregated at once, which is much quicker than one by one.
        """
        cascade = options.get("click_model") == "cascade"
        batch = max(1, 200_000 // n_impressions)
        for start in range(0, n_logs, batch):
            size = min(batch, n_logs - start)
            whole = self.log(rankers, size * n_impressions, seed=seed + start, **options)
            number = whole.table["impression_id"].cast(pa.int64()).to_numpy() // n_impressions
            statistics = click_statistics(
                whole.table.append_column("log", [number]),
                segments=["log"],
                cascade=cascade,
            )
            for table, traffic in zip(
                _split(statistics.table), _split(statistics.traffic), strict=True
            ):
                # To the cascade model, a document that always stood below a click was not shown.
                seen = table.filter(table["n_reached"].to_numpy() > 0) if cascade else table
                yield ClickStatistics(table=table, traffic=traffic), replace(whole, table=seen)


def _split(table):
    number = table["log"].cast(pa.int64()).to_numpy()
    return [table.take(np.flatnonzero(number == index)) for index in range(number.max() + 1)]


def top(run, depth):
    """Return a run without the documents below a depth."""
    return rl.run(ranked(run, depth=depth).drop_columns("rank"), name=run.name)


def misleading_pair():
    """Return a world, its true order, and a worse one that too steep a curve makes look better."""
    world = World(40, 10)
    rank = np.tile(np.arange(1.0, 11), 40)
    world.truth = world.table(attractiveness=0.6 * rank**-0.15)
    return world, rl.run(world.table(score=-rank)), rl.run(world.table(score=rank))


def hiding_the_best():
    """Return a world, a ranker that puts each query's best document last, and the true order."""
    world = World(40)
    is_best = world.quality == world.quality.reshape(40, -1).max(axis=1).repeat(15)
    return world, rl.run(world.table(score=np.where(is_best, -9, world.quality))), world.ranker(0)


def errors(logs, new, old, propensity, estimators, features=None):
    """Return (estimate - truth, covered, truth) over logs, for each estimator's value and delta.

    This computes the rows of `estimate` without its diagnostics, which take most of its time.
    """
    rankings = {CANDIDATE: Discount("dcg", 10).of(new), BASELINE: Discount("dcg", 10).of(old)}
    options = Options(
        estimators=estimators, clip=np.inf, limits=Limits(), queries=None,
        features=sources.features(features), seed=0,
    )  # fmt: skip
    found = defaultdict(list)
    for statistics, simulation in logs:
        value, before = (simulation.true_value(run, shown_only=True) for run in (new, old))
        (study,) = studies(statistics, rankings, (), (), None)
        curve = propensity or rl.Propensity.estimate(statistics)
        for own in Estimation(study, curve, options).rows().to_pylist():
            name, whole = own["estimator"], 1.0
            if name == "snips":
                whole = simulation.true_value(new, discount="top@100", shown_only=True)
            for column, prefix, truth in (
                ("value", "", value),
                ("delta", "delta_", value - before),
            ):
                covered = own[f"{prefix}ci_low"] <= truth / whole <= own[f"{prefix}ci_high"]
                found[name, column].append((own[column] - truth / whole, covered, truth / whole))
    return {key: np.array(rows).T for key, rows in found.items()}


def for_gate(statistics, baseline, candidate, *, by=None, queries=None, **settings):
    """Do what the assets do."""
    parsed = OffPolicySettings.parse(settings)
    propensity = fit_propensity(statistics, parsed)
    return estimate_for_gate(
        statistics, baseline, candidate, propensity, parsed, by=by, queries=queries
    )


def log_of(*impressions):
    """Return a log from (query, "a b* c") pairs, in which a star is a click."""
    rows = [
        {
            "impression_id": number,
            "query_id": query,
            "doc_id": doc.rstrip("*"),
            "position": position,
            "reward": float(doc.count("*")),
        }
        for number, (query, docs) in enumerate(impressions)
        for position, doc in enumerate(docs.split(), 1)
    ]
    return pa.Table.from_pylist(rows)


def run_of(**lists):
    """Return a run from query="a b c"."""
    return {
        query: {doc: -rank for rank, doc in enumerate(docs.split())}
        for query, docs in lists.items()
    }


def row(result, estimator, **segment):
    (found,) = (r for r in result.rows if r["estimator"] == estimator and r["segment"] == segment)
    return found


def yandex_log(public_data):
    """Return the Yandex sample. A document clicked twice counts once; one not shown, not at all."""
    with gzip.open(public_data / "yandex-clicks" / "trainSample.gz", "rt") as text:
        pages = [page.strip() for line in text for page in line.split(";") if page.strip()]
    impressions = []
    for page in pages:
        query, rest = page.split("\t")
        shown, clicked = (part.replace(",", " ").split() for part in rest.split(":"))
        impressions.append((query, " ".join(doc + "*" * (doc in clicked) for doc in shown)))
    return log_of(*impressions)
