"""Write a file whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds."""
    check_output(path)
    target = Path(path).resolve()
    temporary = _beside(target)
    try:
        temporary.touch()
        if target.exists():
            shutil.copymode(target, temporary)  # a private file stays private
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from error
    finally:
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """The same for a folder, which must be new: nobody's files are deleted to make room."""
    if Path(path).exists():
        raise FileExistsError(f"{path} already exists. Name a new folder.")
    check_output(path)
    temporary = _beside(Path(path).resolve())
    try:
        temporary.mkdir()
        yield temporary
        temporary.rename(path)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def written(text: str, path: PathLike | None) -> str:
    """`text`, after writing it to `path` if there is one."""
    if path is not None:
        with atomic_output(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return text


def check_output(path: PathLike) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")


def _beside(target: Path) -> Path:
    return target.with_name(f".fractile-{secrets.token_hex(6)}.tmp")
