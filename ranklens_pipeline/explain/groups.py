"""Which features are shuffled together.

Shuffling one of two correlated features hides its worth, since the other stands in for it.
"""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from ranklens_pipeline.errors import UsageError, did_you_mean
from ranklens_pipeline.explain.scoring import Scorer
from ranklens_pipeline.explain.shuffling import Candidates
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.stats.groups import Groups

Grouping = float | Mapping[str, Sequence[str]] | None

SAMPLE_ROWS = 50_000
NAMES_IN_A_LABEL = 4


def feature_groups(scorer: Scorer, candidates: Candidates, given: Grouping) -> dict[str, list[int]]:
    """Return each group's name and columns. Every feature is in exactly one."""
    names = scorer.names
    if isinstance(given, Mapping):
        return _named(names, given)
    if given is None or len(names) == 1:
        return {name: [index] for index, name in enumerate(names)}
    if not (isinstance(given, Real) and 0 < given <= 1):
        raise UsageError(
            f"groups is a correlation above 0 and up to 1, or {{name: features}}, unlike {given!r}."
        )
    step = 1 + len(candidates.rows) // SAMPLE_ROWS
    sample = candidates.take(np.arange(0, len(candidates), step))
    groups = _clusters(_correlations(scorer.matrix[sample.rows], Groups(sample.lengths)), given)
    return {_label([names[index] for index in group]): group for group in groups}


def _named(names: Sequence[str], given: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    single = {name: index for index, name in enumerate(names)}
    groups = {}
    for label, members in given.items():
        members = [members] if isinstance(members, str) else list(dict.fromkeys(members))
        for name in members:
            if name not in names:
                raise UsageError(f"The model has no feature {name!r}.{did_you_mean(name, names)}")
            if name not in single:
                raise UsageError(f"Feature {name!r} is in two groups. Keep it in one.")
        groups[label] = [single.pop(name) for name in members]
    if clashes := sorted(groups.keys() & single.keys()):
        raise UsageError(f"Group {clashes[0]!r} has the name of a feature outside it. Rename it.")
    return groups | {name: [index] for name, index in single.items()}


def _correlations(matrix: Floats, queries: Groups) -> Floats:
    """Correlate ranks after taking out each query's mean, which no shuffle changes."""
    ranks = np.empty(matrix.shape)
    for column, values in enumerate(matrix.T):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks[:, column] = (np.cumsum(counts) - counts / 2)[places]
    ranks -= queries.spread(queries.sum(ranks) / queries.sizes[:, None])
    norms = np.linalg.norm(ranks, axis=0)
    ranks /= np.where(norms > 0, norms, 1)
    return ranks.T @ ranks


def _clusters(correlations: Floats, threshold: float) -> list[list[int]]:
    """Every two members of a cluster correlate, in either direction, at least this much."""
    from scipy.cluster.hierarchy import fcluster, linkage

    distances = 1 - np.abs(correlations[np.triu_indices(len(correlations), 1)])
    tree = linkage(distances.clip(min=0), method="complete")
    labels = fcluster(tree, 1 - threshold + 1e-9, criterion="distance")
    return sorted(np.flatnonzero(labels == label).tolist() for label in np.unique(labels))


def _label(names: list[str]) -> str:
    if len(names) > NAMES_IN_A_LABEL:
        names = [*names[: NAMES_IN_A_LABEL - 1], f"{len(names) - NAMES_IN_A_LABEL + 1} more"]
    return " + ".join(names)
