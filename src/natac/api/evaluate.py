"""`evaluate`: a stored policy's worth, in a simulator or on a log."""

from collections.abc import Mapping
from typing import Any

from natac.api.arguments import DecimalMark, Names, Pairs, given
from natac.api.player import CONTROLLER, Playing, as_player
from natac.api.run import Run
from natac.errors import NatacError
from natac.runs.folder import PathLike
from natac.settings import flag_name
from natac.simulators.recipe import EnvSource, Wrappers

IN_A_SIMULATOR = {
    "env",
    "env_kwargs",
    "wrapper",
    "episodes",
    "max_steps",
    "video",
    "track",
    "trust",
}
IN_BOTH = {"seed", "greedy"}


def evaluate(
    run: Playing,
    *,
    seed: int | None = None,
    greedy: bool | None = None,
    env: EnvSource | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrapper: Wrappers = None,
    episodes: int | str | None = None,
    max_steps: int | str | None = None,
    video: PathLike | None = None,
    track: Names | None = None,
    trust: bool | None = None,
    log: Any = None,
    gamma: float | None = None,
    against: Run | PathLike | None = None,
    action: Names | None = None,
    reward: str | None = None,
    episode: str | None = None,
    step: str | None = None,
    one_step: bool | None = None,
    continuing: bool | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    quantity: Names | None = None,
    ignore: Names | None = None,
    amount: bool | None = None,
    minimize: bool | None = None,
    outcomes: Names | None = None,
    cost: Pairs | None = None,
    propensity: str | None = None,
    randomised: bool | None = None,
    adjust: Names | None = None,
    unit: str | None = None,
    by: str | None = None,
    weight: str | None = None,
    count: str | None = None,
    incomplete: bool | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: str | None = None,
) -> dict[str, Any]:
    """Roll a run's policy out, or with `log` estimate its value from past decisions alone.

    Args:
        run: A run or its folder. In a simulator also "random", or your own controller: a function
            from an observation to an action, or its name as "module:function".
        greedy: Take the likeliest action, or with False sample. By default, as it was scored.
        env, env_kwargs, wrapper: As for `train`. They default to the run's own.
        episodes, max_steps: How many to play, 20 by default, and where each is cut.
        video: An .mp4 or .gif file for the first episode.
        track: Entries of `info` to report.
        trust: Let a run from elsewhere import the code that it names.
        log: Decisions that the policy has not learned from. The arguments after it are as for
            `fit`, and default to the run's own.

    Returns:
        From a simulator, `return_mean` and each episode's `returns`. On a log, the `verdict`, the
        `gain` and the other figures that `fit` gives.
    """
    arguments = dict(locals())
    options = given(arguments, [x for x in arguments if x not in ("run", "log")])
    if log is None:
        from natac.api.evaluate_env import evaluate_in_simulator

        _refuse(options.keys() - IN_A_SIMULATOR - IN_BOTH, "needs --log")
        return evaluate_in_simulator(as_player(run), **options)
    from natac.api.evaluate_log import evaluate_on_log

    _refuse(options.keys() & IN_A_SIMULATOR, "can't be used with --log")
    if (player := as_player(run)).config.get("kind") == CONTROLLER:
        raise NatacError("A controller plays only in a simulator: on a log, use natac score.")
    return evaluate_on_log(player, log, **options)


def _refuse(names: set[str], problem: str) -> None:
    if names:
        raise NatacError(f"{flag_name(min(names))} {problem}: see `natac eval --help`.")
