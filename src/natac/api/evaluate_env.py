"""Rolling a stored policy out in a simulator."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from natac.api.player import CONTROLLER
from natac.api.run import Run, check_stored
from natac.errors import NatacError
from natac.reports.video import check_renders, recording
from natac.runs.folder import PathLike
from natac.settings import COUNT, SEED
from natac.simulators import evaluation
from natac.simulators.evaluation import Trial
from natac.simulators.recipe import EnvSource, Recipe, Wrappers
from natac.simulators.summary import random_return, summary
from natac.simulators.tracking import read_keys
from natac.training.bounds import bounds_of, verdicts


def evaluate_in_simulator(
    run: Run,
    env: EnvSource | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrapper: Wrappers = None,
    episodes: int = evaluation.EPISODES,
    seed: int | None = None,
    greedy: bool | None = None,
    max_steps: int | None = None,
    video: PathLike | None = None,
    track: str | Sequence[str] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    episodes = COUNT.parse("episodes", episodes)
    seed = SEED.parse("seed", run.config["seed"] if seed is None else seed)
    max_steps = None if max_steps is None else COUNT.parse("max_steps", max_steps)
    bounds, keys = (
        bounds_of(run.config),
        read_keys(run.config.get("track", ()) if track is None else track),
    )
    keys += [x.name for x in bounds]
    own_env = run.config.get("env")
    if env is None and run.config.get("kind") == CONTROLLER:
        raise NatacError("A controller needs a simulator to play in: give --env (env= in Python).")
    if env is None and own_env is None:
        raise NatacError(
            f"{run.path} names no environment, having come from a log or your own factory: "
            "give --env (env= in Python), or --log."
        )
    source = own_env if env is None else env
    own = run.config if isinstance(source, str) and source == own_env else {}
    kwargs = {**own.get("env_kwargs", {}), **(env_kwargs or {})}
    wrappers = run.config.get("wrappers") if wrapper is None else wrapper
    if not trust:
        check_stored(
            run.path, run.config, env is None or bool(own.get("env_kwargs")), wrapper is None
        )
    if video is not None and isinstance(source, str):
        with Recipe.of(source, kwargs, wrappers).open() as unrendered:
            check_renders(unrendered)
        kwargs["render_mode"] = "rgb_array"

    recipe = Recipe.of(source, kwargs, wrappers).seeded(seed)
    with recipe.open() as simulator, run.policy.in_simulator(simulator) as policy:
        trial = Trial(range(episodes), greedy, max_steps, tuple(dict.fromkeys(keys)))
        with ExitStack() as stack:
            watch = stack.enter_context(recording(simulator, Path(video))) if video else None
            first = evaluation.play(
                simulator, policy, greedy, seed, [0], max_steps, watch, trial.track
            )
            scores = list(first)
        play = partial(evaluation.play_trial, simulator, policy, seed)
        scores += play(trial._replace(episodes=trial.episodes[1:]))
        at_random, cap = random_return(play, trial), evaluation.step_cap(simulator, max_steps)
    evaluation.warn_if_capped(sum(score.capped for score in scores), episodes, cap)
    result = summary(scores, trial.track) | {"random_return": at_random, "episodes": episodes}
    return result | ({"bounds": verdicts(bounds, scores, trial.track)} if bounds else {})
