"""What `train` was asked for, as the entries of a run's record."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from gymnasium.spaces import Discrete

from natac.errors import NatacError
from natac.online import auto, defaults
from natac.online.budget import USUAL_STEPS
from natac.online.other_names import settings_for
from natac.online.settings import Online
from natac.policies.actions import Actions
from natac.settings import COUNT, DURATION, one_of
from natac.simulators.batch import Batch
from natac.simulators.exploration import EXPLORER_EVERY
from natac.simulators.hosts.processes import available_cores
from natac.simulators.recipe import EnvSource, Recipe
from natac.simulators.simulator import Simulator
from natac.simulators.step_time import step_seconds
from natac.simulators.watched import limited, patience
from natac.training.first_policy import first_policy, observations_of
from natac.training.start import inherited

KEEP = one_of("recent", "last", "best")


def settle(
    env: EnvSource,
    record: dict[str, Any],
    given: Mapping[str, Any],
    start: Any = None,
    read_log: "LogReader | None" = None,
) -> tuple[Simulator, dict[str, Any]]:
    """The simulator; and the record's `algo` and `settings`, with all that was not `given` suited
    to it. `start` is the run to begin from."""

    def settings_of(algo: str) -> tuple[Online, dict[str, Any]]:
        fixed = {**inherited(start, algo), **given} if start else dict(given)
        return settings_for(algo, fixed), fixed

    is_auto, algo = record["algo"] == auto.AUTO, record["algo"]
    if record.get("bounds") and not (is_auto or algo in auto.LEARNERS):
        raise NatacError(f"Bounds work with {' and '.join(auto.LEARNERS)}: leave out --algo.")
    if read_log and not (is_auto or algo == "nac-replay"):
        raise NatacError(
            f"--log is for nac-replay, and {algo} learns from fresh steps: leave out --algo."
        )
    if is_auto:
        has_modules = bool({"network", "critic"} & {*record.get("own", ())})
        algo = (
            "nac-replay"
            if read_log
            else auto.named_by(given, start and start.config["algo"], has_modules)
        )
    settings, fixed = settings_of(algo or "nac")
    asked = settings.envs if "envs" in given else None
    simulator = Simulator(env, recipe_of(env, record), asked, record["seed"])
    in_time = _steps_in_time(simulator, record.get("time")) if is_auto and algo != "nac" else None
    situation = defaults.Situation(
        min(filter(None, (record["steps"], in_time)), default=USUAL_STEPS),
        simulator.envs,
        simulator.steps_are_cheap,
        simulator.is_compiled,
        sees_pictures=bool(observations_of(simulator, settings).pictures),
        has_box_actions=Actions(simulator.action_space).continuous > 0,
        has_finite_states=isinstance(simulator.observation_space, Discrete),
        ends_on_time=bool(in_time and in_time < (record["steps"] or math.inf)),
        has_start=bool(start),
        has_bounds=bool(record.get("bounds")),
        logged_steps=read_log(simulator, settings) if read_log else 0,
        given=fixed,
    )
    if not algo:
        settings, fixed = settings_of(algo := auto.learner_for(situation))
    paced = auto.replay_pace(situation) if is_auto and settings.replays else {}
    suited = asdict(defaults.suited(algo, settings, situation)) | paced
    suited |= {x: vars(settings)[x] for x in fixed}
    if agents := len(simulator.agents):  # Each agent of each copy has a column in the batch.
        suited["envs"] = agents * (
            simulator.envs or max(-(-suited["envs"] // agents), EXPLORER_EVERY)
        )
    return simulator, {"algo": algo, "settings": suited}


class LogReader:
    """A log is read once the simulator's spaces are known, and its size then sets the pace."""

    def __init__(
        self, log: Any, columns: dict[str, Any], record: dict[str, Any], network: Any
    ) -> None:
        self._log, self._columns, self._record, self._network = log, columns, record, network
        self.steps: Batch | None = None

    def __call__(self, simulator: Simulator, settings: Online) -> int:
        from natac.training.logged import logged_steps  # It loads Polars.

        record, policy = self._record, first_policy(simulator, settings, self._network, 0)
        priced = [name for name, *_ in record["bounds"]]
        self.steps = logged_steps(
            self._log, self._columns, policy, record["track"], priced, record["seed"]
        )
        return len(self.steps.rewards)


def _steps_in_time(simulator: Simulator, seconds: float | None) -> int | None:
    """If sampling had half of the cores."""
    if not seconds or simulator.steps_are_cheap:
        return None
    with simulator.recipe.open_another() as env, limited(patience(seconds)):
        each = step_seconds(env)
    return math.ceil(seconds * max(available_cores() / 2, 1) / each)


def read_budget(steps: Any, time: Any) -> dict[str, Any]:
    return {
        "steps": None if steps is None else COUNT.parse("steps", steps),
        "time": None if time is None else DURATION.parse("time", time),
    }


def facts_of(simulator: Simulator) -> dict[str, Any]:
    """For the report, which opens no environment."""
    return {
        "simulator": simulator.label,
        "solved_at": simulator.solved_at,
        "agents": len(simulator.agents),
    }


def recipe_of(env: EnvSource, record: dict[str, Any]) -> Recipe:
    return Recipe.of(env, record["env_kwargs"], record.get("wrappers"))


def made_with(env: EnvSource, network: Any, critic: Any) -> dict[str, Any]:
    """A run stores no code, so its record lists what must be passed again."""
    own = {"env": not isinstance(env, str), "network": network, "critic": critic}
    return {
        "env": env if isinstance(env, str) else None,
        "own": [name for name, given in own.items() if given],
    }
