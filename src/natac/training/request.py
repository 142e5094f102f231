"""What `train` was asked for, as the entries of a run's record."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from natac.online import defaults
from natac.online.budget import USUAL_STEPS
from natac.online.settings import ALGORITHMS
from natac.policies.actions import Actions
from natac.settings import COUNT, DURATION, one_of
from natac.simulators.recipe import EnvSource, Recipe
from natac.simulators.simulator import Simulator
from natac.training.first_policy import observations_of

KEEP = one_of("recent", "last", "best")


def settle(
    env: EnvSource, record: dict[str, Any], given: Collection[str]
) -> tuple[Simulator, dict[str, Any]]:
    """The simulator, and the record's settings with those not `given` suited to it."""
    chosen, steps = ALGORITHMS[record["algo"]](**record["settings"]), record["steps"] or USUAL_STEPS
    asked = chosen.envs if "envs" in given else None
    simulator = Simulator(env, recipe_of(env, record), asked, record["seed"])
    observations = observations_of(simulator, chosen)
    situation = defaults.Situation(
        steps,
        simulator.envs,
        simulator.steps_are_cheap,
        simulator.is_compiled,
        sees_pictures=bool(observations.pictures),
        inputs=observations.numbers,
        box_entries=Actions(simulator.action_space).continuous,
        has_start=bool(record.get("start")),
        given=given,
    )
    suited = asdict(defaults.suited(record["algo"], chosen, situation))
    return simulator, suited | {name: record["settings"][name] for name in given}


def read_budget(steps: Any, time: Any) -> dict[str, Any]:
    return {
        "steps": None if steps is None else COUNT.parse("steps", steps),
        "time": None if time is None else DURATION.parse("time", time),
    }


def read_keys(track: str | Sequence[str]) -> list[str]:
    given = ",".join([track] if isinstance(track, str) else track)
    return list(dict.fromkeys(filter(None, map(str.strip, given.split(",")))))


def facts_of(simulator: Simulator) -> dict[str, Any]:
    """For the report, which opens no environment."""
    return {"simulator": simulator.label, "solved_at": simulator.solved_at}


def recipe_of(env: EnvSource, record: dict[str, Any]) -> Recipe:
    return Recipe.of(env, record["env_kwargs"], record.get("wrappers"))


def made_with(env: EnvSource, network: Any, critic: Any) -> dict[str, Any]:
    """A run stores no code, so its record lists what must be passed again."""
    own = {"env": not isinstance(env, str), "network": network, "critic": critic}
    return {
        "env": env if isinstance(env, str) else None,
        "own": [name for name, given in own.items() if given],
    }
