"""Coverage and error rates of comparisons and verdicts, on the TREC DL 2019 runs.

python -m benchmarks.accuracy_stats [intervals ship block power ppi judging]
"""

import sys

import numpy as np

from benchmarks import simulated_comparisons as trials
from benchmarks.harness import public_data, report
from ranklens_pipeline import inputs
from ranklens_pipeline.gate import Verdict
from ranklens_pipeline.metrics import ranked


def intervals(pairs):
    for metric, name in enumerate(trials.METRICS[:2]):
        for n in (25, 50, 200):
            coverage, width = trials.interval_coverage(pairs[..., metric], n, 4000)
            report(f"coverage, {name}, {n} queries: mean", coverage.mean(), at_least=0.945)
            report("  worst pair", coverage.min(), at_least=0.90)
            report("  width over Student's t", width.mean(), at_most=1.1 if n == 200 else None)


def ship(pairs):
    losses = {
        "ndcg@10": trials.real_loss(pairs, 0),
        "mrr": trials.real_loss(pairs, 1),
        "1% of queries break": trials.breakage(0.01),
        "2% of queries break": trials.breakage(0.02),
    }
    for name, loss in losses.items():
        rates = [trials.ships_at_one_look(loss, n, 1000) for n in (50, 200, 400, 2000)]
        detail = f"at 50, 200, 400, 2,000 queries: {np.round(rates, 3)}"
        report(f"ships at the margin, {name}", max(rates), at_most=0.05, detail=detail)
        for evidence, n in {"growing": 100, "fresh": 400}.items():
            rate = trials.ships_at_any_look(loss, n, 400, grows=evidence == "growing")
            report(f"  at any of 30 looks, on {evidence} evidence", rate, at_most=0.05)
    lenient = {"bound": "padded_t"}
    rate = trials.ships_at_one_look(trials.breakage(0.01), 200, 1000, settings=lenient)
    report("ships at the margin, 1% of 200 queries break, bound: padded_t", rate)
    for n_gold in (100, 400):
        rate = trials.verdict_rate(Verdict.SHIP, 1000, trials.unseen_by_judge(pairs, n_gold))
        report(f"ships at the margin, unseen by a cheap judge, {n_gold} gold", rate, at_most=0.05)


def block(pairs):
    cases = {"equal": {}, "half improved": {"improved": 0.1}, "Zipf traffic": {"by_traffic": True}}
    for name, options in cases.items():
        draws = [trials.nowhere_worse(pairs, n, **options) for n in (400, 2000, 8000, 20_000)]
        rates = [trials.verdict_rate(Verdict.BLOCK, 500, draw) for draw in draws]
        detail = f"at 400, 2,000, 8,000, 20,000 queries: {np.round(rates, 3)}"
        report(f"blocked though nowhere worse, {name}", max(rates), at_most=0.05, detail=detail)
    rate = trials.blocked_at_any_look(trials.nowhere_worse(pairs, 8000), 150)
    report("  equal, at any of 30 looks on 8,000 fresh queries", rate, at_most=0.05)
    broken = {
        "one segment of 30 queries among 1,000": np.arange(30_000) // 30,
        "15 queries among 2,000, in 134 segments": np.arange(2000) // 15,
    }
    for name, segment_of in broken.items():
        rate = trials.verdict_rate(Verdict.BLOCK, 100, trials.one_broken(pairs, segment_of))
        report(f"blocked for {name}", rate, at_least=0.95)


def power(pairs):
    for n_metrics in (1, 3):
        for pilot in (50, 200):
            rate, asked = trials.ships_when_told(pairs, pilot, 400, n_metrics=n_metrics)
            name = f"equal ships at the size asked for, {n_metrics} guards, pilot of {pilot}"
            report(name, rate, at_least=0.75, detail=f"median {asked:,.0f} queries")


def ppi(pairs):
    for metric, name in enumerate(trials.METRICS[:2]):
        corrected, cheap = trials.ppi_coverage(pairs[..., metric], 2000)
        detail = f"cheap labels alone: {cheap:.3f}"
        report(f"PPI++ coverage, {name}, 100 gold", corrected, at_least=0.93, detail=detail)
    judged = trials.trec_scores(public_data(), "llm-labels/umbrella_gpt-4_zeroshot_dl19.txt")
    for metric, name in enumerate(trials.METRICS[:2]):
        by_gpt4 = trials.pair_differences(judged)[..., metric]
        saved, coverage = trials.gold_saved(pairs[..., metric], by_gpt4, 20)
        low, median, high = np.quantile(saved, [0.25, 0.5, 0.75])
        detail = f"quartiles {low:.0f}, {high:.0f}"
        report(f"gold queries that GPT-4 labels save beside 100, {name}", median, detail=detail)
        report("  coverage", coverage, at_least=0.93)


def judging(pairs):
    folder = public_data() / "trec-dl-2019"
    qrels = inputs.qrels(folder / "qrels.dl19-passage.txt")
    runs = [inputs.run(ranked(path, depth=10)) for path in sorted(folder.glob("runs-*/*"))]
    better = [
        (old, new)
        for old in runs
        for new in runs
        if old is not new and trials.labelled_decision(old, new, qrels).verdict is Verdict.SHIP
    ]
    blocked = [
        trials.labelled_decision(new, old, qrels).verdict is Verdict.BLOCK for old, new in better
    ]
    hidden = [
        trials.labelled_decision(*pair, trials.hide_new_documents(*pair, qrels)) for pair in better
    ]
    n_blocked = sum(decision.verdict is Verdict.BLOCK for decision in hidden)
    report(
        f"of {len(better)} better candidates, blocked with their labels hidden",
        n_blocked,
        at_most=0,
    )
    report("  blocked when the two are swapped and judged", sum(blocked))

    bm25, bert = (
        inputs.run(ranked(folder / "runs-official" / f"input.{name}.gz", depth=10))
        for name in ("bm25base_p", "idst_bert_p1")
    )
    at_random = np.mean([trials.labels_to_ship(bm25, bert, qrels, seed=seed) for seed in range(10)])
    report(
        "labels to ship idst_bert_p1, from the queue",
        trials.labels_to_ship(bm25, bert, qrels),
        detail=f"at random: {at_random:.0f}",
    )
    spent = [
        [trials.labels_to_ship(*pair, qrels, seed=seed) for seed in (None, 0)]
        for pair in better[::3]
    ]
    queue, random = np.mean(spent, axis=0)
    report(f"  mean of {len(spent)} pairs", queue, detail=f"at random: {random:.0f}")


if __name__ == "__main__":
    differences = trials.pair_differences(trials.trec_scores(public_data()))
    for part in (intervals, ship, block, power, ppi, judging):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part(differences)
