"""`train` and `resume`: check what was asked, and hand it to a `Training`."""

import signal
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from natac.api.first_policy import sees_pictures
from natac.api.run import Run, load
from natac.api.training import Callback, Training
from natac.errors import NatacError, collecting_notes, import_extra, warn
from natac.interrupts import stopped_by
from natac.online import defaults
from natac.online.other_names import settings_for
from natac.online.settings import ALGORITHMS, as_trained
from natac.runs import folder
from natac.runs.env_kwargs import from_json, to_json
from natac.runs.folder import PathLike
from natac.settings import COUNT, SEED, flag_name
from natac.simulators.hosts.cluster import connect
from natac.simulators.recipe import EnvSource, Recipe, Wrappers, wrapper_names
from natac.simulators.simulator import Simulator


@stopped_by(signal.SIGINT)
def train(
    env: EnvSource,
    *,
    algo: str = "nac",
    steps: int | float | str = 1_000_000,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    wrapper: Wrappers = None,
    network: Callable[..., Any] | None = None,
    critic: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    **settings: Any,
) -> Run:
    """Learn a policy from a simulator.

    Args:
        env: An id, module:name, a simulator, or a function that makes one. A simulator is a
            `gymnasium.Env`, a `VectorEnv` or a gymnax environment.
        wrapper: "module:Class" or the class, or a list of them, innermost first.
        workers: Processes that step environments; one per core by default. The policy is the
            same whatever this is.
        ray: The address of a Ray cluster for the workers to run on.
        network, critic: Functions of (shape, outputs, key) that build your own Equinox modules.
        callback: Called with each update's metrics. Returning False stops the run.
        settings: The algorithm's settings, such as gamma=0.95 or drop=3.
    """
    began = time.perf_counter()
    chosen = asdict(settings_for(algo, settings))
    record = {
        "kind": "train",
        "algo": algo,
        **_made_with(env, network, critic),
        "env_kwargs": from_json(to_json(dict(env_kwargs or {}))),
        "wrappers": wrapper_names(wrapper),
        "steps": COUNT.parse("steps", steps),
        "seed": SEED.parse("seed", seed),
        "settings": chosen,
        "tensorboard": tensorboard,
    }
    if tensorboard:
        import_extra("tensorboardX", "tensorboard")
    with collecting_notes() as notes, connect(ray) if ray else nullcontext() as cluster:
        simulator, record["settings"] = settle(env, record, given=settings)
        training = Training(record, simulator, workers, cluster, network, critic, callback, began)
        with folder.new_run(out, record["env"] or "train", overwrite, record) as path:
            return training.run(path, notes)


@stopped_by(signal.SIGINT)
def resume(
    run: PathLike,
    *,
    steps: int | float | str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    env: EnvSource | None = None,
    network: Callable[..., Any] | None = None,
    critic: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Run:
    """Carry on from the last checkpoint, to the run's own total or to a larger `steps`."""
    if settings:
        raise NatacError(
            f"A run keeps its settings, so resume takes no {flag_name(next(iter(settings)))}: "
            "leave it out, or train a new run."
        )
    began, path = time.perf_counter(), Path(run)
    if folder.read_record(path)["kind"] != "train":
        raise NatacError(f"{path} came from natac fit, which has nothing to resume: fit again.")
    with folder.locked(path), folder.moving_in(path), collecting_notes() as notes:
        record = folder.read_record(path)
        if (draft := path / folder.DRAFT).exists():
            warn(f"This is the old run. `natac resume {draft}` carries on with its replacement.")
        total = record["steps"] if steps is None else COUNT.parse("steps", steps)
        if total < record["steps"]:
            raise NatacError(f"--steps is the new total: give at least {record['steps']:,}.")
        if record.get("result") and record["result"]["steps"] >= total:
            return load(path, network=network)
        for name, given in {"env": env, "network": network, "critic": critic}.items():
            if name in record["own"] and given is None:
                raise NatacError(
                    f"{path} was trained with your own {name}: "
                    f"pass it again in Python, as natac.resume(run, {name}=...)."
                )
        source = record["env"] if env is None else env
        if (source if isinstance(source, str) else None) != record["env"]:
            warn(
                f"The run began in {record['env'] or 'your own environment'}, and goes on in "
                f"{env if isinstance(env, str) else 'your own environment'}."
            )
        record["settings"] = as_trained(record["algo"], record["settings"])
        record |= {"steps": total, **_made_with(source, network, critic)}
        with connect(ray) if ray else nullcontext() as cluster:
            recipe, envs = _recipe(source, record), record["settings"]["envs"]
            simulator = Simulator(source, recipe, envs, record["seed"])
            training = Training(
                record, simulator, workers, cluster, network, critic, callback, began
            )
            return training.run(path, notes)


def settle(
    env: EnvSource, record: dict[str, Any], given: Collection[str]
) -> tuple[Simulator, dict[str, Any]]:
    """The simulator, and the record's settings with those not `given` suited to it."""
    chosen, steps = ALGORITHMS[record["algo"]](**record["settings"]), record["steps"]
    asked = chosen.envs if "envs" in given else None
    wish = defaults.copies_for_a_batch(chosen)
    simulator = Simulator(env, _recipe(env, record), asked, record["seed"], wish)
    sees = sees_pictures(simulator, chosen, {"network", "critic"} & set(record.get("own", ())))
    situation = defaults.Situation(
        steps, simulator.envs, simulator.in_batches, sees, "batch_size" in given
    )
    suited = asdict(defaults.suited(chosen, situation))
    return simulator, suited | {name: record["settings"][name] for name in given}


def _recipe(env: EnvSource, record: dict[str, Any]) -> Recipe:
    return Recipe.of(env, record["env_kwargs"], record.get("wrappers"))


def _made_with(env: EnvSource, network: Any, critic: Any) -> dict[str, Any]:
    """A run stores no code, so its record lists what must be passed again."""
    own = {"env": not isinstance(env, str), "network": network, "critic": critic}
    return {
        "env": env if isinstance(env, str) else None,
        "own": [name for name, given in own.items() if given],
    }
