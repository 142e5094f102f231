"""The `natac` command. Heavy imports wait until a command runs, so `--help` is quick."""

import argparse
import atexit
import errno
import gc
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, NoReturn, TextIO

from natac.cli import compare, fit, share, train, use
from natac.errors import NatacError, NatacWarning, printable, relay
from natac.interrupts import stopped_by

EXAMPLES = """examples:
  natac train CartPole-v1 --steps 100k
  natac fit visits.csv --episode patient --action dose --reward outcome"""


class Once(argparse.Action):
    """Stores a value. argparse's own would let a second one replace it in silence."""

    def __call__(self, parser: Any, given: Any, value: Any, flag: Any = None) -> None:
        if hasattr(given, self.dest):
            parser.error(f"{flag} takes one value, and is given twice")
        setattr(given, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A flag that was left out stays out, so the defaults live in the Python API alone.
        super().__init__(
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **options,
        )
        self.register("action", None, Once)

    def format_help(self) -> str:
        """Piped on Windows, stdout has no λ."""
        encoding = sys.stdout.encoding or "utf-8"
        return super().format_help().encode(encoding, "replace").decode(encoding)

    def error(self, message: str) -> NoReturn:
        raise NatacError(f"{message}: see `{self.prog} --help`.")


def build_parser() -> Parser:
    parser = Parser(
        prog="natac",
        description="Learn decision policies by natural actor-critic.",
        epilog=EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"natac {version('natac')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (train, fit, use, compare, share):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Imports leave many objects that live to the end: searching them for cycles is wasted.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        with stopped_by(signal.SIGINT), stopped_by(signal.SIGTERM):  # Pre-emption saves too.
            _run(vars(build_parser().parse_args(argv)))
    except NatacError as error:
        _tell(f"natac: {error}", *_last_note(error))
        return 2
    except KeyboardInterrupt as interrupt:
        _tell("natac: interrupted.", *_last_note(interrupt.__cause__ or interrupt))
        return 130
    except BrokenPipeError:
        return 141
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _tell(f"natac: Can't write ({error.strerror}): free some space.", *_last_note(error))
        return 2
    return 0


def _run(options: dict[str, Any]) -> None:
    command = options.pop("command")
    with warnings.catch_warnings(), _results_only() as results:
        warnings.showwarning = _show_warning
        warnings.simplefilter("default", NatacWarning)
        text = command(**options)
        # A table that goes to a file or a program keeps its cells as they are.
        if command is not use.act or results.isatty():
            text = "\n".join(map(printable, text.split("\n")))
        results.write(text)


@contextmanager
def _results_only() -> Iterator[TextIO]:
    """Yields the real stdout. Whatever else prints there, C code too, goes to stderr."""
    with os.fdopen(os.dup(1), "w", encoding="utf-8", newline="") as results:
        os.dup2(2, 1)
        try:
            yield results
        finally:
            with suppress(OSError):
                sys.stdout.flush()
            os.dup2(results.fileno(), 1)


def _last_note(error: BaseException) -> list[str]:
    """Where the run is, without the environment's traceback that Python callers get."""
    return [note for note in getattr(error, "__notes__", []) if not note.startswith("Traceback")]


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if category is NatacWarning:
        _tell(f"note: {message}")
    else:
        relay(message)


def _tell(*lines: str) -> None:
    with suppress(OSError):  # With stderr on a full disk, the exit status still tells.
        print(*map(printable, lines), sep="\n", file=sys.stderr)
