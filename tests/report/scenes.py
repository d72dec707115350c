"""Findings to report on, each made by the real library."""

import numpy as np
import pandas as pd

import ranklens_pipeline as rl
from ranklens_pipeline import explain, inputs, labels, offpolicy
from ranklens_pipeline.checks import Check
from ranklens_pipeline.report import Findings
from ranklens_pipeline.stats.top_of_list import top_of_list

METRICS = ["ndcg@10", "mrr@10"]
AWKWARD = [
    "<script>window.attacked = true</script>",
    "a|b",
    "=1+1",
    "молоко 3,2%",
    '<img src="missing.png" onerror="window.attacked = true">',
    "**bold** [link](page.html) `code` _it_",
    "$x$ %{y} {{ 7 * 7 }} &amp;",
    "</script><!--",
]


def shop_findings(shop):
    """Every section, for the candidate that is worse on mobile."""
    folder = shop.folder
    batches = [rl.qrels(folder / "labels" / f"{name}.csv") for name in ("first", "second")]
    qrels, queries = rl.merge_qrels(*batches), rl.queries(folder / "queries.csv")
    documents = inputs.documents(folder / "documents.csv")
    old, new = (rl.run(folder / "runs" / f"{name}.trec") for name in ("production", "candidate"))
    model = explain.load_model(folder / "models/next/mobile_regression.txt")
    comparison = rl.compare(old, new, qrels, METRICS, by=["device", "locale"], queries=queries)
    log = rl.impressions_from_events(
        folder / "events/shows", folder / "events/feedback", {"click": 1}, window="5min"
    )
    explainer = rl.explainer(model, folder / "features.parquet", queries=queries)
    return Findings(
        candidate="mobile_regression",
        baseline="production",
        decision=rl.decide(comparison),
        comparison=comparison,
        top_of_list=top_of_list(old, new, qrels, METRICS[0]),
        estimates=rl.estimate(log, new, offpolicy.Propensity.power(0.7), baseline=old),
        importance=explainer.importance(METRICS[0], repeats=1, max_queries=100),
        worst_queries=explainer.worst_queries(METRICS[0], top=3),
        diagnosis=rl.diagnose(
            old,
            new,
            qrels,
            METRICS[0],
            segment={"device": "mobile"},
            queries=queries,
            documents=documents,
            features=folder / "features.parquet",
            baseline_model=folder / "models/production.txt",
            candidate_model=model,
        ),
        label_review=labels.review_batches(batches),
        judging_queue=rl.judging_queue(
            old, new, qrels, METRICS, budget=20, queries=queries, documents=documents
        ),
        funnel={"2025-09-01": log.counts},
        checks={"impression_log 2025-09-01": log.checks},
        fingerprints={"qrels": "0123456789abcdef" * 4},
        queries=queries.table,
        documents=documents,
    )


def two_document_runs(ids, broken):
    """Runs that put `good` first, except that the candidate does not where `broken`."""
    pairs = pd.DataFrame({"query_id": np.repeat(ids, 2), "doc_id": ["good", "bad"] * len(ids)})
    right = np.tile([1.0, 0.0], len(ids))
    candidate = np.where(np.repeat(broken, 2), 1 - right, right)
    return pairs.assign(score=right), pairs.assign(score=candidate), pairs.assign(relevance=right)


def awkward_findings():
    """A block in which every text that a user supplies looks like markup."""
    ids = [f"q{number:03d}" for number in range(40 * len(AWKWARD))]
    texts = AWKWARD * 40
    old, new, qrels = two_document_runs(ids, np.arange(len(ids)) < 250)
    queries = rl.queries(pd.DataFrame({"query_id": ids, "text": texts, "kind": texts}))
    documents = inputs.documents(pd.DataFrame({"doc_id": ["good", "bad"], "title": AWKWARD[:2]}))
    comparison = rl.compare(old, new, qrels, ["ndcg@10"], by="kind", queries=queries)
    failed = Check(
        name=AWKWARD[0],
        observed=1,
        high=0,
        message=AWKWARD[4],
        remedy=AWKWARD[5],
        samples=tuple({AWKWARD[1]: text} for text in AWKWARD),
    )
    return Findings(
        candidate=AWKWARD[0],
        baseline=AWKWARD[4],
        decision=rl.decide(comparison),
        comparison=comparison,
        diagnosis=rl.diagnose(old, new, qrels, "ndcg@10", queries=queries, documents=documents),
        checks={AWKWARD[7]: [failed]},
        fingerprints={AWKWARD[0]: AWKWARD[4]},
        provenance={AWKWARD[7]: AWKWARD},
    )


def crowded_findings(n_segments, per_segment, metrics=("ndcg@10",)):
    """Many segments with long names. Only the one named `needle` is broken."""
    segment = np.arange(n_segments * per_segment) // per_segment
    ids = np.arange(len(segment)).astype(str)
    needle = n_segments * 2 // 3
    names = np.array([f"{'department ' * 8}{number}" for number in range(n_segments)], object)
    names[needle] = "needle"
    rng = np.random.default_rng(0)
    old, _, qrels = two_document_runs(ids, segment < 0)
    _, new, _ = two_document_runs(ids, (segment == needle) | (rng.random(len(ids)) < 0.001))
    queries = rl.queries(pd.DataFrame({"query_id": ids, "shelf": names[segment]}))
    comparison = rl.compare(old, new, qrels, list(metrics), by="shelf", queries=queries)
    return Findings(
        candidate="new", baseline="old", decision=rl.decide(comparison), comparison=comparison
    )
