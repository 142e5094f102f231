"""The `natac` command. Heavy imports wait until a command runs, so `--help` is quick."""

import argparse
import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, NoReturn, TextIO

from natac.cli import compare, fit, share, train, use
from natac.errors import NatacError, NatacWarning

EXAMPLES = """examples:
  natac train CartPole-v1 --steps 100k
  natac fit visits.csv --episode patient --action dose --reward outcome"""


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A flag that was left out stays out, so the defaults live in the Python API alone.
        super().__init__(
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **options,
        )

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
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Pre-emption saves, like Ctrl-C.
    # Imports leave many objects that live to the end: searching them for cycles is wasted.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        options = vars(build_parser().parse_args(argv))
        with warnings.catch_warnings(), _results_only() as results:
            warnings.showwarning = _show_warning
            warnings.simplefilter("default", NatacWarning)
            results.write(options.pop("command")(**options))
    except NatacError as error:
        _tell(f"natac: {error}", *_last_note(error))
        return 2
    except KeyboardInterrupt as interrupt:
        _tell("natac: interrupted.", *_last_note(interrupt))
        return 130
    except BrokenPipeError:
        return 141
    return 0


@contextmanager
def _results_only() -> Iterator[TextIO]:
    """Yields the real stdout. Whatever else prints there, C code too, goes to stderr."""
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as results:
        os.dup2(2, 1)
        try:
            yield results
        finally:
            sys.stdout.flush()
            os.dup2(results.fileno(), 1)


def _last_note(error: BaseException) -> list[str]:
    """Where the run is, without the environment's traceback that Python callers get."""
    return [note for note in getattr(error, "__notes__", []) if not note.startswith("Traceback")]


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _tell(f"note: {message}")


def _tell(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
