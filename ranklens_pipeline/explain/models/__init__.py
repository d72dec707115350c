"""Recognising a model, in memory or in a file, without importing any library that it is not."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ranklens_pipeline.errors import DataError, RanklensError, UsageError, import_optional
from ranklens_pipeline.explain.models.base import Model
from ranklens_pipeline.explain.models.catboost import CatBoostModel, read_catboost
from ranklens_pipeline.explain.models.functions import FunctionModel, TorchModel
from ranklens_pipeline.explain.models.lightgbm import LightGBMModel
from ranklens_pipeline.explain.models.onnx import OnnxModel, open_session
from ranklens_pipeline.explain.models.sklearn import SklearnModel
from ranklens_pipeline.explain.models.xgboost import XGBoostModel, read_xgboost

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
MODEL_SUFFIXES = (".txt", ".lgb", ".onnx", ".cbm", ".json", ".ubj", *PICKLE_SUFFIXES)
MAX_MODEL_BYTES = 2**31


def _lightgbm(model: Any) -> Model:
    return LightGBMModel(getattr(model, "booster_", model).model_to_string())


# The boosting libraries come before scikit-learn, from which their wrappers inherit.
ADAPTERS: dict[str, Callable[[Any], Model]] = {
    "lightgbm": _lightgbm,
    "xgboost": XGBoostModel,
    "catboost": CatBoostModel,
    "onnxruntime": OnnxModel,
    "onnx": lambda graph: OnnxModel(open_session(graph.SerializeToString())),
    "torch": TorchModel,
    "sklearn": SklearnModel,
}


def as_model(model: Any) -> Model:
    """Take a model's file, a library's object, anything with `predict`, or a function."""
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    try:
        return _adapt(model)
    except (ValueError, AttributeError) as error:
        raise UsageError(f"This {type(model).__name__} cannot be used: {error}") from error


def load_model(
    path: str | os.PathLike[str], *, allow_pickle: bool = False, source: Model | None = None
) -> Model:
    """Load a LightGBM text, ONNX, CatBoost, or XGBoost JSON or UBJ file.

    Loading a pickle runs whatever code it holds, so that needs `allow_pickle`. `source` is the
    model that an ONNX file was exported from, which lends it feature names and categories.
    """
    file = Path(path)
    if not file.is_file():
        raise DataError(f"{file}: there is no such model file.")
    if file.stat().st_size > MAX_MODEL_BYTES:
        raise DataError(f"{file}: a model may have at most {MAX_MODEL_BYTES >> 30} GiB.")
    if file.suffix.lower() in PICKLE_SUFFIXES and not allow_pickle:
        raise UsageError(
            f"{file} is a pickle, and loading one can run any code. Save the model in its "
            "library's own format or, if you trust the file, pass --allow-pickle (allow_pickle)."
        )
    try:
        model = _read(file, source)
    except (RanklensError, OSError):
        raise
    except Exception as error:  # Each library has exceptions of its own for a damaged file.
        raise DataError(
            f"{file} cannot be read as a model: {first_line(error)}. Save it again, as LightGBM "
            "text, .onnx, CatBoost .cbm, or XGBoost .json or .ubj."
        ) from error
    model.name = str(file)
    return model


def first_line(error: Exception) -> str:
    """Return a library's message without the stack trace that some append."""
    message = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return message.strip().partition("\n")[0].rstrip(".")[:400] or type(error).__name__


def _read(file: Path, source: Model | None) -> Model:
    match file.suffix.lower():
        case ".onnx":
            return OnnxModel(open_session(file.read_bytes()), source)
        case ".cbm":
            return read_catboost(file)
        case ".json" | ".ubj":
            return read_xgboost(file)
        case ".pkl" | ".pickle":
            return _adapt(pickle.loads(file.read_bytes()))
        case ".joblib":
            return _adapt(import_optional("joblib", install="joblib").load(file))
        case ".pt" | ".pth":
            torch = import_optional("torch", install="torch")
            return _adapt(torch.load(file, map_location="cpu", weights_only=False))
        case _:
            return LightGBMModel(file.read_text(encoding="utf-8-sig"))


def _adapt(model: Any) -> Model:
    ancestry = {_library(kind) for kind in type(model).__mro__}
    library = next((library for library in ADAPTERS if library in ancestry), None)
    predict = getattr(model, "predict", model)
    if library is None:
        if not callable(predict):
            raise ValueError("it is no known model, has no predict method and is not a function")
        return FunctionModel(predict, getattr(model, "feature_names_in_", None))
    adapted = ADAPTERS[library](model)
    # The trees do not tell the score of a subclass that has its own way to predict.
    owner = next((kind for kind in type(model).__mro__ if "predict" in vars(kind)), None)
    if library in ("lightgbm", "xgboost", "catboost") and owner and _library(owner) != library:
        return FunctionModel(predict, adapted.names)
    return adapted


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]
