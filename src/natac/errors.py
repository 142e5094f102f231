"""How natac tells its user that something is wrong."""

import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


class NatacError(Exception):
    """A problem that the user can cure. The message names the cause and the cure."""


class SimulatorError(NatacError):
    """The environment raised, died or returned something unusable."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        if trace:
            self.add_note(trace)


class NatacWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""


def warn(message: str) -> None:
    notes = _notes.get()
    if notes is not None and message not in notes:
        notes.append(message)
    warnings.warn(message, NatacWarning, stacklevel=2)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Yields a list that gets each warning once, whatever the user's filters show."""
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NatacError(
            f"This needs the '{extra}' extra ({error}): "
            f"run `pip install '.[{extra}]'` in natac's folder."
        ) from error
