"""Turn a model into JSON and named arrays, and back.

Type annotations drive both directions, so a file can build only the types that a model declares.
The one choice left to the file is which model, from the table of names.
"""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.base import BaseEstimator

from fractile.core.arrays import require
from fractile.core.estimator import QuantileModel
from fractile.names import FITS, MODELS, PARTS, SPECIAL_MODELS

Arrays = dict[str, np.ndarray[Any, Any]]
ReadArray = Callable[[str, np.dtype[Any]], np.ndarray[Any, Any]]

_ESTIMATORS: dict[str, Any] = MODELS | SPECIAL_MODELS | PARTS
_NAMES = {model: name for name, model in _ESTIMATORS.items()}
_SPLITTERS = {
    name: getattr(model_selection, name)
    for name in (
        "GroupKFold",
        "GroupShuffleSplit",
        "KFold",
        "LeaveOneGroupOut",
        "ShuffleSplit",
        "TimeSeriesSplit",
    )
}
_FIT_NAMES: dict[type, str] = {fit: name for name, fit in FITS.items()}


def encode(value: Any, kind: Any, path: str, arrays: Arrays) -> Any:
    """Return `value` as JSON, moving its arrays into `arrays` under their paths."""
    kind = _without_none(kind)
    if value is None:
        return None
    if kind is QuantileModel and type(value) in _FIT_NAMES:
        value._prepare_to_save()
        state = _encode_fields(value, type(value), path, arrays)
        return {"class": _FIT_NAMES[type(value)], "state": state}
    if kind is QuantileModel:
        return _describe(value) | {"state": _encode_fields(value, type(value), path, arrays)}
    if dataclasses.is_dataclass(kind):
        return _encode_fields(value, kind, path, arrays)
    if _dtype_of(kind) is not None:
        arrays[path] = value
        return f"{path}.npy"
    if typing.get_origin(kind) is tuple:
        item = typing.get_args(kind)[0]
        if item is str:
            return list(value)
        return [encode(part, item, f"{path}/{i}", arrays) for i, part in enumerate(value)]
    return value


def decode(data: Any, kind: Any, path: str, read_array: ReadArray) -> Any:
    if data is None and type(None) in typing.get_args(kind):
        return None
    kind = _without_none(kind)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is QuantileModel and data["class"] in FITS:
        fit = decode(data["state"], FITS[data["class"]], path, read_array)
        fit._validate_state()
        return fit
    if kind is QuantileModel:
        model = _build(data)
        model.__dict__.update(_decode_fields(data["state"], type(model), path, read_array))
        model._validate_state()
        return model
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**_decode_fields(data, kind, path, read_array))
    if (dtype := _dtype_of(kind)) is not None:
        return read_array(path, dtype)
    if origin is tuple:
        require(isinstance(data, list), path)
        if arguments[0] is str and all(type(part) is str for part in data):
            return tuple(data)
        return tuple(decode(x, arguments[0], f"{path}/{i}", read_array) for i, x in enumerate(data))
    require(data in arguments if origin is typing.Literal else type(data) is kind, path)
    return data


def _encode_fields(value: Any, kind: Any, path: str, arrays: Arrays) -> dict[str, Any]:
    return {
        key: encode(getattr(value, name), field, f"{path}/{key}", arrays)
        for name, key, field in _saved_fields(kind)
    }


def _decode_fields(data: Any, kind: Any, path: str, read_array: ReadArray) -> dict[str, Any]:
    return {
        name: decode(data[key], field, f"{path}/{key}", read_array)
        for name, key, field in _saved_fields(kind)
    }


@functools.cache
def _saved_fields(kind: Any) -> list[tuple[str, str, Any]]:
    """(attribute, its key in the file, its type) for a dataclass or a model's fitted state."""
    hints = typing.get_type_hints(kind)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.init]
    else:
        names = [name for name in hints if name.endswith("_") and not name.startswith("_")]
    return [(name, name.rstrip("_"), hints[name]) for name in names]


def _dtype_of(kind: Any) -> Any:
    """None if `kind` is no array."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is NDArray:  # which newer versions of NumPy do not expand
        return np.dtype(arguments[0])
    return np.dtype(typing.get_args(arguments[1])[0]) if origin is np.ndarray else None


def _without_none(kind: Any) -> Any:
    is_union = typing.get_origin(kind) in (types.UnionType, typing.Union)
    return typing.get_args(kind)[0] if is_union else kind


def _describe(model: Any) -> dict[str, Any]:
    if type(model) not in _NAMES:
        raise _not_ours(f"a {type(model).__name__}")
    parameters = {name: _parameter(value) for name, value in model.get_params(deep=False).items()}
    return {"class": _NAMES[type(model)], "parameters": parameters}


def _parameter(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        return _describe(value)
    if type(value) in _SPLITTERS.values():
        names = inspect.signature(type(value)).parameters
        parameters = {name: _parameter(getattr(value, name)) for name in names}
        return {"splitter": type(value).__name__, "parameters": parameters}
    if isinstance(value, Mapping):
        return {"items": {str(key): _parameter(part) for key, part in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": [_parameter(part) for part in value]}
    if isinstance(value, np.random.RandomState):
        return None  # its draws are already in the fitted state
    if isinstance(value, list):
        return [_parameter(part) for part in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    raise _not_ours(repr(value))


def _build(description: dict[str, Any]) -> Any:
    if description["class"] not in _ESTIMATORS:
        raise ValueError(f"it holds a {description['class']!r} model, which this version lacks")
    model = _ESTIMATORS[description["class"]](**_arguments(description["parameters"]))
    model._validate_params()
    return model


def _arguments(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: _argument(value) for name, value in parameters.items()}


def _argument(data: Any) -> Any:
    match data:
        case {"splitter": name, "parameters": parameters}:
            return _SPLITTERS[name](**_arguments(parameters))
        case {"items": items}:
            return _arguments(items)
        case {"tuple": parts}:
            return tuple(map(_argument, parts))
        case dict():
            return _build(data)
        case list():
            return list(map(_argument, data))
    return data


def _not_ours(what: str) -> TypeError:
    return TypeError(
        f"A model file holds only fractile's own models, and no code, so it cannot hold {what}. "
        "Use joblib.dump(model, path), and load such files only from sources you trust."
    )
