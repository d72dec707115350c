"""LightGBM models, read from their text.

LightGBM's loader trusts its input: Windows line ends or a cut file abort the process. So the text
is checked here, and the library is handed only what was checked.
"""

import json
import re
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.errors import DataError
from ranklens_pipeline.explain.forest import LEAF, Forest, Tree
from ranklens_pipeline.explain.models.base import Batch, Levels, Model, codes, is_label
from ranklens_pipeline.inputs.arrays import Floats, Indices

Fields = dict[str, str]

# A split's `decision_type` is two flags, then two bits that say what counts as missing.
CATEGORICAL, DEFAULT_LEFT = 1, 2
NOTHING_MISSING, ZERO_MISSING = 0, 1
SPLIT_FIELDS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
CATEGORY_FIELDS = ("cat_boundaries", "cat_threshold")
LINEAR_FIELDS = ("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff")


class LightGBMModel(Model):
    """Scores are raw: a classifier gives log-odds, which rank as its probabilities do."""

    def __init__(self, text: str) -> None:
        header, self._trees, footer = _sections(text)
        if header["num_tree_per_iteration"] != "1":
            raise ValueError(
                "it gives several scores per document; pass a function that joins them"
            )
        self.names = tuple(header["feature_names"].split(" "))
        self.width = int(header["max_feature_idx"]) + 1
        if len(self.names) != self.width:
            raise ValueError("its feature names do not match its number of features")
        self._scale = 1 / len(self._trees) if "average_output" in header else 1.0
        trees = [_tree(fields, self.width) for fields in self._trees]
        self._forest = Forest(trees, self.width, scale=self._scale)
        self._categories = _pandas_categories(footer)
        self._categorical = _categorical_features(header, footer)
        self._gains = np.zeros(self.width)
        for fields in self._trees:
            gains = np.array(fields.get("split_gain", "").split(), dtype=np.float64)
            np.add.at(self._gains, _integers(fields, "split_feature", len(gains)), gains)

    def predict(self, batch: Batch) -> Any:
        return self._scale * self._booster.predict(batch.matrix, raw_score=True)

    def levels(self, columns: pa.Table) -> Levels:
        """The file lists the categories of pandas columns, but not which columns they were.

        Mostly they are its categorical features. But training may have declared integers to be
        categorical too, and it splits an ordered category like a number.
        """
        if not self._categories:
            return {}
        labels = {index for index, column in enumerate(columns.columns) if is_label(column)}
        best, most_found = None, -1
        for indices in (self._categorical, labels | self._categorical, labels):
            if len(indices) != len(self._categories):
                continue
            levels = dict(zip(sorted(indices), self._categories, strict=True))
            found = {i: int(np.isfinite(codes(columns[i], levels[i])).sum()) for i in indices}
            if (
                all(found[i] for i in indices - self._categorical)
                and sum(found.values()) > most_found
            ):
                best, most_found = levels, sum(found.values())
        if best is None:
            raise DataError(
                f"{self.name} was trained with {len(self._categories)} pandas category columns, "
                "and does not say which. Give just those features as categories or text."
            )
        return best

    def forest(self) -> Forest | None:
        return None if any(map(_is_linear, self._trees)) else self._forest

    def own_importance(self) -> Floats:
        return self._gains

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        width = self._forest.width
        lines = [
            "tree\nnum_class=1\nlabel_index=0",
            f"max_feature_idx={width - 1}",
            f"feature_names={' '.join(map(str, range(width)))}",
            f"feature_infos={' '.join(['none'] * width)}\n",
            *(f"Tree={number}\n{_checked_text(tree)}\n" for number, tree in enumerate(self._trees)),
            "end of trees\n\npandas_categorical:null\n",
        ]
        return lightgbm.Booster(model_str="\n".join(lines))


def _sections(text: str) -> tuple[Fields, list[Fields], str]:
    if not text.startswith("tree\n"):
        raise ValueError("it is not the text that LightGBM's save_model writes")
    body, *rest = re.split(r"^(?:end of trees|feature importances:)$", text, maxsplit=1, flags=re.M)
    last_line = text.rstrip().rpartition("\n")[2]
    if not rest or not last_line.startswith(("pandas_categorical:", "end of parameters")):
        raise ValueError("its end is missing")
    head, *trees = re.split(r"^(?=Tree=)", body, flags=re.M)
    header, sizes = _fields(head), [str(len(tree)) for tree in trees]
    if not trees or header.get("tree_sizes", " ".join(sizes)).split() != sizes:
        raise ValueError("its trees are not the ones that its header lists")
    return header, [_fields(tree) for tree in trees], rest[0]


def _fields(section: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in section.split("\n"))}


