"""How natac tells its user that something is wrong."""

import importlib
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


class NatacError(Exception):
    """A problem that the user can cure. The message names the cause and the cure."""

    def __str__(self) -> str:
        return printable(super().__str__())


class SimulatorError(NatacError):
    """The environment raised, died or returned something unusable."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        if trace:
            self.add_note(trace)


class NatacWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""


def printable(text: str) -> str:
    """One line that can't steer a terminal, whatever a log or an environment put in it."""
    return _CONTROLS.sub(lambda x: " " if x[0] in "\t\n" else ascii(x[0])[1:-1], text)


def typed(flag: str, value: object) -> str:
    """A flag or a command with its value, safe to paste into a shell."""
    text = shlex.quote(str(value))
    if not str(value).startswith("-"):
        return f"{flag} {text}"
    return f"{flag}={text}" if flag.startswith("-") else f"{flag} -- {text}"


def warn(message: str) -> None:
    message = printable(message)
    notes = _notes.get()
    if notes is not None and message not in notes:
        notes.append(message)
    warnings.warn(message, NatacWarning, stacklevel=2)


def relay(message: Warning | str) -> None:
    """Another library's warning as a note, without the colours that Gymnasium gives its own."""
    warn(re.sub(r"\x1b\[\d+m(WARN: )?", "", str(message)))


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
