"""Files that are whole or absent, whenever the writer dies."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from natac.errors import NatacError

PARTIAL = ".partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write."""
    try:
        yield
    except OSError as error:
        raise NatacError(
            f"Can't write {path} ({error.strerror or error}): "
            "check the path, its permissions and the free space."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It takes the place of `path` only once it is whole."""
    partial = path.with_name(f"{PARTIAL}.{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Explain a stored file that is missing, or is not what natac wrote."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
        raise NatacError(
            f"{path} is missing or damaged ({type(error).__name__}: {error}): "
            "restore it from a copy, or make the run again."
        ) from error


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], details: Any) -> None:
    """Arrays, and the JSON that explains them, in one file so that they can't fall out of step."""
    packed = {name: np.array(array, order="C") for name, array in arrays.items()}
    header = json.dumps({"details": details, "sha256": _checksum(packed, details)})
    write_bytes(path, safetensors.numpy.save(packed, {"natac": header}))


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], Any]:
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header = json.loads(file.metadata()["natac"])
        if header["sha256"] != _checksum(arrays, header["details"]):
            raise ValueError("its checksum does not match")
        return arrays, header["details"]


def _checksum(arrays: Mapping[str, np.ndarray], details: Any) -> str:
    digest = hashlib.sha256(json.dumps(details).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
