"""Seeded trials with a known truth. `accuracy_stats` runs many of each, and the tests a few."""

import itertools

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.config.gate import as_settings
from ranklens_pipeline.gate import Verdict, decide, judging_queue
from ranklens_pipeline.gate.scenarios import Look
from ranklens_pipeline.metrics import evaluate, ranked
from ranklens_pipeline.segments import OVERALL, segment_key
from ranklens_pipeline.stats import Comparison, compare
from ranklens_pipeline.stats.groups import Groups
from ranklens_pipeline.stats.means import Sample, total_mean
from ranklens_pipeline.stats.paired import Paired, Scores

METRICS = ("ndcg@10", "mrr", "map@10")
MARGIN = 0.01


def trec_scores(folder, qrels="qrels.dl19-passage.txt"):
    """Return the scores of the 18 TREC DL 2019 runs: (runs, 43 queries, 3 metrics)."""
    labels = inputs.qrels(folder / "trec-dl-2019" / qrels)
    runs = sorted((folder / "trec-dl-2019").glob("runs-*/*"))
    tables = [evaluate(run, labels, METRICS).per_query for run in runs]
    return np.array([[table[name].to_numpy() for name in METRICS] for table in tables]).swapaxes(
        1, 2
    )


def pair_differences(scores):
    """Return the differences between each two runs: (pairs, queries, metrics)."""
    return np.array([b - a for a, b in itertools.combinations(scores, 2)])


def paired_of(differences, segment_of=None, *, traffic=None, gold=None, stands_for=None):
    """Pair two rankers that differ by `differences`, shaped (queries, metrics)."""
    differences = np.reshape(differences, (len(differences), -1))
    n, k = differences.shape
    segments, sizes, members = [OVERALL], [n], [np.arange(n)]
    if segment_of is not None:
        names, counts = np.unique(segment_of, return_counts=True)
        segments += [segment_key({"group": str(name)}) for name in names]
        sizes += counts.tolist()
        members.append(np.argsort(segment_of, kind="stable"))
    half = np.full((n, k), 0.5)
    return Paired(
        metrics=METRICS[:k],
        spans=np.ones(k),
        query_ids=pa.nulls(n, pa.string()),
        query_of=np.arange(n),
        scores=Scores(half, half + differences),
        segments=tuple(segments),
        sizes=np.array(sizes),
        members=np.concatenate(members),
        traffic=traffic,
        gold=None if gold is None else Scores(half, half + np.reshape(gold, (n, k))),
        stands_for=stands_for,
    )


def comparison_of(differences, segment_of=None, **more):
    """Return what `decide` needs of a comparison, without the cost of its table."""
    paired = paired_of(differences, segment_of, **more)
    return Comparison(table=pa.table({}), paired=paired, quality_metrics=paired.metrics)


def verdict_of(comparison, *, look=1, settings=None):
    """Return `decide(...).verdict` without the cost of its reasons and advice."""
    return Look(settings=as_settings(settings), number=look, comparison=comparison).verdict


def verdict_rate(verdict, trials, draw, *, seed=0, **options):
    """Return how often `verdict` is given to the comparisons that `draw(rng)` makes."""
    rng = np.random.default_rng(seed)
    return np.mean([verdict_of(draw(rng), **options) is verdict for _ in range(trials)])


def interval_coverage(pairs, n, trials, seed=0):
    """Return each pair's coverage, and its mean width over that of Student's t."""
    rng, groups = np.random.default_rng(seed), Groups(np.full(trials, n))
    shares, results = np.full((trials * n, 1), 1 / n), []
    for population in pairs[pairs.std(axis=1) > 0]:
        plain = total_mean([Sample(rng.choice(population, (trials * n, 1)), shares)], groups)
        padded, truth = plain.padded(np.ones(1)), population.mean()
        covers = (padded.lower(0.025) <= truth) & (truth <= padded.upper(0.025))
        results.append([covers.mean(), padded.std_error.mean(), plain.std_error.mean()])
    coverage, width, t_width = np.transpose(results)
    return coverage, width / t_width


def centred(rng, pairs):
    """Return one pair's differences, moved to a true mean of 0. Their skew stays."""
    population = pairs[rng.integers(len(pairs))]
    return population - population.mean(axis=0)


def real_loss(pairs, metric=0):
    """A candidate whose true loss is the margin, with a real pair's spread."""

    def population(rng):
        differences = centred(rng, pairs)[:, metric] - MARGIN
        return lambda n: rng.choice(differences, n)

    return population


def breakage(share):
    """A candidate that is the baseline, but for a share of queries that lose the whole margin."""
    return lambda rng: lambda n: np.where(rng.random(n) < share, -MARGIN / share, 0.0)


def ships_at_one_look(population, n, trials, **options):
    return verdict_rate(
        Verdict.SHIP, trials, lambda rng: comparison_of(population(rng)(n)), **options
    )


def ships_at_any_look(population, n, trials, *, grows, looks=30, seed=0):
    """Each look has n fresh queries, added to the earlier ones if the evidence `grows`."""
    rng = np.random.default_rng(seed)

    def ever_ships():
        differences = population(rng)(n * looks)
        for look in range(1, looks + 1):
            seen = differences[0 if grows else n * (look - 1) : n * look]
            # A bound lies under its mean, so half of the looks need no verdict.
            if seen.mean() > -MARGIN and verdict_of(comparison_of(seen), look=look) is Verdict.SHIP:
                return True
        return False

    return np.mean([ever_ships() for _ in range(trials)])


