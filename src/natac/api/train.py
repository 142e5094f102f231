"""`train` and `resume`: check what was asked, and hand it to a `Training`."""

import signal
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from time import perf_counter
from typing import Any

from natac.api.first_policy import sees_pictures
from natac.api.run import Run, load
from natac.api.start import inherited
from natac.api.training import Callback, Training
from natac.errors import NatacError, collecting_notes, import_extra, warn
from natac.interrupts import stopped_by
from natac.online import defaults
from natac.online.budget import USUAL_STEPS
from natac.online.other_names import settings_for
from natac.online.settings import ALGORITHMS, as_trained
from natac.reports.notebook import showing_progress
from natac.runs import folder
from natac.runs.env_kwargs import from_json, to_json
from natac.runs.folder import PathLike
from natac.settings import COUNT, DURATION, SEED, flag_name, one_of
from natac.simulators.evaluation import EPISODES
from natac.simulators.hosts.cluster import connect
from natac.simulators.recipe import EnvSource, Recipe, Wrappers, wrapper_names
from natac.simulators.simulator import Simulator


@stopped_by(signal.SIGINT)
@showing_progress()
def train(
    env: EnvSource,
    *,
    algo: str | None = None,
    steps: int | float | str | None = None,
    time: float | str | timedelta | None = None,
    start: Run | PathLike | None = None,
    keep: str = "last",
    eval_episodes: int | str = EPISODES,
    max_steps: int | str | None = None,
    track: str | Sequence[str] = (),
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
        algo: "nac" by default, or that of a trained `start`.
        steps, time: The run ends at the first of them, such as "200k" or "10m". With neither, it
            takes 1M steps.
        start: A run of `train` or `fit`, whose policy to begin from.
        keep: "best" saves the best policy of periodic checks, in place of the "last".
        eval_episodes, max_steps: The episodes that score the result, and where each is cut.
        track: Entries of an episode's last `info` to add to the metrics, such as "is_success".
        wrapper: "module:Class" or the class, or a list of them, innermost first.
        workers: Processes that step environments; one per core by default. The policy is the
            same whatever this is.
        ray: The address of a Ray cluster for the workers to run on.
        network, critic: Functions of (shape, outputs, key) that build your own Equinox modules.
        callback: Called with each update's metrics. Returning False stops the run.
        settings: The algorithm's settings, such as gamma=0.95 or drop=3.
    """
    began = perf_counter()
    began_from = _opened(start, network)
    is_trained = began_from and began_from.config["kind"] == "train"
    algo = algo or (began_from.config["algo"] if began_from and is_trained else "nac")
    settings = {**inherited(began_from, algo), **settings} if began_from else settings
    chosen = asdict(settings_for(algo, settings))
    record = {
        "kind": "train",
        "algo": algo,
        **_made_with(env, network, critic),
        "env_kwargs": from_json(to_json(dict(env_kwargs or {}))),
        "wrappers": wrapper_names(wrapper),
        **_budget(USUAL_STEPS if steps is None and time is None else steps, time),
        "start": began_from and str(began_from.path),
        "keep": one_of("last", "best").parse("keep", keep),
        "eval_episodes": COUNT.parse("eval_episodes", eval_episodes),
        "max_steps": None if max_steps is None else COUNT.parse("max_steps", max_steps),
        "track": _keys(track),
        "seed": SEED.parse("seed", seed),
        "settings": chosen,
        "tensorboard": tensorboard,
    }
    if tensorboard:
        import_extra("tensorboardX", "tensorboard")
    with collecting_notes() as notes, connect(ray) if ray else nullcontext() as cluster:
        simulator, record["settings"] = settle(env, record, given=settings)
        record |= _facts(simulator)
        training = Training(
            record, simulator, workers, cluster, network, critic, callback, began, began_from
        )
        with folder.new_run(out, record["env"] or "train", overwrite, record) as path:
            return training.run(path, notes)


@stopped_by(signal.SIGINT)
@showing_progress()
def resume(
    run: PathLike,
    *,
    steps: int | float | str | None = None,
    time: float | str | timedelta | None = None,
    workers: int | None = None,
    ray: str | None = None,
    env: EnvSource | None = None,
    network: Callable[..., Any] | None = None,
    critic: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Run:
    """Carry on from the last checkpoint, to the run's own end, or to a new total of either kind."""
    if settings:
        raise NatacError(
            f"A run keeps its settings, so resume takes no {flag_name(next(iter(settings)))}: "
            "leave it out, or train a new run."
        )
    began, path = perf_counter(), Path(run)
    if folder.read_record(path)["kind"] != "train":
        raise NatacError(f"{path} came from natac fit, which has nothing to resume: fit again.")
    with folder.locked(path), folder.moving_in(path), collecting_notes() as notes:
        record = folder.read_record(path)
        if (draft := path / folder.DRAFT).exists():
            warn(f"This is the old run. `natac resume {draft}` carries on with its replacement.")
        if steps is not None or time is not None:
            asked = _budget(steps, time)
            for name, total in asked.items():
                if total and record[name] and total < record[name]:
                    raise NatacError(f"--{name} is the new total: give at least {record[name]:,}.")
            unchanged = asked == {name: record[name] for name in asked}
            record |= asked | {"finished": record.get("finished") and unchanged}
        result, total = record.get("result"), record["steps"]
        if result and (record.get("finished") or (total and result["steps"] >= total)):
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
        record |= _made_with(source, network, critic)
        not_begun = not (path / folder.CHECKPOINT).exists()
        start = _opened(record["start"], network) if not_begun else None
        with connect(ray) if ray else nullcontext() as cluster:
            recipe, envs = _recipe(source, record), record["settings"]["envs"]
            simulator = Simulator(source, recipe, envs, record["seed"])
            record |= _facts(simulator)
            training = Training(
                record, simulator, workers, cluster, network, critic, callback, began, start
            )
            return training.run(path, notes)


def settle(
    env: EnvSource, record: dict[str, Any], given: Collection[str]
) -> tuple[Simulator, dict[str, Any]]:
    """The simulator, and the record's settings with those not `given` suited to it."""
    chosen, steps = ALGORITHMS[record["algo"]](**record["settings"]), record["steps"] or USUAL_STEPS
    asked = chosen.envs if "envs" in given else None
    simulator = Simulator(env, _recipe(env, record), asked, record["seed"])
    sees = sees_pictures(simulator, chosen, {"network", "critic"} & set(record.get("own", ())))
    situation = defaults.Situation(
        steps,
        simulator.envs,
        simulator.in_batches,
        simulator.is_compiled,
        sees_pictures=sees,
        batch_is_given="batch_size" in given,
        has_start=bool(record.get("start")),
    )
    suited = asdict(defaults.suited(chosen, situation))
    return simulator, suited | {name: record["settings"][name] for name in given}


def _opened(start: Run | PathLike | None, network: Any) -> Run | None:
    return start if start is None or isinstance(start, Run) else load(start, network=network)


def _budget(steps: Any, time: Any) -> dict[str, Any]:
    return {
        "steps": None if steps is None else COUNT.parse("steps", steps),
        "time": None if time is None else DURATION.parse("time", time),
    }


def _keys(track: str | Sequence[str]) -> list[str]:
    given = ",".join([track] if isinstance(track, str) else track)
    return list(dict.fromkeys(filter(None, map(str.strip, given.split(",")))))


def _facts(simulator: Simulator) -> dict[str, Any]:
    """For the report, which opens no environment."""
    return {"simulator": simulator.label, "solved_at": simulator.solved_at}


def _recipe(env: EnvSource, record: dict[str, Any]) -> Recipe:
    return Recipe.of(env, record["env_kwargs"], record.get("wrappers"))


def _made_with(env: EnvSource, network: Any, critic: Any) -> dict[str, Any]:
    """A run stores no code, so its record lists what must be passed again."""
    own = {"env": not isinstance(env, str), "network": network, "critic": critic}
    return {
        "env": env if isinstance(env, str) else None,
        "own": [name for name, given in own.items() if given],
    }