def _numbers(fields: Fields, key: str, count: int, dtype: type = np.float64) -> Any:
    text = fields.get(key, "")
    if len(text.split()) != count or not re.fullmatch(r"[-+ 0-9.einf]*", text):
        raise ValueError(f"a tree's {key} is not a list of {count} numbers")
    return np.array(text.split(), dtype=dtype)


def _integers(fields: Fields, key: str, count: int) -> Indices:
    integers: Indices = _numbers(fields, key, count, np.int64)
    return integers


def _is_linear(fields: Fields) -> bool:
    return fields.get("is_linear", "0") != "0"


def _tree(fields: Fields, width: int) -> Tree:
    """Lay out the splits first and the leaves after them."""
    n_leaves = int(fields["num_leaves"])
    n_splits = n_leaves - 1
    values, thresholds = (
        _numbers(fields, "leaf_value", n_leaves),
        _numbers(fields, "threshold", n_splits),
    )
    features, kinds, left, right = (
        _integers(fields, key, n_splits) for key in SPLIT_FIELDS if key != "threshold"
    )
    if np.any(features < 0) or np.any(np.maximum(left, right) >= n_splits):
        raise ValueError("a tree refers to a feature or a node that it does not have")
    if _is_linear(fields):
        _check_linear_leaves(fields, n_leaves, width)
    categorical, missing = kinds & CATEGORICAL > 0, kinds >> 2 & 3
    missing_left = np.where(missing == NOTHING_MISSING, thresholds >= 0, kinds & DEFAULT_LEFT > 0)
    sets = _category_sets(fields)

    def with_leaves(splits: Any, filler: Any = 0) -> Any:
        return np.concatenate([splits, np.full(n_leaves, filler, dtype=splits.dtype)])

    return Tree(
        feature=with_leaves(features, LEAF),
        threshold=with_leaves(thresholds),
        left=with_leaves(np.where(left < 0, n_splits + ~left, left)),
        right=with_leaves(np.where(right < 0, n_splits + ~right, right)),
        value=np.concatenate([np.zeros(n_splits), values]),
        missing_left=with_leaves(missing_left & ~categorical),
        zero_is_missing=with_leaves((missing == ZERO_MISSING) & ~categorical),
        categories={int(node): sets[thresholds[node]] for node in np.flatnonzero(categorical)},
    )


def _category_sets(fields: Fields) -> dict[float, tuple[int, ...]]:
    """A categorical split's threshold is the number of a bit set of the codes that go left."""
    n_sets = int(fields.get("num_cat", "0"))
    if n_sets == 0:
        return {}
    bounds = _integers(fields, "cat_boundaries", n_sets + 1)
    if bounds[0] != 0 or np.any(np.diff(bounds) < 0):
        raise ValueError("a tree's cat_boundaries are out of order")
    words = _integers(fields, "cat_threshold", bounds[-1]).astype("<u4")
    bits = (
        np.unpackbits(p.view(np.uint8), bitorder="little") for p in np.split(words, bounds[1:-1])
    )
    return {number: tuple(np.flatnonzero(members).tolist()) for number, members in enumerate(bits)}


def _check_linear_leaves(fields: Fields, n_leaves: int, width: int) -> None:
    counts = _integers(fields, "num_features", n_leaves)
    features = _integers(fields, "leaf_features", counts.sum())
    _numbers(fields, "leaf_const", n_leaves)
    _numbers(fields, "leaf_coeff", counts.sum())
    if np.any(counts < 0) or np.any((features < 0) | (features >= width)):
        raise ValueError("a linear leaf uses a feature that the model does not have")


def _checked_text(fields: Fields) -> str:
    n_sets = int(fields.get("num_cat", "0"))
    keys = ["num_leaves", "leaf_value", *SPLIT_FIELDS]
    keys += CATEGORY_FIELDS if n_sets else ()
    keys += LINEAR_FIELDS if _is_linear(fields) else ()
    return "\n".join([f"num_cat={n_sets}", *(f"{k}={fields.get(k, '').strip()}" for k in keys)])


def _pandas_categories(footer: str) -> list[pa.Array]:
    found = re.search(r"^pandas_categorical:(.*)", footer, flags=re.M)
    return [pa.array(levels) for levels in (found and json.loads(found[1])) or ()]


def _categorical_features(header: Fields, footer: str) -> set[int]:
    """The header marks those that training could use; the parameters list the rest too."""
    infos = header["feature_infos"].split(" ")[: int(header["max_feature_idx"]) + 1]
    marked = {index for index, info in enumerate(infos) if not info.startswith(("[", "none"))}
    declared = re.search(r"^\[categorical_feature: (\d+(?:,\d+)*)\]", footer, flags=re.M)
    listed = set(map(int, declared[1].split(","))) if declared else set()
    return marked | (listed & set(range(len(infos))))
