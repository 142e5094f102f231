"""Whoever plays in a simulator: a stored run, the user's own controller, or random play."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from natac.api.run import Run, load
from natac.runs.folder import PathLike

Playing = Run | PathLike | Callable[..., Any]
RANDOM, CONTROLLER = "random", "controller"
"""The second is the `kind` of both, in place of a run's."""


def as_player(given: Playing, network: Callable[..., Any] | None = None) -> Run:
    """A controller is a run with an empty record. A folder of the same name comes first."""
    is_name = isinstance(given, str) and bool(re.fullmatch(rf"{RANDOM}|[\w.]+:[\w.]+", given))
    if not callable(given) and (not is_name or Path(str(given)).exists()):
        return given if isinstance(given, Run) else load(given, network=network)
    from natac.policies.controller import Controller, RandomPlay  # They load Gymnasium.
    from natac.simulators.environment import blame_simulator
    from natac.simulators.names import find_controller

    record = {"kind": CONTROLLER, "algo": None, "seed": 0}
    if given == RANDOM:
        return Run(Path(RANDOM), RandomPlay(), record)
    own = given if callable(given) else find_controller(str(given))
    name = str(given) if is_name else "your controller"
    return Run(Path(name), Controller(own, partial(blame_simulator, CONTROLLER)), record)
