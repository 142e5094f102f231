"""`train` and `resume`: check what was asked, and hand it to a `Training`."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from natac.api.run import Run, load
from natac.api.training import Callback, Training
from natac.errors import NatacError, import_extra
from natac.online.cluster import connect
from natac.online.settings import ALGORITHMS
from natac.online.simulator import EnvSource
from natac.runs import folder
from natac.runs.folder import PathLike
from natac.settings import COUNT, SEED, choose_settings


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
    network: Callable[..., Any] | None = None,
    critic: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    **settings: Any,
) -> Run:
    """Learn a policy from a simulator.

    Args:
        env: An id for `gymnasium.make`, or a function that makes the environment.
        workers: Processes that step environments; one per core by default. The policy is the
            same whatever this is.
        ray: The address of a Ray cluster for the workers to run on.
        network, critic: Functions of (shape, outputs, key) that build your own Equinox modules.
        callback: Called with each update's metrics. Returning False stops the run.
        settings: The algorithm's settings, such as gamma=0.95 or drop=3.
    """
    began = time.perf_counter()
    chosen = choose_settings(ALGORITHMS, algo, settings)
    own = {"env": not isinstance(env, str), "network": network, "critic": critic}
    record = {
        "kind": "train",
        "algo": algo,
        "env": env if isinstance(env, str) else None,
        "env_kwargs": _storable(env_kwargs or {}),
        "own": [name for name, given in own.items() if given],
        "steps": COUNT.parse("steps", steps),
        "seed": SEED.parse("seed", seed),
        "settings": asdict(chosen),
        "tensorboard": tensorboard,
    }
    if tensorboard:
        import_extra("tensorboardX", "tensorboard")
    with connect(ray) if ray else nullcontext() as cluster:
        training = Training(record, env, workers, cluster, network, critic, callback, began)
        with folder.new_run(out, record["env"] or "train", overwrite, record) as path:
            return training.run(path)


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
) -> Run:
    """Carry on from the last checkpoint, to the run's own total or to a larger `steps`."""
    began, path = time.perf_counter(), Path(run)
    if folder.read_record(path)["kind"] != "train":
        raise NatacError(f"{path} came from natac fit, which has nothing to resume: fit again.")
    with folder.locked(path):
        record = folder.read_record(path)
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
        record["steps"] = total
        source = env or record["env"]
        with connect(ray) if ray else nullcontext() as cluster:
            training = Training(record, source, workers, cluster, network, critic, callback, began)
            return training.run(path)


def _storable(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(dict(kwargs)))
    except TypeError as error:
        raise NatacError(
            f"env_kwargs are stored as JSON ({error}): pass a factory that supplies them instead."
        ) from error
