"""Flags that several commands share, and flags derived from settings."""

import ast
import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from natac.errors import NatacError
from natac.settings import Flag, Settings, flag_name

OVERWRITE: dict[str, Any] = {"action": "store_true", "help": "replace an existing run"}


def add_command(
    commands: Any, name: str, function: Callable[..., str], example: str
) -> ArgumentParser:
    """`function` takes the flags by name and returns what to print; its docstring is the help."""
    summary = function.__doc__
    parser = commands.add_parser(
        name, help=summary, description=summary, epilog=f"example:\n  {example}", add_help=False
    )
    parser.add_argument("-h", "--help", action="help", help=SUPPRESS)  # Its reader has found it.
    parser.usage = f"natac {name} [options]"
    parser.set_defaults(command=function)
    return parser


def add_operand(parser: ArgumentParser, name: str, help: str, **options: Any) -> None:
    metavar = options.pop("metavar", name.upper())
    parser.add_argument(name, metavar=metavar, help=help, **options)
    parser.usage = str(parser.usage).replace("[options]", f"{metavar} [options]")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def add_seed(parser: ArgumentParser, default: str = "0") -> None:
    parser.add_argument("--seed", help=f"seeds everything random (default {default})")


def add_trust(parser: ArgumentParser) -> None:
    meaning = "let a run from elsewhere import the code that it names"
    parser.add_argument("--trust", action="store_true", help=meaning)


def add_run_folder(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", help="run folder (default: a fresh one in runs/)")


def add_env_kwargs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--env-arg",
        dest="env_args",
        action="append",
        type=_keyword,
        metavar="NAME=VALUE",
        help="an argument for the environment; repeatable",
    )
    parser.add_argument(
        "--wrapper",
        action="append",
        metavar="NAME",
        help="module:Class or Class(size=4); repeatable",
    )


def with_env_kwargs(options: dict[str, Any]) -> dict[str, Any]:
    if "env_args" in options:
        pairs = options.pop("env_args")
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise NatacError(f"--env-arg gives {name!r} twice: keep one.")
        options["env_kwargs"] = dict(pairs)
    return options


def _keyword(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write {text!r} as NAME=VALUE")
    words = {"true": True, "false": False, "none": None}
    if value.lower() in words:
        return name, words[value.lower()]
    try:
        return name, json.loads(value)
    except json.JSONDecodeError:
        if value.startswith(("(", "[", "{")):
            with suppress(ValueError, SyntaxError, TypeError):
                return name, ast.literal_eval(value)
        return name, value


def add_settings(parser: ArgumentParser, algorithms: Mapping[str, type[Settings]]) -> None:
    """One flag per setting of any algorithm, with each algorithm's default in its help."""
    group = parser.add_argument_group("algorithm settings")
    flags: dict[str, Flag] = {}
    users: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for algo, cls in algorithms.items():
        flags = cls.flags() | flags
        for field in fields(cls):
            users[field.name][_as_typed(field.default)].append(algo)
    for name, by_default in users.items():
        defaults = "; ".join(
            f"default {value}" if len(algos) == len(algorithms) else f"{', '.join(algos)}: {value}"
            for value, algos in by_default.items()
        )
        text = f"{flags[name].help} ({defaults})".replace("%", "%%")  # argparse formats it.
        group.add_argument(flag_name(name), metavar="X", help=text)


def _as_typed(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return str(value)
