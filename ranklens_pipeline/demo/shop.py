"""Writing the shop: every input of a release gate, and the configuration that names them."""

import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ranklens_pipeline.demo import catalogue, traffic
from ranklens_pipeline.demo.rankers import train_rankers
from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.inputs.arrays import Floats

EXPECTED_VERDICTS = {"better": "ship", "lookalike": "inconclusive", "mobile_regression": "block"}
"""What is true of each candidate by construction. The gate is never told."""
FAULTY_FEATURES = tuple(catalogue.PRODUCT_FEATURES)
FAULTY_SEGMENTS = tuple(catalogue.CONTEXT_FEATURES.values())

_CONFIGURATION = """\
# A simulated shop. Paths are relative to this file.
store: .ranklens
qrels: labels/*.csv               # each file is one batch of grades
queries: queries.csv              # text, traffic weight and segment columns
documents: documents.csv          # titles, for the report
features: features.parquet        # what the models score
baseline: {model: models/production.txt}
candidates: {model: models/next/*}
metrics: [ndcg@10, mrr@10]
segments: [device, locale]
gate:
  improve: [ndcg@10]              # must rise
  guard: {ndcg@10: 0.02, mrr@10: 0.02}    # may fall this far, overall and in any segment
  protect: [{segment: {device: mobile}, margin: 0.02}]    # must be shown not to
"""
_EVENTS_CONFIGURATION = """\
events:
  shows: events/shows/*.parquet
  feedback: events/feedback/*.parquet
  start: {start}
  end: {end}                 # leave this out to follow the calendar
  lookback: {days}
  rewards: {{click: 1, cart: 3, purchase: 10}}
  window: 5min
offpolicy:
  propensity: estimate
  discount: dcg@10
"""


@dataclass(frozen=True, kw_only=True)
class Shop:
    """Where a shop was written, and what is true of it."""

    folder: Path
    config: Path
    truth: pa.Table
    """query_id, doc_id and attractiveness: the chance of a click once a result is looked at."""
    faulty_feature: str
    faulty_segment: tuple[str, str]


def write_shop(
    folder: str | os.PathLike[str],
    *,
    seed: int = 0,
    faulty_feature: str = "review_score",
    faulty_segment: tuple[str, str] = ("device", "mobile"),
    events: bool = True,
    days: int = 14,
    searches_per_day: int = 3000,
) -> Shop:
    """Write a simulated shop into `folder`, replacing files of the same names.

    The candidate `mobile_regression` misreads `faulty_feature` (one of `FAULTY_FEATURES`) in
    `faulty_segment` (one of `FAULTY_SEGMENTS`). The events change no other input.
    """
    if faulty_feature not in FAULTY_FEATURES:
        raise UsageError(f"faulty_feature must be one of {', '.join(FAULTY_FEATURES)}.")
    if faulty_segment not in FAULTY_SEGMENTS:
        raise UsageError(f"faulty_segment must be one of {FAULTY_SEGMENTS}.")
    if min(days, searches_per_day) < 1:
        raise UsageError("days and searches_per_day must be 1 or more; events=False writes none.")
    folder = Path(folder)
    for part in ("labels", "runs", "models/next"):
        (folder / part).mkdir(parents=True, exist_ok=True)

    rng = np.random.default_rng(seed)
    queries, documents = catalogue.draw_queries(rng), catalogue.documents()
    retrieved = catalogue.retrieve(rng)
    query_of_row = np.repeat(np.arange(queries.num_rows), catalogue.RESULTS_PER_QUERY)
    pairs = {
        "query_id": queries["query_id"].take(query_of_row),
        "doc_id": documents["doc_id"].take(retrieved.products.ravel()),
    }
    _write_csv(folder / "queries.csv", queries)
    _write_csv(folder / "documents.csv", documents)
    relevance = _write_labels(folder / "labels", pairs, retrieved.utility, rng)
    features = catalogue.feature_columns(retrieved, queries)
    pyarrow.parquet.write_table(
        pa.table({**pairs, "relevance": relevance, **features}), folder / "features.parquet"
    )

    rankers = train_rankers(
        queries, rng, faulty_feature=faulty_feature, faulty_segment=faulty_segment
    )
    for name, model in rankers.items():
        place = folder / ("models" if name == "production" else "models/next")
        (place / f"{name}.txt").write_bytes(model.model_to_string().encode())
    runs = {}
    for name, ranker in (("production", "production"), ("candidate", "mobile_regression")):
        model = rankers[ranker]
        matrix = np.column_stack([features[feature] for feature in model.feature_name()])
        runs[name] = pa.table({**pairs, "score": model.predict(matrix, num_threads=1)})
        _write_trec(folder / "runs" / f"{name}.trec", runs[name], tag=ranker)

    truth = pa.table({**pairs, "attractiveness": catalogue.attractiveness(retrieved.utility)})
    configuration = _CONFIGURATION
    if events:
        log = traffic.browse(truth, runs["production"], queries, days * searches_per_day, rng)
        traffic.write_events(folder / "events", log, rng, days=days)
        end = traffic.FIRST_DAY + timedelta(days - 1)
        configuration += _EVENTS_CONFIGURATION.format(start=traffic.FIRST_DAY, end=end, days=days)
    config = folder / "ranklens.yaml"
    config.write_text(configuration, encoding="utf-8")
    return Shop(
        folder=folder,
        config=config,
        truth=truth,
        faulty_feature=faulty_feature,
        faulty_segment=faulty_segment,
    )


def _write_labels(
    folder: Path,
    pairs: dict[str, pa.ChunkedArray],
    utility: Floats,
    rng: np.random.Generator,
) -> pa.Array:
    """Write two batches that share a fifth of the queries, and return the mean grades."""
    lot = np.repeat(rng.random(len(utility)), catalogue.RESULTS_PER_QUERY)
    judged = rng.random(utility.size) > 0.015
    total, raters = np.zeros(utility.size), np.zeros(utility.size)
    for name, chosen in (("first", judged & (lot < 0.6)), ("second", judged & (lot > 0.4))):
        grades = catalogue.grades(utility, rng)
        _write_csv(folder / f"{name}.csv", pa.table({**pairs, "relevance": grades}).filter(chosen))
        total += grades * chosen
        raters += chosen
    return pa.array(total / np.maximum(raters, 1), mask=raters == 0)


def _write_csv(path: Path, table: pa.Table) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none", include_header=False)
    with path.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        pyarrow.csv.write_csv(table, file, options)


def _write_trec(path: Path, run: pa.Table, *, tag: str) -> None:
    ranked = run.sort_by(
        [("query_id", "ascending"), ("score", "descending"), ("doc_id", "descending")]
    )
    lines = {
        "query_id": ranked["query_id"],
        "iteration": pa.repeat("Q0", run.num_rows),
        "doc_id": ranked["doc_id"],
        "rank": np.arange(run.num_rows) % catalogue.RESULTS_PER_QUERY + 1,
        "score": ranked["score"],
        "tag": pa.repeat(tag, run.num_rows),
    }
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(lines), path, options)
