"""A model bound to a table of features: which columns it reads, and the scores that it gives."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import DataError, RanklensError, did_you_mean
from ranklens_pipeline.explain.forest import Forest
from ranklens_pipeline.explain.lists import sample_pairs
from ranklens_pipeline.explain.models import as_model, first_line
from ranklens_pipeline.explain.models.base import Batch, Model, codes, floats, is_words
from ranklens_pipeline.inputs.arrays import Floats
from ranklens_pipeline.inputs.features import Features
from ranklens_pipeline.inputs.features import features as read_features
from ranklens_pipeline.inputs.grouping import ABSENT, matching_rows

ROWS_PER_CALL = 2**16
PROBE_ROWS = 256
PLACEHOLDERS = ("Column_{}", "f{}", "{}")
"""What LightGBM, XGBoost and CatBoost call features that were given no names."""


class Scorer:
    """Holds the model's input for every row of `features`, in `matrix`."""

    def __init__(self, model: Any, features: Features) -> None:
        self.model = as_model(model)
        self.features = features = _with_feature_zero(self.model, features)
        self.names = _input_columns(self.model, features)
        self.notes = _order_warning(self.model, features, self.names)
        columns = features.table.select(self.names)
        self._levels = self.model.levels(columns)
        self.matrix = np.empty(columns.shape)
        for index, name in enumerate(self.names):
            levels = self._levels.get(index)
            self.matrix[:, index] = (
                features.numbers(name) if levels is None else codes(columns[index], levels)
            )

    def score(self, matrix: Floats) -> Floats:
        """Shapes: (rows, features) -> (rows,), all finite."""
        scores = self._predict(matrix)
        # The table's own rows are checked too, since a fault among them can be named.
        if not np.isfinite(scores).all() and np.isfinite(self.scores).all():
            raise DataError(f"{self.model.name} gives NaN or infinity for some mix of features.")
        return scores

    @cached_property
    def scores(self) -> Floats:
        """The score of every row."""
        starts = range(0, len(self.matrix), ROWS_PER_CALL)
        scores = np.concatenate([self._predict(self.matrix[s : s + ROWS_PER_CALL]) for s in starts])
        if (undefined := np.flatnonzero(~np.isfinite(scores))).size:
            query, doc = (self.features.table[c][undefined[0]] for c in ("query_id", "doc_id"))
            raise DataError(
                f"{self.model.name} gives no finite score for {len(undefined):,} rows of "
                f"{self.features.name}, first query {query.as_py()!r}, document {doc.as_py()!r}. "
                "Fill in the missing or infinite features that it cannot take."
            )
        return scores

    @cached_property
    def forest(self) -> Forest | None:
        """The model's trees, if they reproduce its scores on a spread of the rows.

        They do not when a subclass, or a setting unknown here, changes what the library predicts.
        """
        probe = self.matrix[:: max(1, len(self.matrix) // PROBE_ROWS)]
        expected = self.score(probe)
        with self._asking():
            forest = self.model.forest()
        if forest is None:
            return None
        # Some libraries add their leaves up in float32.
        tolerance = 1e-4 if forest.float32 else 1e-9
        error = np.ptp(forest.score(probe) - expected)
        return forest if error <= tolerance * np.abs(expected).max() else None

    @cached_property
    def own_importance(self) -> Floats | None:
        """Each feature's share of the library's own measure."""
        with self._asking():
            amounts = self.model.own_importance()
        if amounts is None or len(amounts) != len(self.names) or not amounts.sum() > 0:
            return None
        return floats(amounts / amounts.sum())

    def _predict(self, matrix: Floats) -> Floats:
        with self._asking():
            scores = floats(self.model.predict(Batch(matrix, self.names, self._levels)))
        if scores.shape == (len(matrix), 2) and np.allclose(scores.sum(axis=1), 1, atol=1e-3):
            return scores[:, 1]
        if scores.shape not in [(len(matrix),), (len(matrix), 1)]:
            raise DataError(
                f"{self.model.name} gives shape {scores.shape} for {len(matrix):,} documents. "
                "Pass a function that returns one score for each."
            )
        return scores.ravel()

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except RanklensError:
            raise
        except Exception as error:  # Each library, and each user's function, fails in its own way.
            raise DataError(
                f"{self.model.name} cannot score {self.features.name}: {first_line(error)}."
            ) from error


def model_run(model: Any, features: Any, *, name: str = "model") -> inputs.Run:
    """Return the run in which a model scores every document of `features`."""
    scorer = Scorer(model, read_features(features))
    ids = scorer.features.table.select(["query_id", "doc_id"])
    return inputs.run(ids.append_column("score", pa.array(scorer.scores)), name=name)


def within_features(run: inputs.Run, features: Features) -> inputs.Run:
    """Keep the documents that a model could have ranked too, so that the two compare fairly."""
    kept = run.table.filter(matching_rows(run.table, features.table) != ABSENT)
    if not kept.num_rows:
        raise DataError(
            f"No document of {run.name} ({sample_pairs(run.table)}) is in {features.name} "
            f"({sample_pairs(features.table)}). Use the same ids in both."
        )
    return inputs.run(kept, segments=run.segment_columns, name=run.name)


def _with_feature_zero(model: Model, features: Features) -> Features:
    """Libraries that count from 0 find an empty first column when they train on a LETOR file."""
    if features.is_numbered and model.width == len(features.names) + 1:
        importance = model.own_importance()
        if importance is not None and importance[0] == 0:
            table = features.table.add_column(0, "0", pa.array(np.zeros(features.table.num_rows)))
            return replace(features, table=table)
    return features


def _input_columns(model: Model, features: Features) -> tuple[str, ...]:
    """Match by name if the model has names, and by position only if it has none."""
    names = model.names
    if names is None:
        return _by_position(model, features, model.width)
    shares_names = not set(names).isdisjoint(features.names) and not features.is_numbered
    if _is_unnamed(model) and not shares_names:
        return _by_position(model, features, len(names))

    # LightGBM writes an underscore for each space.
    loosely: dict[str, list[str]] = {}
    for column in features.names:
        loosely.setdefault(_loose(column), []).append(column)
    matches = [[n] if n in features.names else loosely.get(_loose(n), []) for n in names]
    if missing := [name for name, found in zip(names, matches, strict=True) if len(found) != 1]:
        raise DataError(
            f"{features.name} lacks {len(missing)} of the features that {model.name} takes: "
            f"{listed(missing)}.{did_you_mean(missing[0], set(features.names) - set(names))}"
        )
    return tuple(found[0] for found in matches)


def _by_position(model: Model, features: Features, width: int | None) -> tuple[str, ...]:
    columns = features.names
    numeric = tuple(name for name in columns if not is_words(features.table[name]))
    if width == len(columns) or (width is None and model.takes_words):
        return columns
    if numeric and width in (None, len(numeric)):
        return numeric
    raise DataError(
        f"{model.name} takes {width or 'numeric'} features and has no names for them, but "
        f"{features.name} holds {len(columns)}: {listed(columns)}. Keep just its features, in the "
        "order of training."
    )


def _order_warning(model: Model, features: Features, names: Sequence[str]) -> tuple[str, ...]:
    is_told = model.width is None or features.is_numbered or not _is_unnamed(model)
    note = f"{model.name} has no feature names, so it read these in order: {listed(names)}."
    return () if is_told or model.names == tuple(names) else (note,)


def _is_unnamed(model: Model) -> bool:
    numbers = range(len(model.names or ()))
    return any((model.names or ()) == tuple(map(form.format, numbers)) for form in PLACEHOLDERS)


def _loose(name: str) -> str:
    return re.sub(r"\s", "_", name).casefold()


def listed(names: Sequence[str], limit: int = 10) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
