"""Models that are only called: PyTorch modules and plain functions."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from ranklens_pipeline.explain.models.base import Batch, Levels, Model, distinct, is_words


class FunctionModel(Model):
    """A function of a DataFrame of features or, if it refuses one, of a matrix of the numbers."""

    takes_words = True

    def __init__(self, function: Callable[[Any], Any], names: Sequence[str] | None = None) -> None:
        self._function = function
        self.names = None if names is None else tuple(names)
        self._takes_frame = True

    def predict(self, batch: Batch) -> Any:
        if not self._takes_frame:
            return self._function(_numbers(batch))
        try:
            return self._function(batch.frame())
        except Exception as with_frame:
            try:
                scores = self._function(_numbers(batch))
            except Exception as with_matrix:
                raise ValueError(
                    f"given a DataFrame, {with_frame!r}; given a matrix, {with_matrix!r}"
                ) from with_frame
        self._takes_frame = False
        return scores

    def levels(self, columns: pa.Table) -> Levels:
        """Only floats survive a matrix as they are; the function gets every type back."""
        return {
            index: distinct(column)
            for index, column in enumerate(columns.columns)
            if not pa.types.is_floating(column.type)
        }


def _numbers(batch: Batch) -> Any:
    words = [batch.names[index] for index, levels in batch.levels.items() if is_words(levels)]
    return batch.frame().drop(columns=words).to_numpy(dtype=float)


class TorchModel(Model):
    """A module from (rows, features) to one score per row, run without dropout."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def predict(self, batch: Batch) -> Any:
        import torch

        like = next(self._module.parameters(), torch.empty(0))
        training = [part for part in self._module.modules() if part.training]
        self._module.eval()
        try:
            with torch.no_grad():
                rows = torch.tensor(batch.matrix, dtype=like.dtype, device=like.device)
                return self._module(rows).cpu().double().numpy()
        finally:
            for part in training:
                part.training = True
