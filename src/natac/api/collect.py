"""`collect`: play episodes in a simulator, and write them as a log."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import polars as pl
from gymnasium.spaces import Discrete

from natac.api.player import RANDOM, Playing, as_player
from natac.api.run import check_stored
from natac.errors import NatacError
from natac.logs.write import check_format, write_table
from natac.policies.actions import Actions
from natac.policies.controller import RandomPlay
from natac.runs.files import replacing
from natac.runs.folder import PathLike
from natac.settings import COUNT, FRACTION, NON_NEGATIVE, SEED
from natac.simulators import evaluation
from natac.simulators.recipe import EnvSource, Recipe, Wrappers
from natac.simulators.recorders import ChoiceRecorder, EntryRecorder
from natac.simulators.team import Team


def collect(
    env: EnvSource,
    *,
    episodes: int,
    out: PathLike,
    policy: Playing | None = None,
    epsilon: float = 0.0,
    noise: float = 0.0,
    greedy: bool | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrapper: Wrappers = None,
    overwrite: bool = False,
    trust: bool = False,
) -> dict[str, Any]:
    """Write a log of random play, of a run's policy, or of your own controller.

    One Discrete action is logged with its propensity. Any other gets a column for each entry.

    Args:
        policy: A run or its folder; or a function from an observation to an action, or its name
            as "module:function".
        noise: The standard deviation of normal noise on a policy's Box actions, in half-ranges.
        epsilon: How often to take a random open action in place of the policy's.
        greedy: By default the policy acts as it was scored.
        trust: Let a run from elsewhere supply its wrappers and arguments.

    The other arguments are as for `train`.
    """
    episodes, seed = COUNT.parse("episodes", episodes), SEED.parse("seed", seed)
    epsilon, path = FRACTION.parse("epsilon", epsilon), Path(out)
    max_steps = None if max_steps is None else COUNT.parse("max_steps", max_steps)
    check_format(path)
    if path.exists() and not overwrite:
        raise NatacError(f"{path} exists: choose another --out, or --overwrite.")
    noise, given = NON_NEGATIVE.parse("noise", noise), as_player(policy or RANDOM)
    run = None if isinstance(given.policy, RandomPlay) else given
    if noise and not run:
        raise NatacError("Random play needs no noise: give --policy, or no --noise.")
    if greedy and not run:
        raise NatacError("Random play has no likeliest action: give --policy, or no --greedy.")
    stored = run.config["env_kwargs"] if run and env == run.config.get("env") else {}
    if run and not trust:
        check_stored(run.path, run.config, bool(stored), wrapper is None)
    env_kwargs = {**stored, **(env_kwargs or {})}
    if run and wrapper is None:
        wrapper = run.config.get("wrappers")

    with Recipe.of(env, env_kwargs, wrapper).seeded(seed).open() as simulator:
        space = simulator.action_space
        if isinstance(simulator, Team):
            raise NatacError("A log is of one agent, and this is a team: use natac eval or train.")
        if noise and not Actions(space).continuous:
            raise NatacError("--noise is for Box actions: for choices, give --epsilon.")
        kind = ChoiceRecorder if isinstance(space, Discrete) else EntryRecorder
        cap = evaluation.step_cap(simulator, max_steps)
        with run.policy.in_simulator(simulator) if run else nullcontext() as player:
            recorder = kind(simulator, player, greedy, epsilon, noise, cap)
            frame = pl.concat(recorder.play(episodes, seed))
    evaluation.warn_if_capped(recorder.capped, episodes, cap)
    with replacing(path) as partial:
        try:
            write_table(frame, partial)
        except pl.exceptions.ComputeError as error:  # How its Parquet writer reports a full disk.
            raise OSError(str(error)) from error
    return {
        "log": str(path),
        "episodes": episodes,
        "rows": frame["reward"].count(),
        "return_mean": float(frame["reward"].sum()) / episodes,
    }
