"""Model files: a zip of a JSON manifest and `.npy` arrays. See docs/model-files.md."""

import functools
import json
import math
import tokenize
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fractile.core.arrays import require
from fractile.core.estimator import QuantileModel
from fractile.core.files import PathLike, atomic_output
from fractile.storage.codec import Arrays, decode, encode

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"

# All that a damaged archive, or a manifest of the wrong shape, can raise while being read.
_DAMAGE = (
    tokenize.TokenError,
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class ModelFileError(ValueError):
    """A file is not a model that this version can read."""


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model, or a `QuantileFit`. A failure leaves any existing file as it was."""
    save_with_spellings(model, path, {})


def save_with_spellings(model: Any, path: PathLike, spellings: Mapping[str, str]) -> None:
    """Those are the decimal mark or date format in which the command line read each column."""
    if isinstance(model, str | Path):
        raise TypeError("save takes the model first and the path second.")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    arrays: Arrays = {}
    manifest = {"format": FORMAT_VERSION, "model": encode(model, QuantileModel, "model", arrays)}
    manifest["spellings"] = dict(spellings)
    with atomic_output(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read a model written by `save`. No code in the file is run, and every index is checked."""
    return load_with_spellings(path)[0]


def load_with_spellings(path: PathLike) -> tuple[Any, dict[str, str]]:
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_sizes(archive, Path(path).stat().st_size)
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["format"] <= FORMAT_VERSION:
                    read_array = functools.partial(_read_array, archive)
                    spellings = {name: str(text) for name, text in manifest["spellings"].items()}
                    return decode(manifest["model"], QuantileModel, "model", read_array), spellings
        except _DAMAGE as error:
            raise ModelFileError(
                f"{path} is not a fractile model, or is cut short or damaged ({error}). "
                "Copy or save it again."
            ) from error
    raise ModelFileError(
        f"{path} has format {manifest['format']}, and this version of fractile reads up to "
        f"{FORMAT_VERSION}. Upgrade fractile."
    )


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    """Members are stored as they are, so a file cannot unpack to more than its own size."""
    members = archive.infolist()
    require(all(member.compress_type == zipfile.ZIP_STORED for member in members), "compression")
    require(sum(member.file_size for member in members) <= file_size, "sizes")


def _read_array(archive: zipfile.ZipFile, name: str, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as member:
        require(np.lib.format.read_magic(member) == (1, 0), name)
        shape, _, stored = np.lib.format.read_array_header_1_0(member)
        require(stored.newbyteorder("=") == dtype, name)
        require(math.prod(shape) * dtype.itemsize == info.file_size - member.tell(), name)
        member.seek(0)
        return np.require(np.lib.format.read_array(member, allow_pickle=False), dtype, ["C", "W"])
