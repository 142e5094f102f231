"""Rolling a stored policy out in a simulator."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from natac.api.run import Run, check_stored
from natac.errors import NatacError
from natac.reports.video import check_renders, recording
from natac.runs.folder import PathLike
from natac.settings import COUNT, SEED
from natac.simulators import evaluation
from natac.simulators.recipe import EnvSource, Recipe, Wrappers

OPTIONS: tuple[str, ...] = (
    "env",
    "env_kwargs",
    "wrapper",
    "episodes",
    "seed",
    "greedy",
    "max_steps",
    "video",
    "trust",
)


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
    trust: bool = False,
) -> dict[str, Any]:
    episodes = COUNT.parse("episodes", episodes)
    seed = SEED.parse("seed", run.config["seed"] if seed is None else seed)
    max_steps = None if max_steps is None else COUNT.parse("max_steps", max_steps)
    own_env = run.config.get("env")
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
        play = partial(evaluation.play, simulator, policy, greedy)
        with ExitStack() as stack:
            watch = stack.enter_context(recording(simulator, Path(video))) if video else None
            scores = list(play(seed, [0], max_steps, watch))
        scores += play(seed, range(1, episodes), max_steps)
        cap = evaluation.step_cap(simulator, max_steps)
    evaluation.warn_if_capped(sum(score.capped for score in scores), episodes, cap)
    returns = np.array([score.total for score in scores])
    return {
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "episodes": episodes,
    }