def nowhere_worse(pairs, n, *, improved=0.0, by_traffic=False):
    """40 segments and 3 metrics, with a true gain of `improved` in half of the segments."""

    def draw(rng):
        segment_of = rng.integers(40, size=n)
        differences = rng.choice(centred(rng, pairs), n) + improved * (segment_of < 20)[:, None]
        traffic = 1 / rng.permutation(np.arange(1, n + 1)) if by_traffic else None
        return comparison_of(differences, segment_of, traffic=traffic)

    return draw


def blocked_at_any_look(draw, trials, *, looks=30, seed=0):
    rng = np.random.default_rng(seed)
    return np.mean(
        [
            any(verdict_of(draw(rng), look=look) is Verdict.BLOCK for look in range(1, looks + 1))
            for _ in range(trials)
        ]
    )


def one_broken(pairs, segment_of):
    """An equal candidate that returns nothing useful in segment 0, where it loses 0.3 to 0.9."""

    def draw(rng):
        differences = rng.choice(centred(rng, pairs), len(segment_of))
        differences[segment_of == 0] = rng.uniform(-0.9, -0.3, (np.sum(segment_of == 0), 1))
        return comparison_of(differences, segment_of)

    return draw


def ships_when_told(pairs, pilot, trials, *, n_metrics, seed=0):
    """Return how often an equal candidate ships at the size that a pilot's verdict asked for."""
    rng, shipped, asked = np.random.default_rng(seed), [], []
    for _ in range(trials):
        population = centred(rng, pairs)[:, :n_metrics]
        first = rng.choice(population, pilot)
        if needed := decide(comparison_of(first), imputed=None).queries_needed:
            grown = np.concatenate([first, rng.choice(population, needed - pilot)])
            shipped.append(verdict_of(comparison_of(grown), look=2) is Verdict.SHIP)
            asked.append(needed)
    return np.mean(shipped), np.median(asked)


def biased_judge(rng, population, n):
    """Return true differences, and a judge's that follow them but flatter the candidate."""
    gold = rng.choice(population, n)
    return gold, 0.8 * gold + 0.05 + rng.normal(0, 0.5 * population.std(), n)


def with_gold(cheap, gold, n_gold):
    """The first `n_gold` queries are the gold sample."""
    stands_for = np.where(np.arange(len(cheap)) < n_gold, len(cheap) / n_gold, 0)
    return comparison_of(cheap, gold=gold, stands_for=stands_for)


def covers(paired, truth):
    estimate = paired.delta().padded(paired.spans)
    return estimate.lower(0.025)[0, 0] <= truth <= estimate.upper(0.025)[0, 0]


def ppi_coverage(pairs, trials, *, n_gold=100, n=2000, seed=0):
    """Return the coverage of PPI++ and of the cheap labels alone."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(trials):
        population = pairs[rng.integers(len(pairs))]
        gold, cheap = biased_judge(rng, population, n)
        paired = with_gold(cheap, gold, n_gold).paired
        results.append([covers(p, population.mean()) for p in (paired, paired.without_gold())])
    return np.mean(results, axis=0)


def unseen_by_judge(pairs, n_gold, n=3000):
    """A true loss of the margin, from 2% of queries breaking, that a cheap judge misses."""

    def draw(rng):
        cheap = 0.2 * rng.choice(centred(rng, pairs)[:, 0], n)
        return with_gold(cheap + 0.03, cheap + breakage(0.02)(rng)(n), n_gold)

    return draw


def gold_saved(gold_pairs, cheap_pairs, trials, *, n_gold=100, n=2000, seed=0):
    """Return the gold queries that real cheap labels save for each pair, and the coverage."""
    rng, saved, covered = np.random.default_rng(seed), [], []
    for gold, cheap in zip(gold_pairs, cheap_pairs, strict=True):
        variances = []
        for rows in rng.integers(len(gold), size=(trials, n)):
            paired = with_gold(cheap[rows], gold[rows], n_gold).paired
            variances.append(
                [p.delta().std_error.item() ** 2 for p in (paired_of(gold[rows[:n_gold]]), paired)]
            )
            covered.append(covers(paired, gold.mean()))
        alone, corrected = np.mean(variances, axis=0)
        saved += [n_gold * (alone / corrected - 1)] if alone else []
    return saved, np.mean(covered)


def labelled_decision(baseline, candidate, qrels, metrics=("ndcg@10",)):
    """Decide as the gate does with default settings."""
    return decide(compare(baseline, candidate, qrels, metrics, test="t"))


def pair_keys(table):
    return np.char.add(
        *(np.char.add(table[key].to_numpy().astype(str), " ") for key in ("query_id", "doc_id"))
    )


def hide_new_documents(baseline, candidate, qrels):
    """Return the labels without those of documents that only the candidate has in its top 10."""
    old, new = (pair_keys(ranked(run, depth=10)) for run in (baseline, candidate))
    is_hidden = np.isin(pair_keys(qrels.table), np.setdiff1d(new, old))
    return inputs.qrels(qrels.table.filter(pa.array(~is_hidden)))


def labels_to_ship(baseline, candidate, qrels, *, seed=None, step=10):
    """Return the labels that take a candidate from hidden labels to `ship`, or None.

    They are judged in the queue's order or, given a seed, the same pairs in a random order.
    """
    known = hide_new_documents(baseline, candidate, qrels)
    queue = pair_keys(judging_queue(baseline, candidate, known, ["ndcg@10"], budget=10_000).table)
    if seed is not None:
        queue = np.random.default_rng(seed).permutation(queue)
    keys = pair_keys(qrels.table)
    is_known = np.isin(keys, pair_keys(known.table))
    for spent in range(0, len(queue) + step, step):
        labels = qrels.table.filter(pa.array(is_known | np.isin(keys, queue[:spent])))
        if labelled_decision(baseline, candidate, inputs.qrels(labels)).verdict is Verdict.SHIP:
            return min(spent, len(queue))
    return None
