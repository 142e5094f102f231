"""Which code a run may name. A run's own word counts for nothing, since anyone can write one.

Each name that the user gives to `train` leaves a mark in their own state folder. A stored name
is imported only if it has one, or if Gymnasium has it registered already.
"""

import hashlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from natac.errors import NatacError
from natac.runs.env_kwargs import to_json
from natac.simulators.names import registered


def remember(env: Any, kwargs: Mapping[str, Any], wrappers: Sequence[str]) -> None:
    with suppress(OSError):  # Without a home to write in, the run needs --trust.
        for _, mark in _marks(env, kwargs, wrappers):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def check(run: Path, env: Any, kwargs: Mapping[str, Any], wrappers: Sequence[str]) -> None:
    """The arguments are what is about to be taken from the run."""
    env = None if isinstance(env, str) and _is_registered(env) else env
    if names := [name for name, mark in _marks(env, kwargs, wrappers) if not mark.exists()]:
        raise NatacError(
            f"{run} would run the code of {', '.join(map(repr, names))} with its own arguments, "
            "and you have not trained with those here: read its run.json, and add --trust if you "
            "trust it."
        )


def _is_registered(env: str) -> bool:
    """So that making it imports nothing by its name."""
    module, _, name = env.rpartition(":")
    return bool(registered(name)) and (not module or module in sys.modules)


def _marks(
    env: Any, kwargs: Mapping[str, Any], wrappers: Sequence[str]
) -> Iterator[tuple[str, Path]]:
    calls = [(name, "wrapper") for name in wrappers]
    if isinstance(env, str) and ":" in env:
        calls.insert(0, (env, to_json(dict(kwargs))))
    folder = platformdirs.user_state_path("natac") / "trusted"
    for call in calls:
        yield (
            call[0],
            folder / hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest(),
        )
