"""The definitions, computed the slow and obvious way."""

from itertools import combinations
from math import factorial

import numpy as np
from numpy.testing import assert_allclose

import ranklens_pipeline as rl
from ranklens_pipeline.explain import model_run
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.explain.tree_kernel import TreeShuffler
from ranklens_pipeline.inputs.features import features


def scores_of(model, source, frame=None):
    """Return a model's run in the order of the frame's rows."""
    run = model_run(model, source).table.to_pandas()
    rows = source if frame is None else frame
    return rows[["query_id", "doc_id"]].merge(run, how="left")["score"].to_numpy()


def brute_force_shapley(predict, a, b):
    """`a` and `b` are frames of one row, so that categories stay categories."""
    names, n = list(a.columns), a.shape[1]
    coalitions = [frozenset(c) for size in range(n + 1) for c in combinations(names, size)]
    mixes = a.iloc[[0] * len(coalitions)].reset_index(drop=True)
    for name in names:
        mixes.loc[[name in coalition for coalition in coalitions], name] = b[name].iloc[0]
    worth = dict(zip(coalitions, np.ravel(predict(mixes)).astype(float), strict=True))
    weight = [factorial(size) * factorial(n - size - 1) / factorial(n) for size in range(n)]
    return {
        name: sum(weight[len(c)] * (worth[c | {name}] - worth[c]) for c in worth if name not in c)
        for name in names
    }


def assert_shapley_is_exact(model, predict, frame, columns, *, atol=1e-9, rows=((0, 1), (5, 3))):
    explainer = rl.explainer(model, frame[["query_id", "doc_id", *columns]])
    largest = 0
    for a, b in rows:
        pair = explainer.pair(frame["query_id"][a], frame["doc_id"][a], frame["doc_id"][b])
        expected = brute_force_shapley(predict, frame.loc[[a], columns], frame.loc[[b], columns])
        largest = max(largest, *map(abs, expected.values()))
        for row in pair.rows:
            assert_allclose(row["contribution"], expected[row["feature"]], atol=atol, rtol=0)
    assert largest > 100 * atol


def assert_walk_equals_library(model, frame, groups=None, *, atol=1e-9):
    """Compare the compiled walk's shuffled scores with the library's own, on every row."""
    scorer = Scorer(model, features(frame))
    assert scorer.forest is not None
    matrix = scorer.matrix
    groups = groups or [[index] for index in range(matrix.shape[1])]
    donors = np.random.default_rng(0).integers(len(matrix), size=(2, len(matrix)))
    scores, by_group = TreeShuffler(scorer.forest, groups).scores(matrix, donors)
    constant = (scorer.scores - scores).mean()
    assert_allclose(scores + constant, scorer.scores, atol=atol, rtol=0)
    assert np.ptp(by_group - scores) > 0
    for group, walked in zip(groups, by_group, strict=True):
        for donor, row in zip(donors, walked, strict=True):
            shuffled = matrix.copy()
            shuffled[:, group] = matrix[donor][:, group]
            assert_allclose(row + constant, scorer.score(shuffled), atol=atol, rtol=0)
