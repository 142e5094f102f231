"""`evaluate`: a stored policy's worth, in a simulator or on a log."""

from collections.abc import Mapping
from typing import Any

from natac.api.player import CONTROLLER, Playing, as_player
from natac.errors import NatacError
from natac.settings import flag_name


def evaluate(run: Playing, *, log: Any = None, **options: Any) -> dict[str, Any]:
    """Roll a run's policy out, or with `log` estimate its value from past decisions alone.

    Args:
        run: A run or its folder. In a simulator also "random", or your own controller: a function
            from an observation to an action, or its name as "module:function".
        options: In a simulator: env, env_kwargs, wrapper, episodes, seed, greedy, max_steps,
            video, track, and trust, which lets a run from elsewhere import the code that it names.
            On a log: seed, gamma, greedy, and the column roles, which default to the run's own.
    """
    if log is None:
        from natac.api.evaluate_env import OPTIONS, evaluate_in_simulator

        _check_options(options, OPTIONS, "needs --log")
        return evaluate_in_simulator(as_player(run), **options)
    from natac.api.evaluate_log import OPTIONS, evaluate_on_log

    _check_options(options, OPTIONS, "can't be used with --log")
    if (player := as_player(run)).config.get("kind") == CONTROLLER:
        raise NatacError("A controller plays only in a simulator: on a log, use natac score.")
    return evaluate_on_log(player, log, **options)


def _check_options(options: Mapping[str, Any], known: tuple[str, ...], problem: str) -> None:
    for name in options:
        if name not in known:
            from natac.api import evaluate_env, evaluate_log

            if name not in evaluate_env.OPTIONS + evaluate_log.OPTIONS:
                raise NatacError(f"evaluate has no {name}=: it takes {', '.join(known)}.")
            raise NatacError(f"{flag_name(name)} {problem}: see `natac eval --help`.")
