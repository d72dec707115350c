"""ONNX models, run by onnxruntime."""

import json
import os
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens_pipeline.explain.models.base import Batch, Levels, Model, distinct
from ranklens_pipeline.inputs.arrays import Floats

NUMPY_TYPES = {"float": "float32", "double": "float64", "string": "object"}
FATAL_ONLY = 4
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def open_session(model: bytes) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Failures are raised anyway, and exporters' loose shapes would log a warning per batch.
    options.log_severity_level = FATAL_ONLY
    # Threads that spin while they wait are many times slower on a machine that is shared.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Weights in a second file could change while the model's fingerprint stayed the same.
    options.add_session_config_entry(_WEIGHTS_FOLDER, os.devnull)
    try:
        return onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:
        if os.devnull in str(error) or "external data" in str(error).lower():
            raise ValueError("its weights are in another file, and must be in this one") from error
        raise


class OnnxModel(Model):
    """A graph with one input per feature, or one matrix of them all.

    A matrix has no feature names and no categories. It takes those of `source`, the model that it
    was exported from, or else the names in the graph's metadata.
    """

    def __init__(self, session: Any, source: Model | None = None) -> None:
        self._session = session
        self._inputs = session.get_inputs()
        self._takes_matrix = len(self._inputs) == 1 and len(self._inputs[0].shape) != 1
        self._source = source if self._takes_matrix else None
        shape = self._inputs[0].shape or [None]
        if not self._takes_matrix:
            self.names = tuple(put.name for put in self._inputs)
        elif source is not None:
            self.names, self.width = source.names, source.width
        elif names := session.get_modelmeta().custom_metadata_map.get("feature_names"):
            self.names = tuple(map(str, json.loads(names)))
        elif isinstance(shape[-1], int):
            self.width = shape[-1]
        # An export that was traced with an example takes only that many rows at a time.
        self._n_rows = shape[0] if isinstance(shape[0], int) and shape[0] > 0 else None
        # A classifier's first output is its label.
        outputs = session.get_outputs()
        scores = [out for out in outputs if "float" in out.type or "double" in out.type]
        self._output = (scores or outputs)[0].name

    def predict(self, batch: Batch) -> Any:
        if self._takes_matrix:
            feeds = {self._inputs[0].name: _tensor(batch.matrix, self._inputs[0])}
        else:
            columns = (
                batch.column(i).to_numpy(zero_copy_only=False) for i in range(len(batch.names))
            )
            feeds = {
                put.name: _tensor(column, put).reshape(-1, *put.shape[1:])
                for put, column in zip(self._inputs, columns, strict=True)
            }
        if self._n_rows is None:
            return self._run(feeds)
        n_rows = len(batch.matrix)
        pieces = np.resize(np.arange(n_rows), (-(-n_rows // self._n_rows), self._n_rows))
        scores = [self._run({name: feed[rows] for name, feed in feeds.items()}) for rows in pieces]
        return np.concatenate(scores)[:n_rows]

    def levels(self, columns: pa.Table) -> Levels:
        if self._takes_matrix:
            return self._source.levels(columns) if self._source else {}
        return {
            index: distinct(columns[index].cast(pa.string()))
            for index, put in enumerate(self._inputs)
            if put.type == "tensor(string)"
        }

    def own_importance(self) -> Floats | None:
        return self._source.own_importance() if self._source else None

    def exported_from(self, source: Model) -> "OnnxModel":
        export = OnnxModel(self._session, source)
        export.name = self.name
        return export

    def _run(self, feeds: dict[str, Any]) -> Any:
        (scores,) = self._session.run([self._output], feeds)
        # Some exporters give a classifier's probabilities as one mapping per row.
        return [list(row.values()) for row in scores] if isinstance(scores, list) else scores


def _tensor(values: Any, put: Any) -> Any:
    element = put.type.removeprefix("tensor(").removesuffix(")")
    if element.startswith(("int", "uint", "bool")) and np.isnan(values).any():
        raise ValueError(f"its input {put.name!r} takes whole numbers, and some are missing")
    return values.astype(NUMPY_TYPES.get(element, element))
